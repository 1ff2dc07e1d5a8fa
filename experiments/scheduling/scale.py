"""Whole commands on 50,000 tasks, with default flags: for all shapes, or those named."""

import sys
from collections.abc import Callable
from functools import partial

import numpy as np

from experiments import measuring, tables
from experiments.data import OUT
from tpuml import scheduling
from tpuml.scheduling.formats import jobshop

TASKS = 50_000


def generated(family: str) -> scheduling.Problem:
    return next(scheduling.generate(family, TASKS, seed=7))


def three_modes(machines: int = 50, steps: int = 20) -> scheduling.Problem:
    random = np.random.default_rng(7)
    tasks = [
        jobshop.operation(job, step, random.choice(machines, 3, replace=False), random.integers(1, 100, 3))
        for job in range(TASKS // steps)
        for step in range(steps)
    ]
    return scheduling.Problem.from_tasks(tasks, jobshop.machines(machines))


SHAPES: dict[str, Callable[[], scheduling.Problem]] = {
    "chain-like": partial(generated, "pipeline"),
    "wide": partial(generated, "queries"),
    "layered": partial(generated, "workflow"),
    "a shop with three modes a task": three_modes,
    "unlike processors": partial(generated, "unlike"),
    "a plant": partial(generated, "plant"),
}

if __name__ == "__main__":
    tables.header("50,000 tasks", "seconds", "GiB", "cost over the critical-path rule's", "over the lower bound")
    for shape in sys.argv[1:] or SHAPES:
        scheduling.write(problem := SHAPES[shape](), path := OUT / "schedule-scale" / f"{shape}.json")
        run = measuring.tpuml("schedule", "solve", path, "--out", path.with_suffix(".out.json"), "--json")
        rule = scheduling.solve(problem, policy="critical-path", refine=False).cost
        found = run.result["cost"]
        tables.row(shape, run.seconds, run.gibibytes, f"{found / rule:.4f}", f"{found / run.result['lower_bound']:.4f}")
