"""The grid environment, in pure JAX. Arrays over cells are indexed [x, y], and a macro's cell is its lower-left one."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from tpuml.placement.policy.features import FAR, Episode, Steps


class State(NamedTuple):
    boxes: Array
    """Of each net's pins so far."""
    view: Array
    occupied: Array
    """Summed-area table of the taken cells."""
    demand: Array
    """Summed-area table of how much the macros still to come want each cell."""
    cells: Array
    """Each step's choice."""
    mirrored: Array
    """Of each step's macro, along x and y."""


class Observation(NamedTuple):
    """What the next macro sees. The first three are ChiPFormer's masks; the rest look ahead."""

    view: Array
    """1 where a macro lies, less its last row and column so that neighbours stay distinct."""
    wire: Array
    """The wirelength that each cell would add, in cells."""
    forbidden: Array
    crowding: Array
    """How many taken cells the macro would cover; infinite where it would leave the canvas."""
    indirect: Array
    """The length of its ties through macros still to come."""
    contact: Array
    """Share of its outline that would touch other macros."""
    cramped: Array
    """Share of the room that its own later neighbours need which is taken or off the canvas."""
    displaced: Array
    """How much others want the cells that it would cover."""


def reset(episode: Episode) -> State:
    table = jnp.pad(episode.blocked.cumsum(0).cumsum(1), ((1, 0), (1, 0)))
    cells = jnp.zeros_like(episode.steps.footprint)
    return State(episode.boxes, episode.blocked, table, jnp.zeros_like(table), cells, cells.astype(bool))


def observe(episode: Episode, state: State, step: Steps) -> Observation:
    grid = len(episode.blocked)
    cell = jnp.arange(grid, dtype=jnp.float32)
    wire = jnp.minimum(*(_added_wire(state, step, mirrored, cell) for mirrored in (False, step.may_mirror)))
    facing = state.cells[step.indirect_step] + (episode.steps.size[step.indirect_step] - step.size) / 2
    indirect = jnp.sum(step.indirect_weight[:, None, None] * abs(cell - facing[..., None]), axis=0)

    width, height = step.footprint
    inside = (cell <= grid - width)[:, None] & (cell <= grid - height)
    covered = _window_sums(state.occupied, step.footprint, 0)
    on_canvas = _outer(jnp.minimum(cell + step.footprint[:, None] + step.room, grid) - jnp.maximum(cell - step.room, 0))
    room = jnp.prod(step.footprint + 2 * step.room)
    area = width * height
    return Observation(
        view=state.view,
        wire=_both_axes(episode, wire),
        forbidden=(covered > 0) | ~inside,
        crowding=jnp.where(inside, covered, jnp.inf),
        indirect=_both_axes(episode, indirect),
        contact=_window_sums(state.occupied, step.footprint, 1) / (2 * (width + height) + 4),
        cramped=(_window_sums(state.occupied, step.footprint, step.room) + room - on_canvas)
        / jnp.maximum(room - area, 1),
        displaced=jax.nn.relu(_window_sums(state.demand, step.footprint, 0)),
    )


def advance(episode: Episode, state: State, step: Steps, index: Array, cell: Array) -> tuple[State, Array]:
    """Put the macro on a cell. The reward is minus the growth of its nets' boxes."""
    grid = len(episode.blocked)
    steps = episode.steps
    upright, otherwise = (_added_wire(state, step, own, cell[:, None])[:, 0] for own in (False, step.may_mirror))
    mirrored = step.may_mirror & (otherwise < upright)
    low, high = _pin_box(step, mirrored)
    before = state.boxes[step.nets]
    after = jnp.concatenate([jnp.minimum(before[:, :2], cell + low), jnp.maximum(before[:, 2:], cell + high)], 1)
    growth = after[:, 2:] - after[:, :2] - jax.nn.relu(before[:, 2:] - before[:, :2])
    past = jnp.arange(grid + 1) - cell[:, None]
    seen = (past >= 0) & (past < step.footprint[:, None] - 1)
    cells = state.cells.at[index].set(cell)
    # The macro's own ties to later ones add demand around it, and those that it has just met stop counting.
    sources = jnp.append(step.direct_step, index)
    amounts = jnp.append(-step.direct_weight, step.pending)
    distance = abs(jnp.arange(grid) + 0.5 - (cells[sources] + steps.footprint[sources] / 2)[..., None])
    room = steps.room[sources][:, None, None] + 1e-3
    footprint = steps.footprint[sources][..., None]
    wanted = jnp.exp(-jax.nn.relu(distance - footprint / 2) / room) / jnp.sqrt(footprint + 2 * room)
    wanted = jnp.pad(wanted.cumsum(axis=2), ((0, 0), (0, 0), (1, 0)))
    return State(
        boxes=state.boxes.at[step.nets].set(after),
        view=jnp.maximum(state.view, _outer(seen[:, :grid].astype(jnp.float32))),
        occupied=state.occupied + _outer(past.clip(0, step.footprint[:, None]).astype(jnp.float32)),
        demand=state.demand + jnp.matmul(wanted[:, 0].T * amounts, wanted[:, 1], precision="highest"),
        cells=cells,
        mirrored=state.mirrored.at[index].set(mirrored),
    ), -jnp.sum(step.weight[:, None] * growth * episode.stretch)


def choose_cell(observation: Observation, preference: Array) -> Array:
    """The legal cell of highest preference; if there is none, the least crowded, which the legaliser repairs later."""
    flat = jnp.argmax(jnp.where(allowed(observation), preference, -jnp.inf))
    return jnp.stack(jnp.divmod(flat, len(preference))).astype(jnp.int32)


def allowed(observation: Observation) -> Array:
    return observation.crowding <= observation.crowding.min()


def _pin_box(step: Steps, mirrored: Array | bool) -> tuple[Array, Array]:
    return (
        jnp.where(mirrored, step.size - step.pin_high, step.pin_low),
        jnp.where(mirrored, step.size - step.pin_low, step.pin_high),
    )


def _added_wire(state: State, step: Steps, mirrored: Array | bool, at: Array) -> Array:
    """(2, places): along each axis, with the macro's corner at each of these places."""
    box = state.boxes[step.nets]
    low, high = _pin_box(step, mirrored)
    growth = jax.nn.relu((box[:, :2] - low)[..., None] - at) + jax.nn.relu(at - (box[:, 2:] - high)[..., None])
    return jnp.sum((step.weight * (box[:, 0] < FAR))[:, None, None] * growth, axis=0)


def _outer(axes: Array) -> Array:
    return axes[0][:, None] * axes[1]


def _both_axes(episode: Episode, axes: Array) -> Array:
    return episode.stretch[0] * axes[0][:, None] + episode.stretch[1] * axes[1]


def _window_sums(table: Array, footprint: Array, margin: Array | int) -> Array:
    """For each cell, the sum under the footprint there, widened by a margin."""
    cell = jnp.arange(len(table) - 1)
    for axis in range(2):
        upper, lower = (
            jnp.take(table, (cell + shift).clip(0, len(cell)), axis, mode="clip")
            for shift in (footprint[axis] + margin, -margin)
        )
        table = upper - lower
    return table
