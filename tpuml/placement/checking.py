"""The independent check of a placement's legality and wirelength. It shares no code with any search or policy."""

import numpy as np

from tpuml.core.errors import listed
from tpuml.placement import orientations
from tpuml.placement.types import Design, Placement, Rows

TOLERANCE = 1e-10
"""Share of the core's longer side by which edges may cross through rounding, besides the rounding of a float."""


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
    found = {
        "not placed": design.movable & ~placed,
        "outside the core": design.movable & outside,
        "fixed, but moved": design.fixed & moved & ~np.isnan(design.position[:, 0]),
        "overlapping": _overlapping(low + slack, high, solid, design.blocks & placed),
    }
    if any(design.halo) and not found["overlapping"].any():
        found["within a macro's halo"] = _overlapping(low + slack, high, solid, design.blocks & placed, design.margin)
    if design.rows:
        found["off the rows' sites"] = _off_rows(design.rows, low, high, solid & ~design.macro, slack)
    if design.symmetry is not None:
        found["in an orientation that its row or symmetry forbids"] = solid & _misoriented(placement, design.symmetry)
    faults = [_fault(design, fault, nodes) for fault, nodes in found.items() if nodes.any()]
    return [*placement.faults, *faults]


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


def _misoriented(placement: Placement, symmetry: np.ndarray) -> np.ndarray:
    """A macro may differ from N, and a cell from its row, only as its symmetry allows. A cell's rails must match."""
    design = placement.design
    rows = placement.design.rows
    change = placement.orientation.copy()
    cells = design.standard_cells
    if rows:
        runs = np.argsort(rows.y)
        run = runs[np.searchsorted(rows.y[runs], placement.position[cells, 1] + rows.height.min() / 2) - 1]
        even = np.round(design.size[cells, 1] / rows.height[run]) % 2 == 0
        change[cells] = (change[cells] ^ rows.orientation[run]) & ~np.where(even, orientations.MIRROR_Y, 0)
    allowed = np.where(cells, symmetry[:, 0] * orientations.MIRROR_X, orientations.allowed_by(symmetry))
    return change & ~allowed != 0


def _off_rows(rows: Rows, low: np.ndarray, high: np.ndarray, cells: np.ndarray, slack: float) -> np.ndarray:
    """Cells that do not start on a site, or that are not carried by a run of sites in every row that they span."""
    off = np.zeros(len(low), bool)
    nodes = np.flatnonzero(cells)
    levels, level_of_run = np.unique(rows.y, return_inverse=True)
    stride = 4 * (rows.box[2] - rows.box[0])
    key = level_of_run * stride + rows.x
    runs = np.argsort(key)
    y = low[nodes, 1]
    while len(nodes):
        level = np.searchsorted(levels, y + slack) - 1
        run = runs[np.searchsorted(key[runs], level * stride + low[nodes, 0] + rows.site.min() / 2) - 1]
        sites = (low[nodes, 0] - rows.x[run]) / rows.site[run]
        carried = (
            (abs(rows.y[run] - y) <= slack) & (abs(sites - sites.round()) * rows.site[run] <= slack) & (sites > -0.5)
        )
        carried &= high[nodes, 0] <= (rows.x + rows.sites * rows.site)[run] + slack
        off[nodes[~carried]] = True
        y = y + rows.height[run]
        taller = carried & (high[nodes, 1] > y + slack)
        nodes = nodes[taller]
        y = y[taller]
    return off
