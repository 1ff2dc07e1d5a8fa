"""Cells whose wires are not heeded: all, when there is no time for global placement; and those that have none."""

from dataclasses import replace

import numpy as np

from tpuml.placement.cells import rows
from tpuml.placement.cells import sites as site_grid
from tpuml.placement.cells.sites import FREE, Cells, Party, Sites
from tpuml.placement.orientations import MIRROR_X
from tpuml.placement.types import Design, Placement


def evenly_spread(placement: Placement, chosen: np.ndarray | bool = True) -> Placement:
    """These cells row by row over the room that the macros leave, in the order of the file. They may still overlap."""
    design = placement.design
    position = placement.position.copy()
    if not design.standard_cells.any():
        cells = design.movable & ~design.macro
        side = int(np.ceil(np.sqrt(cells.sum())))
        share = (np.column_stack(np.divmod(np.arange(cells.sum()), side)) + 0.5) / side
        position[cells] = design.core[:2] + share * (design.core[2:] - design.core[:2]) - design.size[cells] / 2
        return replace(placement, position=position)
    for party in site_grid.parties(design):
        sites = site_grid.grid(placement, party)
        site_grid.check_room(design, party, sites, site_grid.cells(placement, sites, party.node))
        free = np.flatnonzero(sites.owner == FREE)
        node = party.node[np.broadcast_to(chosen, len(position))[party.node]]
        area = design.size[node].prod(axis=1)
        before = (np.cumsum(area) - area) / (area.sum() or 1)
        row, site = np.divmod(free[(before * (len(free) - 1)).astype(int)], sites.per_row)
        position[node] = np.column_stack([sites.x[row] + site * sites.width, sites.y[row]])
    return replace(placement, position=position)


def idle_cells(design: Design) -> np.ndarray:
    """Those of one row that have no net, such as fillers. They can take the gaps that the others leave."""
    idle = np.zeros(len(design.names), bool)
    for party in site_grid.parties(design) if design.standard_cells.any() else ():
        idle[party.node] = design.size[party.node, 1] <= party.rows.height[0]
    idle &= ~design.wired
    return idle if design.own_halo is None else idle & ~design.own_halo.any(axis=1)


def with_idle_cells(placement: Placement, idle: np.ndarray) -> Placement:
    """A placement that is legal but for these cells, with them in its gaps. Other cells make way along their rows."""
    settled = ~idle
    for party in site_grid.parties(placement.design):
        if idle[party.node].any():
            filled = _filled(placement, party, settled, idle)
            if filled is None:
                return rows.legalise(evenly_spread(placement, ~settled))
            placement = filled
            settled[party.node] = True
    return placement


def _filled(placement: Placement, party: Party, settled: np.ndarray, idle: np.ndarray) -> Placement | None:
    whole = site_grid.cells(placement, site_grid.grid(placement, party), party.node)
    node = party.node[whole.height == 1]
    immovable = settled.copy()
    immovable[node] = False
    sites = site_grid.grid(placement, party, immovable)
    cells = site_grid.cells(placement, sites, node)
    start, stop = _runs(sites)
    place = cells.row * np.int64(sites.per_row) + cells.site
    is_idle = idle[node]
    room = stop - start - np.bincount(_run_at(start, place[~is_idle]), cells.width[~is_idle], len(start)).astype(int)
    gap_start, gap_stop = _runs(site_grid.grid(placement, party, settled))
    gap_run = _run_at(start, gap_start)
    for width in np.unique(cells.width[is_idle])[::-1]:
        own = np.flatnonzero(is_idle & (cells.width == width))
        gap, rank = _shares((gap_stop - gap_start) // width, len(own), room // width, gap_run)
        place[own[: len(gap)]] = gap_start[gap] + rank * width
        gap_start += width * np.bincount(gap, minlength=len(gap_start))
        room -= width * np.bincount(gap_run[gap], minlength=len(room))
        run, _ = _shares(room // width, len(own) - len(gap), room // width, np.arange(len(room)))
        if len(gap) + len(run) < len(own):
            return None
        place[own[len(gap) :]] = stop[run] - 1
        room -= width * np.bincount(run, minlength=len(room))
    _push_apart(sites, cells, place, start, stop)
    mirrored = (placement.orientation[node] ^ sites.orientation[cells.row]) & MIRROR_X & ~is_idle
    return site_grid.apply(placement, sites, cells, mirrored)


def _runs(sites: Sites) -> tuple[np.ndarray, np.ndarray]:
    """Where the runs of free sites start and stop, with the sites of all rows counted on."""
    _, row, start, stop = site_grid.segments(sites)
    return row * sites.per_row + start, row * sites.per_row + stop


def _run_at(start: np.ndarray, place: np.ndarray) -> np.ndarray:
    return np.searchsorted(start, place, side="right") - 1


def _shares(slots: np.ndarray, count: int, most: np.ndarray, run: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For up to `count` cells, evenly chosen gaps and the place in each. No run of gaps gives more than its most."""
    before = np.cumsum(slots) - slots
    slots = np.minimum(slots, most[run] - before + before[np.searchsorted(run, run)]).clip(0)
    count = min(count, slots.sum())
    gap = np.searchsorted(np.cumsum(slots), np.arange(count) * slots.sum() // max(count, 1), side="right")
    return gap, np.arange(count) - np.searchsorted(gap, gap)


def _push_apart(sites: Sites, cells: Cells, place: np.ndarray, start: np.ndarray, stop: np.ndarray) -> None:
    """Keep the cells' order in each run of sites, which has room for them all."""
    order = np.argsort(place, kind="stable")
    run = _run_at(start, place[order])
    before = np.cumsum(cells.width[order], dtype=np.int64) - cells.width[order]
    last = np.searchsorted(run, run, side="right") - 1
    latest = stop[run] - (before + cells.width[order])[last]
    legal = np.minimum(np.maximum.accumulate(np.minimum(place[order] - before, latest)), latest) + before
    cells.row[order], cells.site[order] = np.divmod(legal, sites.per_row)
