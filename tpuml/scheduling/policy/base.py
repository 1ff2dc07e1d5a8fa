"""What a learned policy does: see a problem, draw schedules, and score what it drew."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jraph
import numpy as np

from tpuml.core.runtime import padding, platforms
from tpuml.core.runtime.jit import Compiled
from tpuml.core.runtime.supervisor import Supervisor
from tpuml.core.settings import Precision
from tpuml.scheduling.engine.instance import Instance
from tpuml.scheduling.engine.simulator import Samples
from tpuml.scheduling.types import Problem

Seeds = tuple[int, ...]
Weigh = Callable[[Samples], np.ndarray]


class Stored(NamedTuple):
    """What `prepare` has computed for a Topoformer."""

    bucket: tuple[int, ...]
    read_encodings: Callable[[], np.ndarray]


def _apply(module: nn.Module, precision: Precision, weights: Any, graphs_: jraph.GraphsTuple) -> Any:
    with platforms.computing_in(precision):
        return jax.vmap(lambda graph: module.apply({"params": weights}, graph)[0])(graphs_)


encoder = Compiled(_apply, static=2)


class Policy(ABC):
    module: nn.Module
    precision: Precision

    @abstractmethod
    def bucket(
        self, tasks: int, edges: int, read: Callable[[], Instance], stored: Stored | None = None
    ) -> tuple[int, ...]:
        """A problem's padded nodes, then its other sizes. Larger ones hold it too. `read` gives it whole, slowly."""

    @abstractmethod
    def graph(
        self, problem: Problem, instance: Instance, bucket: tuple[int, ...], stored: Stored | None = None
    ) -> jraph.GraphsTuple:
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

    def encode(self, weights: Any, graphs: jraph.GraphsTuple) -> np.ndarray:
        """Run the encoder on stacked graphs: one row a padded node."""
        return np.asarray(encoder(self.module, self.precision, weights, graphs))

    def outputs(self, weights: Any, problem: Problem, instance: Instance) -> np.ndarray:
        """Run the encoder: one row a task."""
        graph = self.graph(problem, instance, self.bucket(problem.size, len(problem.edges), lambda: instance))
        return by_task(graph, self.encode(weights, padding.stack([graph]))[0])


def by_task(graph: jraph.GraphsTuple, encoded: np.ndarray) -> np.ndarray:
    return encoded[np.argsort(graph.nodes.task[: graph.n_node[0]])]
