"""Rollouts of the planner: a plan and two passes, with gates that the network set and noise has changed."""

from collections.abc import Callable, Iterator
from functools import wraps
from typing import Any, NamedTuple

import jax
import jraph
import numpy as np
from jax import Array

from tpuml.core.runtime import kernels, padding, platforms
from tpuml.core.runtime.clock import Stopwatch
from tpuml.core.runtime.jit import Compiled, own_settings
from tpuml.core.runtime.mesh import DataParallel
from tpuml.core.runtime.supervisor import Flag, Supervisor
from tpuml.core.settings import Precision
from tpuml.placement.macros.legaliser import legalise
from tpuml.placement.macros.netlist import Layout, Macros, wirelength
from tpuml.placement.policy import autoencoder, features
from tpuml.placement.policy.planner import encoder, forces, gates, inputs, passes
from tpuml.placement.policy.planner.forces import Spots
from tpuml.placement.policy.planner.inputs import Board
from tpuml.placement.policy.sampling import circuit_token
from tpuml.placement.settings import Network

_PATTERNS = 7
"""Noise moves like macros alike: it is made of this many of their main differences, and of a part that all share."""
_RESOLUTION = 1 / 16
"""Of a policy. The last bit of a gate can lead a plan elsewhere, and that of a weight depends on the devices."""
_BATCH = 64
_BATCH_CELLS = 2**21
"""On each accelerator. A CPU runs each rollout by itself."""
_STRETCH_CELLS = 2**23
"""Over the turns of a pass, between two looks at the clock."""


class Problem(NamedTuple):
    """All that is worked out once for a design."""

    macros: Macros
    board: Board
    graph: jraph.GraphsTuple
    token: np.ndarray


class Policy(NamedTuple):
    """A normal distribution over the logits of a design's gates."""

    mean: np.ndarray
    patterns: np.ndarray
    """(macros, patterns). A row's squares add up to about 1."""

    def noise(self, random: np.random.Generator) -> np.ndarray:
        return (self.patterns @ random.standard_normal((self.patterns.shape[1], gates.COUNT))).astype(np.float32)


class Draw(NamedTuple):
    logits: Any
    seed: Any
    """Of the plan's start."""


def problem_of(macros: Macros, network: Network, token_weights: Any) -> Problem:
    largest_first = np.argsort(-macros.size.prod(axis=1), kind="stable")
    return Problem(
        macros=macros,
        board=inputs.board(macros, features.grid_size(network, len(macros.size))),
        graph=inputs.graph(macros),
        token=circuit_token(token_weights, network, macros, largest_first),
    )


def init(network: Network, macros: Macros, key: Array) -> Any:
    graph = jax.tree.map(jax.numpy.asarray, inputs.padded(inputs.graph(macros)))
    return encoder.Encoder(network).init(key, graph, np.zeros(autoencoder.CHANNELS, np.float32))["params"]


def policy_for(problem: Problem, network: Network, precision: Precision, weights: Any) -> Policy:
    found = encoder.encoded(network, precision, weights, inputs.padded(problem.graph), problem.token)
    count = len(problem.macros.size)
    hidden = np.array(found.hidden, float)[:count]
    hidden -= hidden.mean(axis=0)
    variances, axes = np.linalg.eigh(hidden.T @ hidden / count)
    axes *= np.sign(axes.sum(axis=0))
    differences = (hidden @ axes / np.sqrt(variances.clip(0) + 1e-3))[:, -_PATTERNS:]
    patterns = np.zeros((len(found.logits), 1 + differences.shape[1]))
    patterns[:count, 0] = 1
    patterns[:count, 1:] = differences * (not network.constant_gates) / np.sqrt(_PATTERNS)
    patterns /= np.sqrt(np.sum(patterns**2) / count)
    return Policy(*(np.round(own / _RESOLUTION) * _RESOLUTION for own in (np.array(found.logits), patterns)))


def draw(policy: Policy, temperature: float, seed: int, sample: int) -> Draw:
    """Sample 0 has the network's own gates, whatever the seed."""
    if not sample:
        return Draw(policy.mean, np.uint32(0))
    random = np.random.default_rng([seed, sample])
    return Draw(policy.mean + temperature * policy.noise(random), random.integers(2**32, dtype=np.uint32))


