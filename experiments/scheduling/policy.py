"""What the model does alone, beside the paper's rules. `solve` checks every schedule."""

import sys
from collections.abc import Iterable
from functools import partial
from itertools import islice
from typing import Any

import numpy as np

from experiments import tables
from experiments.scheduling import blocking, published, sets, tpch
from tpuml import configure_process, scheduling
from tpuml.core.runtime.clock import Stopwatch

MODEL = sys.argv[1] if len(sys.argv) > 1 else None
COMPUTATION_GRAPHS = ("layered-1000", "erdos-renyi-1000", "block-model-1000")
MOST_GRAPHS = 100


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

    tables.header("makespan or speed-up (CPU-s)", *published.RULES, "1 sample", "256 samples")
    ways = [*({"policy": rule} for rule in published.RULES), {"samples": 1}, {"samples": 256}]
    solve = partial(scheduling.solve, model=MODEL, refine=False)
    for name in (*sets.PAPER_SIZES, *tpch.SETS, *COMPUTATION_GRAPHS):
        tests = list(islice(published.problems(name, "test"), MOST_GRAPHS))
        tables.row(name, *(published.timed(name, tests, solve, **way) for way in ways))

    tables.header("mean makespan", "blocking critical path")
    for name in tpch.SETS:
        tables.row(name, np.mean([blocking.makespan(case.problem) for case in sets.queries(name)]), digits=1)

    watch = Stopwatch()
    scheduling.solve(taillard[40].problem, model=MODEL, samples=128, refine=False)
    print(f"\n128 samples of {taillard[40].problem.name}, warm: {watch.cpu_seconds:.3f} CPU-s")


if __name__ == "__main__":
    configure_process()
    main()
