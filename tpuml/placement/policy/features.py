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


class Steps(NamedTuple):
    """Lengths are in cells. Padded steps and slots are zero."""

    footprint: AnyArray
    size: AnyArray
    nets: AnyArray
    """Indices into `Episode.boxes`, whose row 0 is spare."""
    pin_low: AnyArray
    """The box of the macro's pins on each net, from its corner."""
    pin_high: AnyArray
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
    """Numbers without a unit, for the state token."""
    real: AnyArray


class Episode(NamedTuple):
    steps: Steps
    boxes: AnyArray
    """Of each net's fixed pins: left, bottom, right, top."""
    blocked: AnyArray
    """1 for each cell that an obstacle touches."""
    stretch: AnyArray
    """A cell's width and height over their mean."""


class Posed(NamedTuple):
    """An episode, and what turns its cells back into lengths."""

    episode: Episode
    order: np.ndarray
    pitch: np.ndarray


def grid_size(network: Network, macros: int) -> int:
    if network.kind == "paper" or macros * _CELLS_PER_MACRO <= network.grid**2:
        return network.grid
    return max(network.grid, min(_FINEST_GRID, padding.bucket(int(np.sqrt(macros * _CELLS_PER_MACRO)))))


def footprints(macros: Macros, grid: int) -> np.ndarray:
    return np.ceil(macros.size / (macros.canvas / grid) - 1e-9).clip(1, grid).astype(np.int32)


def placing_order(macros: Macros, network: Network) -> np.ndarray:
    return (
        ordering.paper_order(macros)
        if network.kind == "paper"
        else ordering.growth_order(macros, ordering.ties(macros))
    )


