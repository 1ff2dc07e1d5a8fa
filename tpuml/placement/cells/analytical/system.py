"""A design as charges and springs. Lengths are in bins, and positions are centres."""

from typing import NamedTuple

import numpy as np
from scipy.fft import next_fast_len

from tpuml.placement import orientations, shapes
from tpuml.placement.cells.analytical import charges, springs
from tpuml.placement.cells.analytical.charges import Boxes, Fields, Points
from tpuml.placement.cells.analytical.springs import Springs
from tpuml.placement.metrics.raster import coverage
from tpuml.placement.rules import NOWHERE
from tpuml.placement.types import Design, Placement, Y

_LARGEST_NET = 512
"""Nets with more pins pull too weakly on any one cell to matter."""
_BINS = (32, 1024)
_CELLS_PER_BIN = 0.7
_BINS_PER_CELL = 4
_FILLERS_PER_CELL = 3
_LARGE = 2.5
"""Nodes at least this many bins tall are spread over the bins that they cover; the rest are rows of point charges."""
_STRIPS = 32
_FENCE_FIELDS = 4
"""Fences share so many fields. They do not overlap, and each node is held to the box around its own."""


class Frame(NamedTuple):
    """What turns a system's positions into the design's."""

    nodes: np.ndarray
    origin: np.ndarray
    pitch: np.ndarray
    shape: tuple[int, int]
    coarseness: float

    def covered(self, boxes: np.ndarray) -> np.ndarray:
        """The share of each bin that boxes of the design cover."""
        low, high = np.hsplit((boxes - np.tile(self.origin, 2)) / np.tile(self.pitch, 2), 2)
        return coverage(low, high, self.shape).clip(0, 1)


class System(NamedTuple):
    """Nodes are the movable ones, then fillers of the white space, then the origin, which has all fixed pins."""

    frame: Frame
    springs: Springs
    points: Points
    boxes: Boxes
    fields: Fields
    low: np.ndarray
    high: np.ndarray
    """Between these, each node's centre stays."""
    zone: np.ndarray
    """0, or 1 more than the number of the node's fence. Each zone has fillers of its own."""
    charge: np.ndarray
    pins: np.ndarray
    """The weight of the nets on each node."""
    cell_area: float
    stiffness: float
    """The weight of the nets on one of the finest bins' worth of cells, in these bins' units of force."""


