"""Circuit Training's proxy cost, as the open evaluator of TILOS-AI-Institute/MacroPlacement defines it.

Three maps over the grid hold horizontal congestion, vertical congestion and density. Nets and nodes are stamped onto
them with a sign, so that the annealer can also take them off.
"""

from typing import NamedTuple

import numpy as np

from tpuml.core.runtime.kernels import Record, kernel, leaf_kernel, record, record_type
from tpuml.placement.rules import Routing
from tpuml.placement.types import Placement, X, Y

CONGESTED_SHARE = 0.05
DENSE_SHARE = 0.1
DENSITY_FACTOR = 0.5
WEIGHT = 0.5
"""Of density and of congestion, beside wirelength."""
HORIZONTAL, VERTICAL, DENSITY = range(3)
"""The maps."""
_TALLY = record_type(touched=np.int64)


class Costs(NamedTuple):
    wirelength_cost: float
    density_cost: float
    congestion_cost: float
    proxy_cost: float


class Chip(NamedTuple):
    """Positions are centres, from the canvas's corner. Each net's first pin drives it."""

    centre: np.ndarray
    half: np.ndarray
    hard: np.ndarray
    first: np.ndarray
    node: np.ndarray
    offset: np.ndarray
    weight: np.ndarray
    pitch: np.ndarray
    per_route: np.ndarray
    """The share of a grid cell's supply that one route takes, horizontally and vertically."""
    macro_use: np.ndarray
    smoothing: int


class Maps(NamedTuple):
    """Sums over (3, columns, rows), flattened; and the entries that have been touched."""

    value: np.ndarray
    is_touched: np.ndarray
    touched: np.ndarray
    tally: Record
    """How much of `touched` is filled."""
    columns: int
    rows: int
    spots: np.ndarray
    """Room for the distinct grid cells of one net."""


def chip(placement: Placement) -> tuple[Chip, Maps]:
    design = placement.design
    placed = ~np.isnan(placement.position[:, 0])
    routing = design.routing or Routing()
    nets = design.nets.select(placed[design.nets.node])
    columns, rows = routing.grid
    pitch = (design.core[2:] - design.core[:2]) / routing.grid
    result = Chip(
        centre=np.nan_to_num(placement.position + placement.size / 2 - design.core[:2]),
        half=placement.size / 2 * placed[:, None],
        hard=design.macro | design.blocks,
        first=nets.first,
        node=nets.node,
        offset=placement.pin_offsets(nets),
        weight=nets.weight,
        pitch=pitch,
        per_route=1 / (pitch[::-1] * routing.supply),
        macro_use=np.array(routing.macro_use, float),
        smoothing=routing.smoothing,
    )
    entries = 3 * columns * rows
    return result, Maps(
        value=np.zeros(entries),
        is_touched=np.zeros(entries, bool),
        touched=np.zeros(entries, np.int64),
        tally=record(_TALLY),
        columns=columns,
        rows=rows,
        spots=np.zeros(np.diff(nets.first).max(initial=3), np.int64),
    )


def wire_unit(placement: Placement) -> float:
    """The wirelength that costs 1."""
    design = placement.design
    return float((design.core[2:] - design.core[:2]).sum() * max(design.nets.weight.sum(), 1))


def costs(placement: Placement, wirelength: float) -> Costs:
    state, maps = chip(placement)
    stamp_all(state, maps)
    congestion, density = np.split(maps.value, [DENSITY * maps.columns * maps.rows])
    wire = wirelength / wire_unit(placement)
    dense = DENSITY_FACTOR * top(density, DENSE_SHARE).mean()
    congested = top(congestion, CONGESTED_SHARE).mean()
    return Costs(wire, float(dense), float(congested), float(wire + WEIGHT * (dense + congested)))


def top(values: np.ndarray, share: float) -> np.ndarray:
    return np.sort(values)[-max(1, int(share * len(values))) :]


@kernel
def stamp_all(chip: Chip, maps: Maps) -> None:
    for net in range(len(chip.weight)):
        stamp_net(chip, maps, net, 1.0)
    for node in range(len(chip.centre)):
        stamp_node(chip, maps, node, 1.0)


@leaf_kernel
def spot_of(chip: Chip, maps: Maps, pin: int) -> int:
    """A pin's grid cell, as column * rows + row."""
    node = chip.node[pin]
    column = int((chip.centre[node, X] + chip.offset[pin, X]) / chip.pitch[X])
    row = int((chip.centre[node, Y] + chip.offset[pin, Y]) / chip.pitch[Y])
    return max(0, min(maps.columns - 1, column)) * maps.rows + max(0, min(maps.rows - 1, row))


@leaf_kernel
def stamp_net(chip: Chip, maps: Maps, net: int, sign: float) -> None:
    """Route a net: an L from the driver to each other grid cell, unless there are exactly three cells."""
    count = 0
    amount = sign * chip.weight[net]
    for pin in range(chip.first[net], chip.first[net + 1]):
        maps.spots[count] = spot_of(chip, maps, pin)
        new = True
        for earlier in range(count):
            new &= maps.spots[earlier] != maps.spots[count]
        count += new
    if count == 3:
        _route_three(chip, maps, amount)
        return
    driver = maps.spots[0]
    x, y = divmod(driver, maps.rows)
    for sink in range(1, count):
        to_x, to_y = divmod(maps.spots[sink], maps.rows)
        _route(chip, maps, x, y, to_x, to_y, amount)


