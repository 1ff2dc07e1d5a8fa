"""Drawing priority orders from the Topoformer's logits, and the gradient of what was drawn."""

from collections.abc import Callable
from typing import Any

import jax
import jraph
import numpy as np

from tpuml.core.runtime import kernels, padding
from tpuml.core.runtime.supervisor import Supervisor
from tpuml.scheduling.engine import simulator
from tpuml.scheduling.engine.instance import Instance
from tpuml.scheduling.engine.simulator import Samples
from tpuml.scheduling.policy.base import Policy, Seeds, Stored, Weigh, by_task
from tpuml.scheduling.policy.topoformer import features
from tpuml.scheduling.policy.topoformer.network import Topoformer, order_log_probability
from tpuml.scheduling.settings import Settings
from tpuml.scheduling.types import Problem

_DRAWS_AT_ONCE = 2**16
"""A thread takes about so many, which fit its cache."""


class TopoformerPolicy(Policy):
    """The paper's: Gumbel noise once, a whole priority order, and a non-delay schedule."""

    def __init__(self, settings: Settings, resource_types: int) -> None:
        self.module = Topoformer(settings.network)
        self.precision = settings.precision
        self._resource_types = resource_types
        self._samples = settings.samples

    def bucket(
        self, tasks: int, edges: int, read: Callable[[], Instance], stored: Stored | None = None
    ) -> tuple[int, ...]:
        return stored.bucket if stored else features.bucket(read())

    def graph(
        self, problem: Problem, instance: Instance, bucket: tuple[int, ...], stored: Stored | None = None
    ) -> jraph.GraphsTuple:
        encodings = stored.read_encodings() if stored else None
        return features.graph(problem, instance, self._resource_types, bucket, encodings)

    def seconds(self, instance: Instance) -> float:
        network = self.module.network
        tasks = min(len(instance.order), features.MAX_TASKS)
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
    """One order a row. The threads share one stream of random numbers, so their count changes nothing."""
    orders = np.empty((len(noisy), len(logits)), np.uint32)
    rows = max(1, _DRAWS_AT_ONCE // len(logits))

    def draw(first: int) -> None:
        own = orders[first : first + rows]
        stream = np.random.PCG64(seeds).advance(first * len(logits))
        key = np.random.Generator(stream).random(own.shape)
        np.log(np.subtract(1, key, out=key), out=key)  # several times as fast as `gumbel`
        np.log(np.negative(key, out=key), out=key)
        own[:] = np.argsort(np.subtract(key, logits, out=key), axis=1)

    kernels.on_all_cores(draw, range(0, len(noisy), rows))
    orders[noisy == 0] = np.argsort(-logits, kind="stable")
    return orders
