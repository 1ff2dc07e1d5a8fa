"""An XLA graph with its configs, and an order of those configs."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from jaxtyping import Bool, Float, Int

from tpuml.core.results import Result
from tpuml.ranking.configs import Configs
from tpuml.ranking.settings import COLLECTIONS, TILE_PICKS


@dataclass(frozen=True, eq=False)
class Graph:
    """An XLA graph, its configs and any runtimes, as in a TpuGraphs file. `read` and `convert` make one."""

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

    def __repr__(self) -> str:
        return f"<Graph {self.name!r}: {len(self.opcode):,} nodes, {len(self.configs.choice):,} configs>"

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


@dataclass(frozen=True, eq=False, repr=False)
class Ranking(Result):
    """An order of a graph's configs. A notebook shows it against the measured order."""

    graph: Graph
    order: Int[np.ndarray, " listed"]
    """Config indices, fastest first."""
    scores: Float[np.ndarray, " configs"] | None = None
    """By config; lower is faster. Set by `predict`."""
    collection: str = COLLECTIONS[0]
    """For the row's id, where the graph names none."""

    @property
    def id(self) -> str:
        """Of its row in Kaggle's CSV."""
        return f"{self.graph.collection or self.collection}:{self.graph.name}"

    @property
    def kendall_tau(self) -> float | None:
        """Against the runtimes of a layout graph; None if there are none."""
        return self._figure("kendall_tau")

    @property
    def tile_score(self) -> float | None:
        """TpuGraphs' measure for a tile graph; None if there are no runtimes."""
        return self._figure("tile_score")

    @property
    def slowdown(self) -> float | None:
        """The runtime of the first config over the fastest's; None if there are no runtimes."""
        return self._figure("slowdown")

    @property
    def legal(self) -> bool:
        """Whether it lists each config once. `score` lists the faults."""
        from tpuml.ranking.checking import find_faults

        return not find_faults(self)

    def _figure(self, name: str) -> float | None:
        from tpuml.ranking.scoring import score

        return None if self.graph.failed.all() else getattr(score(self), name)

    def _headline(self) -> dict[str, Any]:
        figure = {"tile_score": self.tile_score} if self.graph.is_tile else {"kendall_tau": self.kendall_tau}
        return {"name": self.graph.name, "first": self.order[:TILE_PICKS].tolist(), **figure}

    def _picture(self) -> Any:
        from tpuml.ranking.plotting import plot

        return plot(self)


@dataclass(frozen=True, eq=False)
class Measured:
    """Configs of any kind, and their runtimes."""

    columns: dict[str, list[Any]]
    """Each parameter's value in each config."""
    runtime: np.ndarray
    """Infinite where the run failed."""
