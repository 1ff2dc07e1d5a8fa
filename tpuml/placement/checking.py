"""The independent check of a placement's legality and wirelength. It shares no code with any search or policy."""

from collections.abc import Iterator

import numpy as np

from tpuml.core.errors import listed
from tpuml.placement import orientations, shapes
from tpuml.placement.rules import Rows
from tpuml.placement.types import Design, Placement

TOLERANCE = 1e-10
"""Share of the core's longer side by which edges may cross through rounding, besides the rounding of a float."""
_OFF = -1
"""In place of the run of sites that a cell starts on."""

_Found = Iterator[tuple[str, np.ndarray]]
"""Kinds of fault, each with the nodes that have it."""


def find_faults(placement: Placement) -> list[str]:
    """What makes the placement illegal, one kind of fault an entry."""
    design = placement.design
    low = placement.position
    high = low + placement.size
    placed = ~np.isnan(low[:, 0])
    slack = TOLERANCE * max(design.core[2:] - design.core[:2]) + 8 * np.spacing(abs(design.core).max())
    solid = (design.macro | design.standard_cells) & placed
    moved = np.any(abs(low - design.position) > slack, axis=1) | (placement.orientation != design.orientation)
    inset = np.where(solid[:, None], 0, placement.size / 2)  # of a soft node, only the centre must be inside
    outside = np.any((low + inset < design.core[:2] - slack) | (high - inset > design.core[2:] + slack), axis=1)
    overlapping = _overlapping(low + slack, high, solid, design.blocks & placed)
    found = [
        ("not placed", design.movable & ~placed),
        ("outside the core", design.movable & outside),
        ("fixed, but moved", design.fixed & moved & ~np.isnan(design.position[:, 0])),
        ("overlapping", overlapping),
        *(() if overlapping.any() else _too_near(placement, solid, slack)),
        *_in_areas(placement, solid, slack, bool(overlapping.any())),
        *_across_regions(placement, solid, slack),
        *_on_rows(placement, solid & ~design.macro, slack),
    ]
    if design.symmetry is not None:
        forbidden = placement.orientation & ~orientations.allowed_by(design.symmetry) != 0
        found.append(("in an orientation that its symmetry forbids", solid & design.macro & forbidden))
    return [*placement.faults, *(_fault(design, fault, nodes) for fault, nodes in found if nodes.any())]


def measure_hpwl(placement: Placement, counted: np.ndarray | bool = True) -> float:
    """Weighted half-perimeter wirelength, over the pins of these nodes that have a position."""
    nets = placement.design.nets
    nets = nets.select((counted & ~np.isnan(placement.position[:, 0]))[nets.node])
    pins = placement.pin_positions(nets)
    extent = np.maximum.reduceat(pins, nets.first[:-1]) - np.minimum.reduceat(pins, nets.first[:-1])
    return float(extent.sum(axis=1) @ nets.weight)


def _fault(design: Design, fault: str, nodes: np.ndarray) -> str:
    return f"{fault}: {listed([design.names[node] for node in np.flatnonzero(nodes).tolist()])}"


def _overlapping(
    low: np.ndarray, high: np.ndarray, movable: np.ndarray, fixed: np.ndarray, margin: np.ndarray | None = None
) -> np.ndarray:
    """Nodes of overlapping pairs, not both fixed: at least one pair if there is any. A pair keeps its larger margin.

    Rectangles are cut into horizontal bands and sorted by x. Each is compared with its successors in its band until it
    meets one or none can reach it.
    """
    margin = np.zeros_like(low) if margin is None else margin
    hit = np.zeros(len(low), bool)
    nodes = np.flatnonzero((movable | fixed) & np.all(high > low, axis=1))
    if len(nodes) < 2:
        return hit
    outer_low = low - margin
    outer_high = high + margin
    bottom = outer_low[nodes, 1]
    top = outer_high[nodes, 1]
    band_height = max(np.median(top - bottom), np.mean(top - bottom) / 4)
    first, last = np.floor((np.stack([bottom, top]) - bottom.min()) / band_height).astype(np.int64)
    count = last - first + 1
    node = np.repeat(nodes, count)
    band = np.arange(count.sum()) + np.repeat(first - np.cumsum(count) + count, count)
    order = np.lexsort((outer_low[node, 0], band))
    node = node[order]
    band = band[order]
    entry = np.arange(len(node))
    step = 0
    while len(entry):
        step += 1
        entry = entry[entry + step < len(node)]
        entry = entry[
            (band[entry + step] == band[entry]) & (outer_low[node[entry + step], 0] < outer_high[node[entry], 0])
        ]
        a = node[entry]
        b = node[entry + step]
        gap = np.maximum(margin[a], margin[b])
        meet = np.all((low[a] < high[b] + gap) & (low[b] < high[a] + gap), axis=1) & (movable[a] | movable[b])
        hit[a[meet]] = hit[b[meet]] = True
        entry = entry[~meet]
    return hit


def _meeting(placement: Placement, nodes: np.ndarray, boxes: np.ndarray, slack: float) -> np.ndarray:
    """Of these nodes, which must not overlap each other, some that reach into a box or hold a point."""
    own = placement.boxes
    low = np.concatenate([own[:, :2] + slack, boxes[:, :2] + slack / 2])
    high = np.concatenate([own[:, 2:], np.maximum(boxes[:, 2:], boxes[:, :2] + 0.75 * slack)])
    is_box = np.arange(len(low)) >= len(own)
    return _overlapping(low, high, np.pad(nodes, (0, len(boxes))), is_box)[~is_box]


