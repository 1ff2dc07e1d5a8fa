"""The host's part of a training step, on one core and on all: reading, padding, sampling and simulating."""

import json
import os
import sys
import time
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from experiments import measuring, tables
from experiments.data import OUT
from experiments.training import models
from tpuml import configure_process, scheduling
from tpuml.core.runtime.jit import Compiled
from tpuml.core.runtime.process import cores
from tpuml.core.settings import override
from tpuml.core.store.shards import Shards
from tpuml.core.train.objective import Objective
from tpuml.core.train.trainer import Trainer
from tpuml.scheduling.learn.training import SchedulingObjective

WORK = OUT / "host-work"
_STEPS = 25
_ROUNDS = 5
"""Of one core and all cores in turn. The median counts."""


def milliseconds(objective: Objective) -> float:
    """The median step, with nothing prefetched. A program's first result stands in for its later calls."""
    trainer = Trainer(objective)
    state = trainer.initial_state()
    weights = trainer.stepper.parallel.replicate(state["weights"])
    results: dict[Compiled, Any] = {}

    def once(program: Compiled, _: object, call: Callable[[], Any]) -> Any:
        if program not in results:
            results[program] = jax.block_until_ready(call())
        return results[program]

    seconds = []
    with models.watching(once):
        for step in range(1, _STEPS + 1):
            began = time.perf_counter()
            loaded, weight = trainer.stepper.load(step)
            batch, _, _ = objective.make_batch(weights, state["own"], loaded, step)
            jax.block_until_ready(trainer.stepper.arguments(batch, weight, step))
            seconds.append(time.perf_counter() - began)
    return 1000 * float(np.median(seconds))


def scheduler(family: str, preset: str, graphs: int = 1, encodings: bool = True) -> Objective:
    scheduling.write(next(scheduling.generate(family, 1000)), problem := WORK / f"{family}.json")
    shards = scheduling.prepare(problem, WORK / f"{family}-{encodings}", encodings=encodings)
    return SchedulingObjective(Shards(shards), override(scheduling.PRESETS[preset], {"graphs": graphs}))


def measure() -> dict[str, float]:
    others = {case.name: case.objective for case in models.cases(WORK)}
    others["ChiPFormer"].settings = override(others["ChiPFormer"].settings, {"episodes": 32})
    objectives = {
        "Topoformer, a job shop": scheduler("jobshop", "paper"),
        "the same from shards without encodings": scheduler("jobshop", "paper", encodings=False),
        "Topoformer, a layered graph": scheduler("layered", "paper"),
        "default scheduler, eight job shops": scheduler("jobshop", "default", graphs=8),
        "ChiPFormer, 32 episodes": others["ChiPFormer"],
        "layout ranker, 64 configs": others["layout ranker"],
    }
    return {name: milliseconds(objective) for name, objective in objectives.items()}


def main() -> None:
    allowed = os.sched_getaffinity(0)
    runs = []
    for used in ({min(allowed)}, allowed) * _ROUNDS:
        os.sched_setaffinity(0, used)
        runs.append(measuring.python("-m", "experiments.training.host_work", "measure").result)
    tables.header("ms a step", "one core", f"{cores()} cores")
    for name in runs[0]:
        tables.row(name, *np.median(np.reshape([run[name] for run in runs], (_ROUNDS, 2)), axis=0), digits=1)


if __name__ == "__main__":
    configure_process()
    print(json.dumps(measure())) if sys.argv[1:] else main()
