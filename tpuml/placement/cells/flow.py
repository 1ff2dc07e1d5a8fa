"""The mixed-size flow: global placement, legal macros, the cells around them, rows, and detailed placement."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from tpuml.core.runtime import kernels
from tpuml.core.runtime.clock import Stopwatch
from tpuml.core.runtime.supervisor import Flag, Overdue, Supervisor
from tpuml.placement import orientations
from tpuml.placement.cells import detailed, rows
from tpuml.placement.cells.analytical import descent, positions, system
from tpuml.placement.cells.analytical.descent import Stage
from tpuml.placement.cells.filling import evenly_spread
from tpuml.placement.macros import alignment, mirroring, quick
from tpuml.placement.macros.netlist import Layout, Macros, to_layout, to_placement
from tpuml.placement.metrics import congestion
from tpuml.placement.settings import Solving
from tpuml.placement.types import Design, NoRoom, Placement

FROM_NOTHING = Stage(first_weight=1e-5, last_weight=2, growth=1.008, slack=0.08)
AROUND_MACROS = Stage(first_weight=1e-6, last_weight=2e-2, growth=1.03, slack=0.06)
ALL_FREE = Stage(first_weight=3e-5, last_weight=2, growth=1.008, slack=0.08)
CELLS_ALONE = Stage(first_weight=1e-2, last_weight=6, growth=1.012, slack=0.03)
_TWO_STARTS_BELOW = 200_000
"""Movable nodes. The macros' arrangement, and with it the wirelength, differs by a few percent from start to start."""
_TALL_SLACK = 0.4
"""Cells several rows tall pack badly, so they claim this much more room."""
_GLOBAL_SHARE = 0.8
_ARRANGING_SHARE = 0.65
_AROUND_SHARE = 0.25
"""Of the time left: for global placement; of that, until the macros are decided; of that, while they are held."""
_LEGALISING = 2
"""The time kept for legalising, over that of the cheapest placement."""
_RELIEF_ROUNDS = 6


class _Draft(NamedTuple):
    """A global placement."""

    position: np.ndarray
    """Of the system's nodes."""
    layout: Layout
    wirelength: float = 0


def place(
    design: Design, netlist: Macros, start: Layout | Placement | None, options: Solving, supervisor: Supervisor
) -> Placement:
    """A legal placement from a layout of the macros, from a placement whose macros are to stay, or from nothing.

    Without `refine`, a layout's macros stay too, and there is no detailed placement. With a time limit, the cheapest
    legal placement is made first. It stands if the flow cannot end in time, and shows how long legalising takes.
    """
    cheapest = None
    watch = Stopwatch()
    if supervisor.watch.limit:
        with suppress(NoRoom):  # macros on shelves may leave less room than the flow's
            cheapest = supervisor.insist(partial(_cheapest, design, netlist, start))
    legalising = _LEGALISING * watch.seconds
    if cheapest is None:
        with supervisor.without_limit():
            return _Flow(design, netlist, options, supervisor, legalising).run(start)
    if supervisor.remaining >= 2 * legalising:
        with suppress(Overdue, NoRoom):
            return _Flow(design, netlist, options, supervisor, legalising).run(start)
    return detailed.refine(cheapest, options.seed, supervisor) if options.refine else cheapest


def _cheapest(design: Design, netlist: Macros, start: Layout | Placement | None, overdue: Flag) -> Placement:
    layout = to_layout(start) if isinstance(start, Placement) else start or quick.shelved(netlist, overdue)
    placement = _cells_upright(to_placement(design, alignment.aligned(design, netlist, layout, overdue)))
    if not (isinstance(start, Placement) and design.standard_cells.any() and _places_cells(start)):
        placement = evenly_spread(placement)
    return rows.legalise(placement, overdue) if design.standard_cells.any() else placement


