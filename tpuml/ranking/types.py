"""An XLA graph with its layout configs, and an order of those configs."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Float, Int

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
    configs: Configs
    runtime: Int[np.ndarray, " configs"] | None
    """Nanoseconds. None for an unlabelled graph."""
    splits: Int[np.ndarray, "1 splits"]
    """Where the major computations begin. Kept only to be written back."""


@dataclass(frozen=True, eq=False)
class Ranking:
    graph: Graph
    order: Int[np.ndarray, " configs"]
    """Config indices, fastest first."""
    scores: Float[np.ndarray, " configs"] | None = None
    """By config; lower is faster. Set by `predict`."""
    collection: str = COLLECTIONS[0]
    """For the row's id, where the graph names none."""

    @property
    def id(self) -> str:
        return f"{self.graph.collection or self.collection}:{self.graph.name}"
