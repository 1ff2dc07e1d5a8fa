"""The paper's experiments, a set at a time: `write SET FOLDER` gives its graphs, `test SET FOLDER SEEDS` its table."""

import sys
from collections.abc import Callable, Iterable
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from experiments import tables
from experiments.scheduling import blocking, controls, sets, tpch
from experiments.untrained import untrained
from tpuml import configure_process, scheduling
from tpuml.core.runtime.clock import Stopwatch
from tpuml.core.store.model_file import Model
from tpuml.core.store.shards import Shards
from tpuml.scheduling.learn.training import SchedulingObjective
from tpuml.scheduling.policy import trained

SAMPLES = (1, 16, 64, 256)
RULES = ("critical-path", "shortest-first", "most-operations")
GENERATED = {"train": (3000, 1), "valid": (20, 2), "test": (300, 2023)}
"""How many computation graphs, and their seed."""
CHECKPOINT_GRAPHS = 50
"""As many validation graphs choose a run's weights and the controls' noise. All of them choose among the seeds."""

Method = Callable[[scheduling.Problem, int], scheduling.Schedule]
"""From a problem and a number of samples."""


def problems(name: str, split: str) -> Iterable[scheduling.Problem]:
    """The paper has no validation set. Ours is drawn as its training set was."""
    if name in sets.PAPER_SIZES:
        if split == "valid":
            return sets.random_shops(name, count=150, seed=1)
        return (case.problem for case in sets.paper_shops(name, split))
    if name in tpch.SETS:
        return tpch.instances(name, split)
    family, _, size = name.rpartition("-")
    return scheduling.generate(family, int(size), *GENERATED[split])


def write(name: str, folder: Path) -> None:
    for split, most in (("train", None), ("valid", CHECKPOINT_GRAPHS)):
        for problem in islice(problems(name, split), most):
            scheduling.write(problem, folder / "graphs" / split / f"{problem.name}.json")


def learned(model: Model) -> Method:
    return lambda problem, samples: scheduling.solve(problem, model=model, samples=samples, refine=False)


def without_network(valid: list[scheduling.Problem]) -> dict[str, Method]:
    """The two controls. The noise is the best for each number of samples, on the validation set."""
    sharpness = {samples: controls.best_sharpness(valid, samples) for samples in SAMPLES}
    return {
        "random orders": controls.sampled,
        "critical path with noise": lambda problem, samples: controls.sampled(problem, samples, sharpness[samples]),
    }


def measure(name: str, schedule: scheduling.Schedule) -> float:
    """The paper's own: the makespan, or for a computation graph the speed-up over one machine."""
    assert scheduling.score(schedule).legal
    generated = name not in (*sets.PAPER_SIZES, *tpch.SETS)
    return schedule.problem.duration.sum() / schedule.makespan if generated else schedule.makespan


def timed(name: str, tests: list[scheduling.Problem], solve: Callable[..., scheduling.Schedule], **options: Any) -> str:
    """The mean measure, and in brackets the CPU-s a graph, compilation aside."""
    solve(tests[0], **options)
    watch = Stopwatch()
    schedules = [solve(problem, **options) for problem in tests]
    seconds = watch.cpu_seconds / len(tests)
    mean = np.mean([measure(name, schedule) for schedule in schedules])
    return f"{mean:.{1 if mean > 100 else 3}f} ({seconds:.2g})"


def best_seed(runs: list[Path], valid: list[scheduling.Problem]) -> Model:
    """The model with the shortest schedules, over all numbers of samples."""
    models = [trained.load(run)[0] for run in runs]
    means = [
        [np.mean([learned(model)(problem, samples).makespan for problem in valid]) for samples in SAMPLES]
        for model in models
    ]
    tables.header("makespan in validation, by seed; samples:", *map(str, SAMPLES))
    for run, own in zip(runs, means, strict=True):
        tables.row(run.name, *own, digits=1)
    return models[np.sum(means, axis=1).argmin()]


def test(name: str, folder: Path, *seeds: str) -> None:
    tests = list(problems(name, "test"))
    valid = list(problems(name, "valid"))

    model = best_seed([folder / "runs" / seed for seed in seeds], valid)
    settings = model.parsed(scheduling.Settings, model.settings)
    methods = {
        "trained": learned(model),
        "untrained": learned(untrained(SchedulingObjective(Shards(folder / "shards"), settings))),
        **without_network(valid[:CHECKPOINT_GRAPHS]),
    }
    tables.header(f"{name} (CPU-s), samples:", *map(str, SAMPLES))
    for title, method in methods.items():
        tables.row(title, *(timed(name, tests, method, samples=samples) for samples in SAMPLES))
    for rule in RULES:
        tables.row(rule, timed(name, tests, scheduling.solve, policy=rule, refine=False), "", "", "")
    if name in tpch.SETS:
        tables.row("blocking critical-path", np.mean([*map(blocking.makespan, tests)]), "", "", "", digits=1)


if __name__ == "__main__":
    configure_process()
    {"write": write, "test": test}[sys.argv[1]](sys.argv[2], Path(sys.argv[3]), *sys.argv[4:])
