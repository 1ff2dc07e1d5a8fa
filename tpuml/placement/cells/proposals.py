"""The moves of detailed placement, all of which keep it legal. Each lists its cells, and returns how many there are.

They are swaps of two equally long stretches of rows, which include moves into gaps; and reordering of neighbours.
"""

from typing import NamedTuple

import numpy as np

from tpuml.core.runtime.kernels import below, leaf_kernel, uniform
from tpuml.placement.cells.sites import BARRED, BLOCKED, FREE, Cells, Sites, stance_on
from tpuml.placement.cells.wiring import Wiring

MOST_MOVED = 12
"""Cells in a tall cell's move. Other moves have half as many."""


class Move(NamedTuple):
    cell: np.ndarray
    site: np.ndarray
    row: np.ndarray
    mirrored: np.ndarray
    nets: np.ndarray
    length: np.ndarray
    net_seen: np.ndarray


@leaf_kernel
def enlist(wires: Wiring, move: Move, count: int, cell: int, row: int, site: int) -> int:
    move.cell[count] = cell
    move.row[count] = row
    move.site[count] = site
    move.mirrored[count] = wires.mirrored[cell]
    return count + 1


@leaf_kernel
def reorder(
    sites: Sites, cells: Cells, wires: Wiring, move: Move, cell: int, direction: int, stream: np.ndarray
) -> int:
    """Move a cell along its row, past a few free sites or neighbours, which close up behind it."""
    row = cells.row[cell]
    width = cells.width[cell]
    edge = cells.site[cell] + (width if direction > 0 else -1)
    passed = 0
    count = 0
    for _ in range(1 + int(4 * uniform(stream) ** 2)):
        site = edge + direction * passed
        if not 0 <= site < sites.per_row or _is_stuck(sites, cells, row, site):
            break
        other = sites.owner[row, site]
        if other != FREE:
            count = enlist(wires, move, count, other, row, cells.site[other] - direction * width)
        passed += 1 if other == FREE else cells.width[other]
    return enlist(wires, move, count, cell, row, cells.site[cell] + direction * passed) if passed else 0


@leaf_kernel
def swap(sites: Sites, cells: Cells, wires: Wiring, move: Move, cell: int, row: int, site: int, direction: int) -> int:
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
        if not 0 <= at < sites.per_row or _is_stuck(sites, cells, at_row, at) or 2 * count == MOST_MOVED:
            return 0
        other = sites.owner[at_row, at]
        length = 1
        if other != FREE:
            shift = there - here if ours else here - there
            length = cells.width[other]
            count = enlist(wires, move, count, other, row if ours else own_row, cells.site[other] + shift)
        near += length * ours
        far += length * (not ours)
    return 0 if row == own_row and abs(here - there) < near else count


@leaf_kernel
def _is_stuck(sites: Sites, cells: Cells, row: int, site: int) -> bool:
    """For a move within single rows."""
    owner = sites.owner[row, site]
    return owner == BLOCKED or (owner != FREE and cells.height[np.uint32(owner)] > 1)


@leaf_kernel
def reorder_tall(
    sites: Sites, cells: Cells, wires: Wiring, move: Move, cell: int, direction: int, stream: np.ndarray
) -> int:
    """Move a tall cell along its rows, past a stretch of them that cuts no cell."""
    row = cells.row[cell]
    height = cells.height[cell]
    edge = cells.site[cell] + (cells.width[cell] if direction > 0 else 0)
    passed = _whole(sites, cells, row, height, edge, direction, 1 + below(stream, 4))
    if passed == 0:
        return 0
    count = enlist(wires, move, 0, cell, row, cells.site[cell] + direction * passed)
    left = min(edge, edge + direction * passed)
    return _enlist_all(sites, cells, wires, move, count, (row, height, left, passed), 0, -direction * cells.width[cell])


@leaf_kernel
def swap_tall(
    sites: Sites, cells: Cells, wires: Wiring, move: Move, cell: int, row: int, site: int, direction: int
) -> int:
    """As `swap`, for stretches that are as many rows tall as the cell."""
    own_row = int(cells.row[cell])
    height = cells.height[cell]
    other = sites.owner[row, site]
    here = cells.site[cell] + (0 if direction > 0 else cells.width[cell])
    there = site if other < 0 else cells.site[other] + (0 if direction > 0 else cells.width[other])
    if not _cuts_none(sites, row, height, there):
        return 0
    near = int(cells.width[cell])
    far = 0
    while near != far:
        far = _whole(sites, cells, row, height, there, direction, near)
        near = _whole(sites, cells, own_row, height, here, direction, far) if far else 0
        if near == 0 or near > 3 * cells.width[cell]:
            return 0
    if abs(row - own_row) < height and abs(here - there) < near:
        return 0
    ours = (own_row, height, min(here, here + direction * near), near)
    theirs = (row, height, min(there, there + direction * near), near)
    count = _enlist_all(sites, cells, wires, move, 0, ours, row - own_row, there - here)
    return _enlist_all(sites, cells, wires, move, count, theirs, own_row - row, here - there) if count else 0


@leaf_kernel
def _cuts_none(sites: Sites, row: int, height: int, edge: int) -> bool:
    if 0 < edge < sites.per_row:
        for own in range(row, row + height):
            if sites.owner[own, edge] >= 0 and sites.owner[own, edge] == sites.owner[own, edge - 1]:
                return False
    return True


@leaf_kernel
def _whole(sites: Sites, cells: Cells, row: int, height: int, edge: int, direction: int, least: int) -> int:
    """The length of the shortest stretch from this edge that has at least so many sites and only whole cells; or 0."""
    length = 0
    while length < least or not _cuts_none(sites, row, height, edge + direction * length):
        site = edge + direction * length - (direction < 0)
        if not 0 <= site < sites.per_row or length > 4 * least + sites.height / sites.width * 4:
            return 0
        for own in range(row, row + height):
            other = sites.owner[own, site]
            if other == BLOCKED or (other >= 0 and not row <= cells.row[other] <= row + height - cells.height[other]):
                return 0
        length += 1
    return length


@leaf_kernel
def _enlist_all(
    sites: Sites,
    cells: Cells,
    wires: Wiring,
    move: Move,
    count: int,
    stretch: tuple[int, int, int, int],
    rise: int,
    shift: int,
) -> int:
    """The cells of a stretch, given by its row, height, site and length; 0 if their rails would not match."""
    first_row, height, first_site, length = stretch
    for row in range(first_row, first_row + height):
        for site in range(first_site, first_site + length):
            cell = sites.owner[row, site]
            if cell >= 0 and cells.row[cell] == row and cells.site[cell] == site:
                if count == MOST_MOVED or stance_on(sites, cells, cell, row + rise) == BARRED:
                    return 0
                count = enlist(wires, move, count, cell, row + rise, site + shift)
    return count