@leaf_kernel
def _route_three(chip: Chip, maps: Maps, amount: float) -> None:
    left, middle, right = _sorted(maps.spots[0], maps.spots[1], maps.spots[2])
    x1, y1 = divmod(left, maps.rows)
    x2, y2 = divmod(middle, maps.rows)
    x3, y3 = divmod(right, maps.rows)
    if (x1 < x2 < x3 and min(y1, y3) < y2 < max(y1, y3)) or y2 == y3 or (x1 < x2 == x3 and y1 < y2):
        legs = ((x1, y1, x2, y2), (x2, y2, x3, y3), (x1, y1, x1, y1))  # a staircase from left to right
    else:  # a trunk in the middle row, with a branch to the lowest and to the highest
        low, middle, high = _sorted(y1 * maps.columns + x1, y2 * maps.columns + x2, y3 * maps.columns + x3)
        low_y, low_x = divmod(low, maps.columns)
        high_y, high_x = divmod(high, maps.columns)
        trunk = middle // maps.columns
        legs = ((x1, trunk, x3, trunk), (low_x, trunk, low_x, low_y), (high_x, trunk, high_x, high_y))
    for x, y, to_x, to_y in legs:
        _route(chip, maps, x, y, to_x, to_y, amount)


@leaf_kernel
def _sorted(a: int, b: int, c: int) -> tuple[int, int, int]:
    low = min(a, b, c)
    high = max(a, b, c)
    return low, a + b + c - low - high, high


@leaf_kernel
def _route(chip: Chip, maps: Maps, x: int, y: int, to_x: int, to_y: int, amount: float) -> None:
    """Along the row, then along the column. Smoothing shares each among its neighbours."""
    low = max(0, y - chip.smoothing)
    stop = min(maps.rows, y + chip.smoothing + 1)
    for column in range(min(x, to_x), max(x, to_x)):
        for row in range(low, stop):
            _add(maps, HORIZONTAL, column, row, amount * chip.per_route[X] / (stop - low))
    low = max(0, to_x - chip.smoothing)
    stop = min(maps.columns, to_x + chip.smoothing + 1)
    for column in range(low, stop):
        for row in range(min(y, to_y), max(y, to_y)):
            _add(maps, VERTICAL, column, row, amount * chip.per_route[Y] / (stop - low))


@leaf_kernel
def stamp_node(chip: Chip, maps: Maps, node: int, sign: float) -> None:
    """Add a node's area, and for a hard macro the routes that it takes."""
    first_column, last_column, ragged_x = _span(chip, node, X, maps.columns)
    first_row, last_row, ragged_y = _span(chip, node, Y, maps.rows)
    for column in range(first_column, last_column + 1):
        width = _covered(chip, node, X, column)
        for row in range(first_row, last_row + 1):
            height = _covered(chip, node, Y, row)
            if width <= 0 or height <= 0:
                continue
            _add(maps, DENSITY, column, row, sign * width * height / (chip.pitch[X] * chip.pitch[Y]))
            # A macro that ends inside a cell does not block the way out of its last one.
            if chip.hard[node] and not (ragged_x and column == last_column):
                _add(maps, HORIZONTAL, column, row, sign * height * chip.macro_use[X] * chip.per_route[X])
            if chip.hard[node] and not (ragged_y and row == last_row):
                _add(maps, VERTICAL, column, row, sign * width * chip.macro_use[Y] * chip.per_route[Y])


@leaf_kernel
def _span(chip: Chip, node: int, axis: int, cells: int) -> tuple[int, int, bool]:
    """A node's first and last cell, and whether it lies in several without filling both of those."""
    first = max(0, int(np.floor((chip.centre[node, axis] - chip.half[node, axis]) / chip.pitch[axis])))
    last = min(cells - 1, int(np.floor((chip.centre[node, axis] + chip.half[node, axis]) / chip.pitch[axis])))
    filled = min(_covered(chip, node, axis, first), _covered(chip, node, axis, last)) >= chip.pitch[axis] - 1e-5
    return first, last, last > first and not filled


@leaf_kernel
def _covered(chip: Chip, node: int, axis: int, cell: int) -> float:
    centre = chip.centre[node, axis]
    half = chip.half[node, axis]
    pitch = chip.pitch[axis]
    return min(centre + half, (cell + 1) * pitch) - max(centre - half, cell * pitch)


@leaf_kernel
def _add(maps: Maps, layer: int, column: int, row: int, amount: float) -> None:
    entry = np.uint64((layer * maps.columns + column) * maps.rows + row)
    maps.value[entry] += amount
    if not maps.is_touched[entry]:
        maps.is_touched[entry] = True
        maps.touched[maps.tally.touched] = entry
        maps.tally.touched += 1
