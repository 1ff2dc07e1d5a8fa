"""Synthetic graphs. Their runtimes come from a toy cost model, not from a device.

A configurable operation pays for padding its two minor axes to 128 and 8, and for a copy wherever its input's layout is
not the one that the operation before it wrote. A tile config pays for each tile, for their padding, and for a tile that
is too large for the fast memory.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from tpuml.core.errors import InputError, option
from tpuml.core.settings import check_naturals
from tpuml.ranking import schema
from tpuml.ranking.configs import Configs, pack, pack_tiles
from tpuml.ranking.settings import TILE
from tpuml.ranking.types import Graph

FAMILIES = ("layout", "tile")
_SIZES = (4, 20_000)
_MOST_CONFIGS = 1_000_000
_RANK = 3
_CHOICES = 5


def generate(
    family: str = "layout", size: int | None = None, count: int = 1, seed: int = 0, configs: int = 600
) -> Iterator[Graph]:
    """Synthetic graphs, labelled by a toy cost model.

    Args:
        family: layout or tile.
        size: About how many nodes. In a layout graph, a third are configurable.
        count: How many graphs.
        seed: Seed of the generator.
        configs: How many configs each has.
    """
    check_naturals(count=count, seed=seed)
    if family not in FAMILIES:
        raise InputError(f"there is no family {family!r}; choose from {', '.join(FAMILIES)}")
    if size is not None and not _SIZES[0] <= size <= _SIZES[1]:
        raise InputError(f"a size of {size:,} nodes is not between {_SIZES[0]} and {_SIZES[1]:,}; change it")
    if not 1 <= configs <= _MOST_CONFIGS:
        raise InputError(f"{option('configs')} is {configs}; give a number from 1 to {_MOST_CONFIGS:,}")
    make = _tile if family == "tile" else _layout
    return (make(size or 45, configs, f"{family}-{i:05}", np.random.default_rng([seed, i])) for i in range(count))


def _tile(size: int, count: int, name: str, random: np.random.Generator) -> Graph:
    graph = _layout(size, 1, name, random)
    shape = graph.features[-1, schema.DIMENSIONS][:_RANK]
    bounds = np.ceil(shape ** random.random((count, _RANK)))
    values = np.zeros((count, schema.TILE_VALUES))
    volume = bounds.prod(axis=1)
    summary = np.column_stack([np.pad(bounds, ((0, 0), (0, schema.AXES - _RANK))), bounds.sum(axis=1), volume])
    values[:, schema.OUTPUT_BOUNDS] = summary
    cost = np.ceil(shape / bounds).prod(axis=1) * (200 + volume * (1 + (volume > 4096)))
    runtime = (cost * random.lognormal(0, 0.005, count)).astype(np.int64)
    changes = {"configs": pack_tiles(values), "runtime": runtime, "normaliser": np.full(count, runtime[0])}
    return replace(graph, collection=TILE, configurable=np.zeros(0, int), **changes)


def _layout(size: int, count: int, name: str, random: np.random.Generator) -> Graph:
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
    minor = np.take_along_axis(shape[:, None], offered[:, :, 0, :2], axis=2)
    padding = np.log2(2 * np.prod(np.ceil(minor / (128, 8)) * (128, 8) / minor, axis=2))
    copied = np.any(offered[1:, :, None, 1] != offered[:-1, None, :, 0], axis=-1)
    choice = random.integers(_CHOICES, size=(count, stages), dtype=np.uint8)
    cost = np.zeros(count)
    for stage, own in enumerate(choice.T):
        cost += padding[stage, own] + (0.7 * copied[stage - 1, own, choice[:, stage - 1]] if stage else 0)
    cost *= random.lognormal(0, 0.005, count)
    values = np.full((stages, _CHOICES, schema.SLOTS, schema.AXES), schema.COMPILERS_CHOICE)
    values[:, :, :2, :_RANK] = offered
    table, first, distinct = pack([values.swapaxes(0, 1).reshape(_CHOICES, stages, -1)], stages)
    packed = Configs(table, first, distinct[choice, np.arange(stages)])
    edges = edges[np.lexsort(edges.T[::-1])]
    return Graph(
        name=name,
        collection=None,
        features=features,
        opcode=opcode,
        edges=edges,
        configurable=operation,
        configs=packed,
        runtime=(1e5 * cost).astype(np.int64),
        splits=np.array([[0, len(opcode)]]),
    )
