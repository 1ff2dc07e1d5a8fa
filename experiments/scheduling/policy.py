"""What the model does alone, beside the critical-path rule. `solve` checks every schedule."""

import sys
from collections.abc import Iterable
from typing import Any

import numpy as np

from experiments import tables
from experiments.scheduling import blocking, sets, tpch
from tpuml import configure_process, scheduling
from tpuml.core.runtime.clock import Stopwatch

MODEL = sys.argv[1] if len(sys.argv) > 1 else None


def makespans(cases: Iterable[sets.Case], samples: int) -> np.ndarray:
    """Rows for the rule, the likeliest schedule and the best of the samples."""
    ways: list[dict[str, Any]] = [{"policy": "critical-path"}, {"samples": 1}, {"samples": samples}]
    return np.array(
        [[scheduling.solve(c.problem, model=MODEL, refine=False, **way).makespan for way in ways] for c in cases]
    ).T


def main() -> None:
    taillard = list(sets.job_shops("ta"))
    gaps = 100 * (makespans(taillard, 512) / [case.best for case in taillard] - 1)
    tables.header("mean gap, %", "critical path", "1 sample", "512 samples")
    tables.row("Taillard", *gaps.mean(axis=1))

    tables.header("mean makespan", "critical path", "1 sample", "256 samples")
    for size in sets.PAPER_SIZES:
        tables.row(size, *makespans(sets.paper_shops(size), 256).mean(axis=1), digits=1)

    tables.header("mean makespan", "critical path", "1 sample", "256 samples", "blocking critical path")
    for name in tpch.SETS:
        blocked = np.mean([blocking.makespan(case.problem) for case in sets.queries(name)])
        tables.row(name, *makespans(sets.queries(name), 256).mean(axis=1), blocked, digits=1)

    tables.header("1,000 nodes", "speed-up of critical path", "gain of 1 sample, %", "gain of 256 samples, %")
    for family in ("layered", "erdos-renyi", "block-model"):
        problems = list(scheduling.generate(family, 1000, count=20, seed=2023))
        speedup = ([problem.duration.sum() for problem in problems] / makespans(map(sets.Case, problems), 256)).mean(
            axis=1
        )
        tables.row(family, speedup[0], *100 * (speedup[1:] / speedup[0] - 1))

    watch = Stopwatch()
    scheduling.solve(taillard[40].problem, model=MODEL, samples=128, refine=False)
    print(f"\n128 samples of {taillard[40].problem.name}, warm: {watch.cpu_seconds:.3f} CPU-s")


if __name__ == "__main__":
    configure_process()
    main()