def pose(
    macros: Macros,
    network: Network,
    order: np.ndarray | None = None,
    grid: int | None = None,
    slots: int = 0,
    nets: int = 0,
) -> Posed:
    """The episode of a problem. Steps, pin slots and nets are padded to buckets, no smaller than those given."""
    order = placing_order(macros, network) if order is None else order
    grid = grid or grid_size(network, len(order))
    pitch, tied = macros.canvas / grid, ordering.ties(macros)[order][:, order]
    size, pins = macros.size[order] / pitch, _pins(macros, order, pitch, network.kind == "paper", slots)
    weight_unit = macros.weight.mean() if len(macros.weight) else 1.0
    earlier, later = sparse.tril(tied, -1).tocsr(), sparse.triu(tied, 1).tocsr()
    indirect_step, indirect_weight = ordering.indirect_ties(tied, TIES)
    direct, indirect, pending = earlier.sum(axis=1), indirect_weight.sum(axis=1), later.sum(axis=1)
    anchored = (pins[3] * np.append(False, np.isfinite(macros.box[:, 0]))[pins[0]]).sum(axis=1)
    area, pull = size.prod(axis=1), direct + anchored + indirect + 0.3 * weight_unit
    pending_area = later @ (area / np.maximum(direct, 1e-9))
    side = np.sqrt(area + 1e-9)
    description = [
        np.log(side + 0.1),
        np.log((size[:, 0] + 0.1) / (size[:, 1] + 0.1)),
        5 * side / grid,
        *(np.log1p(weight / weight_unit) for weight in (direct + anchored, indirect, pending)),
        *(2 * weight / (pull + pending) for weight in (direct + anchored, indirect, pending)),
        np.log1p(pending_area / (area + 0.1)),
        np.log(pull / (area + 0.1) / np.median(pull / (area + 0.1))) / 2,
        2 * np.arange(len(order)) / len(order),
        3 * np.cumsum(area) / grid**2,
        np.full(len(order), 3 * area.sum() / grid**2),
        np.log1p(np.cumsum(pending[::-1])[::-1] / weight_unit) / 4,
    ]
    steps = Steps(
        footprints(macros, grid)[order],
        size,
        *pins,
        indirect_step,
        indirect_weight,
        *_strongest(earlier),
        pending,
        np.ceil((np.sqrt(area + pending_area) - side) / 2).clip(2, grid // 4).astype(np.int32),
        pull,
        np.stack(description, axis=1),
        np.ones(len(order), bool),
    )
    steps = Steps(*(_narrowed(padding.pad_rows(field, padding.bucket(len(order), 64))) for field in steps))
    boxes = np.tile(np.array([FAR, FAR, -FAR, -FAR]), (padding.bucket(max(nets, len(macros.box)) + 1, 1024, 1), 1))
    boxes[1 : len(macros.box) + 1] = (macros.box / np.tile(pitch, 2)).clip(-FAR, FAR)
    boxes = boxes.round() if network.kind == "paper" else boxes
    return Posed(
        Episode(steps, _narrowed(boxes), _blocked(macros, grid), _narrowed(pitch / pitch.mean())), order, pitch
    )


def with_steps(episode: Episode, count: int) -> Episode:
    """The episode cut or padded to this many steps."""
    return episode._replace(steps=Steps(*(padding.pad_rows(field[:count], count) for field in episode.steps)))


def circuit_graph(macros: Macros, order: np.ndarray) -> jraph.GraphsTuple:
    """The autoencoder's input: these macros, each net a clique, each edge listed once."""
    on_net = ordering.incidence(macros)[:, order]
    senders, receivers = sparse.triu(on_net.T @ on_net, 1).nonzero()
    size = macros.size[order] / macros.canvas
    nodes = np.column_stack([size, size.prod(axis=1), np.arange(len(order)) / len(order)])
    return padding.single(nodes.astype(np.float32), senders, receivers)


def _narrowed(array: np.ndarray) -> np.ndarray:
    return array.astype({"f": np.float32, "i": np.int32, "b": bool}[array.dtype.kind])


def _pins(
    macros: Macros, order: np.ndarray, pitch: np.ndarray, as_paper: bool, slots: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Nets, pin boxes and weights by step and slot. The paper keeps a macro's last pin on a net, rounded to a cell."""
    at = (macros.size[macros.macro] / 2 + macros.offset) / pitch
    pairs, pair = np.unique(np.argsort(order)[macros.macro] * len(macros.weight) + macros.net, return_inverse=True)
    step, net = np.divmod(pairs, len(macros.weight))
    slot = np.arange(len(step)) - np.searchsorted(step, step)
    shape = len(order), padding.bucket(max(slots, slot.max(initial=0) + 1), 64, 1)
    nets, weight, (low, high) = np.zeros(shape, np.int32), np.zeros(shape), np.zeros((2, *shape, 2))
    nets[step, slot], weight[step, slot] = net + 1, macros.weight[net]
    low[step[pair], slot[pair]] = high[step[pair], slot[pair]] = at.round() if as_paper else at
    if not as_paper:
        np.minimum.at(low, (step[pair], slot[pair]), at)
        np.maximum.at(high, (step[pair], slot[pair]), at)
    return nets, low, high, weight


def _strongest(tied: sparse.csr_array) -> tuple[np.ndarray, np.ndarray]:
    entries = tied.tocoo()
    by_weight = np.lexsort((-entries.data, entries.row))
    row, column, weight = entries.row[by_weight], entries.col[by_weight], entries.data[by_weight]
    slot = np.arange(len(row)) - np.searchsorted(row, row)
    steps, weights, kept = np.zeros((tied.shape[0], TIES), np.int32), np.zeros((tied.shape[0], TIES)), slot < TIES
    steps[row[kept], slot[kept]], weights[row[kept], slot[kept]] = column[kept], weight[kept]
    return steps, weights


def _blocked(macros: Macros, grid: int) -> np.ndarray:
    blocked, cells = np.zeros((grid, grid), np.float32), macros.obstacles / np.tile(macros.canvas / grid, 2)
    for (left, bottom), (right, top) in zip(
        np.floor(cells[:, :2] + 1e-9).astype(int), np.ceil(cells[:, 2:] - 1e-9).astype(int), strict=True
    ):
        blocked[left:right, bottom:top] = 1
    return blocked
