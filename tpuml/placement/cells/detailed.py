"""Detailed placement: cool annealing of legal moves on the sites, then matching.

Bands of rows are worked on at once, each seeing the others as they were when the round began.
"""

import numpy as np

from tpuml.core.runtime import kernels
from tpuml.core.runtime.kernels import kernel
from tpuml.core.runtime.process import cores
from tpuml.core.runtime.supervisor import Budget, Supervisor
from tpuml.placement.cells import matching
from tpuml.placement.cells import sites as site_grid
from tpuml.placement.cells.moves import TILE_ROWS, Tiles, sweep
from tpuml.placement.cells.sites import BLOCKED, FREE, Cells, Party, Sites
from tpuml.placement.cells.wiring import wiring
from tpuml.placement.metrics.wirelength import hpwl
from tpuml.placement.types import Placement

_ROUNDS = 60
_HOT = 0.4
"""The first temperature, as a share of a typical cell's side."""
_MOVES_PER_CELL = 100
_MOST_MOVES_PER_CELL = 1200
_AFFORDABLE_MOVES = 5e6
_CELLS_PER_BAND = 40_000
_SECONDS_PER_PIN = 3e-7
"""About what it takes to set the search up, and again to judge its result."""


def refine(placement: Placement, seed: int, supervisor: Supervisor, keep_spread: bool = False) -> Placement:
    """A legal placement with shorter wires, or the same. No tile fills up beyond the design's density, or with
    `keep_spread` beyond what it holds."""
    ending = _SECONDS_PER_PIN * len(placement.design.nets.node)
    if not placement.design.standard_cells.any() or supervisor.interrupted or supervisor.remaining < 3 * ending:
        return placement
    design = placement.design
    parties = list(site_grid.parties(design))
    left = design.standard_cells.sum()
    refined = placement
    for party in parties:
        with supervisor.share(len(party.node) / left, keeping=ending):
            refined = _refined(refined, party, seed, supervisor, keep_spread)
        left -= len(party.node)
    return min(placement, refined, key=hpwl)


def _refined(placement: Placement, party: Party, seed: int, supervisor: Supervisor, keep_spread: bool) -> Placement:
    design = placement.design
    watch = supervisor.watch
    sites, cells = _on_sites(placement, party)
    if not len(cells.node):
        return placement
    wires = wiring(placement, sites, cells)
    tiles = _tiles(sites, cells, 0 if keep_spread else design.density)
    moves = np.clip(_AFFORDABLE_MOVES / len(cells.node), _MOVES_PER_CELL, _MOST_MOVES_PER_CELL) / _ROUNDS
    unit = np.sqrt(cells.width.mean() * sites.width * sites.height) * np.mean(wires.weight if len(wires.weight) else 1)
    bands = max(2, len(cells.node) // _CELLS_PER_BAND, cores() if watch.limit else 0)
    budget = Budget(supervisor, _ROUNDS, until=0.95)
    random = np.random.default_rng(seed)
    while budget.remains:
        # Bands are equally full, end on the edges of tiles, and wrap around from the top row to the bottom one.
        tile_row = cells.row // TILE_ROWS
        share = np.cumsum(np.bincount(tile_row, minlength=len(tiles.allowance))) / len(cells.node)
        band_of_row = np.repeat(((share + random.random()) % 1 * bands).astype(np.int64), TILE_ROWS)
        temperature = unit * _HOT * max(0, 1 - budget.progress / 0.93) ** 1.5
        streams = kernels.streams(bands, seed, budget.stage)
        effort = moves / (4 if budget.is_timed else 1)
        band_of_cell = band_of_row[cells.row]
        jobs = [
            (
                np.flatnonzero(band_of_cell == band),
                band_of_row == band,
                effort,
                temperature,
                streams[band],
                supervisor.halt,
            )
            for band in range(bands)
        ]
        supervisor.run(lambda job: sweep(sites, cells, wires.private(), tiles, *job), jobs)
        wires.follow(sites, cells)
        budget.advance()
    if not supervisor.stopped:
        matching.rematch(sites, cells, wires, np.flatnonzero(cells.height == 1), supervisor)
    return site_grid.apply(placement, sites, cells, wires.mirrored)


def _on_sites(placement: Placement, party: Party) -> tuple[Sites, Cells]:
    """The party's cells on its grid. Those stay that have a halo, or are legal in a way that it cannot hold."""
    design = placement.design
    node = party.node if design.own_halo is None else party.node[~design.own_halo[party.node].any(axis=1)]
    while True:
        settled = np.ones(len(design.names), bool)
        settled[node] = False
        sites = site_grid.grid(placement, party, settled)
        cells = site_grid.cells(placement, sites, node)
        snapped = site_grid.apply(placement, sites, cells).position[node]
        fits = np.isclose(snapped, placement.position[node], 1e-13, 1e-6 * sites.width).all(axis=1)
        fits &= _occupy(sites, cells)
        if fits.all():
            return sites, cells
        node = node[fits]


def _tiles(sites: Sites, cells: Cells, density: float) -> Tiles:
    side = max(1, round(TILE_ROWS * sites.height / sites.width))
    starts = [np.arange(0, length, step) for length, step in zip(sites.owner.shape, (TILE_ROWS, side), strict=True)]
    usable = np.add.reduceat(np.add.reduceat(sites.owner != BLOCKED, starts[1], axis=1, dtype=np.int64), starts[0])
    held = np.zeros_like(usable)
    np.add.at(held, (cells.row // TILE_ROWS, cells.site // side), cells.width * cells.height)
    allowance = np.maximum(density * usable - held, 0.01 * usable) if density < 1 else np.full(usable.shape, np.inf)
    return Tiles(allowance, side)


@kernel
def _occupy(sites: Sites, cells: Cells) -> np.ndarray:
    """Mark the cells' sites. Returns whether each found its own free."""
    fits = np.ones(len(cells.node), np.bool_)
    for cell in range(len(cells.node)):
        row = cells.row[cell]
        site = cells.site[cell]
        for step in range(cells.height[cell]):
            own = sites.owner[row, site : site + cells.width[cell]]
            if row < 0 or site < 0 or len(own) < cells.width[cell] or np.any(own != FREE):
                fits[cell] = False
                break
            own[:] = cell
            fits[cell] &= row == cells.row[cell] + step  # moves take a cell's rows to follow each other
            row = sites.above[row]
    return fits
