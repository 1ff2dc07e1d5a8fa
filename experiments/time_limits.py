"""How long solving, checking and writing take under a time limit. Reading and compiling do not count."""

import sys
from collections.abc import Callable
from typing import Any

from experiments import tables
from experiments.data import OUT, data
from experiments.placement import circuits
from experiments.scheduling import pools, scale
from tpuml import configure_process, placement, scheduling
from tpuml.core.runtime.clock import Stopwatch

LIMITS = (0.001, 1, 3, 10, 30)
"""The first gives the cheapest legal answer."""


def generated(family: str, size: int) -> Callable[[], placement.Design]:
    return lambda: next(placement.generate(family, size, seed=7))


def ariane() -> placement.Design:
    return placement.read(data("placement/circuit_training/ariane133_ng45/netlist.pb.txt.gz"))


CASES: dict[str, tuple[Callable[[], Any], dict[str, Any]]] = {
    "100,000 tasks, three pools": (lambda: pools.problem(100_000, 3), {}),
    "1,000,000 tasks, three pools": (lambda: pools.problem(1_000_000, 3), {}),
    "a job shop of 200,000 tasks": (lambda: next(scheduling.generate("jobshop", 200_000, seed=7)), {}),
    "50,000 tasks of three modes": (scale.three_modes, {}),
    "3,000 macros": (generated("floorplan", 3000), {}),
    "8,000 macros": (generated("floorplan", 8000), {}),
    "3,000 macros among 75,000 cells": (generated("mixed", 3000), {}),
    "ibm01": (lambda: placement.read(circuits.path("ibm01")), {}),
    "ibm01, `--start anneal`": (lambda: placement.read(circuits.path("ibm01")), {"start": "anneal"}),
    "ibm14": (lambda: placement.read(circuits.path("ibm14")), {}),
    "Ariane, `--objective proxy`": (ariane, {"objective": "proxy"}),
}


def seconds_and_cost(given: Any, limit: float, options: dict[str, Any]) -> tuple[float, float]:
    watch = Stopwatch()
    if isinstance(given, scheduling.Problem):
        schedule = scheduling.solve(given, time_limit=limit, **options)
        scheduling.write(schedule, OUT / "limits/schedule.json")
        return watch.seconds, schedule.cost
    placed = placement.solve(given, time_limit=limit, **options)
    placement.write(placed, OUT / "limits" / ("placed.plc" if given.routing else "placed.pl"))
    verdict = placement.score(placed)
    _ = verdict.congestion
    proxy = verdict.proxy_costs  # as the command reports them
    return watch.seconds, proxy.get("proxy_cost", verdict.full_hpwl)


def main(*wanted: str) -> None:
    tables.header("seconds (cost over the last)", "cheapest", *(f"limit {limit}" for limit in LIMITS[1:]))
    for name, (make, options) in CASES.items():
        if not wanted or any(word in name for word in wanted):
            given = make()
            found = [seconds_and_cost(given, limit, options) for limit in LIMITS]
            tables.row(name, *(f"{seconds:.1f} ({cost / found[-1][1]:.2f})" for seconds, cost in found))


if __name__ == "__main__":
    configure_process()
    main(*sys.argv[1:])
