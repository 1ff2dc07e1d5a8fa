"""The plan: where each macro belongs, and which way it faces. Macros may still overlap in it.

They start as points, and grow. Their nets pull them together, and a price on overfull bins pushes them apart.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy import fft

from tpuml.placement.policy.features import FAR
from tpuml.placement.policy.planner.gates import Motion, Pricing
from tpuml.placement.policy.planner.inputs import Board

_STEPS = 150
_BINS = 42
_LONGEST_STEP = 2.0
_THINNEST = 0.7
"""Half the side, in bins, over which a small macro's area is spread."""
_COSINES = fft.dct(np.eye(_BINS, dtype=np.float32), norm="ortho", axis=0)
_WAVE_SQUARES = np.add.outer(*[(np.pi * np.arange(_BINS, dtype=np.float32) / _BINS) ** 2] * 2)


class Spots(NamedTuple):
    """Of each macro, along x and y."""

    corner: Array
    """In cells."""
    mirror: Array
    """1 or -1."""


class _State(NamedTuple):
    centre: Array
    velocity: Array
    mirror: Array
    """From -1 to 1: a macro turns gradually."""
    price: Array


def plan(board: Board, motion: Motion, pricing: Pricing, key: Array) -> Spots:
    grid = len(board.blocked)
    per_cell = _BINS / grid
    pins = board.pins
    is_real = board.footprint[:, 0] > 0
    half = board.footprint * per_cell / 2
    area = half.prod(axis=1, keepdims=True)
    bulk = area / area.mean(where=is_real[:, None])
    pull = board.pull[:, None]
    motion = jax.tree.map(lambda gate: gate[:, None], motion)
    pricing = jax.tree.map(lambda gate: jnp.exp(jnp.log(gate).mean(where=is_real)), pricing)
    # A net pulls its pins towards their mean. All its fixed pins count as one.
    is_anchored = board.boxes[:, :1] < FAR
    members = is_anchored + jax.ops.segment_sum(jnp.ones((len(pins.net), 1)), pins.net, len(board.boxes))
    anchor = is_anchored * (board.boxes[:, :2] - board.boxes[:, 2:]) * per_cell / 2
    offset = pins.offset * per_cell
    inset = (board.size - board.footprint) * per_cell / 2
    discount = (2 / members[pins.net].clip(2)) ** motion.crowd_discount[pins.macro]
    strength = pins.weight[:, None] * discount * board.stretch
    lever = jax.ops.segment_sum(pins.weight[:, None] * abs(offset), pins.macro, len(half)) + 1e-6
    in_bin = _shares((jnp.arange(grid) + 0.5) * per_cell, jnp.full(grid, per_cell / 2))
    blocked = in_bin.T @ board.blocked @ in_bin * per_cell**2
    start_key, shaking_key = jax.random.split(key)
    # One table serves all steps, each at another offset, as drawing numbers takes longer than a step.
    table = jax.random.uniform(shaking_key, (len(half) + _STEPS, 2), minval=-1)

    def step(state: _State, index: Array) -> tuple[_State, None]:
        progress = index / _STEPS
        shaken = jax.lax.dynamic_slice_in_dim(table, index, len(half))

        def between(first: Array, last: Array) -> Array:
            return first * jnp.exp(progress * jnp.log(last / first))

        softness = between(motion.first_softness, motion.last_softness) / 2
        own = jnp.concatenate([state.centre + inset, state.mirror, softness], axis=1)[pins.macro]
        at = own[:, :2] + own[:, 2:4] * offset
        away = at - (jnp.asarray(anchor).at[pins.net].add(at) / members.clip(1))[pins.net]
        slope = strength * away * jax.lax.rsqrt(away**2 + own[:, 4:] ** 2)
        sums = jax.ops.segment_sum(jnp.concatenate([slope, slope * offset], axis=1), pins.macro, len(half))

        grown = (half * jnp.minimum(motion.last_scale, motion.first_scale + progress * motion.growth)).clip(
            max=_BINS / 2
        )
        across, up = map(_shares, state.centre.T, grown.clip(_THINNEST).T)
        excess = across.T @ (up * 4 * grown.prod(axis=1, keepdims=True)) + blocked - 1
        price = state.price + between(pricing.first_rate, pricing.last_rate) * excess
        price = jax.nn.relu(_blurred(price, between(pricing.first_blur, pricing.last_blur)))
        uphill = jnp.gradient(price + pricing.surcharge * jax.nn.relu(excess))
        dearer = jnp.stack([jnp.sum(across @ along * up, axis=1) for along in uphill], axis=1)

        push = between(motion.first_push, motion.last_push) * bulk
        force = (sums[:, :2] + push * dearer) / (pull + motion.caution * push + 0.02)
        move = (between(motion.first_rate, motion.last_rate) * force).clip(-_LONGEST_STEP, _LONGEST_STEP)
        velocity = state.velocity * motion.inertia / (1 + motion.inertia) - move
        centre = state.centre + velocity + motion.shaking * (1 - progress) * shaken
        mirror = state.mirror * (1 + motion.mirror_resolve * progress) - motion.mirror_rate * sums[:, 2:] / lever
        return _State(centre.clip(grown, _BINS - grown), velocity, _allowed(board, mirror.clip(-1, 1)), price), None

    centre = _BINS / 2 + motion.scatter * jax.random.normal(start_key, half.shape)
    state = _State(centre, 0 * centre, _allowed(board, 0 * centre), 0 * blocked)
    state, _ = jax.lax.scan(step, state, jnp.arange(_STEPS))
    corner = ((state.centre - half) / per_cell).clip(0, grid - board.footprint)
    return Spots(corner, jnp.where(state.mirror < 0, -1.0, 1.0))


def _allowed(board: Board, mirror: Array) -> Array:
    return jnp.where(board.may_mirror, mirror, 1)


def _shares(centre: Array, half: Array) -> Array:
    """(stretches, bins): the share of each stretch that lies in each bin."""
    edge = jnp.arange(_BINS, dtype=jnp.float32)
    inside = jnp.minimum((centre + half)[..., None], edge + 1) - jnp.maximum((centre - half)[..., None], edge)
    return jax.nn.relu(inside) * (0.5 / half)[..., None]


def _blurred(field: Array, amount: Array) -> Array:
    return _COSINES.T @ (_COSINES @ field @ _COSINES.T * jnp.exp(-amount * _WAVE_SQUARES)) @ _COSINES
