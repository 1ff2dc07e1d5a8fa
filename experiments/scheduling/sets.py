"""The sets of problems that results are reported on, with the best known makespan where there is one."""

import csv
from collections.abc import Iterator
from typing import NamedTuple

from experiments.data import data
from experiments.scheduling import tpch
from tpuml import scheduling


class Case(NamedTuple):
    problem: scheduling.Problem
    best: float | None = None


def _table(path: str) -> list[dict[str, str]]:
    return list(csv.DictReader(data(path).read_text().splitlines()))


def job_shops(family: str) -> Iterator[Case]:
    for row in _table("scheduling/jobshop/bounds.csv"):
        if row["name"].startswith(family):
            yield Case(
                scheduling.read(data(f"scheduling/jobshop/instances/{row['name']}.txt")), float(row["upper_bound"])
            )


def paper_shops(size: str) -> Iterator[Case]:
    return (Case(scheduling.read(path)) for path in sorted(data("scheduling/jobshop/paper_random", size).glob("*.txt")))


def queries(name: str) -> Iterator[Case]:
    return map(Case, tpch.instances(name, "test"))


def projects(size: str) -> Iterator[Case]:
    for row in _table("scheduling/psplib/bounds.csv"):
        if row["name"].startswith(size):
            yield Case(scheduling.read(data("scheduling/psplib", size, f"{row['name']}.sm")), float(row["best_known"]))


def task_graphs() -> Iterator[Case]:
    for row in _table("scheduling/stg/bounds.csv"):
        if row["machines"] == "4":
            yield Case(
                scheduling.read(data(f"scheduling/stg/{row['name']}.stg"), processors=4), float(row["upper_bound"])
            )


def workflows() -> Iterator[Case]:
    return (Case(scheduling.read(path, processors=4)) for path in sorted(data("scheduling/wfcommons").glob("*.json")))
