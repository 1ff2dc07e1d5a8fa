"""Short training runs that compare designs: `ablation` (the paper's) or `variants` (of the default model)."""

import sys
from pathlib import Path
from typing import Any

import numpy as np

from experiments import tables
from experiments.data import OUT
from experiments.scheduling import published, sets
from tpuml import configure_process, scheduling
from tpuml.core.settings import override

SAMPLES = (1, 256)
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


def compare(folder: Path, size: str, graphs: int, base: Any, designs: dict[str, dict[str, Any]], seeds: int) -> None:
    valid = list(sets.random_shops(size, 20, seed=3))
    test = list(sets.random_shops(size, 50, seed=2))
    for problem in sets.random_shops(size, graphs, seed=1):
        scheduling.write(problem, folder / "graphs" / f"{problem.name}.json")
    shards = scheduling.prepare([folder / "graphs"], folder / "shards")

    def row(name: str, by_seed: list[published.Method]) -> None:
        means = [[np.mean([own(problem, count).makespan for problem in test]) for count in SAMPLES] for own in by_seed]
        tables.row(name, *tables.spreads(means, digits=1))

    tables.header(f"mean makespan, {size}; samples:", *SAMPLES)
    by_rule = [scheduling.solve(problem, policy="critical-path", refine=False).makespan for problem in test]
    tables.row("critical-path rule", np.mean(by_rule), "", digits=1)
    for name, control in published.without_network(valid).items():
        row(name, [control])
    for index, (name, changes) in enumerate(designs.items()):
        runs = [(folder / f"run-{index}-{seed}", override(base, {**changes, "seed": seed})) for seed in range(seeds)]
        row(name, [published.learned(scheduling.train(shards, run, settings)) for run, settings in runs])


if __name__ == "__main__":
    configure_process()
    if sys.argv[1] == "ablation":
        small = {
            "steps": 1000,
            "learning_rate": 1e-3,
            "samples": 200,
            "checkpoint_every": 1000,
            "network": SMALL_TOPOFORMER,
        }
        compare(
            OUT / "schedule-ablation", "25x10", 100, override(scheduling.PRESETS["paper"], small), ABLATION, seeds=3
        )
    else:
        short = override(scheduling.PRESETS["default"], {"steps": 1500})
        compare(OUT / "schedule-variants", "13x13", 1500, short, VARIANTS, seeds=1)
