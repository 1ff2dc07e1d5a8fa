"""Synthetic mixed-size circuits.

Nodes get hidden positions, and most nets join nodes that are near each other there, as Rent's rule has it. Macros come
in banks of one shape that share control nets and are chained by buses, around a few large hubs.
"""

from collections.abc import Iterator

import numpy as np
from scipy.spatial import KDTree

from tpuml.core.errors import InputError
from tpuml.core.settings import check_naturals
from tpuml.placement.types import MAX_NODES, Design, Nets, Rows

FAMILIES = ("mixed", "floorplan", "cells", "memories")
_ROW_HEIGHT = 16
_CELLS_PER_MACRO = 25
_CELL_AREA = 6.5 * _ROW_HEIGHT


def generate(family: str = "mixed", size: int | None = None, count: int = 1, seed: int = 0) -> Iterator[Design]:
    """Synthetic circuits.

    Args:
        family: mixed (macros, cells and pads), floorplan (no cells), cells (few macros) or memories (no cells; many
            small macros of a few shapes around some large ones, with pins on their edges).
        size: How many macros; in the family cells, how many cells. By default it varies.
        count: How many circuits.
        seed: Seed of the generator.
    """
    check_naturals(count=count, seed=seed)
    if family not in FAMILIES:
        raise InputError(f"there is no family {family!r}; choose from {', '.join(FAMILIES)}")
    largest = MAX_NODES // (2 if family == "cells" else 2 * _CELLS_PER_MACRO)
    if size is not None and not 2 <= size <= largest:
        raise InputError(f"a size of {size:,} is not between 2 and {largest:,}; change it")
    return (
        _circuit(family, size, f"{family}-{index:05}", np.random.default_rng([seed, index])) for index in range(count)
    )


