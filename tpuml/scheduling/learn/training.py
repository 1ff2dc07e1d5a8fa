"""Policy gradients on sampled schedules."""

from collections import defaultdict
from dataclasses import asdict
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import jraph
import numpy as np

from tpuml.core import hosts
from tpuml.core.errors import InputError, located
from tpuml.core.io import files
from tpuml.core.runtime import kernels, padding
from tpuml.core.runtime.mesh import DataParallel
from tpuml.core.settings import checked
from tpuml.core.store.model_file import Model, ModelLike
from tpuml.core.store.shards import Item, Shards
from tpuml.core.train import run
from tpuml.core.train.objective import Batch, Evaluation, Metrics, Objective, Plan
from tpuml.core.train.trainer import Trainer
from tpuml.core.values import Tree
from tpuml.scheduling.engine import bounds, packing
from tpuml.scheduling.engine.instance import Instance, build
from tpuml.scheduling.engine.simulator import Samples
from tpuml.scheduling.learn import derived, records
from tpuml.scheduling.policy import trained
from tpuml.scheduling.policy.base import Seeds, by_task
from tpuml.scheduling.settings import FEATURES_VERSION, PRESETS, TASK, Settings

MIN_DEVIATION = 0.1
"""The paper's floor under the deviation of a graph's makespans."""
_TYPICAL_MAKESPAN = 1000
_HORIZON_SHARE = 0.25
_CHALLENGE_GRAPHS = 32
_PREFERENCE_RIVALS = 15


class _Example(NamedTuple):
    instance: Instance
    graph: jraph.GraphsTuple
    bound: float
    size: float
    """Of its costs: the bound, and for a sum also a part of the weighted horizon, as that bound may be 0."""

    def gap(self, cost: float) -> float:
        return cost / self.size - self.bound / self.size


class _Loaded(NamedTuple):
    plan: Plan
    examples: list[_Example]
    graphs: jraph.GraphsTuple
    """Of all slots, stacked."""


def train(
    shards: files.PathLike,
    out: files.PathLike,
    settings: Settings | None = None,
    *,
    init_from: ModelLike | None = None,
    progress: bool = False,
) -> Model:
    """Train a scheduler, or continue its run, and return the best model.

    Args:
        shards: What `prepare` wrote.
        out: The run's folder.
        settings: One of `PRESETS`, perhaps changed with `dataclasses.replace`. By default, `PRESETS["default"]`.
        init_from: Start from these weights: a run, a model file or a trained model.
        progress: Show a progress bar.
    """
    version = min(FEATURES_VERSION, run.features_version(out, TASK) or FEATURES_VERSION)
    objective = SchedulingObjective(Shards(shards, TASK).checked(), checked(settings or PRESETS["default"]), version)
    return Trainer(objective).fit(out, init_from=init_from, progress=progress)[0]


