"""What a layout choice does to the tensors that it applies to: the facts that the summed network reads."""

import numpy as np

from tpuml.ranking import schema
from tpuml.ranking.schema import AXES, SLOTS
from tpuml.ranking.types import Graph

_SIZE, _DEFAULT, _CONTRACTED, _BATCHED, _INDEXED, _FEATURE, _RUNS = range(7)
"""`_RUNS` is how often the whole tensor is touched: a gather touches a fraction of its table."""
_TILE = np.array([128, 8])
"""A TPU pads the two minor axes to these."""
_PASSED_THROUGH = 4
FACTS = 30


def operands(graph: Graph) -> np.ndarray:
    """Each node's first two, or -1. The dataset does not keep their order, so there the earlier node stands first."""
    if graph.details:
        return graph.details[schema.OPERANDS][:, : SLOTS - 1]
    consumer, operand = graph.edges[np.lexsort(graph.edges.T[::-1])].T
    place, found = np.arange(len(consumer)) - np.searchsorted(consumer, consumer), np.full((len(graph.opcode), 2), -1)
    found[consumer[place < 2], place[place < 2]] = operand[place < 2]
    return found


def makers(graph: Graph) -> np.ndarray:
    """(configurable nodes, 2): the configurable node behind each operand, or -1.

    In the dataset, a layout passes through a few nodes that keep the shape. In users' programs, it does not.
    """
    used, maker, shape = operands(graph), np.full(len(graph.opcode) + 1, -1), graph.features[:, schema.DIMENSIONS]
    maker[graph.configurable] = np.arange(len(graph.configurable))
    alike = np.where(
        np.all(shape[used] == shape[:, None], axis=2) & (graph.opcode != schema.TRANSPOSE)[:, None], used, -1
    )
    for _ in range(0 if graph.details else _PASSED_THROUGH):
        maker[:-1] = np.where(maker[:-1] < 0, maker[alike].max(axis=1), maker[:-1])
    return maker[used[graph.configurable]]


def tensors(graph: Graph, features: np.ndarray) -> np.ndarray:
    """(configurable nodes, 3, axes, 7): of the output and two operands, each axis's size and what consumers do with it.

    `features` have -1 in unused slots.
    """
    nodes, used = len(graph.opcode), operands(graph)
    axes = np.zeros((nodes + 1, AXES, _RUNS + 1), np.float32)  # the last stands for an operand that is not there
    axes[:-1, :, _SIZE], axes[:-1, :, _DEFAULT] = features[:, schema.DIMENSIONS], features[:, schema.SCALED :]
    axes[-1, :, _DEFAULT], runs = -1, graph.details.get(schema.RUNS, np.ones(nodes))

    def mark(role: int, operand: int, listed: np.ndarray) -> None:
        node, position = np.nonzero((listed >= 0) & (listed < AXES))
        axes[used[node, operand], listed[node, position].astype(int), role] = 1

    for operand, column in enumerate(schema.CONVOLUTION_FEATURES):
        mark(_FEATURE, operand, np.where(graph.opcode == schema.CONVOLUTION, features[:, column], -1)[:, None])
    if graph.details:
        for index, role in enumerate((_CONTRACTED, _CONTRACTED, _BATCHED, _BATCHED)):
            mark(role, index % 2, graph.details[schema.DOT_AXES][:, index])
        taken = graph.details[schema.GATHER_AXES][:, -1]
        mark(_INDEXED, 0, np.where((taken >= 0) & (taken < axes[used[:, 0], :, _SIZE]), np.arange(AXES), -1))
        sizes, gathers = np.prod(axes[..., _SIZE].clip(1), axis=1, dtype=float), np.flatnonzero(taken[:, 0] >= 0)
        np.add.at(
            axes[..., _RUNS], used[gathers, 0], (sizes[gathers] * runs[gathers] / sizes[used[gathers, 0]])[:, None]
        )
    found = axes[np.column_stack([np.arange(nodes), used])[graph.configurable]]
    found[:, 1:, :, _RUNS] = 0
    found[..., _RUNS] = np.where(found[..., _RUNS] > 0, found[..., _RUNS], runs[graph.configurable, None, None].clip(1))
    return found


