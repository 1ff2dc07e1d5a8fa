"""The two learned policies: how each sees a problem, draws schedules, and scores what it drew."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import jraph
import numpy as np

from tpuml.core.runtime import kernels, padding
from tpuml.core.runtime.jit import Compiled
from tpuml.core.runtime.supervisor import Supervisor
from tpuml.core.settings import Count
from tpuml.core.store.model_file import Model
from tpuml.scheduling.engine import simulator
from tpuml.scheduling.engine.instance import Instance
from tpuml.scheduling.engine.simulator import SIGNALS, Samples
from tpuml.scheduling.policy.local import features, leanings
from tpuml.scheduling.policy.local.network import Encoder
from tpuml.scheduling.policy.topoformer import features as paper_features
from tpuml.scheduling.policy.topoformer.network import Topoformer, order_log_probability
from tpuml.scheduling.settings import Settings
from tpuml.scheduling.types import Problem

_CHOICE_NOISE, _LEANING_NOISE = 1.0, 0.3

Seeds = tuple[int, ...]
Weigh = Callable[[Samples], np.ndarray]


def _apply(module: nn.Module, weights: Any, graphs_: jraph.GraphsTuple) -> tuple[jax.Array, jax.Array]:
    return jax.vmap(lambda graph: module.apply({"params": weights}, graph))(graphs_)  # type: ignore[return-value]


encode = Compiled(_apply, static=1)


class Policy(ABC):
    module: nn.Module

    @abstractmethod
    def bucket(self, tasks: int, edges: int) -> tuple[int, int]:
        """The padded nodes and edges of a problem."""

    @abstractmethod
    def graph(self, problem: Problem, instance: Instance, bucket: tuple[int, ...]) -> jraph.GraphsTuple:
        """The encoder's padded input."""

    @abstractmethod
    def seconds(self, instance: Instance) -> float:
        """About the longest that `outputs` takes on one core. It cannot be stopped at a time limit."""

    @abstractmethod
    def sample(
        self,
        instance: Instance,
        outputs: np.ndarray,
        noisy: np.ndarray,
        seeds: Seeds,
        supervisor: Supervisor | None = None,
    ) -> Samples:
        """One schedule for each entry: drawn where it is true, and the likeliest where it is not."""

    @abstractmethod
    def experience(
        self, instance: Instance, graph: jraph.GraphsTuple, encoded: np.ndarray, count: int, seeds: Seeds, weigh: Weigh
    ) -> tuple[Samples, Any]:
        """Draw schedules to learn from, and reduce them to the arrays that `surrogate` takes."""

    @abstractmethod
    def surrogate(self, graph: jraph.GraphsTuple, encoded: jax.Array, experience: Any) -> jax.Array:
        """A number whose gradient is that of the samples' weighted log-probability."""

    def outputs(self, weights: Any, problem: Problem, instance: Instance) -> np.ndarray:
        """Run the encoder: one row a task."""
        graph = self.graph(problem, instance, self.bucket(len(problem.duration), len(problem.edges)))
        return by_task(graph, np.asarray(encode(self.module, weights, padding.stack([graph]))[0])[0])


def by_task(graph: jraph.GraphsTuple, encoded: np.ndarray) -> np.ndarray:
    return encoded[np.argsort(graph.nodes.task[: graph.n_node[0]])]


