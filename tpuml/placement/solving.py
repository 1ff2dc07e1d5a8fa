"""From a design to a legal placement: which stages run, and in what order."""

import warnings
from dataclasses import replace
from typing import Literal

import numpy as np

from tpuml.core import settings
from tpuml.core.errors import InputError, listed, located, option
from tpuml.core.io import files
from tpuml.core.runtime.clock import Stopwatch
from tpuml.core.runtime.supervisor import Supervisor
from tpuml.core.store.model_file import ModelLike
from tpuml.placement import formats, orientations, recasting, staging
from tpuml.placement.cells import detailed, filling
from tpuml.placement.checking import find_faults
from tpuml.placement.metrics.wirelength import hpwl
from tpuml.placement.searching import Searcher
from tpuml.placement.settings import PolicyName, Solving
from tpuml.placement.types import Design, NoRoom, Placement, TooCongested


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
    start_from: Placement | files.PathLike | None = None,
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
        keep_start: Refine the design's own placement, in place of starting afresh. Among cells, legal macros stay.
        start_from: The same for this placement, or this file of one.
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
        keep_start=keep_start or start_from is not None,
        objective=objective,
        start=start,
        max_congestion=max_congestion,
    )
    chosen = settings.checked(asked)
    if keep_start and start_from is not None:
        raise InputError(f"{option('keep_start')} and {option('start_from')} name two starts; drop one")
    started = design if start_from is None else _started(design, start_from)
    name = design.sources[0] if design.sources else design.name
    with located(name), design.explaining_no_room(), Supervisor(watch, chosen.time_limit) as supervisor:
        if not design.movable.any():
            raise InputError(
                f"has no movable macro to place; name some with {option('nodes')} or {option('free_macros')}"
            )
        if design.standard_cells.any() and design.rows is None:
            raise InputError(f"has standard cells, but no room for a row of them; {design.more_room}")
        if chosen.objective == "proxy" and design.routing is None:
            raise InputError(
                f"has no proxy cost, which only Circuit Training netlists have; drop {option('objective')}"
            )
        pulling = design.nets.select((design.movable | design.anchors)[design.nets.node])
        if not design.movable[pulling.node].any():
            warnings.warn(f"{name}: no net joins what is to be placed, so any legal placement is as good", stacklevel=2)
        with supervisor.share(keeping=_finishing_seconds(design)):
            placement = recasting.restored(_solved(started, model, chosen, supervisor), design)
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


def _started(design: Design, start: Placement | files.PathLike) -> Design:
    where = option("start_from") if isinstance(start, Placement) else start
    if not isinstance(start, Placement):
        start = formats.read_placement(design, files.existing(start))
    if list(start.design.names) != list(design.names) or start.faults:
        raise InputError(f"{where}: {next(iter(start.faults), 'has other nodes')}; give a placement of {design.name}")
    return recasting.started_at(replace(start, design=design))


def _solved(design: Design, model: ModelLike | None, options: Solving, supervisor: Supervisor) -> Placement:
    """A legal start never comes back worse."""
    if not options.keep_start:
        return _staged(design, model, options, supervisor)
    given = Placement.given(design)
    if lost := np.flatnonzero(design.macro & np.isnan(design.position[:, 0])).tolist():
        names = listed([design.names[node] for node in lost])
        raise InputError(f"the start does not place {names}; place every macro, or drop {option('keep_start')}")
    is_legal = not find_faults(given)
    is_kept = is_legal and not (options.max_congestion and given.congestion > options.max_congestion)
    if is_kept and not options.refine:
        return given
    if is_kept and design.standard_cells.any():
        return detailed.refine(given, options.seed, supervisor)
    has_cells = np.any(design.movable & ~design.macro)
    if has_cells and not find_faults(Placement.given(replace(design, macros_only=True))):
        design = recasting.holding(design, design.macro)
    elif design.symmetry is not None:
        allowed = np.where(design.macro, orientations.allowed_by(design.symmetry), orientations.ANY)
        design = replace(design, orientation=(design.orientation & allowed).astype(np.int8))
    if is_kept and options.objective == "proxy":
        return Searcher(design, model, options, supervisor).with_less_proxy_cost(Placement.given(design))
    placement = recasting.restored(_staged(design, model, options, supervisor), given.design)
    counted = design.macro | design.anchors if design.macros_only else True
    return min(given, placement, key=lambda own: hpwl(own, counted)) if is_kept else placement


def _staged(design: Design, model: ModelLike | None, options: Solving, supervisor: Supervisor) -> Placement:
    """The first of the design's stagings that has room. Cells without nets go in last."""
    design = staging.with_stripes(design)
    idle = filling.idle_cells(design)
    for staged in staging.candidates(recasting.without(design, idle), options.keep_start):
        supervisor.has_answer = False
        try:
            placement = Searcher(staged.design, model, options, supervisor).run()
            placement = recasting.restored(placement, design, staged.turned)
            return filling.with_idle_cells(placement, idle) if idle.any() else placement
        except NoRoom as error:
            cause = error
    raise cause
