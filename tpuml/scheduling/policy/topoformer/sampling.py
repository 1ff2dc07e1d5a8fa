"""Drawing priority orders from the Topoformer's logits, and the gradient of what was drawn."""

from collections.abc import Callable
from typing import Any

import jax
import jraph
import numpy as np

from tpuml.core.runtime import padding
from tpuml.core.runtime.supervisor import Supervisor
from tpuml.scheduling.engine import simulator
from tpuml.scheduling.engine.instance import Instance
from tpuml.scheduling.engine.simulator import Samples
from tpuml.scheduling.policy.base import Policy, Seeds, Weigh, by_task
from tpuml.scheduling.policy.topoformer import features
from tpuml.scheduling.policy.topoformer.network import Topoformer, order_log_probability
from tpuml.scheduling.settings import Settings
from tpuml.scheduling.types import Problem


class TopoformerPolicy(Policy):
    """The paper's: Gumbel noise once, a whole priority order, and a non-delay schedule."""

    def __init__(self, settings: Settings, resource_types: int) -> None:
        self.module = Topoformer(settings.network)
        self._resource_types = resource_types
        self._samples = settings.samples

    def bucket(self, tasks: int, edges: int, read: Callable[[], Instance]) -> tuple[int, ...]:
        return features.bucket(read())

    def graph(self, problem: Problem, instance: Instance, bucket: tuple[int, ...]) -> jraph.GraphsTuple:
        return features.graph(problem, instance, self._resource_types, bucket)

    def seconds(self, instance: Instance) -> float:
        network = self.module.network
        tasks = min(len(instance.duration), features.MAX_TASKS)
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
