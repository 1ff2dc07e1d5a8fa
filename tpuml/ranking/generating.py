"""Synthetic layout graphs. Their runtimes come from a toy cost model, not from a device.

A configurable operation pays for padding its two minor axes to 128 and 8, and for a copy wherever its input's layout is
not the one that the operation before it wrote.
"""

from collections.abc import Iterator

import numpy as np

from tpuml.core.errors import InputError
from tpuml.core.settings import check_naturals
from tpuml.ranking import configs, schema
from tpuml.ranking.types import Graph

FAMILIES = ("layout",)
_SIZES = (4, 20_000)
_CONFIGS = 600
_RANK = 3
_CHOICES = 5


def generate(family: str = "layout", size: int | None = None, count: int = 1, seed: int = 0) -> Iterator[Graph]:
    """Labelled graphs of about `size` nodes, a third of them configurable."""
    check_naturals(count=count, seed=seed)
    if family not in FAMILIES:
        raise InputError(f"there is no family {family!r}; choose from {', '.join(FAMILIES)}")
    if size is not None and not _SIZES[0] <= size <= _SIZES[1]:
        raise InputError(f"a size of {size:,} nodes is not between {_SIZES[0]} and {_SIZES[1]:,}; change it")
    return (_graph(size or 45, f"{family}-{index:05}", np.random.default_rng([seed, index])) for index in range(count))


def _graph(size: int, name: str, random: np.random.Generator) -> Graph:
    """Stages of a parameter, a configurable operation on it and on the stage before, and an addition."""
    stages = size // 3
    operation = 3 * np.arange(stages) + 1
    opcode = np.tile(np.array([schema.PARAMETER, 0, schema.ADD], np.uint8), stages)
    opcode[operation] = random.choice([schema.CONVOLUTION, schema.DOT, schema.RESHAPE], stages)
    edges = np.concatenate(
        [[operation, operation - 1], [operation + 1, operation], [operation[1:], operation[:-1] + 1]], axis=1
    ).T
    shape = random.choice([3, 8, 24, 64, 128, 200], (stages, _RANK))
    features = np.zeros((len(opcode), schema.NODE_FEATURES), np.float32)
    features[:, schema.FLOAT32] = 1
    described = np.column_stack(
        [np.pad(shape, ((0, 0), (0, schema.AXES - _RANK))), shape.sum(axis=1), shape.prod(axis=1)]
    )
    features[:, schema.DIMENSIONS.start : schema.DIMENSIONS.stop + 2] = np.repeat(described, 3, axis=0)
    features[:, schema.SCALED : schema.SCALED + _RANK] = np.arange(_RANK)[::-1]

    offered = random.random((stages, _CHOICES, 2, _RANK)).argsort(axis=-1)  # of the output, then of the input
    layouts = offered[np.arange(stages), random.integers(_CHOICES, size=(_CONFIGS, stages))]
    minor = np.take_along_axis(shape[None], layouts[:, :, 0, :2], axis=2)
    padding = np.prod(np.ceil(minor / (128, 8)) * (128, 8) / minor, axis=2)
    copies = np.any(layouts[:, 1:, 1] != layouts[:, :-1, 0], axis=2).sum(axis=1)
    cost = (np.log2(2 * padding).sum(axis=1) + 0.7 * copies) * random.lognormal(0, 0.005, _CONFIGS)
    values = np.full((_CONFIGS, stages, 3, schema.AXES), schema.COMPILERS_CHOICE)
    values[:, :, :2, :_RANK] = layouts
    packed = configs.pack([values.reshape(_CONFIGS, stages, -1)], stages)
    edges = edges[np.lexsort(edges.T[::-1])]
    return Graph(
        name,
        None,
        features,
        opcode,
        edges,
        operation,
        packed,
        (1e5 * cost).astype(np.int64),
        np.array([[0, len(opcode)]]),
    )
