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
from tpuml.placement.cells.sites import BLOCKED, FREE, Cells, Sites
from tpuml.placement.cells.wiring import wiring
from tpuml.placement.metrics.wirelength import hpwl
from tpuml.placement.types import Placement

_ROUNDS = 60
_HOT = 0.7
"""The first temperature, as a share of a typical cell's side."""
_MOVES_PER_CELL = 300
_MOST_MOVES_PER_CELL = 1200
_AFFORDABLE_MOVES = 1.6e7
_CELLS_PER_BAND = 40_000
_SECONDS_PER_PIN = 3e-7
"""About what it takes to set the search up, and again to judge its result."""


def refine(placement: Placement, seed: int, supervisor: Supervisor, keep_spread: bool = False) -> Placement:
    """A legal placement with shorter wires, or the same. No tile fills up beyond the design's density, or with
    `keep_spread` beyond what it holds."""
    ending = _SECONDS_PER_PIN * len(placement.design.nets.node)
    if supervisor.interrupted or supervisor.remaining < 3 * ending:
        return placement
    with supervisor.share(keeping=ending):
        return _refined(placement, seed, supervisor, keep_spread)


def _refined(placement: Placement, seed: int, supervisor: Supervisor, keep_spread: bool) -> Placement:
    design = placement.design
    sites = site_grid.grid(placement)
    watch = supervisor.watch
    cells = site_grid.cells(placement, sites)
    if not _occupy(sites, cells):  # some cells stand on rows of another kind
        return placement
    wires = wiring(placement, sites, cells)
    movable = np.flatnonzero(cells.height == 1)
    tiles = _tiles(sites, cells, 0 if keep_spread else design.density)
    moves = np.clip(_AFFORDABLE_MOVES / len(cells.node), _MOVES_PER_CELL, _MOST_MOVES_PER_CELL) / _ROUNDS
    unit = np.sqrt(cells.width.mean() * sites.width * sites.height) * np.mean(wires.weight if len(wires.weight) else 1)
    bands = max(2, len(movable) // _CELLS_PER_BAND, cores() if watch.limit else 0)
    budget = Budget(supervisor, _ROUNDS, until=0.95)
    random = np.random.default_rng(seed)
    while budget.remains and len(movable):
        # Bands are equally full, end on the edges of tiles, and wrap around from the top row to the bottom one.
        tile_row = cells.row[movable] // TILE_ROWS
        share = np.cumsum(np.bincount(tile_row, minlength=len(tiles.allowance))) / len(movable)
        band_of_row = np.repeat(((share + random.random()) % 1 * bands).astype(np.int64), TILE_ROWS)
        temperature = unit * _HOT * max(0, 1 - budget.progress / 0.93) ** 1.5
        streams = kernels.streams(bands, seed, budget.stage)
        effort = moves / (4 if budget.is_timed else 1)
        band_of_cell = band_of_row[cells.row[movable]]
        jobs = [
            (movable[band_of_cell == band], band_of_row == band, effort, temperature, streams[band], supervisor.halt)
            for band in range(bands)
        ]
        supervisor.run(lambda job: sweep(sites, cells, wires.private(), tiles, *job), jobs)
        wires.follow(sites, cells)
        budget.advance()
    if not supervisor.stopped:
        matching.rematch(sites, cells, wires, movable, supervisor)
    return min(placement, site_grid.apply(placement, sites, cells, wires.mirrored), key=hpwl)


def _tiles(sites: Sites, cells: Cells, density: float) -> Tiles:
    side = max(1, round(TILE_ROWS * sites.height / sites.width))
    starts = [np.arange(0, length, step) for length, step in zip(sites.owner.shape, (TILE_ROWS, side), strict=True)]
    usable = np.add.reduceat(np.add.reduceat(sites.owner != BLOCKED, starts[1], axis=1, dtype=np.int64), starts[0])
    held = np.zeros_like(usable)
    np.add.at(held, (cells.row // TILE_ROWS, cells.site // side), cells.width * cells.height)
    allowance = np.maximum(density * usable - held, 0.01 * usable) if density < 1 else np.full(usable.shape, np.inf)
    return Tiles(allowance, side)


@kernel
def _occupy(sites: Sites, cells: Cells) -> bool:
    """Mark the cells' sites; tall cells stay put, so theirs are blocked. False if a site is not free."""
    for cell in range(len(cells.node)):
        row = cells.row[cell]
        site = cells.site[cell]
        own = sites.owner[row : row + cells.height[cell], site : site + cells.width[cell]]
        if own.size < cells.height[cell] * cells.width[cell] or np.any(own != FREE):
            return False
        own[:] = cell if cells.height[cell] == 1 else BLOCKED
    return True