def build(design: Design, coarseness: float = 1, near: np.ndarray | None = None) -> System:
    """With bins whose sides are so many times the finest. It is faster if its nodes lie near the corners `near`."""
    nodes = np.flatnonzero(design.movable)
    if near is not None:
        strip = (near[nodes, 0] - design.core[0]) // ((design.core[2] - design.core[0]) / _STRIPS)
        nodes = nodes[np.lexsort((near[nodes, 1], strip))]
    macro = design.macro[nodes]
    low, high = np.hsplit(Placement(design, np.zeros_like(design.size), 0 * design.orientation).claimed[nodes], 2)
    size = high - low
    size[~macro, 0] += 2 * design.padding * (design.rows.site.min() if design.rows else 0)
    frame = _frame(design, nodes, size.prod(axis=1), macro, coarseness)
    size = size / frame.pitch
    area = size.prod(axis=1)
    region = np.full(len(nodes), NOWHERE) if design.region_of is None else design.region_of[nodes]
    fences = [index for index, own in enumerate(design.regions) if own.kind == "fence" and index in region]
    zone = np.where(np.isin(region, fences), 1 + np.searchsorted(fences, region), 0)
    field_of_zone = np.append(0, 1 + np.arange(len(fences)) % _FENCE_FIELDS)

    for_cells, for_macros = _free(design, frame)
    capacity, macro_excess = np.zeros((2, field_of_zone.max() + 1, *frame.shape), np.float32)
    charge = area.copy()
    fillers = []
    for own_zone, own_region in enumerate([NOWHERE, *fences]):
        open_share = 1 - frame.covered(design.barred_to(own_region))
        free = np.minimum(for_cells, open_share)
        cell_area = area[(zone == own_zone) & ~macro].sum()
        room = max(free.sum() - area[(zone == own_zone) & macro].sum(), 1e-9)
        target = min(1, max(design.density, 1.01 * cell_area / room, 1e-3))
        charge[(zone == own_zone) & macro] *= target
        capacity[field_of_zone[own_zone]] += target * free
        macro_excess[field_of_zone[own_zone]] += target * (free - np.minimum(for_macros, open_share))
        fillers.append(int(max(0, target * room - cell_area)))

    region = np.concatenate([region, np.repeat([NOWHERE, *fences], fillers), [NOWHERE]])
    zone = np.concatenate([zone, np.repeat(np.arange(len(fillers)), fillers), [0]])
    charge = np.concatenate([charge, np.ones(sum(fillers)), [0]])
    size = np.concatenate([size, np.ones((sum(fillers), 2)), [[0, 0]]])
    is_macro = np.pad(macro, (0, sum(fillers) + 1))
    field = field_of_zone[zone]
    large = np.flatnonzero((size[:, 1] >= _LARGE) | (is_macro & macro_excess.any()))
    compliance = charges.compliance(frame.shape)
    bundles, pins = _springs(design, frame, len(size))
    cell_area = max(area[~macro].sum(), 1e-9)
    low, high = _bounds(design, frame, region, np.concatenate([design.size[nodes] / frame.pitch, size[len(nodes) :]]))
    return System(
        frame=frame,
        springs=bundles,
        points=_points(size, charge, field * np.prod(frame.shape), large, len(nodes)),
        boxes=Boxes(
            node=large.astype(np.uint32),
            half=(size[large] / 2).astype(np.float32),
            density=(charge[large] / np.maximum(size[large].prod(axis=1), 1e-9)).astype(np.float32),
            field=field[large].astype(np.uint32),
            is_macro=is_macro[large],
        ),
        fields=Fields(
            capacity, compliance, charges.slopes(macro_excess[: len(capacity) * macro_excess.any()], compliance)
        ),
        low=low,
        high=high,
        zone=zone,
        charge=charge.astype(np.float32),
        pins=pins.astype(np.float32),
        cell_area=cell_area,
        stiffness=max(pins[: len(nodes)][~macro].sum(), 1) / cell_area * frame.coarseness,
    )


def grown(system: System, growth: np.ndarray | float) -> System:
    """Small nodes with their charges grown by these shares, as far as the fillers of their zone can make up for it."""
    points = system.points
    nodes = len(system.frame.nodes)
    is_point = np.bincount(points.node, minlength=len(system.charge)) > 0
    is_filler = np.arange(len(is_point)) >= nodes
    growth = np.pad(np.broadcast_to(growth, nodes), (0, len(is_point) - nodes)) * is_point
    wanted, spare = (np.bincount(system.zone, system.charge * share) + 1e-9 for share in (growth, is_filler))
    moved = np.minimum(wanted, 0.9 * spare)
    factor = np.where(is_filler, 1 - (moved / spare)[system.zone], 1 + growth * (moved / wanted)[system.zone])
    factor = factor.astype(np.float32)
    return system._replace(
        charge=system.charge * factor, points=points._replace(charge=points.charge * factor[points.node])
    )


def as_stiff_as(system: System, design: Design, coarse: Design) -> System:
    """The system of a design's clusters, in which a density weight spreads them as it would spread the cells."""
    cells = design.movable & ~design.macro
    nets = design.nets
    nodes = np.flatnonzero(design.movable)
    finest = _frame(design, nodes, design.size[nodes].prod(axis=1), design.macro[nodes], 1).pitch.prod()
    pins = nets.weight[nets.of_pin] @ cells[nets.node] / (coarse.nets.weight.mean() if len(coarse.nets.weight) else 1)
    return system._replace(stiffness=max(pins, 1) / system.cell_area * np.sqrt(system.frame.pitch.prod() / finest))


def facing(system: System, orientation: np.ndarray) -> System:
    """A system as built, with its pins as they lie in these orientations, none of which is turned."""
    nodes = system.frame.nodes
    signs = np.ones((len(system.charge), 2), np.float32)
    signs[: len(nodes)] = orientations.signs(orientation[nodes])
    offset = system.springs.offset * signs[system.springs.node].reshape(system.springs.offset.shape)
    return system._replace(springs=system.springs._replace(offset=offset))