def _circuit(family: str, size: int | None, name: str, random: np.random.Generator) -> Design:
    if family == "cells":
        cells = size or 10_000
        macros = max(2, round(np.sqrt(cells) / 2))
    else:
        macros = size or int(random.integers(130, 257))
        cells = _CELLS_PER_MACRO * macros
    macro_share = random.uniform(0.2, 0.55)
    side = np.ceil(np.sqrt(cells * _CELL_AREA / (0.75 - macro_share)) / _ROW_HEIGHT + 4) * _ROW_HEIGHT
    cells *= family not in ("floorplan", "memories")
    bank = np.cumsum(random.random(macros) < random.uniform(0.1, 0.6))
    macro_size = (_memory_sizes if family == "memories" else _macro_sizes)(bank, macro_share, side, random)
    pads = max(4, round(np.sqrt(cells + 20 * macros)))
    along = random.random(pads)
    edge = random.integers(4, size=pads)
    pad_spot = np.where((edge % 2)[:, None], np.column_stack([along, edge // 2]), np.column_stack([edge // 2, along]))
    macro_spot = random.random((macros + 1, 2))[bank] + random.normal(0, 0.6 / np.sqrt(macros), (macros, 2))
    spot = np.concatenate([macro_spot, random.random((cells, 2)), pad_spot])
    cell_size = np.column_stack([1 + random.geometric(1 / 5.5, cells).clip(max=side // 4), np.full(cells, _ROW_HEIGHT)])
    size_of = np.concatenate([macro_size, cell_size, np.ones((pads, 2))])
    groups = _macro_nets(bank, macro_size, macro_spot, random) + _other_nets(spot, macro_size, cells, random)
    if family == "memories":
        groups += _buses(macro_size, macro_spot, random)
    node = np.concatenate([g.ravel() for g in groups])
    degree = np.concatenate([np.full(*g.shape) for g in groups])
    offset = np.round(random.uniform(-0.5, 0.5, (len(node), 2)) * size_of[node] * (random.random() < 0.5), 1)
    if family == "memories":
        offset = np.round(on_edges(size_of[node], random), 1)
    kind = np.repeat([0, 1, 2], [macros, cells, pads])
    core = np.array([0, 0, side, side])
    return Design(
        name=name,
        names=[f"{'map'[k]}{index}" for index, k in enumerate(kind.tolist())],
        size=size_of,
        position=np.where(kind[:, None] == 2, np.round(spot * (side - 1)), 0),
        orientation=np.zeros(len(kind), np.int8),
        fixed=kind == 2,
        blocks=np.zeros(len(kind), bool),
        macro=kind == 0,
        nets=Nets(np.cumsum([0, *degree]), node, offset + 0.0, np.ones(len(degree))),
        core=core,
        rows=Rows.filling(core, _ROW_HEIGHT, 1),
    )


def _macro_sizes(bank: np.ndarray, share: float, side: float, random: np.random.Generator) -> np.ndarray:
    banks = len(bank) + 1
    area = random.lognormal(0, random.uniform(0.5, 1.3), banks)[bank] * random.uniform(0.9, 1.1, len(bank))
    hubs = random.choice(len(bank), random.integers(1 + min(len(bank) // 20, 12)), replace=False)
    area[hubs] *= 10 ** random.uniform(0.5, 2.2, len(hubs))
    area = np.minimum(area / area.sum() * share, 0.07) * side**2
    return _shaped(area, random.lognormal(0, 0.5, banks)[bank])


def _memory_sizes(bank: np.ndarray, share: float, side: float, random: np.random.Generator) -> np.ndarray:
    """As in the ibm circuits, a few percent of the macros have most of the area."""
    shape = random.geometric(0.6, len(bank) + 1)[bank]
    area = random.lognormal(0, 0.4, shape.max() + 1)[shape]
    aspect = random.lognormal(0, 0.3, shape.max() + 1)[shape]
    large = random.choice(len(bank), 1 + random.integers(1 + len(bank) // 10), replace=False)
    area *= share * random.uniform(0.2, 0.6) / area.sum()
    bulk = random.lognormal(0, 1, len(large))
    area[large] += np.minimum((share - area.sum()) * bulk / bulk.sum(), 0.12)
    aspect[large] = random.lognormal(0, 0.5, len(large))
    return _shaped(area.clip(max=0.14) * side**2, aspect)


def _shaped(area: np.ndarray, aspect: np.ndarray) -> np.ndarray:
    height = np.maximum(2, np.round(np.sqrt(area * aspect.clip(0.3, 3)) / _ROW_HEIGHT)) * _ROW_HEIGHT
    return np.column_stack([np.maximum(4, np.round(area / height)), height])


def on_edges(size: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """A pin's offset for each of these sizes. As in the original ibm06, two in three are at the top or the bottom."""
    share = random.uniform(-0.5, 0.5, size.shape)
    share[np.arange(len(size)), (random.random(len(size)) < 2 / 3) * 1] = random.choice([-0.5, 0.5], len(size))
    return share * size


def _buses(size: np.ndarray, spot: np.ndarray, random: np.random.Generator) -> list[np.ndarray]:
    """Some of the largest macros are wired, bit by bit, to the nearest other one."""
    largest = np.argsort(-size.prod(axis=1))[: 2 + len(size) // 25]
    nets = np.column_stack([largest, largest[KDTree(spot[largest]).query(spot[largest], [2])[1][:, 0]]])
    widths = random.geometric(10 ** random.uniform(-1.7, -0.3), len(nets)) * (random.random(len(nets)) < 0.6)
    return [np.repeat(nets, widths, axis=0)]


def _near(spot: np.ndarray, drivers: np.ndarray, sinks: int, random: np.random.Generator) -> np.ndarray:
    """Nets of a driver and sinks at heavy-tailed distances from it."""
    reach = (1 + random.pareto(1.6, (len(drivers), 1, 1))) * np.sqrt(sinks / len(spot))
    aim = spot[drivers, None] + reach * random.normal(0, 0.8, (len(drivers), sinks, 2))
    nets = np.column_stack([drivers, KDTree(spot).query(1 - abs(1 - aim % 2))[1]])
    return nets[np.all(np.diff(np.sort(nets), axis=1) > 0, axis=1)]


def _macro_nets(bank: np.ndarray, size: np.ndarray, spot: np.ndarray, random: np.random.Generator) -> list[np.ndarray]:
    """Groups of nets of equal degree."""
    count = len(bank)
    fame = size.prod(axis=1) ** 0.5 * random.lognormal(0, 0.7, len(bank))
    hubs = np.argsort(-fame)[: 1 + count // 25]
    groups = [np.array([[0, 1]])]
    for sinks, share in ((1, 1.5), (2, 0.3), (4, 0.1)):
        drivers = random.choice(count, round(count * share * random.uniform(0.3, 1.5)), p=fame / fame.sum())
        nets = _near(spot, drivers, sinks, random)
        groups.append(
            np.repeat(nets, np.where(random.random(len(nets)) < 0.1, random.geometric(0.15, len(nets)), 1), axis=0)
        )
    for members in np.split(np.arange(count), np.flatnonzero(np.diff(bank)) + 1):
        hub = hubs[abs(spot[hubs] - spot[members[0]]).sum(axis=1).argmin()]
        spokes = np.column_stack([members, np.full(len(members), hub)])
        chain = np.column_stack([members[1:], members[:-1]])
        for nets in (members[None], spokes[members != hub], chain):
            if nets.shape[1] > 1 and random.random() < 0.45:
                groups.append(np.repeat(nets, random.geometric(0.5), axis=0))
    return groups


def _other_nets(spot: np.ndarray, macro_size: np.ndarray, cells: int, random: np.random.Generator) -> list[np.ndarray]:
    macros = len(macro_size)
    pads = np.arange(macros + cells, len(spot))
    fame = macro_size.sum(axis=1)
    groups = [np.column_stack([pads, KDTree(spot[: macros + cells]).query(spot[pads])[1]])]
    if cells:
        groups.append(_near(spot, random.choice(macros, cells // 8, p=fame / fame.sum()), 1, random))
        for sinks, share in ((1, 0.65), (2, 0.25), (3, 0.12), (6, 0.1), (14, 0.05)):
            groups.append(
                macros
                + _near(spot[macros : macros + cells], random.integers(cells, size=round(cells * share)), sinks, random)
            )
    return groups
