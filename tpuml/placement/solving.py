"""From a design to a legal placement: which stages run, and in what order."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from tpuml.core import settings
from tpuml.core.errors import InputError, located
from tpuml.core.runtime.clock import Stopwatch
from tpuml.core.runtime.supervisor import Overdue, Supervisor
from tpuml.placement.cells import detailed, flow
from tpuml.placement.macros import alignment, annealing, proxy_annealing, quick
from tpuml.placement.macros.netlist import Layout, Macros, extract, to_placement
from tpuml.placement.metrics import congestion
from tpuml.placement.policy import layouts, trained
from tpuml.placement.scoring import hpwl, score
from tpuml.placement.settings import Solving
from tpuml.placement.types import Design, Placement, TooCongested

_CONGESTION_ROUNDS = 6
_MACRO_SHARE, _SPREADING_SHARE = 0.25, 0.3
"""Of a time limit: for annealing macros before cells are placed, and for all that comes before the proxy search."""
_ROUND_SHARE, _ROLLOUT_SHARE = 0.4, 0.5
"""Of the time left: at least, for a round against congestion; and at most, for rollouts that will be annealed."""


def solve(
    design: Design, *, model: trained.Source = None, watch: Stopwatch | None = None, **options: object
) -> Placement:
    """A legal placement with short wires. The options are the fields of `settings.Solving`, such as `time_limit=60`.

    Ctrl-C returns the best so far, marked `interrupted`. The time limit counts from `watch`, if given. If
    `max_congestion` is not met, `TooCongested` is raised, and holds the best placement.
    """
    chosen = settings.override(Solving(), options)
    name = design.sources[0] if design.sources else design.name
    with located(name), Supervisor(watch, chosen.time_limit) as supervisor:
        if not design.movable.any():
            raise InputError("has no movable macro to place; name some with --nodes or --free-macros")
        if design.standard_cells.any() and design.rows is None:
            raise InputError("has standard cells, but no room for a row of them; give a larger --outline")
        if chosen.objective == "proxy" and design.routing is None:
            raise InputError("has no proxy cost, which only Circuit Training netlists have; drop --objective")
        with supervisor.share(keeping=_finishing_seconds(design)):
            placement = _Solver(design, model, chosen, supervisor).run()
        verdict = score(placement)
    if verdict.faults:
        raise RuntimeError(f"tpuml made an illegal placement of {design.name}, which is a bug: {verdict.faults}")
    placement, limit = replace(placement, interrupted=supervisor.interrupted), chosen.max_congestion
    if limit and not placement.interrupted and (reached := verdict.congestion) > limit:
        error = TooCongested(
            f"{name}: the least congestion reached is {reached:.4g}, not {limit:g}; raise --max-congestion"
        )
        error.placement = placement
        raise error
    return placement


def _finishing_seconds(design: Design) -> float:
    """About what it takes to check, measure and write a placement."""
    return 3e-6 * len(design.names) + 6e-7 * len(design.nets.node)


@dataclass
class _Solver:
    design: Design
    model: trained.Source
    options: Solving
    supervisor: Supervisor
    samples: int = 0

    def run(self) -> Placement:
        options = self.options
        if options.objective != "proxy" or not options.refine:
            return self._within_congestion()
        self.design, asked = replace(self.design, density=0), self.design  # the proxy cost wants an even spread
        with self.supervisor.share(_SPREADING_SHARE):
            spread = replace(self._within_congestion(), design=asked)
        refined = proxy_annealing.refine(spread, options.seed, self.supervisor, options.max_congestion)
        return replace(refined, policy=spread.policy, samples=spread.samples)

    def _within_congestion(self) -> Placement:
        """While the peak is above the limit, nodes in congested bins swell, and the design is placed again.

        Returns the first placement within the limit, or else the least congested.
        """
        limit, supervisor = self.options.max_congestion, self.supervisor
        if limit is None:
            return self._attempt(None)
        tried: list[tuple[float, Placement]] = []
        swelling = None
        for done in range(_CONGESTION_ROUNDS):
            watch = Stopwatch()
            try:
                with supervisor.share(max(_ROUND_SHARE, 1 / (_CONGESTION_ROUNDS - done))):
                    placement = self._attempt(swelling)
            except (InputError, Overdue):
                if not tried:
                    raise
                break  # swollen, the nodes no longer fit, or not in time
            supervisor.has_answer = True
            tried.append((congestion.of(placement), placement))
            if tried[-1][0] <= limit or supervisor.interrupted or supervisor.remaining < watch.seconds:
                break
            swelling = congestion.swollen(placement, swelling, limit)
        return min(tried, key=lambda entry: entry[0])[1]

    def _attempt(self, swelling: np.ndarray | None) -> Placement:
        self.samples = 0
        placement = self._place(swelling)
        return replace(placement, policy=self.options.policy if self.samples else None, samples=self.samples)

    def _place(self, swelling: np.ndarray | None) -> Placement:
        design, options = self.design, self.options
        given = Placement.given(design)
        kept = options.keep_start and swelling is None and score(given).legal
        if kept and (not options.refine or options.objective == "proxy"):
            return given
        if kept and design.standard_cells.any():
            return detailed.refine(given, options.seed, self.supervisor)
        netlist = extract(design)
        if np.any(design.movable & ~design.macro):
            start = self._start(netlist)
            placement = flow.place(design, netlist, start, options, self.supervisor, swelling)
        else:
            layout = self._macros_alone(netlist, swelling)
            layout = self.supervisor.insist(partial(alignment.aligned, design, netlist, layout))
            placement = to_placement(design, layout)
        counted = design.macro | design.anchors if design.macros_only else None
        return min(given, placement, key=lambda result: hpwl(result, counted)) if kept else placement

    def _start(self, netlist: Macros) -> Layout | Placement | None:
        """What the mixed-size flow begins with. Asking for anything of the policy makes it the start."""
        options = self.options
        if options.keep_start:
            layouts.given(self.design, netlist)
            return Placement.given(self.design)
        asks_for_policy = self.model or options.samples or options.policy != "learned" or not options.refine
        start = options.start or ("policy" if asks_for_policy else "none")
        if start == "none" or not len(netlist.size):
            return None
        with self.supervisor.share(_MACRO_SHARE):
            return self._layout(netlist, anneal=start == "anneal")

    def _macros_alone(self, netlist: Macros, swelling: np.ndarray | None) -> Layout:
        if swelling is None:
            return self._layout(netlist, self.options.refine)
        size = np.minimum(netlist.size * np.sqrt(swelling[self.design.macro, None]), netlist.canvas)
        layout = self._layout(netlist._replace(size=size), self.options.refine)
        return layout._replace(corner=layout.corner + (size - netlist.size) / 2)

    def _layout(self, netlist: Macros, anneal: bool) -> Layout:
        options = self.options
        if options.keep_start:
            starts = [layouts.given(self.design, netlist)]
        else:
            with self.supervisor.share(_ROLLOUT_SHARE if anneal and not options.samples else 1):
                starts = layouts.sample(netlist, options.policy, self.model, options, self.supervisor)
            self.samples = len(starts)
            starts = starts or [quick.layout(netlist, self.supervisor)]
        return annealing.refine(netlist, starts, options.seed, self.supervisor) if anneal else starts[0]
