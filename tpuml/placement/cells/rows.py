"""Row legalisation: tall cells to the nearest free sites, then the rest by Abacus."""

import numpy as np

from tpuml.core.runtime.kernels import kernel, leaf_kernel
from tpuml.core.runtime.supervisor import Flag, Overdue, new_flag
from tpuml.placement.cells import abacus
from tpuml.placement.cells import sites as site_grid
from tpuml.placement.cells.sites import BARRED, FREE, Cells, Party, Sites, stance_on, zigzag
from tpuml.placement.orientations import MIRROR_X
from tpuml.placement.types import NoRoom, Placement, X, Y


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
            segments = site_grid.segments(sites)
            wishes = _wishes(placement, sites, cells)
            # By their middles; but a wide cell must claim its row before those beside it have filled all rows.
            middle = wishes.x + np.minimum(cells.width, 2 * cells.width.mean()) / 2
            rest = rest[np.argsort(middle[rest], kind="stable")]
            if abacus.legalise(sites, segments, cells, wishes, rest, overdue):
                mirrored = placement.orientation[cells.node] & MIRROR_X * design.may_mirror[cells.node, X]
                return site_grid.apply(placement, sites, cells, mirrored)
        if overdue.raised:
            raise Overdue
    name = design.names[cells.node[stranded]]
    raise NoRoom(f"found no free stretch of rows that suits {name!r}, among {site_grid.described(design, party)}")


def _wishes(placement: Placement, sites: Sites, cells: Cells) -> abacus.Wishes:
    nets = placement.design.nets
    pull = np.bincount(nets.node, nets.weight[nets.of_pin], len(placement.position))[cells.node]
    corner = (placement.position[cells.node] - (sites.x[0], sites.y[0])) / sites.width
    return abacus.Wishes(corner[:, X] - cells.pad, corner[:, Y].copy(), 0.1 + pull / (pull.mean() or 1))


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
            row = cells.row[cell] + zigzag(row_step)
            rise = abs(sites.y[row] - wanted_y) if 0 <= row < rows else np.inf
            too_far = too_far + 1 if rise >= best else 0
            if too_far == 2:
                break
            if too_far or not _suits(sites, cells, cell, row):
                continue
            for site_step in range(2 * columns):
                site = wanted_site + zigzag(site_step)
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
