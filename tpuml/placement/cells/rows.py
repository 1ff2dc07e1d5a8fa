"""Row legalisation: tall cells to the nearest free sites, then the rest by Abacus (Spindler and others, 2008)."""

from typing import NamedTuple

import numpy as np

from tpuml.core.runtime.kernels import kernel, leaf_kernel
from tpuml.core.runtime.supervisor import Flag, Overdue, new_flag
from tpuml.placement.cells import sites as site_grid
from tpuml.placement.cells.sites import BARRED, FREE, Cells, Party, Sites, stance_on
from tpuml.placement.types import NoRoom, Placement


class _Segments(NamedTuple):
    """Runs of free sites, row by row. Each holds a stack of clusters of abutting cells, stored at their first cell."""

    first_of_row: np.ndarray
    start: np.ndarray
    stop: np.ndarray
    used: np.ndarray
    top: np.ndarray
    below: np.ndarray
    count: np.ndarray
    wish: np.ndarray
    """The sum of the starts that the cluster's cells would like it to have."""
    width: np.ndarray
    site: np.ndarray


def legalise(placement: Placement, overdue: Flag | None = None) -> Placement:
    """The placement with its standard cells on free sites near where they were. Its macros must be legal.

    Once the flag `overdue` is up, it raises `Overdue`.
    """
    settled = np.zeros(len(placement.position), bool)
    for party in site_grid.parties(placement.design):
        placement = _legalised(placement, party, settled, new_flag() if overdue is None else overdue)
        settled[party.node] = True
    return placement


def _legalised(placement: Placement, party: Party, settled: np.ndarray, overdue: Flag) -> Placement:
    design = placement.design
    for packing in (False, True):  # Abacus can strand a wide cell in very full rows; then the widest go first
        sites = site_grid.grid(placement, party, settled)
        cells = site_grid.cells(placement, sites, party.node)
        site_grid.check_room(design, party, sites, cells)
        by_size = np.lexsort((-cells.width, -cells.height))
        one_by_one = by_size if packing else by_size[cells.height[by_size] > 1]
        rest = np.setdiff1d(by_size, one_by_one)
        stranded = _nearest_free(sites, cells, one_by_one, packing, overdue)
        if stranded < 0:
            rest = rest[np.argsort(cells.site[rest] + cells.width[rest] / 2, kind="stable")]
            wanted_y = placement.position[cells.node, 1]
            if _abacus(sites, cells, _segments(sites, len(cells.node)), rest, wanted_y, overdue):
                return site_grid.apply(placement, sites, cells)
        if overdue.raised:
            raise Overdue
    name = design.names[cells.node[stranded]]
    raise NoRoom(f"found no free stretch of rows that suits {name!r}, among {site_grid.described(design, party)}")


def _segments(sites: Sites, cells: int) -> _Segments:
    row, edge = np.nonzero(np.diff(sites.owner == FREE, axis=1, prepend=False, append=False))
    count = len(row) // 2
    return _Segments(
        first_of_row=np.searchsorted(row[::2], np.arange(len(sites.y) + 1)),
        start=edge[::2].copy(),
        stop=edge[1::2].copy(),
        used=np.zeros(count, np.int64),
        top=np.full(count, -1),
        below=np.zeros(cells, np.int64),
        count=np.zeros(cells, np.int64),
        wish=np.zeros(cells),
        width=np.zeros(cells, np.int64),
        site=np.zeros(cells, np.int64),
    )


@kernel
def _nearest_free(sites: Sites, cells: Cells, order: np.ndarray, snug: bool, overdue: Flag) -> int:
    """Place each cell in turn. Returns the first that finds no place, or -1.

    With `snug`, a cell must touch something on one side, so that gaps stay whole.
    """
    rows, columns = sites.owner.shape
    for cell in order:
        width = cells.width[cell]
        wanted_y = sites.y[cells.row[cell]]
        wanted_site = max(0, min(cells.site[cell], columns - width))
        best = np.inf
        best_row = -1
        best_site = -1
        too_far = 0
        for row_step in range(2 * rows):
            row = cells.row[cell] + _zigzag(row_step)
            rise = abs(sites.y[row] - wanted_y) if 0 <= row < rows else np.inf
            too_far = too_far + 1 if rise >= best else 0
            if too_far == 2:
                break
            if too_far or not _suits(sites, cells, cell, row):
                continue
            for site_step in range(2 * columns):
                site = wanted_site + _zigzag(site_step)
                distance = rise + abs(site - wanted_site) * sites.width
                if distance >= best:
                    break
                if 0 <= site <= columns - width and _is_free(sites, row, site, width, cells.height[cell], snug):
                    best = distance
                    best_row = row
                    best_site = site
        if best_row < 0 or overdue.raised:
            return cell
        cells.row[cell] = best_row
        cells.site[cell] = best_site
        for _ in range(cells.height[cell]):
            sites.owner[best_row, best_site : best_site + width] = cell
            best_row = sites.above[best_row]
    return -1


