"""The mixed-size flow: global placement, legal macros, the cells around them, rows, and detailed placement."""

import itertools
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from tpuml.core.runtime import kernels
from tpuml.core.runtime.clock import Stopwatch
from tpuml.core.runtime.supervisor import Flag, Overdue, Supervisor
from tpuml.placement import orientations
from tpuml.placement.cells import detailed, drafts, rows
from tpuml.placement.cells.analytical.descent import Stage
from tpuml.placement.cells.drafts import Draft
from tpuml.placement.cells.filling import evenly_spread
from tpuml.placement.macros import alignment, mirroring, quick
from tpuml.placement.macros.netlist import Layout, Macros, to_layout, to_placement
from tpuml.placement.metrics import congestion, relieving
from tpuml.placement.metrics.wirelength import hpwl
from tpuml.placement.settings import Solving
from tpuml.placement.types import Design, NoRoom, Placement

CLUSTERS = Stage(first_weight=1e-6, last_weight=0.02, growth=1.01, slack=0.03)
FROM_CLUSTERS = Stage(first_weight=3e-4, last_weight=0.03, growth=1.01, slack=0.03)
FROM_NOTHING = Stage(first_weight=1e-5, last_weight=0.03, growth=1.01, slack=0.03)
AROUND_MACROS = Stage(first_weight=1e-6, last_weight=0.02, growth=1.03, slack=0.03)
FROM_LAYOUT = Stage(first_weight=3e-5, last_weight=0.03, growth=1.01, slack=0.03)
ALL_FREE = Stage(first_weight=0.01, last_weight=0.7, growth=1.014, slack=0.025)
LARGE_HELD = Stage(first_weight=0.007, last_weight=1.5, growth=1.014, slack=0.025)
CELLS_ALONE = Stage(first_weight=0.015, last_weight=4, growth=1.012, slack=0.01)
_COARSE = 2.5
_MEDIUM = 1.4
"""The sides of the bins while the arrangement forms, and while the macros find their places, over the finest."""
_LARGE_MACRO = 0.003
"""Of the core's area."""
_TWO_STARTS_BELOW = 200_000
"""Movable nodes. Where the macros end, and with it the wirelength, differs by a percent or two from start to start."""
_TALL_SLACK = 0.4
"""Cells several rows tall pack badly, so they claim this much more room."""
_GLOBAL_SHARE = 0.8
"""Of the time left."""
_LEGALISING = 2
"""The time kept for legalising, over that of the cheapest placement."""
_SECONDS_PER_PIN = 6e-5
"""With less time than this, the flow leaves out all stages that it can do without."""
_EASY = 0.3
_ROUTABLE = 0.6
_RELIEF = 0.9
"""Where tracks are known, congestion is relieved towards this share of its peak, or one between those two shares."""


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


