"""Flexible shops and other variants: `policy`, `search` or `peers`, for all families or those named.

Each schedule is checked, and left in `out/shops`.
"""

import sys
from typing import Any

import numpy as np

from experiments import tables
from experiments.data import OUT
from experiments.scheduling import sets
from experiments.untrained import untrained
from tpuml import configure_process, scheduling
from tpuml.core.runtime.process import cores
from tpuml.core.store.shards import Shards
from tpuml.scheduling.learn.training import SchedulingObjective

WORK = OUT / "shops"
SECONDS = 10
SEARCHED = ("Brandimarte 1-10", "Dauzère-Pérès", *sets.VARIANTS)
PEER_STRIDE = 3


def gap(case: sets.Case, schedule: scheduling.Schedule, title: str) -> float:
    assert schedule.legal
    scheduling.write(schedule, WORK / title.replace(" ", "-") / f"{case.problem.name}.json")
    return 100 * (schedule.cost / (case.best or np.nan) - 1)


def gaps(cases: list[sets.Case], title: str, **options: Any) -> np.ndarray:
    return np.array([gap(case, scheduling.solve(case.problem, **options), title) for case in cases])


def policy(families: list[str]) -> None:
    scheduling.write(next(scheduling.generate("flexible", 20)), WORK / "any" / "graph.json")
    shards = Shards(scheduling.prepare(WORK / "any" / "graph.json", WORK / "any" / "shards"))
    blank = untrained(SchedulingObjective(shards, scheduling.PRESETS["default"]))
    ways: dict[str, dict[str, Any]] = {
        "rule": {"policy": "critical-path"},
        "untrained 1": {"model": blank, "samples": 1},
        "untrained 100": {"model": blank, "samples": 100},
        "model 1": {"samples": 1},
        "model 100": {"samples": 100},
    }
    tables.header("mean gap, %", *ways)
    for family in families or sets.FLEXIBLE | sets.VARIANTS:
        cases = list(sets.shops(family))
        tables.row(family, *(gaps(cases, title, refine=False, **way).mean() for title, way in ways.items()))


def search(families: list[str]) -> None:
    tables.header(f"{SECONDS} s", "mean gap, %", "worst", "at or below the best known")
    for family in families or SEARCHED:
        found = gaps(list(sets.shops(family)), "search", time_limit=SECONDS)
        tables.row(family, found.mean(), found.max(), f"{np.sum(found <= 0)} of {len(found)}")


def by_cp_sat(problem: scheduling.Problem, workers: int) -> scheduling.Schedule:
    """From the rule's schedule, which stands if it finds none. The time to build its model is not counted."""
    model = scheduling.to_pyjobshop(problem)
    rule = scheduling.solve(problem, policy="critical-path", refine=False)
    hint = scheduling.to_pyjobshop(rule, model)
    tasks = model.solve(time_limit=SECONDS, display=False, num_workers=workers, initial_solution=hint).best.tasks
    if not tasks:
        return rule
    mode = np.array([task.mode for task in tasks]) - problem.mode_offset
    return scheduling.Schedule(problem, np.array([task.start for task in tasks], float), mode=mode)


def peers(families: list[str]) -> None:
    """On every third instance. PyJobShop gets the better of a worker a core and eight, which search in more ways."""
    tables.header(f"mean gap in {SECONDS} s, %", "tpuml", "from the rule", "PyJobShop")
    for family in families or SEARCHED:
        cases = list(sets.shops(family))[1::PEER_STRIDE]
        ours = [gaps(cases, own, policy=own, time_limit=SECONDS).mean() for own in ("learned", "critical-path")]
        theirs = [
            min(gap(case, by_cp_sat(case.problem, workers), "pyjobshop") for workers in {cores(), max(8, cores())})
            for case in cases
        ]
        tables.row(family, *ours, np.mean(theirs))


if __name__ == "__main__":
    configure_process()
    {"policy": policy, "search": search, "peers": peers}[sys.argv[1]](sys.argv[2:])