def _too_near(placement: Placement, solid: np.ndarray, slack: float) -> _Found:
    design = placement.design
    low, high = np.hsplit(placement.boxes, 2)
    blocks = design.blocks & ~np.isnan(low[:, 0])
    if any(design.halo):
        yield "within a macro's halo", _overlapping(low + slack, high, solid, blocks, design.margin)
    if design.padding and design.rows:
        gap = np.zeros_like(low) + np.array([2 * design.padding * design.rows.site.min(), 0])
        cells = solid & ~design.macro
        yield "within a cell's padding", _overlapping(low + slack, high, cells, np.zeros_like(cells), gap)
    if design.own_halo is not None:
        owners = (solid | blocks) & design.own_halo.any(axis=1)
        inner = placement.boxes[owners]
        outer = inner + placement.own_halo[owners] * [-1, -1, 1, 1]
        sides = np.tile(outer, (4, 1, 1))
        for side in range(4):
            sides[side, :, (side + 2) % 4] = inner[:, side]
        sides = sides.reshape(-1, 4)
        yield "within a component's HALO", _meeting(placement, solid, sides[shapes.area(sides) > 0], slack)


def _in_areas(placement: Placement, solid: np.ndarray, slack: float, has_overlap: bool) -> _Found:
    design = placement.design
    cells = solid & ~design.macro
    for area in design.areas:
        barred = solid & np.where(design.macro, area.bars_macros, area.cell_share == 0)
        if barred.any() and not has_overlap:
            yield f"on {area.name}", _meeting(placement, barred, area.boxes, slack)
        if 0 < area.cell_share < 1:
            held = _area_within(placement, cells, area.boxes, slack)
            if held.sum() > area.cell_share * shapes.area(area.boxes).sum():
                yield f"filling more than {area.cell_share:.0%} of {area.name}", held > 0


def _across_regions(placement: Placement, solid: np.ndarray, slack: float) -> _Found:
    design = placement.design
    bound_to = design.bound_to
    for index, region in enumerate(design.regions):
        members = solid & (bound_to == index)
        beyond = shapes.outside(region.boxes, design.core)
        yield f"outside the region {region.name!r}", _area_within(placement, members, beyond, slack) > 0
        if region.kind == "fence":
            others = solid & ~members
            yield f"inside the fence {region.name!r}", _area_within(placement, others, region.boxes, slack) > 0


def _area_within(placement: Placement, nodes: np.ndarray, shape: np.ndarray, slack: float) -> np.ndarray:
    within = np.zeros(len(nodes))
    within[nodes] = shapes.shared_area(placement.boxes[nodes] + slack * np.array([1, 1, -1, -1]), shape)
    return within


def _on_rows(placement: Placement, cells: np.ndarray, slack: float) -> _Found:
    design = placement.design
    if not design.rows:
        return
    kinds = design.row_kinds
    run = np.full(len(cells), _OFF)
    for kind in np.argsort(-kinds.height):
        runs = np.flatnonzero(kinds.of_run == kind)
        nodes = np.flatnonzero(cells & kinds.allowed[:, kind] & (run == _OFF))
        own = _runs_below(design.rows.select(runs), placement.boxes[nodes], slack)
        run[nodes] = np.where(own == _OFF, _OFF, runs[own])
    yield "off the rows' sites" if len(kinds.height) == 1 else "off the sites of its kind of row", cells & (run == _OFF)
    if design.symmetry is None:
        return
    cells = cells & (run != _OFF)
    row_facing = design.rows.orientation[run]
    spanned = np.round(design.size[:, 1] / design.rows.height[run])
    rails = np.zeros_like(design.size) if design.rails is None else design.rails
    rail = np.where(placement.orientation & orientations.MIRROR_Y, rails[:, 1], rails[:, 0]) * (spanned > 1)
    yield "with its power rails on the wrong ones", cells & (rail * orientations.signs(row_facing)[:, 1] < 0)
    may_be_upside_down = (spanned > 1) & ((spanned % 2 == 0) | (rail != 0))
    allowed = orientations.of_mirrors(np.column_stack([design.symmetry[:, 0], may_be_upside_down]))
    forbidden = (placement.orientation ^ row_facing) & ~allowed != 0
    yield "in an orientation that its row or symmetry forbids", cells & forbidden


def _runs_below(rows: Rows, boxes: np.ndarray, slack: float) -> np.ndarray:
    """The run on whose sites each box starts; `_OFF` unless one carries it in every row that it spans."""
    levels, level_of_run = np.unique(rows.y, return_inverse=True)
    left, _, right, _ = rows.box
    stride = 4 * (right - left)
    key = level_of_run * stride + rows.x - left
    runs = np.argsort(key)
    first_run = np.full(len(boxes), _OFF)
    nodes = np.arange(len(boxes))
    y = boxes[:, 1]
    while len(nodes):
        x = boxes[nodes, 0]
        level = np.searchsorted(levels, y + slack) - 1
        run = runs[np.searchsorted(key[runs], level * stride + x - left + rows.site.min() / 2) - 1]
        sites = (x - rows.x[run]) / rows.site[run]
        carried = (abs(rows.y[run] - y) <= slack) & (abs(sites - sites.round()) * rows.site[run] <= slack)
        carried &= (sites > -0.5) & (boxes[nodes, 2] <= rows.boxes[run, 2] + slack)
        first_run[nodes] = np.where(carried, np.where(first_run[nodes] == _OFF, run, first_run[nodes]), _OFF)
        y = y + rows.height[run]
        taller = carried & (boxes[nodes, 3] > y + slack)
        nodes = nodes[taller]
        y = y[taller]
    return first_run
