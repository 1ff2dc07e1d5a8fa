"""The mixed-size flow: cells around the macros, everything free, legalisation, and detailed placement."""

from dataclasses import replace

import numpy as np

from tpuml.core.kernels import Supervisor
from tpuml.core.settings import Search
from tpuml.placement import alignment, macros
from tpuml.placement.analytical.descent import GlobalPlacer, Stage
from tpuml.placement.macros import Layout, Macros
from tpuml.placement.search import detailed, mirroring, rows
from tpuml.placement.types import Design, Placement

FROM_NOTHING = Stage(first_weight=1e-5, last_weight=2, growth=1.008, slack=0.08)
AROUND_MACROS = Stage(first_weight=1e-6, last_weight=2e-2, growth=1.03, slack=0.06)
ALL_FREE = Stage(first_weight=3e-5, last_weight=2, growth=1.008, slack=0.08)
CELLS_ALONE = Stage(first_weight=1e-2, last_weight=6, growth=1.012, slack=0.03)
_TWO_STARTS_BELOW = 200_000
"""Movable nodes. The macros' arrangement, and with it the wirelength, differs by a few percent from start to start."""
_TALL_SLACK = 0.4
"""Cells several rows tall pack badly, so they claim this much more room."""
_FAR = 0.005
"""If legalising moves the macros further than this, in units of the core's side and area, the cells start again."""


def place(
    design: Design,
    netlist: Macros,
    start: Layout | Placement | None,
    options: Search,
    supervisor: Supervisor,
    swelling: np.ndarray | None = None,
) -> Placement:
    """A legal placement from a layout of the macros, from a placement whose macros are to stay, or from nothing.

    Without `refine`, a layout's macros stay too, and there is no detailed placement.
    """
    refine, seed = options.refine, options.seed
    placer = GlobalPlacer(design, seed, supervisor, swelling)
    if isinstance(start, Placement):
        layout, cells = macros.to_layout(start), start.position[design.movable & ~design.macro]
        # Files leave unplaced cells without a position, or all at one.
        unplaced = np.isnan(cells).any() or 2 * len(np.unique(cells, axis=0)) < len(cells)
        placer.put(start.position, design.macro if unplaced else design.movable)
        if unplaced:
            placer.spread(AROUND_MACROS, hold_macros=True)
    elif start is None:
        placer.spread_from_nothing(FROM_NOTHING, starts=2 if design.movable.sum() < _TWO_STARTS_BELOW else 1)
        layout = Layout.upright(placer.corners[design.macro] - design.core[:2])
    else:
        layout = start
        placer.put(macros.to_placement(design, start).position, design.macro)
        placer.spread(AROUND_MACROS, hold_macros=True)
        if refine:
            placer.spread(ALL_FREE, hold_macros=False)
            layout = Layout.upright(placer.corners[design.macro] - design.core[:2])
    placement = macros.to_placement(design, alignment.aligned(design, netlist, layout))
    placer.put(placement.position, design.macro)
    area, moved = netlist.size.prod(axis=1), abs(macros.to_layout(placement).corner - layout.corner).sum(axis=1)
    if area @ moved > _FAR * netlist.canvas.prod() ** 1.5:
        placer.spread(AROUND_MACROS, hold_macros=True)
    placer.spread(replace(CELLS_ALONE, slack=CELLS_ALONE.slack + _TALL_SLACK * _tall_share(design)), hold_macros=True)
    position = np.where(design.macro[:, None], placement.position, placer.corners)
    placement = Placement(
        design, position, np.where(design.movable & ~design.macro, 0, placement.orientation).astype(np.int8)
    )
    if refine and not isinstance(start, Placement):
        placement = mirroring.best_mirrored(placement)
    if not design.standard_cells.any():
        return placement
    placement = rows.legalise(placement)
    return detailed.refine(placement, seed, supervisor, keep_spread=swelling is not None) if refine else placement


def _tall_share(design: Design) -> float:
    """Of the standard cells' area, the share in cells taller than a row."""
    size = design.size[design.standard_cells]
    if design.rows is None or not size.prod(axis=1).any():
        return 0
    return float(np.average(size[:, 1] > 1.01 * np.median(design.rows.height), weights=size.prod(axis=1)))