def sample_weights(loss: str, samples: Samples, scale: float, baseline: float | None) -> np.ndarray:
    """What each sample's log-probability is multiplied by in the loss. Costs count times `scale`."""
    cost = samples.cost * scale
    count = len(samples.cost)
    if baseline is not None:
        return (samples.cost - baseline) * scale / count
    if loss == "reinforce":
        return (cost - cost.mean()) / max(cost.std(), MIN_DEVIATION) / count
    weight = np.zeros(count)
    ranked = np.argsort(cost, kind="stable")
    best = ranked[0]
    rivals = ranked[:: max(1, count // _PREFERENCE_RIVALS)]
    rivals = rivals[cost[rivals] > cost[best]]
    if loss == "self-labelling":
        weight[best] = -1.0 * (len(rivals) > 0)
        return weight
    margin = cost[rivals] / cost[best]
    lead = samples.log_probability[best] - samples.log_probability[rivals]
    weight[rivals] = margin / (1 + np.exp(margin * lead)) / max(1, len(rivals))
    weight[best] = -weight.sum()
    return weight


class SchedulingObjective(Objective):
    task = TASK
    settings: Settings

    def __init__(self, shards: Shards, settings: Settings, features_version: int = FEATURES_VERSION) -> None:
        if settings.loss == "preference" and (settings.network.kind, settings.explore) != ("local", "choices"):
            raise InputError("the preference loss needs the local network, exploring choices; change one of them")
        self.features_version = features_version
        self.shards = shards
        self.settings = settings
        self.data = shards.manifest["sha256"]
        self.policy = trained.policy_for(settings, shards.statistics, features_version)
        self._buckets = padding.shared_buckets(hosts.each(self._bucket, shards.train).tolist())
        self._by_bucket: dict[tuple[int, ...], list[Item]] = defaultdict(list)
        for item, bucket in zip(shards.train, self._buckets, strict=True):
            self._by_bucket[bucket].append(item)

    def _bucket(self, item: Item) -> tuple[int, ...]:
        def read() -> Instance:
            return build(records.read_problem(self.shards, item))

        with located(item.name):
            return self.policy.bucket(item.sizes["tasks"], item.sizes["edges"], read, derived.stored(self.shards, item))

    def init(self, key: jax.Array) -> Tree:
        smallest = min(self.shards.train, key=lambda item: item.sizes["tasks"])
        return self.policy.module.init(key, jax.device_put(self._example(smallest).graph))["params"]

    def adopt(self, model: Model) -> Tree:
        """A model of older features gets zeros for the columns and signals that have been added since."""
        if model.features_version == self.features_version or model.settings.get("network") != asdict(
            self.settings.network
        ):
            return model.weights
        shapes = jax.eval_shape(self.init, jax.random.key(0))
        return jax.tree.map(
            lambda old, new: np.pad(old, [(0, max(0, gain)) for gain in np.subtract(new.shape, old.shape)]),
            model.weights,
            shapes,
        )

    def init_state(self, weights: Tree) -> dict[str, Tree]:
        """The greedy baseline is that of the best model so far, which is kept here."""
        return {"champion": weights, "gap": np.array(np.inf)} if self.settings.loss == "greedy-baseline" else {}

    def plan(self, step: int) -> Plan:
        index = self.shuffled(len(self.shards.train), step - 1)
        leader = self.shards.train[index]
        bucket = self._buckets[index]
        peers = self._by_bucket[bucket]
        others = self.random(step).integers(len(peers), size=self.settings.graphs - 1)
        return Plan(step, bucket, [leader, *(peers[other] for other in others)])

    def load(self, plan: Plan) -> _Loaded:
        examples = [self._example(item, plan.bucket) for item in plan.needed]
        return _Loaded(plan, examples, padding.stack([example.graph for example in plan.filled(examples)]))

    def _example(self, item: Item, bucket: tuple[int, ...] | None = None) -> _Example:
        problem = records.read_problem(self.shards, item)
        instance = packing.settled(build(problem))
        with located(item.name):
            graph = self.policy.graph(
                problem, instance, bucket or self._bucket(item), derived.stored(self.shards, item)
            )
        bound = bounds.lower_bound(instance)
        size = bound
        if instance.extras and instance.summed:
            size += _HORIZON_SHARE * instance.extras.charges.weight.sum() * bounds.makespan_bound(instance)
        return _Example(instance, graph, bound, size or 1.0)

    def make_batch(self, weights: Tree, state: Tree, loaded: _Loaded, step: int) -> tuple[Batch, Tree, Metrics]:
        if state and (step - 1) % self.settings.validate_every == 0:
            state = self._challenge(weights, state)
        plan, examples, graphs = loaded
        encoded = self.policy.encode(weights, DataParallel.holding(weights).split(graphs))

        def explore(slot: int) -> tuple[Any, np.float32]:
            return self._explore(examples[slot], encoded[slot], state, (self.settings.seed, step, plan.first + slot))

        experiences, gaps = padding.stack(plan.filled(kernels.side_by_side(explore, range(len(examples)))))
        return Batch((graphs, experiences, gaps)), state, {}

    def _explore(self, example: _Example, encoded: np.ndarray, state: Tree, seeds: Seeds) -> tuple[Any, np.float32]:
        """One graph's experience, and its samples' mean excess over the lower bound."""
        settings = self.settings
        affordable = settings.sampled_tasks // len(example.instance.order)
        count = max(1, settings.samples // 4, min(settings.samples, affordable))
        # The paper's costs are raw makespans. Ours are brought to one size, so that their unit does not matter.
        scale = 1.0 if settings.network.kind == "topoformer" else _TYPICAL_MAKESPAN / example.size
        baseline = self._greedy(state["champion"], example) if state else None
        weigh = partial(sample_weights, settings.loss, scale=scale, baseline=baseline)
        samples, experience = self.policy.experience(example.instance, example.graph, encoded, count, seeds, weigh)
        return experience, np.float32(example.gap(samples.cost.mean()))

    def loss(self, weights: Tree, batch: Batch, key: jax.Array) -> tuple[jax.Array, Metrics]:
        def of_graph(graph: jraph.GraphsTuple, experience: Any) -> tuple[jax.Array, jax.Array]:
            encoded, norm = self.policy.module.apply({"params": weights}, graph)
            return self.policy.surrogate(graph, encoded, experience), norm  # type: ignore[return-value]

        *examples, gaps = batch.slots
        surrogate, norm, gap = (jnp.average(x, weights=batch.weight) for x in (*jax.vmap(of_graph)(*examples), gaps))
        return surrogate + self.settings.norm_penalty * norm, {"logit_norm": norm, "gap": gap}

    def evaluate(self, weights: Tree, state: Tree) -> Evaluation | None:
        if not self.shards.valid:
            return None
        gap = self._gap(weights, self.shards.valid)
        return Evaluation(gap, {"valid_gap": gap})

    def export(self, weights: Tree) -> Model:
        return Model(
            TASK, asdict(self.settings), weights, self.shards.statistics, features_version=self.features_version
        )

    def _greedy(self, weights: Tree, example: _Example) -> float:
        encoded = self.policy.encode(weights, padding.stack([example.graph]))[0]
        likeliest = self.policy.sample(example.instance, by_task(example.graph, encoded), np.zeros(1), (0,))
        return likeliest.cost[0]

    def _gap(self, weights: Tree, items: list[Item]) -> float:
        """Mean excess of the likeliest schedule over the lower bound."""
        on_one_device = jax.device_put(jax.device_get(weights))

        def gap(item: Item) -> float:
            example = self._example(item)
            return example.gap(self._greedy(on_one_device, example))

        return float(hosts.each(gap, items).mean())

    def _challenge(self, weights: Tree, state: Tree) -> Tree:
        gap = self._gap(weights, self.shards.train[:_CHALLENGE_GRAPHS])
        return {"champion": jax.tree.map(np.array, weights), "gap": np.array(gap)} if gap < state["gap"] else state
