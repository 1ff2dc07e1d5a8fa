"""A pruned graph as the networks' input: standardised and padded."""

from typing import NamedTuple

import jraph
import numpy as np

from tpuml.core.runtime import padding
from tpuml.core.runtime.padding import AnyArray
from tpuml.ranking import schema
from tpuml.ranking.model import choices, pruning
from tpuml.ranking.model.pruning import Pruned, Statistics
from tpuml.ranking.settings import Network

MINOR_BASE = schema.AXES + 1


class Nodes(NamedTuple):
    scaled: AnyArray
    layout: AnyArray
    opcode: AnyArray
    weight: AnyArray
    """In means over the nodes. The weights add up to 1, and padding has none."""
    first_row: AnyArray


class Effects(NamedTuple):
    """For the summed network: by row, and then by tensor (the output and two operands)."""

    traits: AnyArray
    share: AnyArray
    """The tensor's size, over the mean of the nodes' largest. 0 where the node has no choice for it."""
    minor: AnyArray
    """Its two minor axes, as two digits to `MINOR_BASE`."""
    source: AnyArray
    """For the operands alone: the configurable node that sets its layout, or -1."""


class Inputs(NamedTuple):
    """A row is one choice of one node. A node that is not configurable has one row."""

    graph: jraph.GraphsTuple
    """Consumers send to their operands. An edge holds its weight in the receiver's mean, and in the sender's."""
    node: AnyArray
    values: AnyArray
    effects: Effects | None


def bucket(nodes: int, edges: int, rows: int, per_doubling: int = 4) -> tuple[int, int, int]:
    padded = padding.bucket(nodes + 1, 8, per_doubling)
    return padded, padding.bucket(edges, padded // 4, per_doubling), padding.bucket(rows, padded // 2, per_doubling)


def merged(pruned: Pruned) -> tuple[Pruned, np.ndarray]:
    """The graph with one node for those that must compute alike, and how many each stands for.

    These are nodes without choices that have equal features and the same consumers. It is exact without dropout, if
    messages run from consumers to operands alone.
    """
    consumers: list[list[int]] = [[] for _ in pruned.opcode]
    for consumer, operand in pruned.edges.tolist():
        consumers[operand].append(consumer)
    free = set(pruned.configurable.tolist())
    known = {}  # type: ignore[var-annotated]
    keys = (
        node if node in free else (pruned.features[node].tobytes(), opcode, *sorted(consumers[node]))
        for node, opcode in enumerate(pruned.opcode.tolist())
    )
    group = np.array([known.setdefault(key, len(known)) for key in keys])
    _, kept, count = np.unique(group, return_index=True, return_counts=True)
    edges = group[pruned.edges[np.isin(pruned.edges[:, 1], kept)]]
    changes = {"features": pruned.features[kept], "opcode": pruned.opcode[kept], "edges": edges}
    return pruned._replace(**changes, configurable=group[pruned.configurable]), count


def inputs(
    pruned: Pruned, statistics: Statistics, network: Network, shape: tuple[int, ...], count: np.ndarray | None = None
) -> Inputs:
    """`shape` holds the padded nodes, edges and rows; `count` is that of `merged`."""
    count = np.ones(len(pruned.opcode)) if count is None else count
    offered = np.ones(len(count), int)
    is_layout = bool(len(pruned.configurable))
    offered[pruned.configurable] = np.diff(pruned.first)[: len(pruned.configurable)]
    first_row = np.cumsum(offered) - offered
    node = np.repeat(np.arange(len(count)), offered)
    values = np.full((shape[2], schema.CONFIG_VALUES * is_layout), schema.NOT_CONFIGURABLE, np.int8)
    effects = None
    if is_layout:
        owner = np.repeat(np.arange(len(pruned.configurable)), np.diff(pruned.first))
        rows = first_row[pruned.configurable][owner] + np.arange(len(owner)) - pruned.first[owner]
        values[rows] = pruned.table
        effects = _effects(pruned, owner, rows, shape[2]) if network.kind == "summed" else None
    nodes = Nodes(
        scaled=pruning.standardised(pruned.features[:, : schema.SCALED], statistics, "nodes", network.logarithms),
        layout=pruned.features[:, schema.SCALED :].clip(-1, schema.AXES - 1).astype(np.int8),
        opcode=pruned.opcode,
        weight=(count / count.sum()).astype(np.float32),
        first_row=first_row.astype(np.int32),
    )
    means = np.stack([1 / np.bincount(ends)[ends] for ends in pruned.edges.T[::-1]], axis=1).astype(np.float32)
    graph = padding.pad(padding.single(nodes, *pruned.edges.T)._replace(edges=means), *shape[:2])
    return Inputs(graph, padding.pad_rows(node.astype(np.int32), shape[2]), values, effects)


def _effects(pruned: Pruned, owner: np.ndarray, rows: np.ndarray, padded: int) -> Effects:
    axes = pruned.tensors[owner]
    offered = np.zeros(pruned.tensors.shape[:2], bool)
    np.logical_or.at(offered, owner, pruned.table[:, :: schema.AXES] >= 0)
    size = choices.volumes(pruned.tensors) * offered
    sources = np.append(pruned.configurable, -1)[pruned.sources]
    minor = (choices.layouts(pruned.table, axes)[..., :2] + 1) @ [MINOR_BASE, 1]
    share = size / max(size.max(axis=1).mean(), 1)
    found = (
        choices.traits(pruned.table, axes),
        share[owner].astype(np.float32),
        minor.astype(np.int32),
        sources[owner].astype(np.int32),
    )
    result = Effects(*(np.zeros((padded, *own.shape[1:]), own.dtype) for own in found))
    for whole, own in zip(result, found, strict=True):
        whole[rows] = own
    return result


def configs(pruned: Pruned, statistics: Statistics, network: Network, choice: np.ndarray, nodes: int) -> np.ndarray:
    """Each config's choice at every one of the padded nodes; or for a tile graph, its standardised values."""
    if not len(pruned.configurable):
        return pruning.standardised(pruned.table[choice[:, 0]], statistics, "configs", network.logarithms)
    spread = np.zeros((len(choice), nodes), np.uint16)
    spread[:, pruned.configurable] = choice
    return spread
