"""The real labelled graphs: `alexnet` on held-out configs, the `ideas` beyond the winners', and `transfer`."""

import shutil
import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

import jax
import numpy as np

from experiments import tables
from experiments.data import OUT, data
from experiments.ranking import baselines
from tpuml import configure_process, ranking
from tpuml.core.runtime.clock import Stopwatch
from tpuml.core.settings import override
from tpuml.core.store.model_file import Model
from tpuml.core.store.shards import Shards
from tpuml.core.train.objective import Batch, Metrics
from tpuml.core.train.trainer import Trainer
from tpuml.core.values import Tree
from tpuml.ranking.learn.objective import RankingObjective
from tpuml.ranking.settings import TILE, Settings, presets

WORK = OUT / "ranking"
GRAPHS = {
    "alexnet": "derived/alexnet_train_batch_32.npz",
    "unet3d": "npz/layout/xla/default/train/unet3d.npz",
    "unet_3d, default": "npz/layout/xla/default/valid/unet_3d.4x4.bf16.npz",
    "unet_3d, random": "npz/layout/xla/random/valid/unet_3d.4x4.bf16.npz",
}
DEFAULT = ranking.PRESETS["default"]


class Averaged(RankingObjective):
    """Keeps a moving average of the weights, over about the last fifth of the run."""

    def init_state(self, weights: Tree) -> dict[str, Tree]:
        return {"average": weights}

    def make_batch(self, weights: Tree, state: Tree, loaded: Batch, step: int) -> tuple[Batch, Tree, Metrics]:
        share = max(5 / self.settings.steps, 5 / (step + 4))
        average = jax.tree.map(lambda old, new: old + share * (np.asarray(new) - old), state["average"], weights)
        return loaded, {"average": average}, {}


def path(name: str) -> Path:
    return data("ranking", GRAPHS[name])


def split(name: str, held_out: int, seed: int) -> tuple[Path, ranking.Graph, list[float]]:
    """Shards, their held-out configs, and the baselines' taus on those."""
    shards = ranking.prepare([path(name)], WORK / f"{name}-{seed}", hold_out=held_out, seed=seed)
    whole = ranking.read(path(name))
    held = ranking.read(shards / "held_out" / path(name).name)
    seen = {row.tobytes() for row in held.configs.unpack()}
    rest = whole.with_rows(np.array([row.tobytes() not in seen for row in whole.configs.unpack()]))
    return shards, held, [found for [found] in baselines.taus([rest], [held], baselines.one_hot_of(whole))]


def fit(shards: Path, settings: Settings, averaged: bool = False) -> Model:
    objective = (Averaged if averaged else RankingObjective)(Shards(shards), settings)
    model, state = Trainer(objective).fit()
    return objective.export(state["average"]) if averaged else model


def tau(model: Model | list[Model], graph: ranking.Graph) -> Any:
    return ranking.score(ranking.predict(graph, model)).kendall_tau


def network_alone(model: Model) -> Model:
    return replace(model, statistics={name: own for name, own in model.statistics.items() if name != "linear"})


def alexnet() -> None:
    tables.header("split", "ridge", "LightGBM", "defaults", "an ensemble of three", "CPU-s")
    rows = []
    for seed in range(3):
        shards, held, (ridge, trees) = split("alexnet", 1000, seed)
        shutil.rmtree(run := WORK / "run", ignore_errors=True)
        watch = Stopwatch()
        model = ranking.train(shards, run)
        seconds = watch.cpu_seconds
        ensemble = [model, *(fit(shards, override(DEFAULT, {"seed": own})) for own in (1, 2))]
        rows.append([ridge, trees, tau(model, held), tau(ensemble, held), seconds])
        tables.row(seed, *rows[-1][:-1], round(seconds), digits=4)
    *figures, seconds = np.mean(rows, axis=0).tolist()
    tables.row("mean", *figures, round(seconds), digits=4)


