"""The two learned policies: how each sees a problem, draws schedules, and scores what it drew."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import jraph
import numpy as np

from tpuml.core import graphs, kernels
from tpuml.core.compilation import Compiled
from tpuml.scheduling import features, paper_features, simulator
from tpuml.scheduling.instance import Instance
from tpuml.scheduling.model import Encoder
from tpuml.scheduling.settings import Network
from tpuml.scheduling.simulator import Samples
from tpuml.scheduling.topoformer import Topoformer, order_log_probability
from tpuml.scheduling.types import Problem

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
    def sample(self, instance: Instance, outputs: np.ndarray, temperature: np.ndarray, seeds: Seeds) -> Samples:
        """One schedule for each temperature; 0 gives the likeliest."""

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
        return by_task(graph, np.asarray(encode(self.module, weights, graphs.stack([graph]))[0])[0])


def by_task(graph: jraph.GraphsTuple, encoded: np.ndarray) -> np.ndarray:
    return encoded[np.argsort(graph.nodes.task[: graph.n_node[0]])]


class ChoicePolicy(Policy):
    """Noise at each contested choice. The simulator gives the exact gradient of the choices that mattered."""

    def __init__(self, network: Network) -> None:
        self.module = Encoder(network)

    def bucket(self, tasks: int, edges: int) -> tuple[int, int]:
        return features.bucket(tasks, edges)

    def graph(self, problem: Problem, instance: Instance, bucket: tuple[int, ...]) -> jraph.GraphsTuple:
        return graphs.pad(features.graph(problem, instance), *bucket)

    def sample(self, instance: Instance, outputs: np.ndarray, temperature: np.ndarray, seeds: Seeds) -> Samples:
        return simulator.draw(instance, outputs, kernels.streams(len(temperature), *seeds), temperature)

    def experience(
        self, instance: Instance, graph: jraph.GraphsTuple, encoded: np.ndarray, count: int, seeds: Seeds, weigh: Weigh
    ) -> tuple[Samples, Any]:
        streams = kernels.streams(count, *seeds)
        samples = simulator.draw(instance, by_task(graph, encoded), streams, np.ones(count), gradient=True)
        gradient = np.einsum("s,stk->tk", weigh(samples).astype(np.float32), samples.gradient)
        return samples, graphs.pad_rows(gradient[graph.nodes.task[: len(gradient)]], len(encoded))

    def surrogate(self, graph: jraph.GraphsTuple, encoded: jax.Array, experience: Any) -> jax.Array:
        return jnp.sum(experience * encoded)


class OrderPolicy(Policy):
    """The paper's: Gumbel noise once, a whole priority order, and a non-delay schedule."""

    def __init__(self, network: Network, resource_types: int, samples: int = 0) -> None:
        self.module = Topoformer(network)
        self._resource_types = resource_types
        self._samples = samples

    def bucket(self, tasks: int, edges: int) -> tuple[int, int]:
        return paper_features.bucket(tasks)

    def graph(self, problem: Problem, instance: Instance, bucket: tuple[int, ...]) -> jraph.GraphsTuple:
        return graphs.pad(paper_features.graph(problem, instance, self._resource_types, bucket[0]), *bucket)

    def sample(self, instance: Instance, outputs: np.ndarray, temperature: np.ndarray, seeds: Seeds) -> Samples:
        return simulator.follow_orders(instance, gumbel_orders(outputs[:, 0], temperature, seeds))

    def experience(
        self, instance: Instance, graph: jraph.GraphsTuple, encoded: np.ndarray, count: int, seeds: Seeds, weigh: Weigh
    ) -> tuple[Samples, Any]:
        orders = gumbel_orders(by_task(graph, encoded)[:, 0], np.ones(count), seeds)
        samples = simulator.follow_orders(instance, orders)
        padded = np.tile(np.arange(len(encoded), dtype=np.int32), (self._samples, 1))
        padded[:count, : orders.shape[1]] = orders
        return samples, (padded, graphs.pad_rows(weigh(samples).astype(np.float32), self._samples))

    def surrogate(self, graph: jraph.GraphsTuple, encoded: jax.Array, experience: Any) -> jax.Array:
        orders, weight = experience
        return weight @ order_log_probability(encoded[:, 0], orders, graphs.node_mask(graph))


def gumbel_orders(logits: np.ndarray, temperature: np.ndarray, seeds: Seeds) -> np.ndarray:
    noise = np.random.default_rng(seeds).gumbel(size=(len(temperature), len(logits)))
    return np.argsort(-(logits + temperature[:, None] * noise), axis=1, kind="stable")


def make(network: Network, statistics: dict[str, Any], samples: int = 0) -> Policy:
    """`samples` is the most that training draws per graph."""
    if network.kind == "topoformer":
        return OrderPolicy(network, statistics["resource_types"], samples)
    return ChoicePolicy(network)
