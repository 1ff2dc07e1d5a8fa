"""An XLA graph with its configs, and an order of those configs."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np
from jaxtyping import Bool, Float, Int

from tpuml.ranking.configs import Configs
from tpuml.ranking.settings import COLLECTIONS


@dataclass(frozen=True, eq=False)
class Graph:
    name: str
    collection: str | None
    """One of `COLLECTIONS`, where the file or its path tells."""
    features: Float[np.ndarray, "nodes 140"]
    opcode: Int[np.ndarray, " nodes"]
    edges: Int[np.ndarray, "edges 2"]
    """Rows of (consumer, operand)."""
    configurable: Int[np.ndarray, " configurable"]
    """None of a tile graph's nodes: its configs are of the whole kernel."""
    configs: Configs
    runtime: Int[np.ndarray, " configs"] | None
    """Nanoseconds. None for an unlabelled graph, and not positive for a run that failed."""
    splits: Int[np.ndarray, "1 splits"]
    """Where the major computations begin. Kept only to be written back."""
    normaliser: Int[np.ndarray, " configs"] | None = None
    """For tiles: the default config's runtime in the same measuring run."""
    details: Mapping[str, np.ndarray] = field(default_factory=dict)
    """What the dataset's features omit, by the keys of `schema.DETAILS`."""
    device: str | None = None
    """The kind of device that measured the runtimes, where the file tells."""

    @property
    def is_tile(self) -> bool:
        return not len(self.configurable)

    @property
    def failed(self) -> Bool[np.ndarray, " configs"]:
        """The configs that have no valid label."""
        labels = [own for own in (self.runtime, self.normaliser) if own is not None]
        return np.any([own <= 0 for own in labels], axis=0) | np.full(len(self.configs.choice), self.runtime is None)

    def with_rows(self, rows: np.ndarray) -> "Graph":
        """The graph with these configs alone."""
        runtime, normaliser = (None if labels is None else labels[rows] for labels in (self.runtime, self.normaliser))
        configs = self.configs._replace(choice=self.configs.choice[rows])
        return replace(self, configs=configs, runtime=runtime, normaliser=normaliser)


@dataclass(frozen=True, eq=False)
class Ranking:
    graph: Graph
    order: Int[np.ndarray, " listed"]
    """Config indices, fastest first."""
    scores: Float[np.ndarray, " configs"] | None = None
    """By config; lower is faster. Set by `predict`."""
    collection: str = COLLECTIONS[0]
    """For the row's id, where the graph names none."""

    @property
    def id(self) -> str:
        return f"{self.graph.collection or self.collection}:{self.graph.name}"
