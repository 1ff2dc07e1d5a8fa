"""Independent tasks that each need several pools at once: the rule alone, and default flags."""

import numpy as np

from experiments import tables
from tpuml import configure_process, scheduling
from tpuml.core.runtime.clock import Stopwatch


def problem(tasks: int, pools: int, capacity: int = 16) -> scheduling.Problem:
    """Each task needs up to half of every pool."""
    random = np.random.default_rng(0)
    names = [f"pool {pool}" for pool in range(pools)]
    durations = random.integers(1, 100, tasks).tolist()
    amounts = random.integers(1, capacity // 2 + 1, (tasks, pools)).tolist()
    return scheduling.Problem.from_tasks(
        [scheduling.Task(str(i), durations[i], dict(zip(names, amounts[i], strict=True))) for i in range(tasks)],
        dict.fromkeys(names, capacity),
    )


def main() -> None:
    scheduling.solve(problem(2000, 2), time_limit=1)  # loads everything
    sizes = (6000, 60_000, 1_000_000)
    tables.header("seconds", *(f"{size:,} tasks" for size in sizes))
    cases = {
        "two pools of 16, the rule alone": (2, 16, {"policy": "critical-path", "refine": False}),
        "three pools of 2,000, the rule alone": (3, 2000, {"policy": "critical-path", "refine": False}),
        "two pools of 16, default flags": (2, 16, {}),
    }
    for name, (pools, capacity, options) in cases.items():
        seconds = []
        for size in sizes:
            made = problem(size, pools, capacity)
            watch = Stopwatch()
            scheduling.solve(made, **options)
            seconds.append(watch.seconds)
        tables.row(name, *seconds)


if __name__ == "__main__":
    configure_process()
    main()
