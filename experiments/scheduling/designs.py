"""Short training runs that compare designs: `ablation` (the paper's) or `variants` (of the default model)."""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from experiments import tables
from experiments.data import OUT
from tpuml import configure_process, scheduling
from tpuml.core.settings import override
from tpuml.scheduling.formats import jobshop

SMALL_TOPOFORMER = {"layers": 2, "width": 32, "heads": 2, "head_size": 8}
ABLATION = {
    "both changes (the paper)": {},
    "no cost standardisation": {"loss": "greedy-baseline"},
    "no norm regularisation": {"norm_penalty": 0, "network": {"standardise_logits": True}},
    "neither": {"loss": "greedy-baseline", "norm_penalty": 0, "network": {"standardise_logits": True}},
}
VARIANTS = {
    "4 layers of 64, REINFORCE (shipped)": {},
    "2 layers of 32": {"network": {"layers": 2, "width": 32}},
    "6 layers of 96": {"network": {"layers": 6, "width": 96}},
    "self-labelling": {"loss": "self-labelling"},
    "preference loss": {"loss": "preference"},
}


def shops(size: int, count: int, seed: int) -> Iterator[scheduling.Problem]:
    random = np.random.default_rng(seed)
    for index in range(count):
        durations = random.integers(1, 99, (size, size))
        routes = random.random((size, size)).argsort(1)
        yield jobshop.from_routes(list(routes), list(durations), size, f"shop-{index:04}")


def compare(folder: Path, size: int, graphs: int, base: Any, designs: dict[str, dict[str, Any]], seeds: int) -> None:
    for problem in shops(size, graphs, seed=1):
        scheduling.write(problem, folder / "graphs" / f"{problem.name}.json")
    shards = scheduling.prepare([folder / "graphs"], folder / "shards")
    test = list(shops(size, 50, seed=2))

    def mean(**options: Any) -> float:
        return float(np.mean([scheduling.solve(problem, refine=False, **options).makespan for problem in test]))

    tables.header(f"mean makespan, {size} x {size}", "1 sample", "256 samples")
    tables.row("critical-path rule", mean(policy="critical-path"), "", digits=1)
    for index, (name, changes) in enumerate(designs.items()):
        runs = [(folder / f"run-{index}-{seed}", override(base, {**changes, "seed": seed})) for seed in range(seeds)]
        models = [scheduling.train(shards, run, settings) for run, settings in runs]
        means = np.array([[mean(model=model, samples=samples) for model in models] for samples in (1, 256)])
        tables.row(name, *(f"{row.mean():.1f}" + f" ± {row.std():.1f}" * (seeds > 1) for row in means))


if __name__ == "__main__":
    configure_process()
    if sys.argv[1] == "ablation":
        small = {
            "steps": 600,
            "learning_rate": 1e-3,
            "samples": 100,
            "checkpoint_every": 600,
            "network": SMALL_TOPOFORMER,
        }
        compare(OUT / "schedule-ablation", 10, 100, override(scheduling.PRESETS["paper"], small), ABLATION, seeds=3)
    else:
        short = override(scheduling.PRESETS["default"], {"steps": 1500})
        compare(OUT / "schedule-variants", 13, 1500, short, VARIANTS, seeds=1)