def _frame(design: Design, nodes: np.ndarray, area: np.ndarray, macro: np.ndarray, coarseness: float) -> Frame:
    extent = design.core[2:] - design.core[:2]
    cells = np.count_nonzero(~macro)
    bin_area = max(
        _CELLS_PER_BIN * area[~macro].sum() / cells,
        (extent.prod() - area.sum()) / (_FILLERS_PER_CELL * cells),
        extent.prod() / min(_BINS_PER_CELL * cells, _BINS[1] ** 2),
    )
    finest = np.ceil(extent / np.sqrt(bin_area)).clip(_BINS[0], 2 * _BINS[1])
    columns, rows = (next_fast_len(int(bins), real=True) for bins in (finest / coarseness).clip(_BINS[0]))
    return Frame(nodes, design.core[:2], extent / (columns, rows), (columns, rows), max(1, finest[0] / columns))


def _free(design: Design, frame: Frame) -> tuple[np.ndarray, np.ndarray]:
    """The share of each bin that is open to cells, and to macros."""
    unblocked = 1 - frame.covered(Placement.given(design).claimed[design.blocks])
    barring_cells = np.concatenate([shapes.NO_BOXES, *(area.boxes for area in design.areas if area.cell_share == 0)])
    barring_macros = np.concatenate([shapes.NO_BOXES, *(area.boxes for area in design.areas if area.bars_macros)])
    for_cells = np.minimum(unblocked, 1 - frame.covered(barring_cells))
    if design.rows:
        for_cells = np.minimum(for_cells, frame.covered(design.rows.boxes))
    for_macros = np.minimum(unblocked, 1 - frame.covered(barring_macros))
    return for_cells, for_macros if abs(for_macros - for_cells).max() > 1e-6 else for_cells


def _bounds(design: Design, frame: Frame, region: np.ndarray, size: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    boxes = np.array([*(shapes.around(own.boxes) for own in design.regions), design.core])
    boxes = ((boxes - np.tile(frame.origin, 2)) / np.tile(frame.pitch, 2)).clip(0, np.tile(frame.shape, 2))[region]
    middle = (boxes[:, :2] + boxes[:, 2:]) / 2
    low = np.minimum(boxes[:, :2] + size / 2, middle).astype(np.float32)
    high = np.maximum(boxes[:, 2:] - size / 2, middle).astype(np.float32)
    low[-1] = high[-1] = 0
    return low, high


def _points(size: np.ndarray, charge: np.ndarray, first_bin: np.ndarray, large: np.ndarray, nodes: int) -> Points:
    count = np.round(size[:, 0]).astype(int).clip(1)
    count[large] = 0
    node = np.repeat(np.arange(len(size)), count)
    along = (np.arange(len(node)) - (np.cumsum(count) - count)[node] + 0.5) / count[node] - 0.5
    return Points(
        node=node.astype(np.uint32),
        shift=(along * size[node, 0]).astype(np.float32),
        charge=(charge[node] / count[node]).astype(np.float32),
        first_bin=first_bin[node].astype(np.int32),
        first_filler=int(count[:nodes].sum()),
    )


def _springs(design: Design, frame: Frame, count: int) -> tuple[Springs, np.ndarray]:
    """With the weight of the nets on each node."""
    nets = design.nets
    nets = nets.select(
        (design.movable | design.anchors)[nets.node] & (np.diff(nets.first) <= _LARGEST_NET)[nets.of_pin]
    )
    index = np.full(len(design.names), count - 1)
    index[frame.nodes] = np.arange(len(frame.nodes))
    fixed_at = Placement.given(design).pin_positions(nets) - frame.origin
    offset = nets.offset.copy()
    if design.rows and np.ptp(design.rows.orientation & orientations.MIRROR_Y):
        offset[design.standard_cells[nets.node], Y] = 0  # the row that a cell ends on decides which way up it is
    nets = nets._replace(
        node=index[nets.node],
        offset=np.where(design.movable[nets.node, None], offset, fixed_at) / frame.pitch,
        weight=nets.weight / (nets.weight.mean() if len(nets.weight) else 1),
    )
    return springs.bundled(nets), np.bincount(nets.node, nets.weight[nets.of_pin], count)
