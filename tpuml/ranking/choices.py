"""What a layout choice does to the tensors that it applies to: the facts that the summed network reads."""

import numpy as np

from tpuml.ranking import schema
from tpuml.ranking.schema import AXES, SLOTS
from tpuml.ranking.types import Graph

_SIZE, _DEFAULT, _CONTRACTED, _BATCHED, _INDEXED, _REDUCED, _MADE_MINOR, _RUNS = range(8)
_MINOR_AXES = 3
_TILE = np.array([128, 8, 1])
"""A TPU pads the two minor axes to these."""
FACTS = SLOTS * (8 + _MINOR_AXES * 10)


def tensors(graph: Graph, features: np.ndarray) -> np.ndarray:
    """(configurable nodes, 3, axes, 8): of the output and two operands, each axis's size and what consumers do with it.

    `features` have -1 in unused slots.
    """
    nodes = len(graph.opcode)
    axes = np.zeros((nodes + 1, AXES, _RUNS + 1), np.float32)  # the last stands for an operand that is not there
    axes[:-1, :, _SIZE], axes[:-1, :, _DEFAULT] = features[:, schema.DIMENSIONS], features[:, schema.SCALED :]
    axes[-1, :, _DEFAULT], operands = -1, _operands(graph)

    def mark(role: int, consumers: np.ndarray, operand: int, listed: np.ndarray) -> None:
        node, position = np.nonzero((listed >= 0) & (listed < AXES) & consumers[:, None])
        axes[operands[node, operand], listed[node, position].astype(int), role] = 1

    listed, rank = features[:, schema.AXIS_LIST], np.count_nonzero(axes[:-1, :, _SIZE], axis=1)
    mark(_REDUCED, graph.opcode == schema.REDUCE, 0, listed)
    mark(_MADE_MINOR, graph.opcode == schema.TRANSPOSE, 0, np.take_along_axis(listed, rank[:, None] - 1, axis=1))
    for operand, column in enumerate(schema.CONTRACTED_FEATURES):
        mark(_CONTRACTED, graph.opcode == schema.CONVOLUTION, operand, features[:, column, None])
    if graph.details:
        dot, every = graph.details[schema.DOT_AXES], np.ones(nodes, bool)
        for index, role in enumerate((_CONTRACTED, _CONTRACTED, _BATCHED, _BATCHED)):
            mark(role, every, index % 2, dot[:, index])
        taken = graph.details[schema.GATHER_AXES][:, -1]
        mark(_INDEXED, every, 0, np.where((taken >= 0) & (taken < axes[operands[:, 0], :, _SIZE]), np.arange(AXES), -1))
    found = axes[np.column_stack([np.arange(nodes), operands])[graph.configurable]]
    found[..., _RUNS] = graph.details[schema.RUNS][graph.configurable, None, None] if graph.details else 1
    return found


def _operands(graph: Graph) -> np.ndarray:
    """Each node's first two, or -1. The dataset does not keep their order, so there the earlier node stands first."""
    if graph.details:
        return graph.details[schema.OPERANDS][:, : SLOTS - 1]
    consumer, operand = graph.edges[np.lexsort(graph.edges.T[::-1])].T
    place, operands = (
        np.arange(len(consumer)) - np.searchsorted(consumer, consumer),
        np.full((len(graph.opcode), 2), -1),
    )
    operands[consumer[place < 2], place[place < 2]] = operand[place < 2]
    return operands


def volumes(axes: np.ndarray) -> np.ndarray:
    """The elements of each tensor that one run of the program touches."""
    return np.prod(axes[..., _SIZE].clip(1), axis=-1, dtype=float) * axes[..., 0, _RUNS].clip(1)


def facts(table: np.ndarray, axes: np.ndarray) -> np.ndarray:
    """(choices, FACTS), for choices of 18 values and the `tensors` of each one's node."""
    asked, default = table.reshape(-1, SLOTS, AXES).astype(int), axes[..., _DEFAULT].clip(-1, AXES - 1).astype(int)
    given = asked[..., :1] >= 0
    layout, rank = np.where(given, asked, default), np.count_nonzero(axes[..., _SIZE], axis=-1)[..., None]
    ordered = np.take_along_axis(axes, layout.clip(0)[..., None], axis=2) * (layout >= 0)[..., None]
    size, kept = ordered[..., _SIZE].clip(1).astype(float), (layout == default) | (layout < 0)
    moved, volume = ~np.all(kept | (size == 1), axis=-1), volumes(axes)
    whole = [given[..., 0], moved, ~kept[..., 0], rank[..., 0] / 3, np.log2(volume) / 16, moved * np.log2(volume) / 16]
    whole += [np.sum(np.log2(size) * np.cumprod(kept, axis=-1), axis=-1) / 8, np.log2(axes[..., 0, _RUNS].clip(1)) / 4]
    minor, near = size[..., :_MINOR_AXES], layout[..., :_MINOR_AXES]
    stride = np.cumprod(axes[..., ::-1, _SIZE].clip(1), axis=-1, dtype=float)[..., ::-1] / axes[..., _SIZE].clip(1)
    each = [
        np.log2(minor) / 6,
        np.log2(np.ceil(minor / _TILE) * _TILE / minor) / 4,
        (rank - 1 - near) * (near >= 0) / 2,
    ]
    each += [np.log2(np.take_along_axis(stride, near.clip(0), axis=-1)) * (near >= 0) / 8, kept[..., :_MINOR_AXES]]
    each += [ordered[:, :, :_MINOR_AXES, role] for role in range(_CONTRACTED, _RUNS)]
    return np.concatenate([np.stack(whole, axis=-1), *each], axis=-1).reshape(-1, FACTS).astype(np.float32)
