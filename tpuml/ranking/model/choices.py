"""What a layout choice does to the tensors that it applies to: the traits that the summed network reads."""

from typing import NamedTuple

import numpy as np

from tpuml.ranking import schema
from tpuml.ranking.schema import AXES, SLOTS
from tpuml.ranking.types import Graph

_SIZE, _DEFAULT, _CONTRACTED, _BATCHED, _INDEXED, _FEATURE, _RUNS = range(7)
"""`_RUNS` is how often the whole tensor is touched: a gather touches a fraction of its table."""
_TILE = np.array([128, 8])
"""A TPU pads the two minor axes to these."""
_PASSED_THROUGH = 4


class Comparison(NamedTuple):
    """A tensor's layout beside another. Lengths are logarithms."""

    differs: np.ndarray
    minor_differs: np.ndarray
    common_run: np.ndarray
    """Elements that follow each other in both."""
    stride: np.ndarray
    stride_twos: np.ndarray
    """Of the other's minor axis in this layout; and the power of two in that, as such strides collide in caches."""
    other_stride: np.ndarray
    other_stride_twos: np.ndarray
    """The same the other way round."""


class Columns(NamedTuple):
    """The traits of a choice for one tensor, in order. A change needs a new `FEATURES_VERSION`."""

    sets_operand: np.ndarray
    log_volume: np.ndarray
    is_repeated: np.ndarray
    beside_arrival: Comparison
    """An operand arrives in its default layout. An output is compared with the wanted one here too."""
    beside_wanted: Comparison
    """Its consumers want the axes that they index or batch over major, and a convolution's features minor."""
    default_is_unwanted: np.ndarray
    default_minor_is_unwanted: np.ndarray
    log_minor: np.ndarray
    log_second_minor: np.ndarray
    minor_padding: np.ndarray
    second_minor_padding: np.ndarray
    minor_is_contracted: np.ndarray
    minor_is_feature: np.ndarray
    minor_is_outer: np.ndarray
    is_indexed: np.ndarray
    has_features: np.ndarray
    is_output: np.ndarray
    is_first_operand: np.ndarray


TRAITS = len(Columns._fields) + 2 * (len(Comparison._fields) - 1)


def operands(graph: Graph) -> np.ndarray:
    """Each node's first two, or -1. The dataset does not keep their order, so there the earlier node stands first."""
    if graph.details:
        return graph.details[schema.OPERANDS][:, : SLOTS - 1]
    consumer, operand = graph.edges[np.lexsort(graph.edges.T[::-1])].T
    place = np.arange(len(consumer)) - np.searchsorted(consumer, consumer)
    found = np.full((len(graph.opcode), 2), -1)
    found[consumer[place < 2], place[place < 2]] = operand[place < 2]
    return found


def producers(graph: Graph) -> np.ndarray:
    """(configurable nodes, 2): the configurable node behind each operand, or -1.

    In the dataset, a layout passes through a few nodes that keep the shape. In users' programs, it does not.
    """
    used = operands(graph)
    producer = np.full(len(graph.opcode) + 1, -1)
    shape = graph.features[:, schema.DIMENSIONS]
    producer[graph.configurable] = np.arange(len(graph.configurable))
    alike = np.where(
        np.all(shape[used] == shape[:, None], axis=2) & (graph.opcode != schema.TRANSPOSE)[:, None], used, -1
    )
    for _ in range(0 if graph.details else _PASSED_THROUGH):
        producer[:-1] = np.where(producer[:-1] < 0, producer[alike].max(axis=1), producer[:-1])
    return producer[used[graph.configurable]]


def tensors(graph: Graph, features: np.ndarray) -> np.ndarray:
    """(configurable nodes, 3, axes, 7): of the output and two operands, each axis's size and what consumers do with it.

    `features` have -1 in unused slots.
    """
    nodes = len(graph.opcode)
    used = operands(graph)
    axes = np.zeros((nodes + 1, AXES, _RUNS + 1), np.float32)  # the last stands for an operand that is not there
    axes[:-1, :, _SIZE] = features[:, schema.DIMENSIONS]
    axes[:-1, :, _DEFAULT] = features[:, schema.SCALED :]
    axes[-1, :, _DEFAULT] = -1
    runs = graph.details.get(schema.RUNS, np.ones(nodes))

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
        sizes = np.prod(axes[..., _SIZE].clip(1), axis=1, dtype=float)
        gathers = np.flatnonzero(taken[:, 0] >= 0)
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


