"""The TPC-H instances: unions of query plans that share one pool. Run it to write the training instances."""

import ast
import json
import sys
from collections import Counter
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from experiments import literals
from experiments.data import data
from tpuml import scheduling

SETS = ("tpch-50", "tpch-100", "tpch-150")
CAPACITY = 6000


def stage(recorded: dict[str, dict[int, list[float]]]) -> tuple[float, int]:
    """Duration and demand, as PPO-BiHyb takes them from a stage's task times, which are listed by executor count.

    A first wave loses its fresh tasks. If that empties it, it takes the one of the next lower count.
    """
    first, rest, fresh = (recorded[key] for key in ("first_wave", "rest_wave", "fresh_durations"))
    times = [time for waves in (rest, fresh) for own in waves.values() for time in own]
    wave = []
    some = next(iter(first))
    for executors in sorted(first):
        wave = list((Counter(first[executors]) - Counter(fresh[executors])).elements()) or wave
        times += wave
    return float(np.mean(times)), len(first[some]) + len(rest[some])


@cache
def _query(folder: Path, size: str, number: int) -> dict[str, Any]:
    stages = literals.read(folder / size / f"task_duration_{number}.npy")
    duration, demand = zip(*(stage(stages[index]) for index in range(len(stages))), strict=True)
    return {
        "duration": duration,
        "demand": demand,
        "edges": np.argwhere(np.load(folder / size / f"adj_mat_{number}.npy")),
    }


def members(name: str, split: str) -> list[list[dict[str, Any]]]:
    """Each instance's queries: from PPO-BiHyb's `dag_data`, or from its conversion to JSON.

    It has no validation instances. Ours are drawn from the queries of the training instances.
    """
    if split == "valid":
        train = members(name, "train")
        pool = [query for instance in train for query in instance]
        drawn = np.random.default_rng(0).integers(len(pool), size=(10, len(train[0])))
        return [[pool[index] for index in row] for row in drawn]
    folder = data("scheduling/tpch")
    if (folder / "queries.json").exists():
        queries, lists = (json.loads((folder / own).read_text()) for own in ("queries.json", "instances.json"))
        return [[queries[member] for member in own] for own in lists["sets"][name][split]]
    [lists] = (
        node.value for node in ast.parse((folder / "dag_dict.py").read_text()).body if isinstance(node, ast.Assign)
    )
    chosen = ast.literal_eval(lists)[int(name.partition("-")[2])][("train", "test").index(split)]
    return [[_query(folder / "tpch", *member) for member in own] for own in chosen]


def instances(name: str, split: str) -> Iterator[scheduling.Problem]:
    for index, queries in enumerate(members(name, split)):
        tasks = [
            scheduling.Task(
                f"q{copy}-s{number}",
                duration,
                {"slots": query["demand"][number]},
                [f"q{copy}-s{before}" for before, after in query["edges"] if after == number],
            )
            for copy, query in enumerate(queries)
            for number, duration in enumerate(query["duration"])
        ]
        yield scheduling.Problem.from_tasks(tasks, {"slots": CAPACITY}, f"{name}-{index:02}")


if __name__ == "__main__":
    for set_name in SETS:
        for problem in instances(set_name, "train"):
            scheduling.write(problem, Path(sys.argv[1], set_name, f"{problem.name}.json"))
