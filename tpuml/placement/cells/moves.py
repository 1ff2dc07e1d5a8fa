"""The moves of detailed placement, all of which keep it legal.

They are swaps of two equally long stretches of rows (which include moves into gaps), reordering of neighbours, slides
and flips.
"""

from typing import NamedTuple

import numpy as np

from tpuml.core.runtime.kernels import below, kernel, leaf_kernel, uniform
from tpuml.core.runtime.supervisor import Flag
from tpuml.placement.cells.sites import BLOCKED, FREE, Cells, Sites
from tpuml.placement.cells.wiring import Wiring, centre_on, length_of
from tpuml.placement.orientations import MIRROR_X
from tpuml.placement.types import X, Y

_MOST_MOVED = 6
"""Cells in one move."""
_REORDERS = 0.25
_FLIPS = 0.3
_JUMPS = 0.45
"""The chance of each kind of move and of those before it. The rest are swaps nearby."""
TILE_ROWS = 8


class Tiles(NamedTuple):
    """Squares of sites, and how many more sites the cells in each may take."""

    allowance: np.ndarray
    sites: int


class _Move(NamedTuple):
    cell: np.ndarray
    site: np.ndarray
    row: np.ndarray
    mirrored: np.ndarray
    nets: np.ndarray
    length: np.ndarray
    net_seen: np.ndarray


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
    move = _Move(
        cell=np.empty(_MOST_MOVED, np.uint32),
        site=np.empty(_MOST_MOVED, np.int32),
        row=np.empty(_MOST_MOVED, np.int32),
        mirrored=np.empty(_MOST_MOVED, np.int8),
        nets=np.empty(nets, np.uint32),
        length=np.empty(nets, np.float32),
        net_seen=np.zeros(nets, np.bool_),
    )
    reach = max(2, int(2.5 * sites.height / sites.width))
    # Cells are visited in the order of their sites, which keeps their nets in the processor's cache.
    for cell in members[np.argsort(cells.row[members] // 4 * np.int64(sites.per_row) + cells.site[members])]:
        if halt.raised:
            return
        for _ in range(int(moves_per_cell + uniform(stream))):
            kind = uniform(stream)
            row = np.int64(cells.row[cell])
            site = np.int64(cells.site[cell])
            if kind < _REORDERS:
                count = _reorder(sites, cells, wires, move, cell, 2 * below(stream, 2) - 1, stream)
            elif kind < _FLIPS and wires.may_flip[cell]:
                count = _enlist(wires, move, 0, cell, row, site)
                move.mirrored[count - 1] ^= MIRROR_X
            else:
                if kind < _JUMPS:
                    row, site = _towards_a_pin(sites, wires, cell, stream)
                row += int(np.floor(3.6 * uniform(stream) - 1.3))
                site += below(stream, 2 * reach + 1) - reach
                if not (0 <= row < len(sites.y) and own_rows[row] and 0 <= site < sites.per_row):
                    continue
                count = _swap(sites, cells, wires, move, cell, row, site, 2 * below(stream, 2) - 1)
            if count:
                _attempt(sites, cells, wires, tiles, move, count, -temperature * np.log(1 - uniform(stream)))


@leaf_kernel
def _enlist(wires: Wiring, move: _Move, count: int, cell: int, row: int, site: int) -> int:
    move.cell[count] = cell
    move.row[count] = row
    move.site[count] = site
    move.mirrored[count] = wires.mirrored[cell]
    return count + 1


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
def _reorder(
    sites: Sites, cells: Cells, wires: Wiring, move: _Move, cell: int, direction: int, stream: np.ndarray
) -> int:
    """Move a cell along its row, past a few free sites or neighbours, which close up behind it."""
    row = cells.row[cell]
    width = cells.width[cell]
    edge = cells.site[cell] + (width if direction > 0 else -1)
    passed = 0
    count = 0
    for _ in range(1 + int(4 * uniform(stream) ** 2)):
        site = edge + direction * passed
        if not 0 <= site < sites.per_row or sites.owner[row, site] == BLOCKED:
            break
        other = sites.owner[row, site]
        if other != FREE:
            count = _enlist(wires, move, count, other, row, cells.site[other] - direction * width)
        passed += 1 if other == FREE else cells.width[other]
    return _enlist(wires, move, count, cell, row, cells.site[cell] + direction * passed) if passed else 0


@leaf_kernel
def _swap(
    sites: Sites, cells: Cells, wires: Wiring, move: _Move, cell: int, row: int, site: int, direction: int
) -> int:
    """Exchange the shortest two stretches of equal length that begin at this cell and at this site, and cut no cell."""
    own_row = cells.row[cell]
    other = sites.owner[row, site]
    here = cells.site[cell] + (0 if direction > 0 else cells.width[cell] - 1)
    there = site if other < 0 else cells.site[other] + (0 if direction > 0 else cells.width[other] - 1)
    near = 0
    far = 0
    count = 0
    while near != far or near == 0:
        ours = near <= far
        at_row = own_row if ours else row
        at = here + direction * near if ours else there + direction * far
        if not 0 <= at < sites.per_row or sites.owner[at_row, at] == BLOCKED or count == _MOST_MOVED:
            return 0
        other = sites.owner[at_row, at]
        length = 1
        if other != FREE:
            shift = there - here if ours else here - there
            length = cells.width[other]
            count = _enlist(wires, move, count, other, row if ours else own_row, cells.site[other] + shift)
        near += length * ours
        far += length * (not ours)
    return 0 if row == own_row and abs(here - there) < near else count


@leaf_kernel
def _attempt(
    sites: Sites, cells: Cells, wires: Wiring, tiles: Tiles, move: _Move, count: int, allowance: float
) -> None:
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
def _make_room(cells: Cells, tiles: Tiles, move: _Move, count: int) -> bool:
    """Book the move in the tiles, unless one would overflow."""
    for sign in (1, -1):
        for entry in range(count):
            cell = move.cell[entry]
            tiles.allowance[cells.row[cell] // TILE_ROWS, cells.site[cell] // tiles.sites] += sign * cells.width[cell]
            tiles.allowance[move.row[entry] // TILE_ROWS, move.site[entry] // tiles.sites] -= sign * cells.width[cell]
        fits = sign > 0
        for entry in range(count):
            fits &= tiles.allowance[move.row[entry] // TILE_ROWS, move.site[entry] // tiles.sites] >= 0
        if fits:
            return True
    return False


@leaf_kernel
def _mark(sites: Sites, cells: Cells, cell: int, owner: int) -> None:
    for site in range(cells.site[cell], cells.site[cell] + cells.width[cell]):
        sites.owner[cells.row[cell], site] = owner
