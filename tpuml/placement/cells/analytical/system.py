"""A design as charges and springs of fixed shape. Lengths are in bins, and positions are centres."""

from typing import NamedTuple

import numpy as np
from scipy.fft import dct

from tpuml.core.runtime.padding import AnyArray
from tpuml.placement.metrics.raster import coverage
from tpuml.placement.types import Design, Placement

_LARGEST_NET = 512
"""Nets with more pins pull too weakly on any one cell to matter."""
_INTERLEAVED = 256
_BINS = (32, 1024)
_CELLS_PER_BIN = 0.7
_BINS_PER_CELL = 4
_FILLERS_PER_CELL = 3
_LARGE = 2.5
"""Nodes at least this many bins tall are spread over the bins that they cover; the rest are rows of point charges."""
_MOST_LARGE = 20_000


class System(NamedTuple):
    """Nodes are the movable ones, then fillers that take up the white space, then the origin."""

    pin_node: AnyArray
    """A fixed pin belongs to the origin."""
    pin_net: AnyArray
    pin_offset: AnyArray
    """As x, y, -x and -y."""
    net_weight: AnyArray
    half: AnyArray
    charge: AnyArray
    pins: AnyArray
    """The weight of the nets on each node."""
    point_node: AnyArray
    point_shift: AnyArray
    point_charge: AnyArray
    point_is_filler: AnyArray
    large: AnyArray
    large_density: AnyArray
    background: AnyArray
    """The charge of whatever blocks each bin."""
    target: AnyArray
    cell_area: AnyArray
    stiffness: AnyArray
    """The weight of the nets on one bin's worth of cells."""
    cosines: tuple[AnyArray, ...]
    """The orthonormal cosine transform along each axis."""
    cosine_slopes: tuple[AnyArray, ...]
    compliance: AnyArray
    """The potential that a unit of charge makes at each frequency."""


class Frame(NamedTuple):
    """What turns a system's positions into the design's."""

    nodes: np.ndarray
    origin: np.ndarray
    pitch: np.ndarray


