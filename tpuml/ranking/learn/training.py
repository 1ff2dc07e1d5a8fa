"""Pairwise ranking of one graph's configs per step."""

import hashlib
import json
from dataclasses import asdict
from functools import lru_cache

import jax
import numpy as np

from tpuml.core import hosts
from tpuml.core.io import files
from tpuml.core.runtime import padding
from tpuml.core.settings import checked
from tpuml.core.store.model_file import Model, ModelLike
from tpuml.core.store.shards import Item, Shards
from tpuml.core.train.objective import Batch, Evaluation, Metrics, Objective, Plan
from tpuml.core.train.trainer import Trainer
from tpuml.core.values import Tree
from tpuml.ranking import scoring
from tpuml.ranking.learn.presets import presets_for
from tpuml.ranking.learn.records import read_configs, read_graph
from tpuml.ranking.model import features, inference, networks, trained
from tpuml.ranking.model.pruning import Pruned, Statistics
from tpuml.ranking.settings import FEATURES_VERSION, TASK, TILE, Settings

_JUDGED_CONFIGS = 1000
_TILE_TOP = 50


def train(
    shards: files.PathLike,
    out: files.PathLike,
    settings: Settings | None = None,
    *,
    init_from: ModelLike | None = None,
    progress: bool = False,
) -> Model:
    """Train a ranker, or continue its run, and return the best model.

    Args:
        shards: What `prepare` wrote.
        out: The run's folder.
        settings: One of `presets_for(shards)`, perhaps changed with `dataclasses.replace`. By default, `default`.
        init_from: Start from these weights: a run, a model file or a trained model.
        progress: Show a progress bar.
    """
    data = Shards(shards, TASK).checked()
    settings = checked(settings or presets_for(shards)["default"])
    statistics = data.statistics
    if init_from is not None:  # its weights expect its own scaling
        before = trained.load(init_from).statistics
        statistics = {**statistics, **before, "collection": statistics["collection"], "devices": statistics["devices"]}
    return Trainer(RankingObjective(data, settings, statistics)).fit(out, init_from=init_from, progress=progress)[0]


class PairwiseObjective(Objective):
    """The slots of a batch are configs and their ranks, and the graph is shared."""

    task = TASK
    features_version = FEATURES_VERSION
    settings: Settings

    def __init__(self, settings: Settings, statistics: Statistics) -> None:
        self.settings = settings
        self.statistics = statistics
        self.is_tile = statistics["collection"] == TILE
        self.module = networks.ranker(settings.network, self.is_tile)

    def init(self, key: jax.Array) -> Tree:
        plan = self.plan(1)
        batch = self.load(plan._replace(records=plan.records[:1]))
        return self.module.init(key, *jax.device_put((batch.shared, batch.slots[0], np.ones(1, bool))), None)["params"]

    def loss(self, weights: Tree, batch: Batch, key: jax.Array) -> tuple[jax.Array, Metrics]:
        configs, rank = batch.slots
        real = batch.weight > 0
        scores: Tree = self.module.apply({"params": weights}, batch.shared, configs, real, key)
        return networks.pairwise_hinge(scores, rank, real), {}

    def export(self, weights: Tree) -> Model:
        return Model(TASK, asdict(self.settings), weights, self.statistics)


class RankingObjective(PairwiseObjective):
    def __init__(self, shards: Shards, settings: Settings, statistics: Statistics | None = None) -> None:
        super().__init__(settings, statistics or shards.statistics)
        self.shards = shards
        self.data = shards.manifest["sha256"]
        self._graph = lru_cache(8)(self._read)
        if statistics and statistics != shards.statistics:  # a run cannot continue under another scaling
            self.data += hashlib.sha256(json.dumps(statistics, sort_keys=True).encode()).hexdigest()
        # The work of a tile graph follows its configs, and that of a layout graph its nodes.
        order = [3, 0, 1, 2] if self.is_tile else [0, 1, 2, 3]
        sizes = [[own.sizes[name] for name in ("nodes", "edges", "rows", "configs")] for own in shards.train]
        shapes = np.minimum(np.array(sizes) + np.array([1, 1, 0, 0]), [np.inf, np.inf, np.inf, settings.configs])
        rounded = [tuple(padding.bucket(size, 8, 64) for size in shape[order]) for shape in shapes]
        self._buckets = np.array(padding.shared_buckets(rounded))[:, np.argsort(order)].tolist()
        """Each graph's padded nodes, edges, rows and configs."""

    def _read(self, index: int) -> tuple[Pruned, features.Inputs]:
        pruned = read_graph(self.shards, self.shards.train[index])
        return pruned, features.inputs(pruned, self.statistics, self.settings.network, self._buckets[index])

    def plan(self, step: int) -> Plan:
        index = self.shuffled(len(self.shards.train), step - 1)
        configs = self.shards.train[index].sizes["configs"]
        rows = self.random(step).choice(configs, min(configs, self.settings.configs), replace=False)
        *bucket, slots = self._buckets[index]
        return Plan(step, tuple(bucket), [(index, row) for row in rows.tolist()], slots)

    def load(self, plan: Plan) -> Batch:
        index = plan.records[0][0]
        rows = np.array([row for _, row in plan.records])
        pruned, inputs = self._graph(index)
        found = read_configs(self.shards, self.shards.train[index], rows)
        configs = features.configs(pruned, self.statistics, self.settings.network, found["choice"], plan.bucket[0])
        return Batch((configs, found[self.settings.label]), inputs)

    def evaluate(self, weights: Tree, state: Tree) -> Evaluation | None:
        """By Kendall's tau; or for tiles, as the winners did, by the mean runtime of the first 50."""
        if not self.shards.valid:
            return None
        ranker = self.export(weights)
        means = hosts.each(lambda item: self._figures(ranker, item), self.shards.valid).mean(axis=0).tolist()
        names = ("valid_top_50", "valid_tile_score") if self.is_tile else ("valid_tau",)
        return Evaluation(-means[0], dict(zip(names, means, strict=True)))

    def _figures(self, ranker: Model, item: Item) -> list[float]:
        rows = np.random.default_rng(0).permutation(item.sizes["configs"])[: None if self.is_tile else _JUDGED_CONFIGS]
        found = read_configs(self.shards, item, rows)
        scores = inference.config_scores(ranker, read_graph(self.shards, item), found["choice"])
        if not self.is_tile:
            return [scoring.tau(scores, found["first"])]
        order = np.argsort(scores, kind="stable")
        runtime = found["runtime"]
        return [
            2 - runtime[order[:_TILE_TOP]].mean() / np.sort(runtime)[:_TILE_TOP].mean(),
            scoring.tile_score(order, runtime),
        ]
