"""A pass puts the macros on the grid one by one, knowing where each later one was in the plan or the pass before.

So the second pass re-places the macros of a finished layout, as MaskRegulate does (arXiv 2412.07167).
"""

from functools import reduce
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from tpuml.placement.policy.features import FAR
from tpuml.placement.policy.planner.forces import Spots
from tpuml.placement.policy.planner.gates import Choice
from tpuml.placement.policy.planner.inputs import CHUNK, Board, Pins


class Outlook(NamedTuple):
    """What stays the same throughout a pass."""

    choice: Choice
    order: Array
    later: Array
    """For each pin, the box of its net's pins on later macros."""
    claim: Array
    """Of each macro, to each cell where it was."""


class Progress(NamedTuple):
    """Tables are summed-area tables, with as many spare rows again, so that a shifted one is a mere slice."""

    spots: Spots
    boxes: Array
    """Of each net's fixed and placed pins."""
    taken: Array
    claimed: Array


def begin(board: Board, choice: Choice, spots: Spots) -> tuple[Outlook, Progress]:
    grid = len(board.blocked)
    area = board.footprint.prod(axis=1)
    order = _order(board, choice, area)
    claim = choice.claim * board.pull / area.clip(1)
    rows, columns = jax.vmap(_covered, (None, 0, 0))(grid, spots.corner, board.footprint)
    taken = jnp.pad(board.blocked.cumsum(0).cumsum(1), ((1, grid + 1), (1, 0)))
    outlook = Outlook(choice, order, _later_boxes(board, spots, jnp.argsort(order)), claim)
    return outlook, Progress(spots, board.boxes, taken, (rows.T * claim) @ columns)


def go_on(board: Board, outlook: Outlook, progress: Progress, first: Array, stop: Array) -> Progress:
    """Place the macros whose turns these are."""
    return jax.lax.fori_loop(first, stop, lambda turn, own: _place(board, outlook, own, outlook.order[turn]), progress)


def _order(board: Board, choice: Choice, area: Array) -> Array:
    """Next is the macro of most merit, which grows as its neighbours are placed. Padded ones come last."""
    is_real = area > 0
    merit = choice.head_start * area / area.mean(where=is_real) + choice.fame * board.pull
    gains = choice.eagerness * board.tie

    def take(merit: Array, _: None) -> tuple[Array, Array]:
        macro = jnp.argmax(merit)
        gained = reduce(jnp.add, (gain * (to == macro) for to, gain in zip(board.tied_to, gains, strict=True)))
        return jnp.where(jnp.arange(len(merit)) == macro, -jnp.inf, merit + gained), macro

    return jax.lax.scan(take, jnp.where(is_real, merit, -1), length=len(merit))[1]


def _later_boxes(board: Board, spots: Spots, turn: Array) -> Array:
    pins = board.pins
    by_net = jnp.lexsort((turn[pins.macro], pins.net))
    net = pins.net[by_net]
    centre = spots.corner + board.size / 2
    boxes = _pin_boxes(pins, centre[pins.macro], spots.mirror[pins.macro])[by_net]

    def from_later(boxes: Array, distance: Array | int) -> Array:
        same_net = (jnp.roll(net, -distance) == net) & (jnp.arange(len(net)) + distance < len(net))
        return jnp.where(same_net[:, None], jnp.roll(boxes, -distance, axis=0), FAR)

    def doubled(level: Array, boxes: Array) -> Array:
        return jnp.minimum(boxes, from_later(boxes, 2**level))

    return boxes.at[by_net].set(jax.lax.fori_loop(0, (len(turn) - 1).bit_length(), doubled, from_later(boxes, 1)))


