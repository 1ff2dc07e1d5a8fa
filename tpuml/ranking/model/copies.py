"""The copies that a user's program makes under each layout config.

An operand goes from its source's layout to the one that the config asks for, if any, and then to the one that its
product needs. Most of a config's cost is in those copies. The dataset's graphs do not tell what a product needs.
"""

import itertools
import math
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from tpuml.ranking import schema
from tpuml.ranking.model import choices
from tpuml.ranking.types import Graph

Order = tuple[int, ...]
"""Axes from minor to major. It is empty where a config leaves the layout to the compiler."""
_AT_ONCE = 2**22


class Walk(NamedTuple):
    """How a copy goes through memory. Lengths are logarithms. A change needs a new `FEATURES_VERSION`."""

    is_straight: bool = False
    minor_differs: bool = False
    common_run: float = 0
    stride: float = 0
    stride_twos: float = 0
    """Between the runs that it reads; and the power of two in that, as such strides collide in caches."""
    written_length: float = 0
    reuse: float = 0
    """The elements that it writes before it returns to what it has read."""
    read_length: float = 0
    collisions: float = 0
    line_waste: float = 0
    log_volume: float = 0


class Setting(NamedTuple):
    """Where a copy stands in the program. A change needs a new `FEATURES_VERSION`."""

    from_input: bool = False
    from_product: bool = False
    from_loop: bool = False
    from_reshaping: bool = False
    for_convolution: bool = False
    is_transposed_anyway: bool = False
    is_repeated: bool = False
    is_asked: bool = False
    is_last: bool = False
    into_loop: bool = False
    is_indexed: bool = False
    for_other_use: bool = False


TRAITS = len(Walk._fields) + len(Setting._fields)