def build(design: Design, inflation: np.ndarray | None = None) -> tuple[System, Frame]:
    """`inflation` multiplies each node's area, to thin out congested places."""
    nodes = np.flatnonzero(design.movable)
    extent = design.core[2:] - design.core[:2]
    macro = design.macro[nodes]
    size = (design.size + 2 * design.margin)[nodes]
    area = size.prod(axis=1) * (1 if inflation is None else np.where(macro, 1, inflation[nodes]))
    cell_area = area[~macro].sum()
    cells = np.count_nonzero(~macro)
    spare = max(extent.prod() - area.sum(), 0)
    bin_area = max(
        _CELLS_PER_BIN * cell_area / cells,
        spare / (_FILLERS_PER_CELL * cells),
        extent.prod() / min(_BINS_PER_CELL * cells, _BINS[1] ** 2),
    )
    shape = np.ceil(extent / np.sqrt(bin_area) / 8).astype(int).clip(_BINS[0] // 8, 2 * _BINS[1] // 8) * 8
    frame = Frame(nodes, design.core[:2], extent / shape)
    size = size / frame.pitch
    area = area / frame.pitch.prod()
    cell_area = cell_area / frame.pitch.prod()

    blocked = _blocked(design, frame, tuple(shape))
    room = max(shape.prod() - blocked.sum() - area[macro].sum(), 1e-9)
    target = min(1, max(design.density, 1.01 * cell_area / room))
    fillers = int(max(0, target * room - cell_area))
    charge = np.concatenate([np.where(macro, target, 1) * area, np.ones(fillers), [0]])
    size = np.concatenate([size, np.ones((fillers, 2)), [[0, 0]]])

    tallest = np.argsort(-size[:, 1], kind="stable")[:_MOST_LARGE]
    large = tallest[size[tallest, 1] >= _LARGE]
    points = np.round(size[:, 0]).astype(int).clip(1)
    points[large] = 0
    point_node = np.repeat(np.arange(len(size)), points)
    along = (np.arange(len(point_node)) - (np.cumsum(points) - points)[point_node] + 0.5) / points[point_node] - 0.5
    cosines = tuple(dct(np.eye(bins), norm="ortho", axis=0) for bins in shape)
    springs = _springs(design, frame, len(size))
    cell_area = max(cell_area, 1e-9)
    system = System(
        **springs,
        half=size / 2,
        charge=charge,
        point_node=point_node,
        point_shift=along * size[point_node, 0],
        point_charge=charge[point_node] / points[point_node],
        point_is_filler=point_node >= len(nodes),
        large=large,
        large_density=charge[large] / np.maximum(size[large].prod(axis=1), 1e-9),
        background=target * blocked,
        target=np.array(target),
        cell_area=np.array(cell_area),
        stiffness=np.array(max(springs["pins"][: len(nodes)][~macro].sum(), 1) / cell_area),
        cosines=cosines,
        cosine_slopes=tuple(np.gradient(np.pad(waves, ((0, 0), (1, 1)), "edge"), axis=1)[:, 1:-1] for waves in cosines),
        compliance=_compliance(shape),
    )
    return system, frame


def with_slack(system: System, slack: float) -> System:
    """Point charges grown by this share, as far as the fillers can make up for it."""
    filler = system.point_is_filler
    cells = system.point_charge[~filler].sum()
    fillers = system.point_charge[filler].sum()
    moved = min(slack * cells, 0.9 * fillers)
    factor = np.where(filler, 1 - moved / (fillers or 1), 1 + moved / (cells or 1))
    charge = system.charge.copy()
    charge[system.point_node] *= factor
    return system._replace(charge=charge, point_charge=system.point_charge * factor)


def _compliance(shape: np.ndarray) -> np.ndarray:
    curvature = np.add.outer(*((np.pi * np.arange(bins) / bins) ** 2 for bins in shape))
    curvature[0, 0] = np.inf
    return 1 / curvature


def _blocked(design: Design, frame: Frame, shape: tuple[int, ...]) -> np.ndarray:
    given = Placement.given(design)
    blocks = design.blocks
    low = (design.position - design.margin - frame.origin)[blocks] / frame.pitch
    blocked = coverage(low, low + (given.size + 2 * design.margin)[blocks] / frame.pitch, shape)
    if rows := design.rows:
        low = (np.column_stack([rows.x, rows.y]) - frame.origin) / frame.pitch
        rowless = 1 - coverage(low, low + np.column_stack([rows.site * rows.sites, rows.height]) / frame.pitch, shape)
        blocked = np.maximum(blocked, rowless)
    return blocked.clip(0, 1)


def _springs(design: Design, frame: Frame, count: int) -> dict[str, np.ndarray]:
    """The fields of a system that describe its nets."""
    nets = design.nets
    nets = nets.select(
        (design.movable | design.anchors)[nets.node] & (np.diff(nets.first) <= _LARGEST_NET)[nets.of_pin]
    )
    index = np.full(len(design.names), count - 1)
    net = nets.of_pin
    index[frame.nodes] = np.arange(len(frame.nodes))
    fixed_at = Placement.given(design).pin_positions(nets) - frame.origin
    offset = np.where(design.movable[nets.node, None], nets.offset, fixed_at) / frame.pitch
    weight = nets.weight / (nets.weight.mean() if len(net) else 1)
    # Neighbouring pins belong to different nets, so that one sum need not wait for another.
    order = np.lexsort((np.arange(len(net)) - nets.first[net], net // _INTERLEAVED))
    return {
        "pin_node": index[nets.node[order]],
        "pin_net": net[order],
        "pin_offset": np.hstack([offset, -offset])[order],
        "net_weight": weight,
        "pins": np.bincount(index[nets.node], weight[net], count),
    }