def _place(board: Board, outlook: Outlook, progress: Progress, macro: Array) -> Progress:
    """On the free cell that costs least; if there is none, on the least crowded, which the legaliser repairs later."""
    grid = len(board.blocked)
    choice = jax.tree.map(lambda gate: gate[macro], outlook.choice)
    footprint = board.footprint[macro]
    half = board.size[macro] / 2
    was = progress.spots.corner[macro]
    pull = board.pull[macro] + 0.01
    cell = jnp.arange(grid + 1, dtype=jnp.float32)
    first = board.first_pin[macro]
    stop = board.first_pin[macro + 1]
    chunks = -((first - stop) // CHUNK)

    def chunk(index: Array) -> tuple[Pins, Array, Array]:
        start = first + index * CHUNK
        pins, later = jax.tree.map(lambda x: jax.lax.dynamic_slice_in_dim(x, start, CHUNK), (board.pins, outlook.later))
        return pins, later, start + jnp.arange(CHUNK) < stop

    def add_wire(index: Array, wire: Array) -> Array:
        """(upright or mirrored, x or y, cells)."""
        pins, later, is_own = chunk(index)
        placed = progress.boxes[pins.net]
        boxes = jnp.stack([placed, jnp.minimum(placed, later)])
        weight = jnp.stack([choice.certainty, 1])[:, None] * pins.weight * is_own * (boxes[..., 0] < FAR)
        own = jnp.stack([_pin_boxes(pins, half, mirror) for mirror in (1, -1)], axis=1)
        beyond = (boxes[:, :, None] - own).reshape(2 * CHUNK, 2, 4, 1)
        growth = jax.nn.relu(beyond[:, :, :2] - cell) + jax.nn.relu(beyond[:, :, 2:] + cell)
        return wire + (weight.ravel() @ growth.reshape(2 * CHUNK, -1)).reshape(wire.shape)

    upright, mirrored = jax.lax.fori_loop(0, chunks, add_wire, jnp.zeros((2, 2, grid + 1)))
    is_mirrored = board.may_mirror[macro][:, None] & (mirrored < upright)
    along = jnp.where(is_mirrored, mirrored, upright) + choice.loyalty * pull * abs(cell - was[:, None])
    along *= board.stretch[:, None]
    along -= along.min(axis=1, keepdims=True)
    claimed = progress.claimed - _table(grid, was, footprint, outlook.claim[macro])
    outside = jnp.where(cell > grid - footprint[:, None], jnp.inf, 0)
    cost = _outer_sum(along) + choice.courtesy * jax.nn.relu(_window_sums(claimed, footprint))
    # One taken cell outweighs any cost.
    cost = _outer_sum(outside) + _window_sums(progress.taken, footprint) + cost / (cost + pull * grid)
    x = jnp.argmin(cost.min(axis=1))
    chosen = jnp.stack([x, jnp.argmin(cost[x])])
    corner = chosen.astype(jnp.float32)
    mirror = jnp.where(is_mirrored[jnp.arange(2), chosen], -1.0, 1.0)

    def add_pins(index: Array, boxes: Array) -> Array:
        pins, _, is_own = chunk(index)
        return boxes.at[pins.net].min(jnp.where(is_own[:, None], _pin_boxes(pins, corner + half, mirror), FAR))

    return Progress(
        spots=Spots(progress.spots.corner.at[macro].set(corner), progress.spots.mirror.at[macro].set(mirror)),
        boxes=jax.lax.fori_loop(0, chunks, add_pins, progress.boxes),
        taken=progress.taken + _table(grid, corner, footprint, 1),
        claimed=claimed,
    )


def _outer_sum(axes: Array) -> Array:
    return axes[0][:, None] + axes[1]


def _pin_boxes(pins: Pins, centre: Array, mirror: Array | int) -> Array:
    at = centre + mirror * pins.offset
    return jnp.concatenate([at - pins.extent, -at - pins.extent], axis=1)


def _covered(grid: int, corner: Array, footprint: Array) -> tuple[Array, Array]:
    """How much of a rectangle lies before each row and each column of a table."""
    rows = (jnp.arange(2.0 * grid + 2) - corner[0]).clip(0, footprint[0])
    columns = (jnp.arange(grid + 1.0) - corner[1]).clip(0, footprint[1])
    return rows, columns


def _table(grid: int, corner: Array, footprint: Array, value: Array | int) -> Array:
    rows, columns = _covered(grid, corner, footprint)
    return (value * rows)[:, None] * columns


def _window_sums(table: Array, footprint: Array) -> Array:
    """For each cell, the sum under the footprint there. It means nothing where that would leave the grid."""
    side = table.shape[1]
    width, height = footprint

    def shifted(x: Array | int, y: Array | int) -> Array:
        return jax.lax.dynamic_slice_in_dim(table.ravel(), x * side + y, side**2, allow_negative_indices=False)

    return (shifted(width, height) - shifted(width, 0) - shifted(0, height) + shifted(0, 0)).reshape(side, side)
