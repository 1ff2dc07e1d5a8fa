"""The TPC-H instances: unions of query plans that share one pool. Run it to write the training instances."""

import json
import sys
from collections.abc import Iterator
from pathlib import Path

from experiments.data import data
from tpuml import scheduling

SETS = ("tpch-50", "tpch-100", "tpch-150")


def instances(name: str, split: str) -> Iterator[scheduling.Problem]:
    queries = json.loads(data("scheduling/tpch/queries.json").read_text())
    lists = json.loads(data("scheduling/tpch/instances.json").read_text())
    for index, members in enumerate(lists["sets"][name][split]):
        tasks = [
            scheduling.Task(
                f"q{copy}-s{stage}",
                duration,
                {"slots": query["demand"][stage]},
                [f"q{copy}-s{before}" for before, after in query["edges"] if after == stage],
            )
            for copy, query in enumerate(queries[member] for member in members)
            for stage, duration in enumerate(query["duration"])
        ]
        yield scheduling.Problem.from_tasks(tasks, {"slots": lists["capacity"]}, f"{name}-{index:02}")


if __name__ == "__main__":
    for set_name in SETS:
        for problem in instances(set_name, "train"):
            scheduling.write(problem, Path(sys.argv[1], set_name, f"{problem.name}.json"))
