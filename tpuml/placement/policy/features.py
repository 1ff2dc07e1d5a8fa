"""A macro problem as an episode on a grid: one row of inputs for each macro, in the order of placing."""

from typing import NamedTuple

import jraph
import numpy as np
from scipy import sparse

from tpuml.core.runtime import padding
from tpuml.core.runtime.padding import AnyArray
from tpuml.placement.macros.netlist import Macros
from tpuml.placement.policy import ordering
from tpuml.placement.settings import Network

FAR = 1e6
"""An empty net box runs from `FAR` to `-FAR`."""
TIES = 12
_CELLS_PER_MACRO = 24
_FINEST_GRID = 384


class Columns(NamedTuple):
    """What describes a macro, in order. None has a unit. A change needs a new `FEATURES_VERSION`."""

    log_side: np.ndarray
    log_aspect: np.ndarray
    side: np.ndarray
    log_placed_ties: np.ndarray
    """The weight of its ties: to placed macros and fixed pins, through later macros, and to later macros."""
    log_indirect_ties: np.ndarray
    log_pending_ties: np.ndarray
    placed_share: np.ndarray
    """The same three, as shares of all its ties."""
    indirect_share: np.ndarray
    pending_share: np.ndarray
    log_pending_area: np.ndarray
    """Of the later macros that are tied to it, over its own."""
    log_pull_per_area: np.ndarray
    progress: np.ndarray
    filled: np.ndarray
    """Of the grid: with this macro, and at the end."""
    full: np.ndarray
    log_ties_left: np.ndarray


class CircuitColumns(NamedTuple):
    """What the autoencoder sees of a macro, in order. Lengths are shares of the canvas."""

    width: np.ndarray
    height: np.ndarray
    area: np.ndarray
    progress: np.ndarray


class _Pins(NamedTuple):
    """By step and slot, as in `Steps`."""

    nets: np.ndarray
    low: np.ndarray
    high: np.ndarray
    weight: np.ndarray


class Steps(NamedTuple):
    """Lengths are in cells. Padded steps and slots are zero."""

    footprint: AnyArray
    size: AnyArray
    nets: AnyArray
    """Indices into `Episode.boxes`, whose row 0 is spare."""
    pin_low: AnyArray
    """The box of the macro's pins on each net, from its corner."""
    pin_high: AnyArray
    may_mirror: AnyArray
    """Along x and y."""
    weight: AnyArray
    indirect_step: AnyArray
    """Earlier steps that this one is tied to through later ones."""
    indirect_weight: AnyArray
    direct_step: AnyArray
    """Earlier steps that this one shares nets with."""
    direct_weight: AnyArray
    pending: AnyArray
    """The weight of its ties to later steps."""
    room: AnyArray
    """The margin around it that those later macros would fill."""
    pull: AnyArray
    """All its ties to earlier steps, direct or not; never zero."""
    description: AnyArray
    """`Columns`, for the state token."""
    real: AnyArray


class Episode(NamedTuple):
    steps: Steps
    boxes: AnyArray
    """Of each net's fixed pins: left, bottom, right, top."""
    blocked: AnyArray
    """1 for each cell that an obstacle touches."""
    stretch: AnyArray
    """A cell's width and height over their mean."""


class Gridded(NamedTuple):
    """An episode, and what turns its cells back into lengths."""

    episode: Episode
    order: np.ndarray
    pitch: np.ndarray


def grid_size(network: Network, macros: int) -> int:
    if network.kind == "paper" or macros * _CELLS_PER_MACRO <= network.grid**2:
        return network.grid
    return max(network.grid, min(_FINEST_GRID, padding.bucket(int(np.sqrt(macros * _CELLS_PER_MACRO)))))


def footprints(macros: Macros, grid: int, trimmed: float = 0) -> np.ndarray:
    """The whole cells that hold each macro, once so much of a cell is trimmed off its sides."""
    return np.ceil(macros.size / (macros.canvas / grid) - trimmed - 1e-9).clip(1, grid).astype(np.int32)


