"""Which searches place a design, and in what order."""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from tpuml.core.runtime.clock import start_up
from tpuml.core.runtime.supervisor import Overdue, Supervisor
from tpuml.core.store.model_file import Model, ModelLike
from tpuml.placement import recasting
from tpuml.placement.cells import clustering, flow
from tpuml.placement.macros import alignment, annealing, mirroring, proxy_annealing, quick
from tpuml.placement.macros.legaliser import legalise
from tpuml.placement.macros.netlist import Layout, Macros, extract, to_layout, to_placement
from tpuml.placement.metrics import congestion, relieving
from tpuml.placement.metrics.wirelength import hpwl
from tpuml.placement.policy import trained
from tpuml.placement.rules import NOWHERE
from tpuml.placement.settings import Network, Solving
from tpuml.placement.types import Design, NoRoom, Placement

_MACRO_SHARE = 0.25
_SPREADING_SHARE = 0.3
"""Of a time limit: for annealing macros before cells are placed, and for all that comes before the proxy search."""
_ROLLOUT_SHARE = 0.5
"""Of the time left: at most, for rollouts that will be annealed."""
_CLUSTERING_SECONDS = 1e-5
"""For each pin: with less time, the planner sees the macros alone."""


@dataclass
class Searcher:
    design: Design
    model: ModelLike | None
    options: Solving
    supervisor: Supervisor
    samples: int = 0

    def run(self) -> Placement:
        """A legal placement, or `NoRoom`."""
        design = self.design
        if self.options.objective != "proxy" or not self.options.refine:
            placement = self._placed(design)
        else:
            with self.supervisor.share(_SPREADING_SHARE):
                even = self._placed(replace(design, density=0))  # the proxy cost wants an even spread
            placement = self.with_less_proxy_cost(recasting.restored(even, design))
        return replace(placement, policy=self.options.policy if self.samples else None, samples=self.samples)

    def with_less_proxy_cost(self, placement: Placement) -> Placement:
        roomy = replace(self.design, halo=tuple(np.maximum(self.design.halo, self.design.channel)))
        options = self.options
        return proxy_annealing.refine(
            recasting.restored(placement, roomy), options.seed, self.supervisor, options.max_congestion
        )

    def _placed(self, design: Design) -> Placement:
        if np.any(design.movable & ~design.macro):
            return self._whole_chip(design)
        if not design.macro.any():
            return Placement.given(design)
        if limit := self.options.max_congestion:
            return self._macros_within(design, limit)
        return self._macros(design)

    def _whole_chip(self, design: Design) -> Placement:
        """With `turn`, the macros whose pins would face their nets better are turned for a second run."""
        may_turn = design.turn and self.options.refine and not self.options.keep_start and design.may_turn.any()
        netlist = extract(design)
        with self.supervisor.share(1 / 2 if may_turn else 1):
            placement = flow.place(design, netlist, self._start(design, netlist), self.options, self.supervisor)
        if not may_turn or self.supervisor.stopped or not (turned := mirroring.worth_turning(placement)).any():
            return placement
        laid = recasting.turned(design, turned)
        corner = placement.position + (design.size - laid.size) / 2
        start = to_layout(Placement(laid, corner, np.zeros_like(design.orientation)))
        self.supervisor.has_answer = True
        with suppress(NoRoom, Overdue):
            second = flow.place(laid, extract(laid), start, self.options, self.supervisor)
            limit = self.options.max_congestion
            second = recasting.restored(second, design, turned)
            return min(placement, second, key=lambda own: (max(congestion.of(own), limit) if limit else 0, hpwl(own)))
        return placement

    def _start(self, design: Design, netlist: Macros) -> Layout | Placement | None:
        """What the mixed-size flow begins with. Asking for anything of the policy makes it the start."""
        options = self.options
        if options.keep_start:
            return Placement.given(design)
        asks_for_policy = self.model or options.samples or options.policy != "learned" or not options.refine
        start = options.start or ("policy" if asks_for_policy else "none")
        if start == "none" or not len(netlist.size):
            return None
        with self.supervisor.share(_MACRO_SHARE):
            return self._layout(design, netlist, anneal=start == "anneal")

    def _macros_within(self, design: Design, limit: float) -> Placement:
        """Macros in congested bins are inflated."""
        inflation = np.ones(len(design.names))

        def attempt(last: Placement | None) -> Placement:
            nonlocal inflation
            if last:
                inflation = congestion.inflated(last, inflation, congestion.AIM * limit)
            return self._macros(design, inflation)

        return relieving.within(limit, attempt, self.supervisor)

    def _macros(self, design: Design, inflation: np.ndarray | None = None) -> Placement:
        """The annealer knows no regions. So once their members are in them, the others are annealed again."""
        members = design.macro & (design.bound_to != NOWHERE)
        if not (self.options.refine and members.any() and np.any(design.macro & ~members)):
            return self._annealed(design, inflation)
        with self.supervisor.share(1 / 2):
            first = self._annealed(design, inflation)
        with suppress(NoRoom):
            second = self._annealed(recasting.holding(recasting.started_at(first), members), inflation)
            return min(
                first, recasting.restored(second, design), key=lambda own: hpwl(own, design.macro | design.anchors)
            )
        return first

    def _annealed(self, design: Design, inflation: np.ndarray | None) -> Placement:
        netlist = extract(design)
        size = netlist.size
        if inflation is not None:
            size = np.minimum(size * np.sqrt(inflation[design.macro, None]), netlist.canvas)
        may_turn = design.may_turn[design.macro] & design.turn & np.all(size == netlist.size, axis=1)
        layout = self._layout(design, netlist._replace(size=size), self.options.refine, may_turn)
        layout = layout._replace(corner=layout.corner + (size - netlist.size) / 2)
        turned = np.zeros_like(design.macro)
        turned[design.macro] = layout.turned
        laid = recasting.turned(design, turned)
        layout = self.supervisor.insist(
            partial(alignment.aligned, laid, extract(laid) if turned.any() else netlist, layout)
        )
        return recasting.restored(to_placement(laid, layout), design, turned)

    def _layout(self, design: Design, netlist: Macros, anneal: bool, may_turn: np.ndarray | bool = False) -> Layout:
        options = self.options
        is_planned = False
        if options.keep_start:
            kept = to_layout(Placement.given(design))
            starts = [kept._replace(corner=legalise(netlist.size, netlist.canvas, netlist.obstacles, kept.corner))]
        else:
            with start_up():
                model, network = trained.load(self.model) if options.policy == "learned" else (None, Network())
            with self.supervisor.share(_ROLLOUT_SHARE if anneal and not options.samples else 1):
                starts = self._rollouts(design, netlist, model, network)
            is_planned = bool(starts) and network.kind == "planner"
            self.samples = len(starts)
            starts = starts or [quick.layout(netlist, self.supervisor)]
        if not anneal:
            return starts[0]
        return annealing.refine(netlist, starts, options.seed, self.supervisor, may_turn, is_planned)

    def _rollouts(self, design: Design, netlist: Macros, model: Model | None, network: Network) -> list[Layout]:
        """The planner places clusters of the cells too, if they have room, and they are then taken out again."""
        with start_up():
            from tpuml.placement.policy import layouts  # needs JAX, which whole chips are placed without

        sample = partial(layouts.sample, model=model, network=network, search=self.options, supervisor=self.supervisor)

        def without_clusters(layout: Layout) -> Layout:
            own = to_layout(replace(to_placement(coarse, layout), design=design))
            return own._replace(corner=legalise(netlist.size, netlist.canvas, netlist.obstacles, own.corner))

        has_time = self.supervisor.remaining > _CLUSTERING_SECONDS * len(design.nets.node)
        if network.kind == "planner" and np.any(design.movable & ~design.macro) and has_time:
            coarse = clustering.as_macros(design, np.random.default_rng(0))
            with suppress(NoRoom):
                return list(map(without_clusters, sample(extract(coarse))))
        return sample(netlist)
