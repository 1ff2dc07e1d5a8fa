"""Pairwise ranking of one graph's configs per step."""

from dataclasses import asdict
from functools import lru_cache

import jax
import jraph
import numpy as np

from tpuml.core import files, graphs
from tpuml.core.model_file import Model
from tpuml.core.objective import Batch, Evaluation, Metrics, Objective, Plan, Tree
from tpuml.core.settings import override
from tpuml.core.shards import Item, Shards
from tpuml.core.trainer import Trainer
from tpuml.ranking import features, predicting, scoring
from tpuml.ranking.features import Pruned
from tpuml.ranking.model import LayoutRanker, pairwise_hinge
from tpuml.ranking.preparing import read_configs
from tpuml.ranking.settings import PRESETS, TASK, Settings

_JUDGED_CONFIGS = 1000


def train(
    shards: files.PathLike,
    out: files.PathLike,
    settings: Settings = PRESETS["default"],
    *,
    init_from: files.PathLike | None = None,
    progress: bool = False,
) -> Model:
    """Train a ranker in the folder `out`, or continue the run there."""
    objective = RankingObjective(Shards(shards, TASK), override(settings, {}))
    return Trainer(objective).fit(out, start_from=init_from, progress=progress)[0]


class RankingObjective(Objective):
    """The slots of a batch are configs, and the graph is shared."""

    task = TASK
    settings: Settings

    def __init__(self, shards: Shards, settings: Settings) -> None:
        self.shards, self.settings, self.data = shards, settings, shards.manifest["sha256"]
        self._module = LayoutRanker(settings.network)
        self._graph = lru_cache(16)(self._read)

    def _read(self, index: int, shape: tuple[int, ...]) -> tuple[Pruned, jraph.GraphsTuple]:
        pruned = Pruned(**self.shards.read(self.shards.train[index]))
        return pruned, features.graph(pruned, self.shards.statistics, shape)

    def init(self, key: jax.Array) -> Tree:
        batch = self.load(self.plan(1))
        return self._module.init(key, *jax.device_put((batch.shared, *batch.slots[:2])))["params"]

    def plan(self, step: int) -> Plan:
        index = self.shuffled(len(self.shards.train), step - 1)
        sizes = dict(self.shards.train[index].sizes)
        configs = sizes.pop("configs")
        rows = self.random(step).choice(configs, min(configs, self.settings.configs), replace=False)
        return Plan(step, features.bucket(**sizes), [(index, row) for row in rows.tolist()])

    def load(self, plan: Plan) -> Batch:
        index, slots = plan.records[0][0], self.settings.configs
        pruned, graph = self._graph(index, plan.bucket)
        choice, rank = read_configs(self.shards, self.shards.train[index], np.array([row for _, row in plan.records]))
        return Batch((*features.choices(pruned, choice, slots, plan.bucket[0]), graphs.pad_rows(rank, slots)), graph)

    def loss(self, weights: Tree, batch: Batch, key: jax.Array) -> tuple[jax.Array, Metrics]:
        choice, real, rank = batch.slots
        real &= batch.weight > 0
        scores: Tree = self._module.apply({"params": weights}, batch.shared, choice, real, True, rngs={"dropout": key})
        return pairwise_hinge(scores, rank, real), {}

    def evaluate(self, weights: Tree, state: Tree) -> Evaluation | None:
        if not self.shards.valid:
            return None
        model = self.export(jax.device_get(weights))
        mean = float(np.mean([self._tau(model, item) for item in self.shards.valid]))
        return Evaluation(-mean, {"valid_tau": mean})

    def _tau(self, model: Model, item: Item) -> float:
        rows = np.random.default_rng(0).permutation(item.sizes["configs"])[:_JUDGED_CONFIGS]
        choice, rank = read_configs(self.shards, item, rows)
        return scoring.tau(predicting.config_scores(model, Pruned(**self.shards.read(item)), choice, 0), rank)

    def export(self, weights: Tree) -> Model:
        return Model(TASK, asdict(self.settings), weights, self.shards.statistics)
