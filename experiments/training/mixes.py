"""Generated graphs with TpuGraphs' range of sizes. Run it for the table of `input` or of `memory`."""

import shutil
import sys
import time
from pathlib import Path

import numpy as np

from experiments import measuring, tables
from experiments.data import OUT
from tpuml import configure_process, placement, ranking, scheduling
from tpuml.core.settings import override
from tpuml.core.store.shards import Shards
from tpuml.core.train.objective import Plan
from tpuml.core.train.trainer import Trainer
from tpuml.ranking.learn.objective import RankingObjective

WORK = OUT / "mixes"


def prepared(folder: Path, family: str, sizes: np.ndarray, configs: np.ndarray) -> Path:
    if not (folder / "shards").exists():
        for seed, (size, count) in enumerate(
            zip(sizes.astype(int).tolist(), configs.astype(int).tolist(), strict=True)
        ):
            ranking.write(next(ranking.generate(family, size, seed=seed, configs=count)), folder / f"graphs/{seed}.npz")
        ranking.prepare([folder / "graphs"], folder / "shards")
    return folder / "shards"


def layouts(folder: Path) -> Path:
    """As many as layout:xla:random trains on. Its 372 to 43,615 nodes are about 70 to 5,700 once pruned."""
    return prepared(folder, "layout", np.geomspace(70, 5700, 69), np.full(69, 600))


def tiles(folder: Path) -> Path:
    random = np.random.default_rng(0)
    return prepared(
        folder, "tile", random.lognormal(3.3, 0.9, 200).clip(4, 400), random.lognormal(7, 1.2, 200).clip(8, 10_000)
    )


def ranking_work(objective: RankingObjective, plan: Plan) -> tuple[float, float]:
    """Real and padded. A tile graph's nodes and configs meet only after pooling, and a node is twice the work."""
    nodes = objective.shards.train[plan.records[0][0]].sizes["nodes"]
    if objective.is_tile:
        return 2 * nodes + len(plan.records), 2 * plan.bucket[0] + plan.slots
    return nodes * len(plan.records), plan.bucket[0] * plan.slots


def waiting() -> None:
    """One epoch of the paper's network, or five of the default, after one that compiles."""
    tables.header("", "compiled shapes", "padding", "seconds a step", "waiting for input")
    shards = layouts(WORK / "layouts")
    for preset, changes in (("default", {"steps": 5 * 69}), ("paper", {"steps": 69, "configs": 16})):
        objective = RankingObjective(Shards(shards), override(ranking.PRESETS[preset], changes))
        (trainer := Trainer(objective)).fit()
        trainer.waited = 0
        began = time.perf_counter()
        steps = objective.settings.steps
        trainer.fit()
        seconds = time.perf_counter() - began
        real, padded = np.sum([ranking_work(objective, objective.plan(step + 1)) for step in range(steps)], axis=0)
        shapes = len(trainer.stepper.compiled.programs)
        tables.row(preset, shapes, f"{1 - real / padded:.1%}", seconds / steps, f"{trainer.waited / seconds:.1%}")


def memory() -> None:
    tables.header("peak GiB", "500 steps", "5,000 steps", "5,000 steps, ten times the shards")
    for task, package, family, size, count, suffix, options, flags in (
        ("rank", ranking, "layout", 150, 20, ".npz", {"configs": 10_000}, ()),
        ("schedule", scheduling, "jobshop", 100, 300, ".json", {}, ("--samples", 8)),
        (
            "place",
            placement,
            "floorplan",
            12,
            20,
            ".aux",
            {},
            ("--network.kind", "gated", "--network.grid", 16, "--network.context", 16),
        ),
    ):
        shutil.rmtree(folder := WORK / task, ignore_errors=True)
        for index, made in enumerate(package.generate(family, size, count=10 * count, **options)):
            package.write(made, folder / "all" / ("small" if index < count else "rest") / f"{made.name}{suffix}")
        small, large = (package.prepare([folder / own], folder / f"{len(own)}-shards") for own in ("all/small", "all"))
        runs = [
            measuring.tpuml(task, "train", shards, "--out", folder / f"run-{index}", "--steps", steps, *flags)
            for index, (shards, steps) in enumerate(
                ((small, 1), (large, 1), (small, 500), (small, 5000), (large, 5000))
            )
        ]
        tables.row(task, *(run.gibibytes for run in runs[2:]))  # the first two fill the compilation cache


if __name__ == "__main__":
    configure_process()
    {"input": waiting, "memory": memory}[sys.argv[1]]()