def _for_each(function: Callable[..., Any]) -> Compiled:
    """The first argument is shared, and the second has a row for each rollout. Any others are shared again."""

    @wraps(function)
    def batched(board: Board, rows: Any, *shared: Any) -> Any:
        if len(jax.tree.leaves(rows)[0]) > 1:
            return jax.vmap(lambda own: function(board, own, *shared))(rows)
        # Batched loops of unknown length copy their state at every turn.
        return jax.tree.map(lambda x: x[None], function(board, jax.tree.map(lambda x: x[0], rows), *shared))

    return Compiled(batched)


@_for_each
def plan(board: Board, drawn: Draw) -> tuple[Spots, tuple[gates.Choice, ...]]:
    own = gates.named(drawn.logits)
    return forces.plan(board, own.motion, own.pricing, jax.random.key(drawn.seed)), (own.first_pass, own.second_pass)


@_for_each
def begin(board: Board, start: tuple[gates.Choice, Spots]) -> tuple[passes.Outlook, passes.Progress]:
    return passes.begin(board, *start)


@_for_each
def go_on(board: Board, state: tuple[passes.Outlook, passes.Progress], first: Array, stop: Array) -> passes.Progress:
    return passes.go_on(board, *state, first, stop)


def rollouts(
    problem: Problem, drawn: Callable[[int], Draw], samples: range, supervisor: Supervisor | None = None
) -> Iterator[list[Spots]]:
    """For each sample, where its passes left the macros.

    A pass is given up at a signal, or once the supervisor's time would not suffice for it, and no more follow.
    """
    count = len(problem.macros.size)
    cells = problem.board.blocked.size
    is_batched = platforms.on_accelerator() and len(samples) > 1
    with own_settings():
        parallel = DataParallel(jax.local_devices()[: len(samples) if is_batched else 1])
    devices = parallel.mesh.size
    each = int(np.clip(min(_BATCH_CELLS // cells, -(-len(samples) // devices)), 1, _BATCH)) if is_batched else 1
    batch = each * devices
    stretch = max(1, _STRETCH_CELLS // (each * cells))
    board = parallel.replicate(problem.board)

    def passed(choice: gates.Choice, spots: Spots) -> Spots | None:
        outlook, progress = jax.block_until_ready(begin(board, parallel.split((choice, spots))))
        watch = Stopwatch()
        for turn in range(0, count, stretch):
            needed = watch.seconds * (count - turn) / turn if turn else 0
            if supervisor and (supervisor.interrupted or needed > max(0, supervisor.remaining)):
                return None
            turns = np.int32(turn), np.int32(min(count, turn + stretch))
            progress = jax.block_until_ready(go_on(board, parallel.split((outlook, progress)), *turns))
        return progress.spots

    def of_batch(numbers: range) -> list[list[Spots]]:
        draws = [drawn(number) for number in numbers]
        rows = padding.stack(draws + draws[:1] * (batch - len(draws)))
        spots, choices = plan(board, parallel.split(rows))
        found = []
        for choice in choices:
            if (spots := passed(choice, spots)) is None:
                break
            found.append(jax.device_get(spots))
        return [[Spots(*(x[row, :count] for x in own)) for own in found] for row in range(len(draws)) if found]

    at_once = batch * (1 if is_batched else kernels.own_cores())
    for first in range(0, len(samples), at_once):
        group = samples[first : first + at_once]
        found = kernels.side_by_side(of_batch, [group[start : start + batch] for start in range(0, len(group), batch)])
        yield from (rollout for own in found for rollout in own)
        if not all(found):
            return


def best_layout(problem: Problem, rollout: list[Spots], overdue: Flag | None = None) -> Layout:
    """The shorter of a rollout's passes, as lengths. Macros that found no free cell are repaired off the grid."""
    macros = problem.macros
    pitch = macros.canvas / len(problem.board.blocked)

    def legal(spots: Spots) -> Layout:
        corner = legalise(macros.size, macros.canvas, macros.obstacles, spots.corner * pitch, overdue=overdue)
        return Layout(corner, np.array(spots.mirror, float))

    return min(map(legal, rollout), key=lambda layout: wirelength(macros, layout))
