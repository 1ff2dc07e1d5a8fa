"""The part of a graph that the networks see, and the statistics that standardise it."""

from typing import Any, NamedTuple

import numpy as np

from tpuml.ranking import schema
from tpuml.ranking.model import choices
from tpuml.ranking.model import copies as copying
from tpuml.ranking.types import Graph

Statistics = dict[str, Any]


class Pruned(NamedTuple):
    """The configurable nodes, their neighbours, and the edges that touch the former; or all of a tile graph."""

    features: np.ndarray
    opcode: np.ndarray
    edges: np.ndarray
    configurable: np.ndarray
    table: np.ndarray
    first: np.ndarray
    tensors: np.ndarray
    """What each configurable node's three layouts apply to, from `choices.tensors`."""
    sources: np.ndarray
    """For the two operands of each configurable node: which configurable node sets its layout, or -1."""
    copies: copying.Copies | None = None

    @property
    def sizes(self) -> dict[str, int]:
        """`rows` counts each node's choices; one that has none counts once."""
        rows = len(self.opcode) + (len(self.table) - len(self.configurable)) * bool(len(self.configurable))
        return {"nodes": len(self.opcode), "edges": len(self.edges), "rows": rows}


def prune(graph: Graph) -> Pruned:
    kept = np.full(len(graph.opcode), graph.is_tile)
    kept[graph.configurable] = True
    edges = graph.edges[kept[graph.edges].any(axis=1)]
    kept[edges] = True
    position = np.cumsum(kept) - 1
    # The winners' tile models kept the files' zeros.
    features = graph.features if graph.is_tile else schema.recover_padding(graph.features, graph.opcode, graph.edges)
    opcode = np.where(graph.opcode < schema.OPCODES, graph.opcode, 0)
    table, first, _ = graph.configs
    tensors = choices.tensors(graph, features)
    sources = choices.producers(graph)
    return Pruned(
        features=features[kept],
        opcode=opcode[kept],
        edges=position[edges],
        configurable=position[graph.configurable],
        table=table,
        first=first,
        tensors=tensors,
        sources=sources,
        copies=copying.of_graph(graph, tensors),
    )


def signed_log(values: np.ndarray) -> np.ndarray:
    return np.sign(values) * np.log1p(abs(values))


def statistics(pruned: Pruned, rows: np.ndarray) -> Statistics:
    """Moments of the node features, and of a tile graph's configs in these rows; each plain and as logarithms."""
    columns = {"nodes": pruned.features[:, : schema.SCALED]}
    if not len(pruned.configurable):
        columns["configs"] = pruned.table[rows[:, 0]]
    found = {}
    for name, plain in columns.items():
        for key, values in ((name, plain.astype(float)), (f"log_{name}", signed_log(plain.astype(float)))):
            found[key] = {"count": len(values), "mean": values.mean(0).tolist(), "variance": values.var(0).tolist()}
    return found


def merged_moments(first: Statistics, second: Statistics) -> Statistics:
    share = second["count"] / (first["count"] + second["count"])
    shift = np.subtract(second["mean"], first["mean"])
    variance = (1 - share) * np.array(first["variance"]) + share * np.array(second["variance"])
    return {
        "count": first["count"] + second["count"],
        "mean": (first["mean"] + share * shift).tolist(),
        "variance": (variance + share * (1 - share) * shift**2).tolist(),
    }


def standardised(values: np.ndarray, fitted: Statistics, name: str, logarithms: bool) -> np.ndarray:
    """A column of logarithms that hardly varied in training is not blown up, as another graph may differ there."""
    moments = fitted[f"log_{name}" if logarithms else name]
    deviation = np.sqrt(moments["variance"])
    deviation = np.maximum(deviation, 0.5) if logarithms else np.where(deviation > 1e-9, deviation, 1)
    return (((signed_log(values) if logarithms else values) - moments["mean"]) / deviation).astype(np.float32)