class Copies(NamedTuple):
    """A copy is made if both of its conditions hold: that a configurable node's slot has a layout."""

    traits: np.ndarray
    volume: np.ndarray
    """The elements that it moves in one run of the program."""
    node: np.ndarray
    holds: np.ndarray
    """(copies, 2): whose choice each condition is on; and (copies, 2, choices): for which choices it holds."""

    def volumes(self, choice: np.ndarray) -> np.ndarray:
        """(configs, copies): 0 for those that a config does not make."""
        made = self.holds[np.arange(len(self.node))[:, None], np.arange(2), choice[:, self.node]].all(axis=2)
        return made * self.volume

    def totals(self, costs: np.ndarray, choice: np.ndarray) -> np.ndarray:
        """Each config's time, from each copy's time an element."""
        parts = np.array_split(choice, -(-len(choice) * len(costs) // _AT_ONCE))
        return np.concatenate([self.volumes(own) @ costs.astype(float) for own in parts])


class _Condition(NamedTuple):
    """That a configurable node's slot has this layout."""

    node: int
    slot: int
    order: Order


_ANY = _Condition(node=-1, slot=0, order=())


class _Copy(NamedTuple):
    shape: tuple[int, ...]
    source: Order
    target: Order
    setting: Setting
    volume: float
    conditions: Sequence[_Condition]


class _Operand(NamedTuple):
    product: int
    slot: int
    source: int
    needed: Order


def of_graph(graph: Graph, tensors: np.ndarray) -> Copies | None:
    """None for a graph without details, or without a choice that causes a copy."""
    if not graph.details or graph.is_tile:
        return None
    program = _Program(graph)
    found = [*program.for_products(), *program.for_other_uses(tensors)]
    found = [copy for copy in found if any(own != _ANY for own in copy.conditions)]
    if not found:
        return None
    holds = np.ones((len(found), 2, np.diff(graph.configs.first).max()), bool)
    for index, copy in enumerate(found):
        for place, (node, slot, order) in enumerate(copy.conditions):
            if node >= 0:
                holds[index, place, : len(program.offers[node])] = [own[slot] == order for own in program.offers[node]]
    return Copies(
        traits=np.array([(*_walk(*copy[:3]), *copy.setting) for copy in found], np.float32),
        volume=np.array([copy.volume for copy in found], np.float32),
        node=np.array([[max(0, own.node) for own in copy.conditions] for copy in found], np.int32),
        holds=holds,
    )


class _Program:
    def __init__(self, graph: Graph) -> None:
        table, first, _ = graph.configs
        self._graph = graph
        self._runs = graph.details[schema.RUNS]
        self._place = {node: place for place, node in enumerate(graph.configurable.tolist())}
        rows = [[_listed(own) for own in row] for row in table.reshape(len(table), schema.SLOTS, -1)]
        self.offers = [rows[start:stop] for start, stop in itertools.pairwise(first)]
        """By configurable node, choice and slot."""
        self._is_product = np.isin(graph.opcode, (schema.DOT, schema.CONVOLUTION))
        self._used = graph.details[schema.OPERANDS]

    def for_products(self) -> Iterator[_Copy]:
        graph = self._graph
        operands = [
            _Operand(node, slot, source, self._needed(node, slot, len(self._shape(source))))
            for node in np.flatnonzero(self._is_product & (self._runs > 0)).tolist()
            for slot, source in enumerate(self._used[node, :2].tolist(), 1)
        ]
        sharing = Counter((own.source, own.needed) for own in operands)
        for product, slot, source, needed in operands:
            shape = self._shape(source)
            default = _default(shape)
            runs = self._runs[product]
            volume = math.prod(shape) * float(runs)
            is_input = self._is_input(source)
            setting = Setting(
                from_input=is_input,
                from_product=self._is_product[source],
                from_loop=graph.opcode[source] == schema.PARAMETER and not is_input,
                from_reshaping=graph.opcode[source] in (schema.TRANSPOSE, schema.RESHAPE),
                for_convolution=graph.opcode[product] == schema.CONVOLUTION,
                is_transposed_anyway=not _walk(shape, default, needed).is_straight,
                is_repeated=runs > 1,
            )
            arrivals = self._layouts(source, 0) if is_input and runs == 1 else [_ANY]
            for asking in self._layouts(product, slot):
                asked = asking.order if sorted(asking.order) == sorted(default) else ()
                if asked:
                    last = setting._replace(is_asked=True, is_last=True)
                    yield _Copy(shape, asked, needed, last, volume, (asking, _ANY))
                for arrival in arrivals:
                    own = setting._replace(is_asked=bool(asked), is_last=not asked)
                    share = 1 if asked else 1 / sharing[source, needed]
                    arrived = arrival.order or default
                    yield _Copy(shape, arrived, asked or needed, own, share * volume, (asking, arrival))

    def for_other_uses(self, tensors: np.ndarray) -> Iterator[_Copy]:
        """A loop takes its inputs in the default layout, and a gather is fastest with its indexed axes major."""
        is_use = ~np.isin(self._graph.opcode, schema.PLUMBING)
        repeated = set(self._used[is_use & (self._runs > 1)].ravel().tolist())
        elsewhere = set(self._used[is_use & ~self._is_product].ravel().tolist())
        for node, place in self._place.items():
            into_loop = node in repeated
            if not self._is_input(node) or not (into_loop or node in elsewhere):
                continue
            shape = self._shape(node)
            default = _default(shape)
            indexed = choices.indexed(tensors[place, 0]) & (not into_loop)
            setting = Setting(from_input=True, into_loop=into_loop, is_indexed=indexed.any(), for_other_use=True)
            needed = tuple(sorted(default, key=indexed.__getitem__))
            volume = float(choices.volumes(tensors[place, 0])) if indexed.any() else math.prod(shape)
            for arrival in self._layouts(node, 0):
                yield _Copy(shape, arrival.order or default, needed, setting, volume, (arrival, _ANY))

    def _needed(self, product: int, slot: int, rank: int) -> Order:
        """A convolution has its channels last. A dot has its batch first, and what it sums over at either end."""
        if self._graph.opcode[product] == schema.CONVOLUTION:
            outer, channel, *space = self._graph.features[product, schema.CONVOLUTION_AXES[slot - 1]].astype(int)
            order = [outer, *space[: rank - 2], channel] if slot == 1 else [*space[: rank - 2], outer, channel]
            return tuple(map(int, reversed(order)))
        summed, batch = map(_listed, self._graph.details[schema.DOT_AXES][product, slot - 1 :: 2])
        free = tuple(axis for axis in range(rank) if axis not in summed + batch)
        orders = batch + free + summed, batch + summed + free
        return (tuple(range(rank)) if tuple(range(rank)) in orders else orders[slot - 1])[::-1]

    def _layouts(self, node: int, slot: int) -> list[_Condition]:
        if node not in self._place:
            return [_ANY]
        place = self._place[node]
        return [_Condition(place, slot, order) for order in dict.fromkeys(own[slot] for own in self.offers[place])]

    def _is_input(self, node: int) -> bool:
        return node in self._place and self._graph.opcode[node] == schema.PARAMETER

    def _shape(self, node: int) -> tuple[int, ...]:
        return tuple(int(size) for size in self._graph.features[node, schema.DIMENSIONS] if size > 0)


def _listed(axes: np.ndarray) -> Order:
    return tuple(int(axis) for axis in axes if axis >= 0)


def _default(shape: Sequence[int]) -> Order:
    return tuple(reversed(range(len(shape))))


@lru_cache(2**14)
def _walk(shape: tuple[int, ...], source: Order, target: Order) -> Walk:
    """A copy writes in the target's order. Orders that are not of the shape's axes count as the default."""
    source, target = (
        tuple(axis for axis in (own if sorted(own) == list(range(len(shape))) else _default(shape)) if shape[axis] > 1)
        for own in (source, target)
    )
    log_volume = math.log2(math.prod(shape)) / 8 - 2
    if source == target:
        return Walk(is_straight=True, log_volume=log_volume)
    common = next(index for index, own in enumerate(source) if own != target[index])
    run, stride, reuse = (
        math.prod(shape[axis] for axis in axes)
        for axes in (source[:common], source[: source.index(target[common])], target[: target.index(source[common])])
    )
    twos = math.log2(math.gcd(stride, 2**12))
    return Walk(
        minor_differs=not common,
        common_run=min(math.log2(run), 8) / 4,
        stride=math.log2(stride) / 8,
        stride_twos=twos / 6,
        written_length=math.log2(shape[target[common]]) / 6,
        reuse=math.log2(reuse) / 8,
        read_length=math.log2(shape[source[common]]) / 6,
        collisions=(not common) * max(0, math.log2(reuse) + min(twos, 10) - 12) / 4,
        line_waste=(not common) * min(math.log2(stride), 4) / 4,
        log_volume=log_volume,
    )
