"""Pairwise ranking of one graph's configs per step."""

import hashlib
import json
from dataclasses import asdict, replace
from functools import cached_property, lru_cache, partial

import jax
import msgspec
import numpy as np

from tpuml.core import hosts
from tpuml.core.runtime import padding
from tpuml.core.store import model_file
from tpuml.core.store.model_file import Model
from tpuml.core.store.shards import Item, Record, Shards
from tpuml.core.train.objective import Batch, Evaluation, Metrics, Objective, Plan
from tpuml.core.values import Tree
from tpuml.ranking import scoring
from tpuml.ranking.learn.records import read_configs, read_graph
from tpuml.ranking.model import copy_costs, features, inference, linear, networks
from tpuml.ranking.model.pruning import Pruned, Statistics
from tpuml.ranking.settings import FEATURES_VERSION, TASK, TILE, Settings

_JUDGED_CONFIGS = 1000
_TILE_TOP = 50
_TRUSTS = np.linspace(0, 1, 5)
_FITTED_CONFIGS = 2000
_FITTED_GRAPHS = 256
_FEW_GRAPHS = 2
_ENOUGH_GRAPHS = 12
"""Without validation, the trust in the network rises from none to all between so many training graphs."""


class RankingObjective(Objective):
    """The slots of a batch are configs and their ranks, and the graph is shared."""

    task = TASK
    features_version = FEATURES_VERSION
    settings: Settings
    may_change = (*Objective.may_change, "linear")

    def __init__(
        self, shards: Shards, settings: Settings, statistics: Statistics | None = None, least_trust: float = 0
    ) -> None:
        """`least_trust` is that which the first weights have earned."""
        self.settings = settings
        self.statistics = statistics or shards.statistics
        self.is_tile = self.statistics["collection"] == TILE
        self.module = networks.ranker(settings.network, self.is_tile)
        self.shards = shards
        self.data = shards.manifest["sha256"]
        self._graph = lru_cache(8)(self._read)
        self._least_trust = least_trust
        self._trusts: dict[str, float] = {}
        """By the fingerprint of the weights."""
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
        return self._batch(plan, self._configs(plan))

    def _configs(self, plan: Plan) -> Record:
        rows = np.array([row for _, row in plan.records])
        return read_configs(self.shards, self.shards.train[plan.records[0][0]], rows)

    def _batch(self, plan: Plan, found: Record) -> Batch:
        pruned, inputs = self._graph(plan.records[0][0])
        configs = features.configs(pruned, self.statistics, self.settings.network, found["choice"], plan.bucket[0])
        return Batch((configs, found[self.settings.label]), inputs)

    def init(self, key: jax.Array) -> Tree:
        plan = self.plan(1)
        batch = self._batch(plan, self._configs(plan._replace(records=plan.records[:1])))
        return self.module.init(key, *jax.device_put((batch.shared, batch.slots[0], np.ones(1, bool))), None)["params"]

    def loss(self, weights: Tree, batch: Batch, key: jax.Array) -> tuple[jax.Array, Metrics]:
        configs, rank = batch.slots
        real = batch.weight > 0
        scores: Tree = self.module.apply({"params": weights}, batch.shared, configs, real, key)
        return networks.pairwise_hinge(scores, rank, real), {}

    def evaluate(self, weights: Tree, state: Tree) -> Evaluation | None:
        """By Kendall's tau; or for tiles, as the winners did, by the mean runtime of the first 50."""
        if not self.shards.valid:
            return None
        trust, means = self._best(hosts.each(partial(self._figures, weights), self.shards.valid))
        self._trusts[model_file.fingerprint(weights)] = trust
        names = ("valid_top_50", "valid_tile_score") if self.is_tile else ("valid_tau",)
        return Evaluation(-means[0], dict(zip(names, means, strict=True)))

    def export(self, weights: Tree) -> Model:
        model = self._network(weights)
        if not self.settings.linear:
            return model
        regression = msgspec.structs.replace(self._regression, trust=self._trust(weights))
        return replace(model, statistics={**self.statistics, "linear": msgspec.to_builtins(regression)})

    def adopt(self, model: Model) -> Tree:
        return {name: own for name, own in model.weights.items() if name != copy_costs.KEY}

    def _network(self, weights: Tree) -> Model:
        return Model(TASK, asdict(self.settings), weights, self.statistics)

    def _trust(self, weights: Tree) -> float:
        """Only one process may be asking, so this one judges by itself any weights that have not been."""
        if not self.shards.valid:
            return float(np.interp(len(self.shards.train), (_FEW_GRAPHS, _ENOUGH_GRAPHS), (self._least_trust, 1)))
        if (key := model_file.fingerprint(weights)) not in self._trusts:
            self._trusts[key] = self._best(np.array([self._figures(weights, item) for item in self.shards.valid]))[0]
        return self._trusts[key]

    @cached_property
    def _regression(self) -> linear.Linear:
        def sample(item: Item) -> tuple[Pruned, np.ndarray, np.ndarray]:
            found = self._sampled(item, _FITTED_CONFIGS)
            return read_graph(self.shards, item), found["choice"], found["first"]

        graphs = [linear.digest(read_graph(self.shards, item)) for item in self.shards.train]
        items = self.shards.train[:: -(-len(self.shards.train) // _FITTED_GRAPHS)]
        return linear.Linear(linear.fitted(map(sample, items)), 0.0, graphs)

    def _sampled(self, item: Item, most: int | None) -> Record:
        """The same configs at every call."""
        return read_configs(self.shards, item, np.random.default_rng(0).permutation(item.sizes["configs"])[:most])

    def _best(self, figures: np.ndarray) -> tuple[float, list[float]]:
        """The best trust and its mean figures, from those of each graph and trust."""
        means = figures.mean(axis=0)
        best = means[:, 0].argmax()
        return float(_TRUSTS[best]), means[best].tolist()

    def _figures(self, weights: Tree, item: Item) -> list[list[float]]:
        """For each trust; or without a regression, for the network alone."""
        found = self._sampled(item, None if self.is_tile else _JUDGED_CONFIGS)
        pruned = read_graph(self.shards, item)
        blends = [inference.network_scores(self._network(weights), pruned, found["choice"])]
        if self.settings.linear:
            start = self._regression.scores(pruned, found["choice"])
            known = self._regression.trust_on(pruned)
            blends = [start + max(trust, known) * (blends[0] - start) for trust in _TRUSTS]
        if not self.is_tile:
            return [[scoring.tau(scores, found["first"])] for scores in blends]
        runtime = found["runtime"]
        orders = [np.argsort(scores, kind="stable") for scores in blends]
        top = np.sort(runtime)[:_TILE_TOP].mean()
        return [[2 - runtime[own[:_TILE_TOP]].mean() / top, scoring.tile_score(own, runtime)] for own in orders]