@leaf_kernel
def _suits(sites: Sites, cells: Cells, cell: int, row: int) -> bool:
    """Whether there are enough rows from this one up, and the cell's rails match theirs."""
    for step in range(cells.height[cell]):
        if row < 0 or (step == cells.rise[cell] and stance_on(sites, cells, cell, row) == BARRED):
            return False
        row = sites.above[row]
    return True


@leaf_kernel
def _zigzag(step: int) -> int:
    """0, 1, -1, 2, -2..."""
    return (step + 1) // 2 * (1 if step % 2 else -1)


@leaf_kernel
def _is_free(sites: Sites, row: int, site: int, width: int, height: int, snug: bool) -> bool:
    owner = sites.owner
    y = row
    for _ in range(height):
        for x in range(site, site + width):
            if owner[y, x] != FREE:
                return False
        y = sites.above[y]
    at_edge = site == 0 or site + width == sites.per_row
    return not snug or at_edge or owner[row, site - 1] != FREE or owner[row, site + width] != FREE


@kernel
def _abacus(
    sites: Sites, cells: Cells, segments: _Segments, order: np.ndarray, wanted_y: np.ndarray, overdue: Flag
) -> bool:
    """From left to right, append each cell to the segment where it ends up nearest to its wish."""
    rows = len(sites.y)
    home = np.empty(len(cells.node), np.int64)
    for cell in order:
        wanted = cells.site[cell]
        width = cells.width[cell]
        best = np.inf
        chosen = -1
        chosen_row = -1
        for row_step in range(2 * rows):
            row = cells.row[cell] + _zigzag(row_step)
            if (abs(row - cells.row[cell]) - 1) * sites.height >= best:
                break
            if not 0 <= row < rows:
                continue
            first = segments.first_of_row[row]
            stop = segments.first_of_row[row + 1]
            rise = abs(sites.y[row] - wanted_y[cell])
            nearest = first + np.searchsorted(segments.stop[first:stop], wanted)
            for direction in (1, -1):
                for segment in range(nearest, stop) if direction > 0 else range(nearest - 1, first - 1, -1):
                    away = max(0, segments.start[segment] - wanted, wanted + width - segments.stop[segment])
                    if rise + away * sites.width >= best:
                        break
                    if segments.used[segment] + width <= segments.stop[segment] - segments.start[segment]:
                        cost = rise + abs(_append(segments, segment, cell, wanted, width, False) - wanted) * sites.width
                        if cost < best:
                            best = cost
                            chosen = segment
                            chosen_row = row
        if chosen < 0 or overdue.raised:
            return False
        _append(segments, chosen, cell, wanted, width, True)
        cells.row[cell] = chosen_row
        home[cell] = chosen
    cursor = np.zeros(len(segments.start), np.int64)
    for cell in order:
        if segments.count[cell]:  # the first of a cluster
            cursor[home[cell]] = segments.site[cell]
        cells.site[cell] = cursor[home[cell]]
        cursor[home[cell]] += cells.width[cell]
    return True


@leaf_kernel
def _append(segments: _Segments, segment: int, cell: int, wanted: int, own_width: int, commit: bool) -> int:
    """Where the cell would start, once its cluster has merged with those that it pushes against."""
    leader = np.int64(cell)
    below = segments.top[segment]
    count = 1
    wish = float(wanted)
    width = np.int64(own_width)
    while True:
        site = max(segments.start[segment], min(int(np.floor(wish / count + 0.5)), segments.stop[segment] - width))
        if below < 0 or segments.site[below] + segments.width[below] <= site:
            break
        wish += segments.wish[below] - count * segments.width[below]
        count += segments.count[below]
        width += segments.width[below]
        if commit:
            segments.count[leader] = 0
        leader = below
        below = segments.below[below]
    if commit:
        segments.top[segment] = leader
        segments.below[leader] = below
        segments.count[leader] = count
        segments.wish[leader] = wish
        segments.width[leader] = width
        segments.site[leader] = site
        segments.used[segment] += own_width
    return site + width - own_width