def worth_mirroring(macros: Macros) -> np.ndarray:
    """Per macro and axis: it may be mirrored, and has a pin off its centre."""
    is_lopsided = [np.bincount(macros.macro, own != 0, len(macros.size)) > 0 for own in macros.offset.T]
    return macros.may_mirror & np.transpose(is_lopsided)


def placing_order(macros: Macros, network: Network) -> np.ndarray:
    return (
        ordering.paper_order(macros)
        if network.kind == "paper"
        else ordering.growth_order(macros, ordering.ties(macros))
    )


def on_grid(
    macros: Macros,
    network: Network,
    order: np.ndarray | None = None,
    grid: int | None = None,
    slots: int = 0,
    nets: int = 0,
    mirrors: bool = False,
) -> Gridded:
    """The episode of a problem. Steps, pin slots and nets are padded to buckets, no smaller than those given.

    With `mirrors`, each macro faces the way that adds least wire, as far as its symmetry allows.
    """
    order = placing_order(macros, network) if order is None else order
    grid = grid or grid_size(network, len(order))
    pitch = macros.canvas / grid
    tied = ordering.ties(macros)[order][:, order]
    size = macros.size[order] / pitch
    pins = _pins(macros, order, pitch, network.kind == "paper", slots)
    weight_unit = macros.weight.mean() if len(macros.weight) else 1.0
    earlier = sparse.tril(tied, -1).tocsr()
    later = sparse.triu(tied, 1).tocsr()
    indirect_step, indirect_weight = ordering.indirect_ties(tied, TIES)
    direct = earlier.sum(axis=1)
    indirect = indirect_weight.sum(axis=1)
    pending = later.sum(axis=1)
    anchored = (pins.weight * np.append(False, np.isfinite(macros.box[:, 0]))[pins.nets]).sum(axis=1)
    area = size.prod(axis=1)
    pull = direct + anchored + indirect + 0.3 * weight_unit
    pending_area = later @ (area / np.maximum(direct, 1e-9))
    side = np.sqrt(area + 1e-9)
    placed = direct + anchored
    description = Columns(
        log_side=np.log(side + 0.1),
        log_aspect=np.log((size[:, 0] + 0.1) / (size[:, 1] + 0.1)),
        side=5 * side / grid,
        log_placed_ties=np.log1p(placed / weight_unit),
        log_indirect_ties=np.log1p(indirect / weight_unit),
        log_pending_ties=np.log1p(pending / weight_unit),
        placed_share=2 * placed / (pull + pending),
        indirect_share=2 * indirect / (pull + pending),
        pending_share=2 * pending / (pull + pending),
        log_pending_area=np.log1p(pending_area / (area + 0.1)),
        log_pull_per_area=np.log(pull / (area + 0.1) / np.median(pull / (area + 0.1))) / 2,
        progress=2 * np.arange(len(order)) / len(order),
        filled=3 * np.cumsum(area) / grid**2,
        full=np.full(len(order), 3 * area.sum() / grid**2),
        log_ties_left=np.log1p(np.cumsum(pending[::-1])[::-1] / weight_unit) / 4,
    )
    direct_step, direct_weight = strongest(earlier, TIES)
    steps = Steps(
        footprint=footprints(macros, grid)[order],
        size=size,
        nets=pins.nets,
        pin_low=pins.low,
        pin_high=pins.high,
        may_mirror=(worth_mirroring(macros) & mirrors)[order],
        weight=pins.weight,
        indirect_step=indirect_step,
        indirect_weight=indirect_weight,
        direct_step=direct_step,
        direct_weight=direct_weight,
        pending=pending,
        room=np.ceil((np.sqrt(area + pending_area) - side) / 2).clip(2, grid // 4).astype(np.int32),
        pull=pull,
        description=np.stack(description, axis=1),
        real=np.ones(len(order), bool),
    )
    steps = Steps(*(narrowed(padding.pad_rows(field, padding.bucket(len(order), 64))) for field in steps))
    boxes = np.tile(np.array([FAR, FAR, -FAR, -FAR]), (padding.bucket(max(nets, len(macros.box)) + 1, 1024, 1), 1))
    boxes[1 : len(macros.box) + 1] = (macros.box / np.tile(pitch, 2)).clip(-FAR, FAR)
    boxes = boxes.round() if network.kind == "paper" else boxes
    episode = Episode(steps, narrowed(boxes), blocked(macros, grid), narrowed(pitch / pitch.mean()))
    return Gridded(episode, order, pitch)


def with_steps(episode: Episode, count: int) -> Episode:
    """The episode cut or padded to this many steps."""
    return episode._replace(steps=Steps(*(padding.pad_rows(field[:count], count) for field in episode.steps)))


def circuit_graph(macros: Macros, order: np.ndarray) -> jraph.GraphsTuple:
    """The autoencoder's input: these macros, each net a clique, each edge listed once."""
    on_net = ordering.incidence(macros)[:, order]
    senders, receivers = sparse.triu(on_net.T @ on_net, 1).nonzero()
    size = macros.size[order] / macros.canvas
    columns = CircuitColumns(
        width=size[:, 0], height=size[:, 1], area=size.prod(axis=1), progress=np.arange(len(order)) / len(order)
    )
    return padding.single(np.column_stack(columns).astype(np.float32), senders, receivers)


def narrowed(array: np.ndarray) -> np.ndarray:
    return array.astype({"f": np.float32, "i": np.int32, "b": bool}[array.dtype.kind])


def _pins(macros: Macros, order: np.ndarray, pitch: np.ndarray, as_paper: bool, slots: int) -> _Pins:
    """Nets, pin boxes and weights by step and slot. The paper keeps a macro's last pin on a net, rounded to a cell."""
    at = (macros.size[macros.macro] / 2 + macros.offset) / pitch
    pairs, pair = np.unique(np.argsort(order)[macros.macro] * len(macros.weight) + macros.net, return_inverse=True)
    step, net = np.divmod(pairs, len(macros.weight))
    slot = np.arange(len(step)) - np.searchsorted(step, step)
    shape = len(order), padding.bucket(max(slots, slot.max(initial=0) + 1), 64, 1)
    nets = np.zeros(shape, np.int32)
    weight = np.zeros(shape)
    low, high = np.zeros((2, *shape, 2))
    nets[step, slot] = net + 1
    weight[step, slot] = macros.weight[net]
    low[step[pair], slot[pair]] = high[step[pair], slot[pair]] = at.round() if as_paper else at
    if not as_paper:
        np.minimum.at(low, (step[pair], slot[pair]), at)
        np.maximum.at(high, (step[pair], slot[pair]), at)
    return _Pins(nets, low, high, weight)


def strongest(tied: sparse.csr_array, most: int) -> tuple[np.ndarray, np.ndarray]:
    """Of each row, the columns and weights of its heaviest entries, filled up with zeros."""
    entries = tied.tocoo()
    by_weight = np.lexsort((-entries.data, entries.row))
    row = entries.row[by_weight]
    column = entries.col[by_weight]
    weight = entries.data[by_weight]
    slot = np.arange(len(row)) - np.searchsorted(row, row)
    steps = np.zeros((tied.shape[0], most), np.int32)
    weights = np.zeros((tied.shape[0], most))
    kept = slot < most
    steps[row[kept], slot[kept]] = column[kept]
    weights[row[kept], slot[kept]] = weight[kept]
    return steps, weights


def blocked(macros: Macros, grid: int) -> np.ndarray:
    blocked = np.zeros((grid, grid), np.float32)
    cells = macros.obstacles / np.tile(macros.canvas / grid, 2)
    for (left, bottom), (right, top) in zip(
        np.floor(cells[:, :2] + 1e-9).astype(int), np.ceil(cells[:, 2:] - 1e-9).astype(int), strict=True
    ):
        blocked[left:right, bottom:top] = 1
    return blocked
