"""A sweep of detailed placement: drawing moves, and making those that cost little."""

from typing import NamedTuple

import numpy as np

from tpuml.core.runtime.kernels import below, kernel, leaf_kernel, uniform
from tpuml.core.runtime.supervisor import Flag
from tpuml.placement.cells.proposals import MOST_MOVED, Move, enlist, reorder, reorder_tall, swap, swap_tall
from tpuml.placement.cells.sites import FREE, Cells, Sites
from tpuml.placement.cells.wiring import Wiring, centre_on, length_of
from tpuml.placement.orientations import MIRROR_X
from tpuml.placement.types import X, Y

_REORDERS = 0.25
_FLIPS = 0.3
_JUMPS = 0.45
"""The chance of each kind of move and of those before it. The rest are swaps nearby."""
TILE_ROWS = 8


class Tiles(NamedTuple):
    """Squares of sites, and how many more sites the cells in each may take."""

    allowance: np.ndarray
    sites: int


@kernel
def sweep(
    sites: Sites,
    cells: Cells,
    wires: Wiring,
    tiles: Tiles,
    members: np.ndarray,
    own_rows: np.ndarray,
    moves_per_cell: float,
    temperature: float,
    stream: np.ndarray,
    halt: Flag,
) -> None:
    nets = len(wires.weight)
    move = Move(
        cell=np.empty(MOST_MOVED, np.uint32),
        site=np.empty(MOST_MOVED, np.int32),
        row=np.empty(MOST_MOVED, np.int32),
        mirrored=np.empty(MOST_MOVED, np.int8),
        nets=np.empty(nets, np.uint32),
        length=np.empty(nets, np.float32),
        net_seen=np.zeros(nets, np.bool_),
    )
    reach = max(2, int(2.5 * sites.height / sites.width))
    # Cells are visited in the order of their sites, which keeps their nets in the processor's cache.
    for cell in members[np.argsort(cells.row[members] // 4 * np.int64(sites.per_row) + cells.site[members])]:
        if halt.raised:
            return
        height = cells.height[cell]
        if not _are_own(sites, own_rows, cells.row[cell], height):
            continue
        for _ in range(int(moves_per_cell * height + uniform(stream))):
            kind = uniform(stream)
            row = np.int64(cells.row[cell])
            site = np.int64(cells.site[cell])
            if kind < _REORDERS:
                direction = 2 * below(stream, 2) - 1
                if height == 1:
                    count = reorder(sites, cells, wires, move, cell, direction, stream)
                else:
                    count = reorder_tall(sites, cells, wires, move, cell, direction, stream)
            elif kind < _FLIPS and wires.may_flip[cell]:
                count = enlist(wires, move, 0, cell, row, site)
                move.mirrored[count - 1] ^= MIRROR_X
            else:
                if kind < _JUMPS:
                    row, site = _towards_a_pin(sites, wires, cell, stream)
                row += int(np.floor((3.6 * uniform(stream) - 1.8) * height + 0.5))
                site += below(stream, 2 * reach + 1) - reach
                if not (_are_own(sites, own_rows, row, height) and 0 <= site < sites.per_row):
                    continue
                direction = 2 * below(stream, 2) - 1
                if height == 1:
                    count = swap(sites, cells, wires, move, cell, row, site, direction)
                else:
                    count = swap_tall(sites, cells, wires, move, cell, row, site, direction)
            if count:
                _attempt(sites, cells, wires, tiles, move, count, -temperature * np.log(1 - uniform(stream)))


@leaf_kernel
def _are_own(sites: Sites, own_rows: np.ndarray, row: int, height: int) -> bool:
    """Whether so many rows from this one are in the band, and stand on each other."""
    for own in range(row, row + height):
        if not (0 <= own < len(sites.y) and own_rows[own] and (own == row or sites.above[own - 1] == own)):
            return False
    return True


@leaf_kernel
def _towards_a_pin(sites: Sites, wires: Wiring, cell: int, stream: np.ndarray) -> tuple[int, int]:
    """The row and site of a random pin on one of the cell's nets."""
    degree = wires.first_net[cell + 1] - wires.first_net[cell]
    node = np.int64(cell)
    if degree:
        net = wires.nets[wires.first_net[cell] + below(stream, degree)]
        node = wires.pins.node[wires.pins.first[net] + below(stream, wires.pins.first[net + 1] - wires.pins.first[net])]
    row = np.searchsorted(sites.y, sites.y[0] + wires.pins.centre[node, Y]) - 1
    return row, int(wires.pins.centre[node, X] / sites.width)


@leaf_kernel
def _attempt(sites: Sites, cells: Cells, wires: Wiring, tiles: Tiles, move: Move, count: int, allowance: float) -> None:
    for entry in range(count):
        centre_on(sites, cells, wires, move.cell[entry], move.row[entry], move.site[entry], move.mirrored[entry])
    change = 0.0
    touched = 0
    for cell in move.cell[:count]:
        for net in wires.nets[wires.first_net[cell] : wires.first_net[cell + 1]]:
            if not move.net_seen[net]:
                move.length[touched] = length_of(wires, net)
                move.net_seen[net] = True
                move.nets[touched] = net
                change += wires.weight[net] * (move.length[touched] - wires.length[net])
                touched += 1
    accepted = change <= allowance and _make_room(cells, tiles, move, count)
    for entry in range(touched):
        move.net_seen[move.nets[entry]] = False
        if accepted:
            wires.length[move.nets[entry]] = move.length[entry]
    for cell in move.cell[:count]:
        if accepted:
            _mark(sites, cells, cell, FREE)
        else:
            centre_on(sites, cells, wires, cell, cells.row[cell], cells.site[cell], wires.mirrored[cell])
    for entry in range(count * accepted):
        cell = move.cell[entry]
        cells.row[cell] = move.row[entry]
        cells.site[cell] = move.site[entry]
        wires.mirrored[cell] = move.mirrored[entry]
        _mark(sites, cells, cell, cell)


@leaf_kernel
def _make_room(cells: Cells, tiles: Tiles, move: Move, count: int) -> bool:
    """Book the move in the tiles, unless one would overflow."""
    for sign in (1, -1):
        for entry in range(count):
            cell = move.cell[entry]
            area = sign * cells.width[cell] * cells.height[cell]
            tiles.allowance[cells.row[cell] // TILE_ROWS, cells.site[cell] // tiles.sites] += area
            tiles.allowance[move.row[entry] // TILE_ROWS, move.site[entry] // tiles.sites] -= area
        fits = sign > 0
        for entry in range(count):
            fits &= tiles.allowance[move.row[entry] // TILE_ROWS, move.site[entry] // tiles.sites] >= 0
        if fits:
            return True
    return False


@leaf_kernel
def _mark(sites: Sites, cells: Cells, cell: int, owner: int) -> None:
    for row in range(cells.row[cell], cells.row[cell] + cells.height[cell]):
        for site in range(cells.site[cell], cells.site[cell] + cells.width[cell]):
            sites.owner[row, site] = owner
