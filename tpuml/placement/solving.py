"""From a design to a legal placement: which stages run, and in what order."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

import numpy as np

from tpuml.core import settings
from tpuml.core.errors import InputError, located, option
from tpuml.core.runtime.clock import Stopwatch
from tpuml.core.runtime.supervisor import Overdue, Supervisor
from tpuml.core.store.model_file import ModelLike
from tpuml.placement.cells import detailed, flow
from tpuml.placement.checking import find_faults
from tpuml.placement.macros import alignment, annealing, proxy_annealing, quick
from tpuml.placement.macros.legaliser import legalise
from tpuml.placement.macros.netlist import Layout, Macros, extract, to_layout, to_placement
from tpuml.placement.metrics import congestion
from tpuml.placement.metrics.wirelength import hpwl
from tpuml.placement.policy import layouts
from tpuml.placement.settings import PolicyName, Solving
from tpuml.placement.types import Design, Placement, TooCongested

_CONGESTION_ROUNDS = 6
_MACRO_SHARE = 0.25
_SPREADING_SHARE = 0.3
"""Of a time limit: for annealing macros before cells are placed, and for all that comes before the proxy search."""
_ROUND_SHARE = 0.4
_ROLLOUT_SHARE = 0.5
"""Of the time left: at least, for a round against congestion; and at most, for rollouts that will be annealed."""


def solve(
    design: Design,
    *,
    model: ModelLike | None = None,
    policy: PolicyName = "learned",
    samples: int | None = None,
    refine: bool = True,
    time_limit: float | None = None,
    seed: int = 0,
    keep_start: bool = False,
    objective: Literal["hpwl", "proxy"] = "hpwl",
    start: Literal["none", "policy", "anneal"] | None = None,
    max_congestion: float | None = None,
    watch: Stopwatch | None = None,
) -> Placement:
    """A legal placement with short wires. Ctrl-C returns the best so far, marked `interrupted`.

    Args:
        design: From `read` or `Design.from_nodes`.
        model: A run, a model file or a trained model. By default, the shipped weights.
        policy: The learned policy, or the greedy wire-mask rule.
        samples: Rollouts of the policy; 1 is the most likely one. By default, fewer for larger designs.
        refine: Search on from the policy's best layouts.
        time_limit: Wall-clock seconds, compilation aside. Without it, a fixed, repeatable amount of work.
        seed: Seed of sampling and search.
        keep_start: Refine the design's own placement, in place of starting afresh.
        objective: Wirelength, or Circuit Training's proxy cost.
        start: Where the macros begin when there are cells too. By default nowhere; but at the policy's layout if
            `model`, `samples` or `policy` is given, or `refine` is off.
        max_congestion: Keep the result's `congestion` below this.
        watch: Count the time from when this was made, not from the call.

    Raises:
        TooCongested: `max_congestion` was not met. The error holds the best placement.
    """
    asked = Solving(
        policy=policy,
        samples=samples,
        refine=refine,
        time_limit=time_limit,
        seed=seed,
        keep_start=keep_start,
        objective=objective,
        start=start,
        max_congestion=max_congestion,
    )
    chosen = settings.checked(asked)
    name = design.sources[0] if design.sources else design.name
    with located(name), Supervisor(watch, chosen.time_limit) as supervisor:
        if not design.movable.any():
            raise InputError(
                f"has no movable macro to place; name some with {option('nodes')} or {option('free_macros')}"
            )
        if design.standard_cells.any() and design.rows is None:
            raise InputError(f"has standard cells, but no room for a row of them; give a larger {option('outline')}")
        if chosen.objective == "proxy" and design.routing is None:
            raise InputError(
                f"has no proxy cost, which only Circuit Training netlists have; drop {option('objective')}"
            )
        with supervisor.share(keeping=_finishing_seconds(design)):
            placement = _Solver(design, model, chosen, supervisor).run()
        faults = find_faults(placement)
    if faults:
        raise RuntimeError(f"tpuml made an illegal placement of {design.name}, which is a bug: {faults}")
    placement = replace(placement, interrupted=supervisor.interrupted).timed(supervisor.watch)
    limit = chosen.max_congestion
    if limit and not placement.interrupted and (reached := placement.congestion) > limit:
        error = TooCongested(
            f"{name}: the least congestion reached is {reached:.4g}, not {limit:g}; raise {option('max_congestion')}"
        )
        error.placement = placement
        raise error
    return placement


def _finishing_seconds(design: Design) -> float:
    """About what it takes to check, measure and write a placement."""
    return 3e-6 * len(design.names) + 6e-7 * len(design.nets.node)


def _kept_layout(design: Design, netlist: Macros) -> Layout:
    start = to_layout(Placement.given(design))
    if np.isnan(start.corner).any():
        raise InputError(f"does not place every macro, so there is no start to keep; drop {option('keep_start')}")
    return start._replace(corner=legalise(netlist.size, netlist.canvas, netlist.obstacles, start.corner))


@dataclass
class _Solver:
    design: Design
    model: ModelLike | None
    options: Solving
    supervisor: Supervisor
    samples: int = 0

    def run(self) -> Placement:
        options = self.options
        if options.objective != "proxy" or not options.refine:
            return self._within_congestion()
        asked = self.design
        self.design = replace(asked, density=0)  # the proxy cost wants an even spread
        with self.supervisor.share(_SPREADING_SHARE):
            spread = replace(self._within_congestion(), design=asked)
        refined = proxy_annealing.refine(spread, options.seed, self.supervisor, options.max_congestion)
        return replace(refined, policy=spread.policy, samples=spread.samples)

    def _within_congestion(self) -> Placement:
        """While the peak is above the limit, nodes in congested bins are inflated, and the design is placed again.

        Returns the first placement within the limit, or else the least congested.
        """
        limit = self.options.max_congestion
        supervisor = self.supervisor
        if limit is None:
            return self._attempt(None)
        tried: list[tuple[float, Placement]] = []
        inflation = None
        for done in range(_CONGESTION_ROUNDS):
            watch = Stopwatch()
            try:
                with supervisor.share(max(_ROUND_SHARE, 1 / (_CONGESTION_ROUNDS - done))):
                    placement = self._attempt(inflation)
            except (InputError, Overdue):
                if not tried:
                    raise
                break  # inflated, the nodes no longer fit, or not in time
            supervisor.has_answer = True
            tried.append((congestion.of(placement), placement))
            if tried[-1][0] <= limit or supervisor.interrupted or supervisor.remaining < watch.seconds:
                break
            inflation = congestion.inflated(placement, inflation, limit)
        return min(tried, key=lambda entry: entry[0])[1]

    def _attempt(self, inflation: np.ndarray | None) -> Placement:
        self.samples = 0
        placement = self._place(inflation)
        return replace(placement, policy=self.options.policy if self.samples else None, samples=self.samples)

    def _place(self, inflation: np.ndarray | None) -> Placement:
        design = self.design
        options = self.options
        given = Placement.given(design)
        kept = options.keep_start and inflation is None and not find_faults(given)
        if kept and (not options.refine or options.objective == "proxy"):
            return given
        if kept and design.standard_cells.any():
            return detailed.refine(given, options.seed, self.supervisor)
        netlist = extract(design)
        if np.any(design.movable & ~design.macro):
            start = self._start(netlist)
            placement = flow.place(design, netlist, start, options, self.supervisor, inflation)
        else:
            layout = self._macros_alone(netlist, inflation)
            layout = self.supervisor.insist(partial(alignment.aligned, design, netlist, layout))
            placement = to_placement(design, layout)
        counted = design.macro | design.anchors if design.macros_only else True
        return min(given, placement, key=lambda result: hpwl(result, counted)) if kept else placement

    def _start(self, netlist: Macros) -> Layout | Placement | None:
        """What the mixed-size flow begins with. Asking for anything of the policy makes it the start."""
        options = self.options
        if options.keep_start:
            _kept_layout(self.design, netlist)
            return Placement.given(self.design)
        asks_for_policy = self.model or options.samples or options.policy != "learned" or not options.refine
        start = options.start or ("policy" if asks_for_policy else "none")
        if start == "none" or not len(netlist.size):
            return None
        with self.supervisor.share(_MACRO_SHARE):
            return self._layout(netlist, anneal=start == "anneal")

    def _macros_alone(self, netlist: Macros, inflation: np.ndarray | None) -> Layout:
        if inflation is None:
            return self._layout(netlist, self.options.refine)
        size = np.minimum(netlist.size * np.sqrt(inflation[self.design.macro, None]), netlist.canvas)
        layout = self._layout(netlist._replace(size=size), self.options.refine)
        return layout._replace(corner=layout.corner + (size - netlist.size) / 2)

    def _layout(self, netlist: Macros, anneal: bool) -> Layout:
        options = self.options
        if options.keep_start:
            starts = [_kept_layout(self.design, netlist)]
        else:
            with self.supervisor.share(_ROLLOUT_SHARE if anneal and not options.samples else 1):
                starts = layouts.sample(netlist, options.policy, self.model, options, self.supervisor)
            self.samples = len(starts)
            starts = starts or [quick.layout(netlist, self.supervisor)]
        return annealing.refine(netlist, starts, options.seed, self.supervisor) if anneal else starts[0]
