"""Users' programs: the shipped ranker's `weights`, unseen `families`, `searches`, and a large `transformer` step."""

import shutil
import sys
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax

from experiments import measuring, tables
from experiments.data import OUT
from experiments.ranking import corpus
from experiments.untrained import untrained
from tpuml import configure_process, ranking
from tpuml.core.io import npz
from tpuml.core.settings import override
from tpuml.core.store.shards import Shards
from tpuml.ranking.learn.programs import ProgramObjective
from tpuml.ranking.programs import collecting
from tpuml.ranking.scoring import tau

CORPUS = OUT / "corpus"
WORK = OUT / "programs"
SETTINGS = override(
    ranking.PRESETS["default"], {"steps": 3000, "learning_rate": 3e-3, "weight_decay": 0.3, "configs": corpus.CONFIGS}
)


def trained_on(folders: list[Path], name: str) -> Any:
    configure_process()
    shutil.rmtree(WORK / name, ignore_errors=True)
    return ranking.train(ranking.prepare(folders, WORK / name / "shards"), WORK / name / "run", SETTINGS)


def families() -> None:
    from experiments.ranking import baselines

    tables.header("left out", "ranker", "untrained", "bytes accessed", "ridge", "LightGBM", "seconds for 1,000 configs")
    rows = []
    for family in corpus.FAMILIES:
        others = [CORPUS / own for own in corpus.ALL if Path(own).name != family]
        paths = sorted((CORPUS / family).glob("*.npz"))
        model = trained_on(others, family)
        blank = untrained(ProgramObjective(Shards(WORK / family / "shards"), replace(SETTINGS, linear=False)))
        tests = [ranking.read(path) for path in paths]
        found = []
        for path, graph in zip(paths, tests, strict=True):
            with npz.Archive(path) as archive:
                accessed = tau(archive.read(collecting.BYTES), graph.runtime)
            found.append([*(ranking.predict(graph, own).kendall_tau for own in (model, blank)), accessed])
        train = [ranking.read(path) for folder in others for path in sorted(folder.glob("*.npz"))]
        function, arguments = corpus.FAMILIES[family][5]()
        [many] = ranking.convert(function, *arguments, configs=1000)
        many = many.with_rows(np.arange(1000) % len(many.configs.choice))
        began = time.perf_counter()
        ranking.predict(many, model)
        seconds = time.perf_counter() - began
        rows.append(
            [*np.mean(found, axis=0), *np.mean(baselines.taus(train, tests, baselines.summed_traits), axis=1), seconds]
        )
        tables.row(family, *map(float, rows[-1]), digits=3)
    others = [row for family, row in zip(corpus.FAMILIES, rows, strict=True) if family != "gather"]
    tables.row("mean", *np.mean(rows, axis=0).tolist(), digits=3)
    tables.row("mean without gathers", *np.mean(others, axis=0).tolist(), digits=3)


def eight_inputs() -> corpus.Program:
    """Four tables are read by columns, and gain; four are read by rows, and lose. It is not in the corpus."""
    axes = (1, 0, 0, 1, 1, 0, 1, 0)
    index = corpus.indices(2048, 160)

    def function(*tables: jax.Array) -> list[jax.Array]:
        return [
            (table[:, index].sum(1) if axis else table[index].sum(0)) for table, axis in zip(tables, axes, strict=True)
        ]

    return function, tuple(corpus.normal(2048, 2048) for _ in axes)


def searches() -> None:
    """A config of the eight tables is the best if it moves just those that are read by columns."""
    function, arguments = eight_inputs()
    gaining = {"input 0", "input 3", "input 4", "input 6"}
    tables.header("eight tables", "measurements to reach the best layouts, by seed", "median speed-up")
    for policy in ("learned", "random"):
        runs = [ranking.tune(function, *arguments, budget=16, policy=policy, seed=seed) for seed in range(3)]
        reached = [[set(variant.layouts) == gaining for variant, _ in own.trials] for own in runs]
        counts = [own.index(True) + 1 if any(own) else "over 16" for own in reached]
        tables.row(policy, counts, float(np.median([own.speedup for own in runs])), digits=1)


class _Layer(nn.Module):
    @nn.compact
    def __call__(self, x: jax.Array, _: None) -> tuple[jax.Array, None]:
        x += nn.MultiHeadDotProductAttention(4)(nn.LayerNorm()(x))
        return x + nn.Dense(x.shape[-1])(nn.gelu(nn.Dense(4 * x.shape[-1])(nn.LayerNorm()(x)))), None


def transformer_step(layers: int = 12, width: int = 256) -> corpus.Program:
    """An Adam step of a language model whose layers are scanned and rematerialised."""
    stack = nn.scan(nn.remat(_Layer), variable_axes={"params": 0}, split_rngs={"params": True}, length=layers)
    model = nn.Sequential([nn.Embed(1000, width), lambda x: (x, None), stack(), lambda x, _: x, nn.Dense(1000)])
    tokens = np.zeros((8, 128), np.int32)
    optimiser = optax.adamw(1e-3)
    shapes = jax.eval_shape(lambda: (weights := model.init(jax.random.key(0), tokens), optimiser.init(weights)))

    def step(weights: Any, moments: Any, tokens: jax.Array) -> Any:
        def loss(weights: Any) -> jax.Array:
            return optax.softmax_cross_entropy_with_integer_labels(
                jax.jit(model.apply)(weights, tokens), jnp.roll(tokens, -1, 1)
            ).mean()

        changes, moments = optimiser.update(jax.grad(loss)(weights), moments, weights)
        return optax.apply_updates(weights, changes), moments

    return step, (*jax.tree.map(lambda leaf: np.zeros(leaf.shape, leaf.dtype), shapes), tokens)


def transformer() -> None:
    program = f"{__file__}:transformer_step"
    tables.header("whole command, warm cache", "seconds", "result")
    for command in (
        ("rank", "convert", "--out", WORK),
        ("schedule", "solve"),
        ("schedule", "solve", "--policy", "critical-path", "--no-refine"),
    ):
        _, run = (measuring.tpuml(*command[:2], program, *command[2:], "--json") for _ in range(2))
        shown = {
            key: value
            for key, value in run.result.items()
            if key in ("nodes", "configurable", "makespan", "lower_bound")
        }
        tables.row(" ".join(map(str, command)), run.seconds, shown, digits=1)


if __name__ == "__main__":
    tasks = {"families": families, "searches": searches, "transformer": transformer}
    {**tasks, "weights": lambda: trained_on([CORPUS], "all")}[sys.argv[1]]()