@dataclass
class _Flow:
    design: Design
    netlist: Macros
    options: Solving
    supervisor: Supervisor
    legalising: float
    """Seconds to keep for it."""

    def run(self, start: Layout | Placement | None) -> Placement:
        """With a time limit and no start, global placement is repeated while there is time."""
        supervisor = self.supervisor
        detailed_follows = self.options.refine and self.design.standard_cells.any()
        share = (_GLOBAL_SHARE if detailed_follows else 1) / (2 if self.options.max_congestion else 1)
        starts = 2 if start is None and self.design.movable.sum() < _TWO_STARTS_BELOW else 1
        if start is None and supervisor.watch.limit:
            starts = kernels.own_cores() if starts > 1 else 1
        with supervisor.share(share, keeping=self.legalising):
            watch = Stopwatch()
            best = self._drafted(start, range(starts))
            seconds = watch.seconds
            for first in itertools.count(starts, starts):
                if start or not supervisor.watch.limit or supervisor.interrupted or supervisor.remaining < seconds:
                    break
                with suppress(NoRoom, Overdue):
                    best = min(best, self._drafted(start, range(first, first + starts)), key=_length)
        if limit := self.options.max_congestion:
            return self._within(best, limit)
        return self._finished(best)

    def _drafted(self, start: Layout | Placement | None, numbers: range) -> Draft:
        """The shortest of these global placements, whose macros are legal."""
        design = self.design
        macros_stay = isinstance(start, Placement) or (start is not None and not self.options.refine)
        is_hurried = self.supervisor.remaining < _SECONDS_PER_PIN * len(design.nets.node)
        steps: list[tuple[float, Callable[[Any], Draft]]] = [
            (3, partial(self._arranged, start, macros_stay, is_hurried))
        ]
        if not (macros_stay or is_hurried):
            steps.append((2, self._all_free))
            steps += [(2, self._large_held)] * bool(self._is_large.any() and not self._is_large.all())
        steps.append((3, partial(self._around_legal_macros, macros_stay, is_hurried)))
        found: Sequence[Any] = numbers
        for done, (work, step) in enumerate(steps):
            with self.supervisor.share(work / sum(own for own, _ in steps[done:])):
                found = _each(step, found)
        return min(found, key=_length)

    def _arranged(self, start: Layout | Placement | None, macros_stay: bool, is_hurried: bool, number: int) -> Draft:
        """Every node about where it wants to be."""
        design = self.design
        supervisor = self.supervisor
        random = np.random.default_rng([self.options.seed, number])
        if start is None and drafts.gains_from_clusters(design) and not is_hurried:
            return self._spread(drafts.from_clusters(design, _COARSE, CLUSTERS, random, supervisor), FROM_CLUSTERS)
        draft = drafts.centred(design, _COARSE, random)
        if start is None:
            return self._spread(draft, replace(FROM_NOTHING, last_weight=1) if is_hurried else FROM_NOTHING)
        if isinstance(start, Placement) and _places_cells(start):
            return self._spread(
                drafts.with_nodes(draft, start, design.movable, hold=True), replace(ALL_FREE, last_weight=0.03)
            )
        given = start if isinstance(start, Placement) else to_placement(design, start)
        draft = self._spread(drafts.with_nodes(draft, given, design.macro, hold=True), AROUND_MACROS)
        return draft if macros_stay else self._spread(drafts.with_nodes(draft, given, design.macro), FROM_LAYOUT)

    def _all_free(self, draft: Draft) -> Draft:
        return self._relieved(self._spread(self._mirrored(drafts.regridded(draft, _MEDIUM)), ALL_FREE))

    def _large_held(self, draft: Draft) -> Draft:
        """The large macros are made legal by themselves, and the small ones and the cells then make way."""
        return self._spread(self._with_legal(self._mirrored(draft), self._is_large), LARGE_HELD)

    def _around_legal_macros(self, macros_stay: bool, is_hurried: bool, draft: Draft) -> Draft:
        draft = self._with_legal(draft if macros_stay else self._mirrored(draft), np.ones_like(self._is_large))
        return self._settled(draft if is_hurried else drafts.regridded(self._relieved(draft), 1))

    def _settled(self, draft: Draft) -> Draft:
        draft = draft._replace(placement=mirroring.cells_mirrored(draft.placement))
        return self._spread(
            draft, replace(CELLS_ALONE, slack=CELLS_ALONE.slack + _TALL_SLACK * _tall_share(self.design))
        )

    def _finished(self, draft: Draft) -> Placement:
        if not self.design.standard_cells.any():
            return draft.placement
        placement = self.supervisor.attempt(partial(rows.legalise, draft.placement))
        if not self.options.refine:
            return placement
        return detailed.refine(placement, self.options.seed, self.supervisor, keep_spread=draft.inflation.max() > 1)

    def _within(self, draft: Draft, limit: float) -> Placement:
        def attempt(last: Placement | None) -> Placement:
            nonlocal draft
            if last:
                draft = draft._replace(inflation=congestion.inflated(last, draft.inflation, congestion.AIM * limit))
                with self.supervisor.share(1 / 2, keeping=self.legalising):
                    draft = self._settled(draft)
            return self._finished(draft)

        return relieving.within(limit, attempt, self.supervisor, needed=2 * self.legalising)

    @property
    def _is_large(self) -> np.ndarray:
        return self.netlist.size.prod(axis=1) >= _LARGE_MACRO * self.netlist.canvas.prod()

    def _spread(self, draft: Draft, stage: Stage) -> Draft:
        return drafts.spread(draft, stage, self.supervisor)

    def _mirrored(self, draft: Draft) -> Draft:
        return draft._replace(placement=mirroring.best_mirrored(mirroring.cells_mirrored(draft.placement)))

    def _with_legal(self, draft: Draft, chosen: np.ndarray) -> Draft:
        design = self.design
        aligned = partial(alignment.aligned, design, self.netlist, to_layout(draft.placement), chosen=chosen)
        nodes = design.macro.copy()
        nodes[design.macro] = chosen
        return drafts.with_nodes(draft, to_placement(design, self.supervisor.attempt(aligned)), nodes, hold=True)

    def _relieved(self, draft: Draft) -> Draft:
        """The cells in congested bins claim more room from now on."""
        limit = self.options.max_congestion
        if limit is None and self.design.supply is None:
            return draft
        peak = congestion.of(draft.placement)
        if limit and peak <= limit:
            return draft
        aim = congestion.AIM * limit if limit else max(_EASY, min(_ROUTABLE, _RELIEF * peak))
        return draft._replace(inflation=congestion.inflated(draft.placement, draft.inflation, aim))


def _length(draft: Draft) -> float:
    return hpwl(draft.placement)


def _each(function: Callable[[Any], Draft], jobs: Sequence[Any]) -> list[Draft]:
    """Side by side. A job that finds no room or is overdue is dropped, unless all are."""
    errors: list[Exception] = []

    def attempt(job: Any) -> Draft | None:
        try:
            return function(job)
        except (NoRoom, Overdue) as error:
            errors.append(error)
            return None

    if found := [draft for draft in kernels.side_by_side(attempt, jobs) if draft]:
        return found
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
