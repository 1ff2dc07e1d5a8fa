"""Drawing schedules from the default encoder's coefficients, and the gradient of what was drawn."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import jraph
import numpy as np

from tpuml.core.runtime import kernels, padding
from tpuml.core.runtime.supervisor import Supervisor
from tpuml.scheduling.engine import simulator
from tpuml.scheduling.engine.instance import Instance
from tpuml.scheduling.engine.signals import PLAIN_SIGNALS, SIGNALS
from tpuml.scheduling.engine.simulator import Samples
from tpuml.scheduling.policy.base import Policy, Seeds, Stored, Weigh, by_task
from tpuml.scheduling.policy.local import features, leanings
from tpuml.scheduling.policy.local.network import Encoder
from tpuml.scheduling.settings import Settings
from tpuml.scheduling.types import Problem

_CHOICE_NOISE = 1.0
_LEANING_NOISE = 0.3


class LocalPolicy(Policy):
    """Noise at each choice among competing tasks, and on the graph's leanings. Training explores one of the two."""

    def __init__(self, settings: Settings, features_version: int) -> None:
        self.module = Encoder(settings.network, features_version)
        self.precision = settings.precision
        self._explore = settings.explore

    def bucket(
        self, tasks: int, edges: int, read: Callable[[], Instance], stored: Stored | None = None
    ) -> tuple[int, ...]:
        return features.bucket(tasks, edges)

    def graph(
        self, problem: Problem, instance: Instance, bucket: tuple[int, ...], stored: Stored | None = None
    ) -> jraph.GraphsTuple:
        return padding.pad(features.graph(problem, instance, self.module.features_version), *bucket)

    def seconds(self, instance: Instance) -> float:
        network = self.module.network
        per_task = 1.5e-5 + 1e-9 * network.layers * network.width**2
        return per_task * len(instance.order) + 3e-7 * len(instance.after.to)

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
        coefficients = leanings.tilted(instance, _tilted(instance, outputs)[0], noise)
        streams = kernels.streams(len(noisy), *seeds)
        return simulator.draw(
            instance, coefficients, streams, _CHOICE_NOISE * (1 - on_leanings) * noisy, supervisor=supervisor
        )

    def experience(
        self, instance: Instance, graph: jraph.GraphsTuple, encoded: np.ndarray, count: int, seeds: Seeds, weigh: Weigh
    ) -> tuple[Samples, Any]:
        outputs = by_task(graph, encoded)
        gradient = np.zeros_like(encoded)
        streams = kernels.streams(count, *seeds)
        if self._explore == "leanings":
            noise = np.random.default_rng(seeds).normal(size=(count, leanings.COUNT))
            samples = simulator.draw(
                instance, _tilted(instance, outputs, leanings.DEVIATION * noise), streams, np.zeros(count)
            )
            gradient[0, SIGNALS:] = weigh(samples) @ noise / leanings.DEVIATION
        else:  # the simulator gives the exact gradient of the choices that mattered
            samples = simulator.draw(
                instance, _coefficients(instance, outputs)[None], streams, np.ones(count), gradient=True
            )
            by_choice = np.einsum("s,stk->tk", weigh(samples).astype(np.float32), samples.gradient)
            gradient[: len(outputs), : by_choice.shape[1]] = by_choice[graph.nodes.task[: len(outputs)]]
        return samples, gradient

    def surrogate(self, graph: jraph.GraphsTuple, encoded: jax.Array, experience: Any) -> jax.Array:
        return jnp.sum(experience * encoded)


def _coefficients(instance: Instance, outputs: np.ndarray) -> np.ndarray:
    return outputs[:, : SIGNALS if instance.extras else PLAIN_SIGNALS]


def _tilted(instance: Instance, outputs: np.ndarray, noise: np.ndarray | float = 0) -> np.ndarray:
    return leanings.tilted(instance, _coefficients(instance, outputs), outputs[:1, SIGNALS:] + noise)
