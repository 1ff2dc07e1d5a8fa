"""A layout graph as the network's input: pruned, standardised and padded."""

from typing import Any, NamedTuple

import jraph
import numpy as np

from tpuml.core import graphs
from tpuml.ranking import schema
from tpuml.ranking.types import Graph


class Pruned(NamedTuple):
    """The configurable nodes, their neighbours, and the edges that touch a configurable node. Features are unscaled."""

    features: np.ndarray
    opcode: np.ndarray
    edges: np.ndarray
    configurable: np.ndarray
    table: np.ndarray

    @property
    def sizes(self) -> dict[str, int]:
        return {"nodes": len(self.opcode), "edges": len(self.edges), "choices": self.table.shape[1]}


class Nodes(NamedTuple):
    scaled: np.ndarray
    layout: np.ndarray
    opcode: np.ndarray
    table: np.ndarray
    """(nodes, choices, 18)."""


def prune(graph: Graph) -> Pruned:
    kept = np.zeros(len(graph.opcode), bool)
    kept[graph.configurable] = True
    edges = graph.edges[kept[graph.edges].any(axis=1)]
    kept[edges] = True
    position = np.cumsum(kept) - 1
    features = schema.recover_padding(graph.features, graph.opcode, graph.edges)
    return Pruned(
        features[kept], graph.opcode[kept], position[edges], position[graph.configurable], graph.configs.table
    )


def merged_statistics(statistics: dict[str, Any], pruned: Pruned) -> dict[str, Any]:
    """Count, mean and variance of the scaled columns, with one more graph's nodes."""
    values, before = pruned.features[:, : schema.SCALED].astype(float), statistics.get("nodes", 0)
    mean, variance = (np.array(statistics.get(key, 0.0)) for key in ("mean", "variance"))
    share, shift = len(values) / (before + len(values)), values.mean(axis=0) - mean
    variance = (1 - share) * variance + share * values.var(axis=0) + share * (1 - share) * shift**2
    return {
        **statistics,
        "nodes": before + len(values),
        "mean": (mean + share * shift).tolist(),
        "variance": variance.tolist(),
    }


def bucket(nodes: int, edges: int, choices: int) -> tuple[int, int, int]:
    padded = graphs.bucket(nodes + 1, smallest=16)
    return (
        padded,
        graphs.bucket(edges, smallest=padded, per_doubling=1),
        graphs.bucket(choices, smallest=16, per_doubling=1),
    )


def graph(pruned: Pruned, statistics: dict[str, Any], shape: tuple[int, ...]) -> jraph.GraphsTuple:
    """Messages run from consumers to their operands."""
    deviation = np.sqrt(statistics["variance"])
    scaled = (pruned.features[:, : schema.SCALED] - statistics["mean"]) / np.where(deviation > 1e-9, deviation, 1)
    table = np.full((len(pruned.opcode), shape[2], schema.CONFIG_VALUES), schema.NOT_CONFIGURABLE, np.int8)
    table[pruned.configurable, : pruned.table.shape[1]] = pruned.table
    layout = pruned.features[:, schema.SCALED :].clip(-1, schema.AXES - 1).astype(np.int8)
    nodes = Nodes(scaled.astype(np.float32), layout, np.where(pruned.opcode < schema.OPCODES, pruned.opcode, 0), table)
    return graphs.pad(graphs.single(nodes, *pruned.edges.T), *shape[:2])


def choices(pruned: Pruned, choice: np.ndarray, configs: int, nodes: int) -> tuple[np.ndarray, np.ndarray]:
    """Each config's choice at every node, padded to this shape; and which configs are real."""
    spread = np.zeros((configs, nodes), np.uint16)
    spread[: len(choice), pruned.configurable] = choice
    return spread, np.arange(configs) < len(choice)
