"""The policy's rollouts, then search."""

from dataclasses import replace
from typing import get_args

import numpy as np

from tpuml.core import files, kernels, settings
from tpuml.core.clock import Stopwatch, start_up
from tpuml.core.errors import InputError, located
from tpuml.core.model_file import Model
from tpuml.placement import features, macros, trained
from tpuml.placement import policy as policies
from tpuml.placement.macros import Layout, Macros
from tpuml.placement.scoring import score
from tpuml.placement.search import annealing
from tpuml.placement.search.legaliser import legalise
from tpuml.placement.settings import Network, Policy
from tpuml.placement.types import Design, Placement

_SAMPLED_MACROS = 2500
"""By default, as many rollouts are drawn as hold about this many macros, up to one batch."""


def solve(
    design: Design,
    *,
    model: Model | files.PathLike | None = None,
    policy: Policy = "learned",
    samples: int | None = None,
    refine: bool = True,
    time_limit: float | None = None,
    seed: int = 0,
    keep_start: bool = False,
    watch: Stopwatch | None = None,
) -> Placement:
    """A legal placement with short wires. The options are those of `tpuml place solve`.

    Ctrl-C during the search returns the best so far, marked `interrupted`. The time limit counts from `watch`, if given.
    """
    search = settings.parse(
        settings.Search, {"samples": samples, "refine": refine, "time_limit": time_limit, "seed": seed}
    )
    if policy not in get_args(Policy):
        raise InputError(f"there is no policy {policy!r}; choose from {', '.join(get_args(Policy))}")
    watch = watch or Stopwatch()
    watch.limit = search.time_limit
    supervisor = kernels.Supervisor(watch)
    with start_up():
        weights, network = trained.load(model) if policy == "learned" else (None, Network())
    with located(design.sources[0] if design.sources else design.name):
        if np.any(design.movable & ~design.macro):
            raise InputError("has standard cells, and tpuml places only macros; add --macros-only")
        if not design.macro.any():
            raise InputError("has no macros to place; name some with --nodes or --free-macros")
        netlist = macros.extract(design)
        starts = [_given(design, netlist)] if keep_start else _sample(netlist, weights, network, search, watch)
        layout = annealing.refine(netlist, starts, seed, supervisor) if refine else starts[0]
    placement = macros.to_placement(design, layout)
    if faults := score(placement).faults:
        raise RuntimeError(f"tpuml made an illegal placement of {design.name}, which is a bug: {faults}")
    drawn = 0 if keep_start else len(starts)
    return replace(placement, policy=policy if drawn else None, samples=drawn, interrupted=supervisor.interrupted)


def _given(design: Design, netlist: Macros) -> Layout:
    start = macros.to_layout(Placement.given(design))
    if np.isnan(start.corner).any():
        raise InputError("does not place every macro, so there is no start to keep; drop --keep-start")
    return start._replace(corner=legalise(netlist.size, netlist.canvas, netlist.obstacles, start.corner))


def _sample(
    netlist: Macros, model: Model | None, network: Network, search: settings.Search, watch: Stopwatch
) -> list[Layout]:
    """Legal layouts from the model or else the greedy rule, best first. The first drawn is the likeliest."""
    posed, learned = features.pose(netlist, network), None
    if model:
        token = policies.circuit_token(model.weights["token"], network, netlist, posed.order)
        learned = policies.Learned(model.weights["policy"], token)
    wanted = search.samples or (policies.BATCH if policies.BATCH * len(netlist.size) <= _SAMPLED_MACROS else 1)
    layouts = []
    for cells in policies.rollouts(network, learned, posed, search.seed, range(wanted)):
        layouts.append(policies.layout(netlist, posed, cells))
        if watch.used >= 1:
            break
    return sorted(layouts, key=lambda layout: macros.wirelength(netlist, layout))
