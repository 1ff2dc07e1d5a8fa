"""Training on users' programs: beside the ranker, the time of each copy is learned from the runtimes themselves."""

from collections import defaultdict
from functools import cached_property

import jax
import numpy as np

from tpuml.core.runtime import padding
from tpuml.core.store.model_file import Model
from tpuml.core.train.objective import Batch, Metrics, Plan
from tpuml.core.values import Tree
from tpuml.ranking.learn.objective import RankingObjective
from tpuml.ranking.learn.records import read_configs, read_graph
from tpuml.ranking.model import copies, copy_costs

_GAUGED = 64
"""So many graphs, and configs of each, tell the device's pace."""


class ProgramObjective(RankingObjective):
    """The slots also hold each config's copies and runtime, and the copies' traits are shared."""

    def init(self, key: jax.Array) -> Tree:
        own = copy_costs.CopyCosts().init(key, np.zeros((1, copies.TRAITS), np.float32))["params"]
        return {**super().init(key), copy_costs.KEY: own}

    def adopt(self, model: Model) -> Tree:
        return model.weights

    def load(self, plan: Plan) -> Batch:
        found = self._configs(plan)
        batch = self._batch(plan, found)
        traits = np.zeros((self._padded[plan.bucket], copies.TRAITS), np.float32)
        volumes = np.zeros((len(plan.records), len(traits)), np.float32)
        if own := self._graph(plan.records[0][0])[0].copies:
            traits[: len(own.traits)] = own.traits
            volumes[:, : len(own.traits)] = own.volumes(found["choice"])
        runtime = (found["runtime"] / self._pace).astype(np.float32)
        return Batch((batch.slots, volumes, runtime), (batch.shared, traits))

    def loss(self, weights: Tree, batch: Batch, key: jax.Array) -> tuple[jax.Array, Metrics]:
        slots, volumes, runtime = batch.slots
        inputs, traits = batch.shared
        hinge, _ = super().loss(weights, Batch(slots, inputs, batch.weight), key)
        costs: Tree = copy_costs.CopyCosts().apply({"params": weights[copy_costs.KEY]}, traits)
        error = copy_costs.loss(costs, volumes, runtime, batch.weight > 0)
        return hinge + error, {"copies_loss": error}

    @cached_property
    def _padded(self) -> dict[tuple[int, ...], int]:
        """The copies of each bucket's graphs."""
        most: dict[tuple[int, ...], int] = defaultdict(int)
        for item, (*bucket, _) in zip(self.shards.train, self._buckets, strict=True):
            most[*bucket] = max(most[*bucket], padding.bucket(item.sizes.get("copies", 0)))
        return most

    @cached_property
    def _pace(self) -> float:
        """About the time that copying an element takes, as the unit of runtimes."""
        items = [item for item in self.shards.train if "copies" in item.sizes]
        paces = []
        for item in items[:: -(-len(items) // _GAUGED)]:
            found = read_configs(self.shards, item, np.arange(min(_GAUGED, item.sizes["configs"])))
            own = read_graph(self.shards, item).copies
            assert own
            paces.append(found["runtime"].std() / max(1, own.volumes(found["choice"]).sum(axis=1).std()))
        return float(np.median(paces)) or 1.0
