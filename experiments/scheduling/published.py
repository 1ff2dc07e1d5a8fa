"""The paper's experiments, one model a set: `write SET FOLDER` gives training graphs, and `test SET RUN` its row."""

import sys
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from experiments import tables
from experiments.scheduling import sets, tpch
from tpuml import scheduling


def problems(name: str, split: str) -> Iterable[scheduling.Problem]:
    if name in sets.PAPER_SIZES:
        return (case.problem for case in sets.paper_shops(name, split))
    if name in tpch.SETS:
        return tpch.instances(name, split)
    return scheduling.generate(name, 1000, *{"train": (3000, 1), "test": (300, 2023)}[split])


def write(name: str, folder: str) -> None:
    for problem in problems(name, "train"):
        scheduling.write(problem, Path(folder, f"{problem.name}.json"))


def test(name: str, run: str) -> None:
    ways = [{"policy": "critical-path"}, *({"model": run, "samples": samples} for samples in (1, 16, 64, 256))]
    found = [[scheduling.solve(own, refine=False, **way).makespan for way in ways] for own in problems(name, "test")]
    tables.header("mean makespan", "critical path", "1 sample", "16", "64", "256")
    tables.row(name, *np.mean(found, axis=0), digits=1)


if __name__ == "__main__":
    {"write": write, "test": test}[sys.argv[1]](*sys.argv[2:])