def indexed(axes: np.ndarray) -> np.ndarray:
    """Which axes of a tensor a gather or a slice picks from."""
    return axes[..., _INDEXED] > 0


def layouts(table: np.ndarray, axes: np.ndarray) -> np.ndarray:
    """(choices, 3, axes): minor to major, with the default where none is set, and without axes of size 1."""
    asked = table.reshape(-1, SLOTS, AXES)
    return _long_axes(np.where(asked[..., :1] >= 0, asked, axes[..., _DEFAULT].clip(-1, AXES - 1)).astype(int), axes)


def _long_axes(order: np.ndarray, axes: np.ndarray) -> np.ndarray:
    order = np.where(_at(axes[..., _SIZE], order) > 1, order, -1)
    return np.take_along_axis(order, np.argsort(order < 0, axis=-1, kind="stable"), axis=-1)


def _at(by_axis: np.ndarray, order: np.ndarray) -> np.ndarray:
    return np.take_along_axis(by_axis, order.clip(0), axis=-1) * (order >= 0)


def traits(table: np.ndarray, axes: np.ndarray) -> np.ndarray:
    """(choices, 3, `Columns`), for choices of 18 values and the `tensors` of each one's node."""
    layout = layouts(table, axes)
    default = layouts(np.full_like(table, -1), axes)
    outer = np.maximum(axes[..., _BATCHED], axes[..., _INDEXED]) - axes[..., _FEATURE]
    wanted = np.take_along_axis(
        default, np.argsort(_at(outer, default) + 9 * (default < 0), axis=-1, kind="stable"), axis=-1
    )
    sizes = np.log2(axes[..., _SIZE].clip(1))
    twos = np.log2(np.gcd(axes[..., _SIZE].clip(1, 2**31).astype(int), 2**12))

    def stride(order: np.ndarray, axis: np.ndarray, by_axis: np.ndarray) -> np.ndarray:
        before = np.cumprod(order != axis[..., :1], axis=-1)
        return np.minimum(np.sum(_at(by_axis, order) * before, axis=-1), 12) / 8

    def beside(other: np.ndarray) -> Comparison:
        kept = np.cumprod((layout == other) | (layout < 0), axis=-1)
        return Comparison(
            differs=1 - kept[..., -1],
            minor_differs=1 - kept[..., 0],
            common_run=np.minimum(np.sum(_at(sizes, layout) * kept, axis=-1), 10) / 8,
            stride=stride(layout, other, sizes),
            stride_twos=stride(layout, other, twos),
            other_stride=stride(other, layout, sizes),
            other_stride_twos=stride(other, layout, twos),
        )

    slot = np.broadcast_to(np.arange(SLOTS), layout.shape[:2])
    minor = _at(axes[..., _SIZE], layout[..., :2]).clip(1)
    padding = np.log2(np.ceil(minor / _TILE) * _TILE / minor) / 4
    columns = Columns(
        sets_operand=(table.reshape(-1, SLOTS, AXES)[..., 0] >= 0) & (slot > 0),
        log_volume=np.log2(volumes(axes)) / 16,
        is_repeated=axes[..., 0, _RUNS] > 1,
        beside_arrival=beside(np.where(slot[..., None], default, wanted)),
        beside_wanted=beside(wanted),
        default_is_unwanted=np.any(default != wanted, axis=-1),
        default_minor_is_unwanted=default[..., 0] != wanted[..., 0],
        log_minor=np.log2(minor[..., 0]) / 6,
        log_second_minor=np.log2(minor[..., 1]) / 6,
        minor_padding=padding[..., 0],
        second_minor_padding=padding[..., 1],
        minor_is_contracted=_at(axes[..., _CONTRACTED], layout)[..., 0],
        minor_is_feature=_at(axes[..., _FEATURE], layout)[..., 0],
        minor_is_outer=_at(outer, layout)[..., 0] > 0,
        is_indexed=axes[..., _INDEXED].max(axis=-1) > 0,
        has_features=axes[..., _FEATURE].max(axis=-1) > 0,
        is_output=slot == 0,
        is_first_operand=slot == 1,
    )
    flat = [column for own in columns for column in (own if isinstance(own, Comparison) else [own])]
    return np.stack(flat, axis=-1, dtype=np.float32)
