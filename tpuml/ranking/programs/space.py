"""The layout configs of a program: which nodes have a choice, what they are offered, and random draws."""

import itertools
import math
from collections.abc import Collection, Sequence

import numpy as np

from tpuml.core.errors import InputError, option
from tpuml.core.hlo.schema import Message
from tpuml.ranking import schema
from tpuml.ranking.configs import Configs
from tpuml.ranking.programs import encoding
from tpuml.ranking.types import Graph

MOST_CONFIGS = 1_000_000
PRODUCTS = ("dot", "convolution")
_INPUT_LAYOUTS = 7
_OPERAND_LAYOUTS = 3
"""Besides the default, at most."""


def other_layouts(shape: Sequence[int], most: int) -> list[list[int]]:
    """Minor to major: each axis made minor, then each made major, then pairs swapped. Axes of size 1 stay major."""
    axes = [axis for axis in reversed(range(len(shape))) if shape[axis] > 1]
    if len(shape) > schema.AXES or not math.prod(shape):
        return []
    without = {axis: [other for other in axes if other != axis] for axis in axes}
    orders = [[axis, *without[axis]] for axis in axes] + [[*without[axis], axis] for axis in axes]
    orders += [[{a: b, b: a}.get(axis, axis) for axis in axes] for a, b in itertools.combinations(axes, 2)]
    units = [axis for axis in reversed(range(len(shape))) if shape[axis] == 1]
    return [[*order, *units] for order in dict.fromkeys(map(tuple, orders)) if list(order) != axes][:most]


def default_graph(module: Message, name: str, allowed: Collection[int] | None = None) -> Graph:
    """The module with one config, in which each node has its choice 0: the compiler's.

    The entry's parameters and the operands of dots and convolutions have choices, if their nodes are `allowed`.
    """
    offers = {}
    node = 0
    for computation in module.computations:
        shapes = {instruction.id: instruction.shape.dimensions for instruction in computation.instructions}
        for instruction in computation.instructions:
            slots: list[list[list[int]]] = [[], [], []]
            if instruction.opcode == "parameter" and computation.id == module.entry_computation_id:
                slots[0] = other_layouts(instruction.shape.dimensions, _INPUT_LAYOUTS)
            elif instruction.opcode in PRODUCTS and len(instruction.operand_ids) == 2:
                slots[1:] = (other_layouts(shapes[operand], _OPERAND_LAYOUTS) for operand in instruction.operand_ids)
            if any(slots) and (allowed is None or node in allowed):
                offers[node] = [
                    [axis for layout in choice for axis in encoding.padded(layout, filler=schema.COMPILERS_CHOICE)]
                    for choice in itertools.product(*([[], *layouts] for layouts in slots))
                ]
            node += 1
    if not offers:
        raise NothingToChoose("has no input, dot or convolution of two or more axes, so no layout to choose")
    table = np.concatenate(list(offers.values())).astype(np.int8)
    first = np.cumsum([0, *map(len, offers.values())])
    configs = Configs(table, first, np.zeros((1, len(offers)), np.uint8))
    return Graph(
        name, None, configurable=np.array(list(offers)), configs=configs, runtime=None, **encoding.graph_arrays(module)
    )


class NothingToChoose(InputError):
    """A program has only one config."""


def draw(configs: Configs, count: int, seed: int) -> np.ndarray:
    """Distinct configs, the default first; fewer than `count` only if few others exist.

    Each has a rate of its own at which nodes leave their default, so that they range from near it to far from it. A
    larger count extends the same series.
    """
    if not 1 <= count <= MOST_CONFIGS:
        raise InputError(f"{option('configs')} is {count}; give a number from 1 to {MOST_CONFIGS:,}")
    offered = np.diff(configs.first)
    random = np.random.default_rng(seed)
    found = {bytes(len(offered)): None}
    count = min(count, math.prod(offered.tolist()))
    for _ in range(100 * count):
        if len(found) >= count:
            break
        changed = random.random(len(offered)) < random.random()
        found[(random.integers(1, offered) * changed).astype(np.uint8).tobytes()] = None
    return np.frombuffer(b"".join(found), np.uint8).reshape(len(found), -1)