def volumes(axes: np.ndarray) -> np.ndarray:
    """The elements of each tensor that one run of the program touches."""
    return np.prod(axes[..., _SIZE].clip(1), axis=-1, dtype=float) * axes[..., 0, _RUNS]


def layouts(table: np.ndarray, axes: np.ndarray) -> np.ndarray:
    """(choices, 3, axes): minor to major, with the default where none is set, and without axes of size 1."""
    asked = table.reshape(-1, SLOTS, AXES)
    return _long_axes(np.where(asked[..., :1] >= 0, asked, axes[..., _DEFAULT].clip(-1, AXES - 1)).astype(int), axes)


def _long_axes(order: np.ndarray, axes: np.ndarray) -> np.ndarray:
    order = np.where(_at(axes[..., _SIZE], order) > 1, order, -1)
    return np.take_along_axis(order, np.argsort(order < 0, axis=-1, kind="stable"), axis=-1)


def _at(by_axis: np.ndarray, order: np.ndarray) -> np.ndarray:
    return np.take_along_axis(by_axis, order.clip(0), axis=-1) * (order >= 0)


def facts(table: np.ndarray, axes: np.ndarray) -> np.ndarray:
    """(choices, 3, FACTS), for choices of 18 values and the `tensors` of each one's node.

    A layout is compared with the one that its consumers would like: the axes that they index or batch over major, and a
    convolution's features minor. An operand's is also compared with the default, in which it would arrive.
    """
    layout, default = layouts(table, axes), layouts(np.full_like(table, -1), axes)
    outer = np.maximum(axes[..., _BATCHED], axes[..., _INDEXED]) - axes[..., _FEATURE]
    wanted = np.take_along_axis(
        default, np.argsort(_at(outer, default) + 9 * (default < 0), axis=-1, kind="stable"), axis=-1
    )
    sizes = np.log2(axes[..., _SIZE].clip(1))
    twos = np.log2(np.gcd(axes[..., _SIZE].clip(1, 2**31).astype(int), 2**12))  # such strides collide in caches

    def stride(order: np.ndarray, axis: np.ndarray, by_axis: np.ndarray) -> np.ndarray:
        return np.sum(_at(by_axis, order) * np.cumprod(order != axis[..., :1], axis=-1), axis=-1)

    found = [
        (table.reshape(-1, SLOTS, AXES)[..., 0] >= 0) & (np.arange(SLOTS) > 0),
        np.log2(volumes(axes)) / 16,
        axes[..., 0, _RUNS] > 1,
    ]
    for other in (np.where(np.arange(SLOTS)[:, None], default, wanted), wanted):
        kept = np.cumprod((layout == other) | (layout < 0), axis=-1)
        found += [1 - kept[..., -1], 1 - kept[..., 0], np.minimum(np.sum(_at(sizes, layout) * kept, axis=-1), 10) / 8]
        found += [
            np.minimum(stride(*pair, own), 12) / 8
            for pair in ((layout, other), (other, layout))
            for own in (sizes, twos)
        ]
    minor = _at(axes[..., _SIZE], layout[..., :2]).clip(1)
    found += [np.any(default != wanted, axis=-1), default[..., 0] != wanted[..., 0]]
    found += [
        *np.moveaxis(np.log2(minor) / 6, -1, 0),
        *np.moveaxis(np.log2(np.ceil(minor / _TILE) * _TILE / minor) / 4, -1, 0),
    ]
    found += [_at(axes[..., role], layout)[..., 0] for role in (_CONTRACTED, _FEATURE)] + [
        _at(outer, layout)[..., 0] > 0
    ]
    found += [axes[..., role].any(axis=-1) for role in (_INDEXED, _FEATURE)]
    found += [np.broadcast_to(np.arange(SLOTS) == slot, found[0].shape) for slot in (0, 1)]
    return np.stack(found, axis=-1, dtype=np.float32)