def ideas() -> None:
    """Each on unet3d's held-out configs, and from there to two other graphs: means of three splits and seeds."""
    winners = {"kind": "winners", "blocks": 2, "cross_config": True}
    plain = {"logarithms": False, "both_directions": False}
    small = {"configs": 64, "chunk": 64, "label": "first", "network": {"blocks": 2}}
    as_published = {**small, "steps": 400, "learning_rate": 2e-3}
    variants: dict[str, dict[str, Any]] = {
        "the winners' network, width 64": {**as_published, "network": winners | plain},
        "with signed logarithms": {**as_published, "network": winners | plain | {"logarithms": True}},
        "with both directions": {**as_published, "network": winners | plain | {"both_directions": True}},
        "the summed network, two blocks": small,
        "without logarithms": {**small, "network": {"blocks": 2, "logarithms": False}},
        "with one direction": {**small, "network": {"blocks": 2, "both_directions": False}},
        "with the minimum over duplicates (the default)": {**small, "label": "minimum"},
        "with weight averaging": small,
        "without graph blocks (the default)": {**small, "network": {"blocks": 0}},
    }
    splits = [split("unet3d", 136, seed) for seed in range(3)]
    others = ("alexnet", "unet_3d, random")
    tests = [ranking.read(path(name)) for name in others]
    tests = [graph.with_rows(np.random.default_rng(0).permutation(len(graph.runtime))[:1000]) for graph in tests]
    tables.header("trained on unet3d", "held out", *others)
    across = baselines.taus([ranking.read(path("unet3d"))], tests, baselines.summed_traits)
    for name, within, other in zip(("ridge", "LightGBM"), np.mean([s[2] for s in splits], axis=0), across, strict=True):
        tables.row(name, float(within), *other, digits=3)
    for name, changes in variants.items():
        found = []
        for seed, (shards, held, _) in enumerate(splits):
            model = fit(
                shards, override(DEFAULT, {**changes, "seed": seed, "linear": False}), averaged="averaging" in name
            )
            found.append([tau(model, graph) for graph in (held, *tests)])
        tables.row(name, *tables.spreads(found, digits=3))


def transfer() -> None:
    graphs = {name: ranking.read(path(name)) for name in GRAPHS}
    tables.header("trained on", "tested on", "ranker", "its network alone", "ridge", "LightGBM")
    rows = []
    for sources in (["alexnet"], ["unet3d"], ["alexnet", "unet3d"], ["unet_3d, random"]):
        targets = [name for name in GRAPHS if name.split(",")[0] not in {source.split(",")[0] for source in sources}]
        model = fit(ranking.prepare([path(name) for name in sources], WORK / "transfer"), DEFAULT)
        train, tests = ([graphs[name] for name in names] for names in (sources, targets))
        for name, *classical in zip(targets, *baselines.taus(train, tests, baselines.summed_traits, 2000), strict=True):
            rows.append([tau(model, graphs[name]), tau(network_alone(model), graphs[name]), *classical])
            tables.row(" and ".join(sources), name, *rows[-1], digits=3)
    tables.row("mean", "", *np.mean(rows, axis=0).tolist(), digits=3)


def tiles() -> None:
    """Each third of the sample's kernels, from the other two. Only those with more than five configs count."""
    paths = []
    found = []
    for graph in ranking.convert(data("ranking/pb/op_tuning_data.pb")):
        if len(graph.runtime) > 5:
            paths.append(WORK / "kernels" / f"{graph.name}.npz")
            ranking.write(graph, paths[-1])
    for fold in range(3):
        shards = ranking.prepare([path for path in paths if path not in paths[fold::3]], WORK / "tiles")
        model = fit(shards, override(presets(TILE)["default"], {"steps": 600}))
        train = [ranking.read(path) for path in paths if path not in paths[fold::3]]
        for graph in map(ranking.read, paths[fold::3]):
            ridge = ranking.Ranking(graph, np.argsort(baselines.tile_ridge(train, graph)))
            ours = [ranking.predict(graph, own) for own in (model, network_alone(model))]
            found.append([result.tile_score for result in (*ours, ridge)])
    tables.header("kernels", "tile score", "its network alone", "ridge")
    tables.row(len(found), *np.mean(found, axis=0).tolist(), digits=3)


if __name__ == "__main__":
    configure_process()
    {"alexnet": alexnet, "ideas": ideas, "transfer": transfer, "tiles": tiles}[sys.argv[1]]()