class _Flow:
    def __init__(
        self, design: Design, netlist: Macros, options: Solving, supervisor: Supervisor, legalising: float
    ) -> None:
        self.design = design
        self.netlist = netlist
        self.options = options
        self.supervisor = supervisor
        self.legalising = legalising
        self.system = system.build(design)
        self.inflation = np.ones(len(design.names))

    def run(self, start: Layout | Placement | None) -> Placement:
        supervisor = self.supervisor
        detailed_follows = self.options.refine and self.design.standard_cells.any()
        share = (_GLOBAL_SHARE if detailed_follows else 1) / (2 if self.options.max_congestion else 1)
        with supervisor.share(share, keeping=self.legalising):
            with supervisor.share(_ARRANGING_SHARE):
                drafts = self._arranged(start)
            may_mirror = self.options.refine and not isinstance(start, Placement)
            drafts = self._each(partial(self._with_legal_macros, may_mirror), drafts)
            draft = min(self._each(self._settled, drafts), key=lambda own: own.wirelength)
        if limit := self.options.max_congestion:
            return self._within(draft, limit)
        return self._finished(draft)

    def _arranged(self, start: Layout | Placement | None) -> list[_Draft]:
        """Where the macros want to be. They may still overlap."""
        design = self.design
        if start is None:
            starts = 2 if design.movable.sum() < _TWO_STARTS_BELOW else 1
            return self._each(lambda index: self._spread(self._centred(index), FROM_NOTHING), range(starts))
        given = start if isinstance(start, Placement) else to_placement(design, start)
        places_cells = isinstance(start, Placement) and _places_cells(start)
        draft = self._with(self._centred(0), given, design.movable if places_cells else design.macro)
        frees_macros = self.options.refine and not isinstance(start, Placement)
        if not places_cells:
            with self.supervisor.share(_AROUND_SHARE if frees_macros else 1):
                draft = self._spread(draft, AROUND_MACROS, hold_macros=True)
        return [self._spread(draft, ALL_FREE) if frees_macros else draft]

    def _with_legal_macros(self, may_mirror: bool, draft: _Draft) -> _Draft:
        design = self.design
        layout = to_layout(mirroring.best_mirrored(self._placement(draft))) if may_mirror else draft.layout
        legal = self.supervisor.attempt(partial(alignment.aligned, design, self.netlist, layout))
        return self._with(draft, to_placement(design, legal), design.macro)

    def _settled(self, draft: _Draft) -> _Draft:
        slack = CELLS_ALONE.slack + _TALL_SLACK * _tall_share(self.design)
        return self._spread(draft, replace(CELLS_ALONE, slack=slack), hold_macros=True)

    def _finished(self, draft: _Draft) -> Placement:
        placement = self._placement(draft)
        if not self.design.standard_cells.any():
            return placement
        placement = self.supervisor.attempt(partial(rows.legalise, placement))
        if not self.options.refine:
            return placement
        return detailed.refine(placement, self.options.seed, self.supervisor, keep_spread=self.inflation.max() > 1)

    def _within(self, draft: _Draft, limit: float) -> Placement:
        """The first placement within the limit, or else the least congested. Cells in congested bins are inflated."""
        supervisor = self.supervisor
        tried: list[tuple[float, Placement]] = []
        for done in range(_RELIEF_ROUNDS):
            try:
                with supervisor.share(max(0.4, 1 / (_RELIEF_ROUNDS - done))):
                    if tried:
                        self.inflation = congestion.inflated(tried[-1][1], self.inflation, limit)
                        with supervisor.share(1 / 2, keeping=self.legalising):
                            draft = self._settled(draft)
                    placement = self._finished(draft)
            except (NoRoom, Overdue):
                if not tried:
                    raise
                break
            supervisor.has_answer = True
            tried.append((congestion.of(placement), placement))
            if tried[-1][0] <= limit or supervisor.interrupted or supervisor.remaining < 2 * self.legalising:
                break
        return min(tried, key=lambda entry: entry[0])[1]

    def _centred(self, index: int) -> _Draft:
        position = positions.centred(self.system, np.random.default_rng([self.options.seed, index]))
        return _Draft(position, Layout.upright(np.zeros_like(self.netlist.size)))

    def _with(self, draft: _Draft, placement: Placement, nodes: np.ndarray) -> _Draft:
        """With the macros, and perhaps other nodes, as the placement has them."""
        position = positions.put(self.design, self.system, draft.position, placement.position, nodes)
        return _Draft(position, to_layout(placement))

    def _spread(self, draft: _Draft, stage: Stage, hold_macros: bool = False) -> _Draft:
        design = self.design
        charged = system.grown(self.system, self.inflation[design.movable] * (1 + stage.slack) - 1)
        if np.any(draft.layout.mirror < 0):
            charged = system.facing(charged, _cells_upright(to_placement(design, draft.layout)).orientation)
        position, length = descent.spread(
            charged, draft.position, stage, self.supervisor, charged.is_macro & hold_macros
        )
        moved = Placement(design, positions.corners(design, charged, position), design.orientation)
        return _Draft(
            position, draft.layout if hold_macros else draft.layout._replace(corner=to_layout(moved).corner), length
        )

    def _placement(self, draft: _Draft) -> Placement:
        placement = to_placement(self.design, draft.layout)
        corners = positions.corners(self.design, self.system, draft.position)
        return _cells_upright(
            replace(placement, position=np.where(self.design.macro[:, None], placement.position, corners))
        )

    def _each(self, function: Callable[[Any], _Draft], jobs: Sequence[Any]) -> list[_Draft]:
        """Side by side. A job that finds no room is dropped, unless all do."""
        errors = []

        def attempt(job: Any) -> _Draft | None:
            try:
                return function(job)
            except NoRoom as error:
                errors.append(error)
                return None

        jobs = jobs[: kernels.own_cores()] if self.supervisor.watch.limit else jobs
        if drafts := [draft for draft in kernels.side_by_side(attempt, jobs) if draft]:
            return drafts
        raise errors[0]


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