class ChoicePolicy(Policy):
    """Noise at each contested choice, and on the graph's leanings. Training explores one of the two."""

    def __init__(self, settings: Settings) -> None:
        self.module = Encoder(settings.network)
        self._explore = settings.explore

    def bucket(self, tasks: int, edges: int) -> tuple[int, int]:
        return features.bucket(tasks, edges)

    def graph(self, problem: Problem, instance: Instance, bucket: tuple[int, ...]) -> jraph.GraphsTuple:
        return padding.pad(features.graph(problem, instance), *bucket)

    def seconds(self, instance: Instance) -> float:
        network = self.module.network
        per_task = 1.5e-5 + 1e-9 * network.layers * network.width**2
        return per_task * len(instance.duration) + 3e-7 * len(instance.after.to)

    def sample(
        self,
        instance: Instance,
        outputs: np.ndarray,
        noisy: np.ndarray,
        seeds: Seeds,
        supervisor: Supervisor | None = None,
    ) -> Samples:
        """Samples share their noise between choices and leanings in different proportions, as graphs differ in need."""
        random = np.random.default_rng(seeds)
        on_leanings = random.random(len(noisy)) ** 2
        noise = random.normal(size=(len(noisy), leanings.COUNT)) * (_LEANING_NOISE * on_leanings * noisy)[:, None]
        coefficients, streams = (
            leanings.tilted(instance, _tilted(instance, outputs)[0], noise),
            kernels.streams(len(noisy), *seeds),
        )
        return simulator.draw(
            instance, coefficients, streams, _CHOICE_NOISE * (1 - on_leanings) * noisy, supervisor=supervisor
        )

    def experience(
        self, instance: Instance, graph: jraph.GraphsTuple, encoded: np.ndarray, count: int, seeds: Seeds, weigh: Weigh
    ) -> tuple[Samples, Any]:
        outputs, gradient, streams = by_task(graph, encoded), np.zeros_like(encoded), kernels.streams(count, *seeds)
        if self._explore == "leanings":
            noise = np.random.default_rng(seeds).normal(size=(count, leanings.COUNT))
            samples = simulator.draw(
                instance, _tilted(instance, outputs, leanings.DEVIATION * noise), streams, np.zeros(count)
            )
            gradient[0, SIGNALS:] = weigh(samples) @ noise / leanings.DEVIATION
        else:  # the simulator gives the exact gradient of the choices that mattered
            samples = simulator.draw(instance, outputs[None, :, :SIGNALS], streams, np.ones(count), gradient=True)
            by_choice = np.einsum("s,stk->tk", weigh(samples).astype(np.float32), samples.gradient)
            gradient[: len(outputs), :SIGNALS] = by_choice[graph.nodes.task[: len(outputs)]]
        return samples, gradient

    def surrogate(self, graph: jraph.GraphsTuple, encoded: jax.Array, experience: Any) -> jax.Array:
        return jnp.sum(experience * encoded)


def _tilted(instance: Instance, outputs: np.ndarray, noise: np.ndarray | float = 0) -> np.ndarray:
    return leanings.tilted(instance, outputs[:, :SIGNALS], outputs[:1, SIGNALS:] + noise)


class OrderPolicy(Policy):
    """The paper's: Gumbel noise once, a whole priority order, and a non-delay schedule."""

    def __init__(self, settings: Settings, resource_types: int) -> None:
        self.module = Topoformer(settings.network)
        self._resource_types = resource_types
        self._samples = settings.samples

    def bucket(self, tasks: int, edges: int) -> tuple[int, int]:
        return paper_features.bucket(tasks)

    def graph(self, problem: Problem, instance: Instance, bucket: tuple[int, ...]) -> jraph.GraphsTuple:
        return padding.pad(paper_features.graph(problem, instance, self._resource_types, bucket[0]), *bucket)

    def seconds(self, instance: Instance) -> float:
        network, tasks = self.module.network, min(len(instance.duration), paper_features.MAX_TASKS)
        return 2e-10 * tasks**3 + 1e-9 * network.layers * network.heads * network.head_size * tasks**2

    def sample(
        self,
        instance: Instance,
        outputs: np.ndarray,
        noisy: np.ndarray,
        seeds: Seeds,
        supervisor: Supervisor | None = None,
    ) -> Samples:
        return simulator.follow_orders(instance, gumbel_orders(outputs[:, 0], noisy, seeds), supervisor=supervisor)

    def experience(
        self, instance: Instance, graph: jraph.GraphsTuple, encoded: np.ndarray, count: int, seeds: Seeds, weigh: Weigh
    ) -> tuple[Samples, Any]:
        orders = gumbel_orders(by_task(graph, encoded)[:, 0], np.ones(count), seeds)
        samples = simulator.follow_orders(instance, orders)
        padded = np.tile(np.arange(len(encoded), dtype=np.int32), (self._samples, 1))
        padded[:count, : orders.shape[1]] = orders
        return samples, (padded, padding.pad_rows(weigh(samples).astype(np.float32), self._samples))

    def surrogate(self, graph: jraph.GraphsTuple, encoded: jax.Array, experience: Any) -> jax.Array:
        orders, weight = experience
        return weight @ order_log_probability(encoded[:, 0], orders, padding.node_mask(graph))


def gumbel_orders(logits: np.ndarray, noisy: np.ndarray, seeds: Seeds) -> np.ndarray:
    noise = np.random.default_rng(seeds).gumbel(size=(len(noisy), len(logits)))
    return np.argsort(-(logits + noisy[:, None] * noise), axis=1, kind="stable")


def make(settings: Settings, statistics: dict[str, Any]) -> Policy:
    if settings.network.kind == "topoformer":
        return OrderPolicy(settings, statistics["resource_types"])
    return ChoicePolicy(settings)


def of_model(model: Model) -> Policy:
    settings = model.parsed(Settings, model.settings)
    if settings.network.kind == "topoformer":
        model.parsed(Count, model.statistics.get("resource_types"))
    return make(settings, model.statistics)
