"""The mixed-size flow: cells around the macros, everything free, legalisation, and detailed placement."""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from tpuml.core.errors import InputError
from tpuml.core.runtime.clock import Stopwatch
from tpuml.core.runtime.supervisor import Flag, Overdue, Supervisor
from tpuml.core.settings import Search
from tpuml.placement import orientations
from tpuml.placement.cells import detailed, rows
from tpuml.placement.cells.analytical.descent import GlobalPlacer, Stage
from tpuml.placement.cells.filling import evenly_spread
from tpuml.placement.macros import alignment, mirroring, quick
from tpuml.placement.macros.netlist import Layout, Macros, to_layout, to_placement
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
_GLOBAL_SHARE = 0.8
_ARRANGING_SHARE = 0.65
_AROUND_SHARE = 0.25
"""Of the time left: for global placement; of that, until the macros are decided; of that, while they are held."""
_LEGALISING = 2
"""The time kept for legalising, over that of the cheapest placement."""


def place(
    design: Design,
    netlist: Macros,
    start: Layout | Placement | None,
    options: Search,
    supervisor: Supervisor,
    inflation: np.ndarray | None = None,
) -> Placement:
    """A legal placement from a layout of the macros, from a placement whose macros are to stay, or from nothing.

    Without `refine`, a layout's macros stay too, and there is no detailed placement. With a time limit, the cheapest
    legal placement is made first. It stands if the flow cannot end in time, and shows how long legalising takes.
    """
    cheapest = None
    watch = Stopwatch()
    if supervisor.watch.limit:
        with suppress(InputError):  # macros on shelves may leave less room than the flow's
            cheapest = supervisor.insist(partial(_cheapest, design, netlist, start))
    legalising = _LEGALISING * watch.seconds
    has_rows = design.standard_cells.any()
    flow = _Flow(design, netlist, options, supervisor, legalising)
    if cheapest is None:
        with supervisor.without_limit():
            placement = flow.run(start, inflation)
    elif supervisor.remaining < 2 * legalising:
        placement = cheapest
    else:
        try:
            placement = flow.run(start, inflation)
        except (Overdue, InputError):
            placement = cheapest
    if options.refine and has_rows:
        return detailed.refine(placement, options.seed, supervisor, keep_spread=inflation is not None)
    return placement


def _cheapest(design: Design, netlist: Macros, start: Layout | Placement | None, overdue: Flag) -> Placement:
    layout = to_layout(start) if isinstance(start, Placement) else start or quick.shelved(netlist, overdue)
    placement = _cells_upright(to_placement(design, alignment.aligned(design, netlist, layout, overdue)))
    if not (isinstance(start, Placement) and design.standard_cells.any() and _places_cells(start)):
        placement = evenly_spread(placement)
    return rows.legalise(placement, overdue) if design.standard_cells.any() else placement


@dataclass
class _Flow:
    design: Design
    netlist: Macros
    options: Search
    supervisor: Supervisor
    legalising: float
    """Seconds to keep for it."""

    def run(self, start: Layout | Placement | None, inflation: np.ndarray | None) -> Placement:
        """Up to a legal placement."""
        design = self.design
        supervisor = self.supervisor
        refine = self.options.refine
        placer = GlobalPlacer(design, self.options.seed, supervisor, inflation)
        detailed_follows = refine and design.standard_cells.any()
        with supervisor.share(_GLOBAL_SHARE if detailed_follows else 1, keeping=self.legalising):
            with supervisor.share(_ARRANGING_SHARE):
                layout = self._arrange(placer, start)
            placement = self._settle_cells(placer, layout)
        if refine and not isinstance(start, Placement):
            placement = mirroring.best_mirrored(placement)
        if not design.standard_cells.any():
            return placement
        return supervisor.attempt(partial(rows.legalise, placement))

    def _arrange(self, placer: GlobalPlacer, start: Layout | Placement | None) -> Layout:
        """Where the macros want to be. They may still overlap."""
        design = self.design
        if isinstance(start, Placement):
            places_cells = _places_cells(start)
            placer.put(start.position, design.movable if places_cells else design.macro)
            if not places_cells:
                placer.spread(AROUND_MACROS, hold_macros=True)
            return to_layout(start)
        if start is None:
            placer.spread_from_nothing(FROM_NOTHING, starts=2 if design.movable.sum() < _TWO_STARTS_BELOW else 1)
        else:
            placer.put(to_placement(design, start).position, design.macro)
            with self.supervisor.share(_AROUND_SHARE if self.options.refine else 1):
                placer.spread(AROUND_MACROS, hold_macros=True)
            if not self.options.refine:
                return start
            placer.spread(ALL_FREE, hold_macros=False)
        return Layout.upright(placer.corners[design.macro] - design.core[:2])

    def _settle_cells(self, placer: GlobalPlacer, layout: Layout) -> Placement:
        """Legalise the macros, and spread the cells around them."""
        design = self.design
        netlist = self.netlist
        supervisor = self.supervisor
        legal = supervisor.attempt(partial(alignment.aligned, design, netlist, layout))
        placement = to_placement(design, legal)
        placer.put(placement.position, design.macro)
        area = netlist.size.prod(axis=1)
        moved = abs(legal.corner - layout.corner).sum(axis=1)
        if area @ moved > _FAR * netlist.canvas.prod() ** 1.5:
            with supervisor.share(1 / 2):
                placer.spread(AROUND_MACROS, hold_macros=True)
        slack = CELLS_ALONE.slack + _TALL_SLACK * _tall_share(design)
        placer.spread(replace(CELLS_ALONE, slack=slack), hold_macros=True)
        position = np.where(design.macro[:, None], placement.position, placer.corners)
        return _cells_upright(replace(placement, position=position))


def _places_cells(start: Placement) -> bool:
    """Files leave unplaced cells without a position, or all at one."""
    cells = start.position[start.design.movable & ~start.design.macro]
    return not np.isnan(cells).any() and 2 * len(np.unique(cells, axis=0)) >= len(cells)


def _cells_upright(placement: Placement) -> Placement:
    cells = placement.design.movable & ~placement.design.macro
    return replace(placement, orientation=np.where(cells, orientations.UPRIGHT, placement.orientation).astype(np.int8))


def _tall_share(design: Design) -> float:
    """Of the standard cells' area, the share in cells taller than a row."""
    size = design.size[design.standard_cells]
    if design.rows is None or not size.prod(axis=1).any():
        return 0
    return float(np.average(size[:, 1] > 1.01 * np.median(design.rows.height), weights=size.prod(axis=1)))
