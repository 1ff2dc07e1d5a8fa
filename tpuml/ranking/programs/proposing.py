"""Which configs to measure next: the ranker is fitted to the measurements so far, and ranks thousands."""

from dataclasses import replace

import numpy as np

from tpuml.core import settings
from tpuml.core.errors import InputError, option
from tpuml.core.runtime import padding
from tpuml.core.store.model_file import Model
from tpuml.core.train.objective import Batch, Plan
from tpuml.core.train.trainer import Trainer
from tpuml.ranking.learn.records import ranks
from tpuml.ranking.learn.training import PairwiseObjective
from tpuml.ranking.model import features, inference, pruning
from tpuml.ranking.settings import TILE, Settings
from tpuml.ranking.types import Graph

_FITTING = {"steps": 150, "learning_rate": 1e-2, "warmup": 0, "weight_decay": 0, "configs": 64, "seed": 0}
"""Hard enough to tell apart nodes that differ only in their numbers."""
_RESOLUTION = 0.02
"""Runtimes that differ by less than this share count as ties."""
_CLIMBS = 8


class _Measurements(PairwiseObjective):
    """One graph's configs, in memory. They may be replaced between fits."""

    data = "in memory"

    def __init__(self, pruned: pruning.Pruned, start: Model) -> None:
        super().__init__(settings.override(settings.parse(Settings, start.settings), _FITTING), start.statistics)
        self._pruned = pruned
        self._bucket = features.bucket(**pruned.sizes, per_doubling=1)
        self._inputs = features.inputs(pruned, self.statistics, self.settings.network, self._bucket)
        self.choice = np.zeros((1, len(pruned.configurable)), np.uint8)
        self.rank = np.zeros(1, np.int32)

    def plan(self, step: int) -> Plan:
        rows = self.random(step).permutation(len(self.rank))[: self.settings.configs]
        return Plan(step, self._bucket, rows.tolist(), padding.bucket(self.settings.configs, 8))

    def load(self, plan: Plan) -> Batch:
        rows = list(plan.records)
        configs = features.configs(
            self._pruned, self.statistics, self.settings.network, self.choice[rows], plan.bucket[0]
        )
        return Batch((configs, self.rank[rows]), self._inputs)


class Proposer:
    def __init__(self, graph: Graph, start: Model, pool: np.ndarray) -> None:
        if start.statistics["collection"] == TILE:
            raise InputError(f"the model ranks tiles, not layouts; name another with {option('model')}")
        self._pruned = pruning.prune(graph)
        self._start = start
        self._model = start
        self._pool = pool
        self._objective = _Measurements(self._pruned, start)
        self._trainer = Trainer(self._objective)
        offered = np.diff(graph.configs.first)
        self._node = np.repeat(np.arange(len(offered)), offered)
        self._offer = np.arange(len(self._node)) - graph.configs.first[self._node]

    def fit(self, choice: np.ndarray, ratio: np.ndarray) -> None:
        """Always from the first model, so that early noise is not learned again and again."""
        self._objective.choice = choice
        self._objective.rank = ranks(np.round(np.log(ratio) / _RESOLUTION))
        self._model = replace(self._trainer.fit(init_from=self._start)[0], settings=self._start.settings)

    def scores(self, choice: np.ndarray) -> np.ndarray:
        return inference.config_scores(self._model, self._pruned, choice)

    def ranked(self, best: np.ndarray) -> np.ndarray:
        """Promising configs, the most first: the pool, and the neighbours met on climbs from it and from `best`."""
        found = [self._pool]
        scores = [self.scores(self._pool)]
        for current in (best, self._pool[scores[0].argmin()]):
            for _ in range(_CLIMBS):
                found.append(self.neighbours(current))
                scores.append(self.scores(found[-1]))
                if np.array_equal(current, current := found[-1][scores[-1].argmin()]):
                    break
        return np.concatenate(found)[np.argsort(np.concatenate(scores), kind="stable")]

    def neighbours(self, choice: np.ndarray) -> np.ndarray:
        """The config, and those that differ from it at one node."""
        found = np.tile(choice, (len(self._node), 1))
        found[np.arange(len(found)), self._node] = self._offer
        return found
