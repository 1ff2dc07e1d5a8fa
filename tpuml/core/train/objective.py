"""What a model hands to the trainer."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, NamedTuple, TypeVar

import jax
import numpy as np

from tpuml.core.settings import Training
from tpuml.core.store.model_file import Model
from tpuml.core.values import Tree

Metrics = dict[str, Any]
T = TypeVar("T")


class Plan(NamedTuple):
    """What one step reads, and the shape that it is padded to."""

    step: int
    bucket: tuple[int, ...]
    records: Sequence[Any]
    """One entry for each slot of the batch. `load` gets those of its own process, filled up with copies."""
    slots: int = 0
    """The batch is filled up to at least this many."""
    first: int = 0
    """For `load`: the position of its first slot in the whole batch."""
    spare: int = 0
    """For `load`: how many of its last slots are such copies. They weigh nothing, so any finite content will do."""

    @property
    def needed(self) -> Sequence[Any]:
        """The real records, or one copy if there is none."""
        return self.records[: max(1, len(self.records) - self.spare)]

    def filled(self, slots: list[T]) -> list[T]:
        """What was made of the `needed` records, with the first in every spare slot."""
        return slots + slots[:1] * (len(self.records) - len(slots))


class Batch(NamedTuple):
    slots: Tree
    """Arrays whose leading axis is split over the devices."""
    shared: Tree = None
    """Arrays that every device holds whole."""
    weight: Any = None
    """Set by the trainer: 1 for a real slot, 0 for a copy that only fills the batch."""


@dataclass(frozen=True)
class Evaluation:
    cost: float | None
    """The weights with the lowest cost are kept; without costs, the latest."""
    metrics: dict[str, float]
    pictures: dict[str, np.ndarray] = field(default_factory=dict)
    """RGB images for TensorBoard."""


class Objective(ABC):
    """A model's data and loss. Whatever it returns follows from its arguments, its settings and its data alone."""

    task: str
    features_version = 1
    """Of the columns that `load` computes."""
    settings: Training
    data: str
    """A fingerprint of the data, so that a run is not continued on other data."""
    may_change: tuple[str, ...] = ("steps", "checkpoint_every", "precision", "profile")
    """The settings that may differ when a run is continued."""

    @property
    def expected_steps(self) -> int:
        """For the progress bar."""
        return self.settings.steps

    @abstractmethod
    def init(self, key: jax.Array) -> Tree:
        """Fresh weights. Must be traceable."""

    def init_state(self, weights: Tree) -> dict[str, Tree]:
        """Host arrays of fixed shape that `make_batch` may change, and that are checkpointed with the weights."""
        return {}

    @abstractmethod
    def plan(self, step: int) -> Plan:
        """Choose a step's records without reading any."""

    @abstractmethod
    def load(self, plan: Plan) -> Any:
        """Read and pad them, ahead of time and several steps at once. The result goes to `make_batch`."""

    def make_batch(self, weights: Tree, state: Tree, loaded: Any, step: int) -> tuple[Batch, Tree, Metrics]:
        """The batch, the new state and any metrics, given the current weights on this process's devices.

        The state and the metrics must be the same on every process.
        """
        return loaded, state, {}

    @abstractmethod
    def loss(self, weights: Tree, batch: Batch, key: jax.Array) -> tuple[jax.Array, Metrics]:
        """The function that is differentiated, and any metrics."""

    def evaluate(self, weights: Tree, state: Tree) -> Evaluation | None:
        """Judge the weights, if there is anything to judge them on. Every process must reach the same verdict."""
        return None

    def done(self, state: Tree) -> bool:
        """Whether to end before the last step."""
        return False

    @abstractmethod
    def export(self, weights: Tree) -> Model:
        """The model that these weights make."""

    def adopt(self, model: Model) -> Tree:
        """The weights to start from, out of an exported model."""
        return model.weights

    def random(self, step: int, purpose: int = 0) -> np.random.Generator:
        """A step's own random numbers."""
        return np.random.default_rng([self.settings.seed, step, purpose])

    def shuffled(self, count: int, position: int) -> int:
        """Entry `position` of an endless series of epochs over `count` things."""
        return int(_permutation(self.settings.seed, count, position // count)[position % count])


@lru_cache(maxsize=64)
def _permutation(seed: int, count: int, epoch: int) -> np.ndarray:
    return np.random.default_rng([seed, count, epoch]).permutation(count)
