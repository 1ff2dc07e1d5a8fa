"""Detailed placement: cool annealing of legal moves on the sites, then matching.

The moves are swaps of two equally long stretches of rows (which include moves into gaps), reordering of neighbours,
slides and flips. Bands of rows are worked on at once, each seeing the others as they were when the round began.
"""

from typing import NamedTuple

import numpy as np

from tpuml.core.runtime import kernels
from tpuml.core.runtime.kernels import below, kernel, leaf_kernel, uniform
from tpuml.core.runtime.supervisor import Supervisor
from tpuml.placement.cells import matching
from tpuml.placement.cells import sites as site_grid
from tpuml.placement.cells.sites import BLOCKED, FREE, Cells, Sites
from tpuml.placement.cells.wiring import Wiring, centre_on, net_length, wiring
from tpuml.placement.scoring import hpwl
from tpuml.placement.types import Placement

_ROUNDS = 60
_HOT = 0.7
"""The first temperature, as a share of a typical cell's side."""
_MOVES_PER_CELL, _MOST_MOVES_PER_CELL, _AFFORDABLE_MOVES = 300, 1200, 1.6e7
_CELLS_PER_BAND = 40_000
_MOST_MOVED = 12
_TILE_ROWS = 8
_SECONDS_PER_PIN = 3e-7
"""About what it takes to set the search up, and again to judge its result."""


class _Tiles(NamedTuple):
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


def refine(placement: Placement, seed: int, supervisor: Supervisor, keep_spread: bool = False) -> Placement:
    """A legal placement with shorter wires, or the same. No tile fills up beyond the design's density, or with
    `keep_spread` beyond what it holds."""
    ending = _SECONDS_PER_PIN * len(placement.design.nets.node)
    if supervisor.interrupted or supervisor.remaining < 3 * ending:
        return placement
    with supervisor.share(keeping=ending):
        return _refined(placement, seed, supervisor, keep_spread)


def _refined(placement: Placement, seed: int, supervisor: Supervisor, keep_spread: bool) -> Placement:
    design, sites, watch = placement.design, site_grid.grid(placement), supervisor.watch
    cells = site_grid.cells(placement, sites)
    if not _occupy(sites, cells):  # some cells stand on rows of another kind
        return placement
    wires, movable = wiring(placement, sites, cells), np.flatnonzero(cells.height == 1)
    tiles = _tiles(sites, cells, 0 if keep_spread else design.density)
    moves = np.clip(_AFFORDABLE_MOVES / len(cells.node), _MOVES_PER_CELL, _MOST_MOVES_PER_CELL) / _ROUNDS
    unit = np.sqrt(cells.width.mean() * sites.width * sites.height) * np.mean(wires.weight if len(wires.weight) else 1)
    bands = max(2, len(movable) // _CELLS_PER_BAND, kernels.cores() if watch.limit else 0)
    begun, progress, round_, random = watch.used, 0.0, 0, np.random.default_rng(seed)
    while progress < 1 and len(movable) and not supervisor.stopped:
        # Bands are equally full, end on the edges of tiles, and wrap around from the top row to the bottom one.
        tile_row = cells.row[movable] // _TILE_ROWS
        share = np.cumsum(np.bincount(tile_row, minlength=len(tiles.allowance))) / len(movable)
        band_of_row = np.repeat(((share + random.random()) % 1 * bands).astype(np.int64), _TILE_ROWS)
        temperature, streams = unit * _HOT * max(0, 1 - progress / 0.93) ** 1.5, kernels.streams(bands, seed, round_)
        effort, band_of_cell = moves / (4 if watch.limit else 1), band_of_row[cells.row[movable]]
        jobs = [
            (movable[band_of_cell == band], band_of_row == band, effort, temperature, streams[band], supervisor.halt)
            for band in range(bands)
        ]
        supervisor.run(lambda job: _sweep(sites, cells, wires.private(), tiles, *job), jobs)
        wires.follow(sites, cells)
        round_ += 1
        progress = (watch.used - begun) / max(0.95 - begun, 1e-9) if watch.limit else round_ / _ROUNDS
    if not supervisor.stopped:
        matching.rematch(sites, cells, wires, movable, supervisor)
    return min(placement, site_grid.apply(placement, sites, cells, wires.mirrored), key=hpwl)


def _tiles(sites: Sites, cells: Cells, density: float) -> _Tiles:
    side = max(1, round(_TILE_ROWS * sites.height / sites.width))
    starts = [np.arange(0, length, step) for length, step in zip(sites.owner.shape, (_TILE_ROWS, side), strict=True)]
    usable = np.add.reduceat(np.add.reduceat(sites.owner != BLOCKED, starts[1], axis=1, dtype=np.int64), starts[0])
    held = np.zeros_like(usable)
    np.add.at(held, (cells.row // _TILE_ROWS, cells.site // side), cells.width * cells.height)
    allowance = np.maximum(density * usable - held, 0.01 * usable) if density < 1 else np.full(usable.shape, np.inf)
    return _Tiles(allowance, side)


@kernel
def _occupy(sites: Sites, cells: Cells) -> bool:
    """Mark the cells' sites; tall cells stay put, so theirs are blocked. False if a site is not free."""
    for cell in range(len(cells.node)):
        row, site = cells.row[cell], cells.site[cell]
        own = sites.owner[row : row + cells.height[cell], site : site + cells.width[cell]]
        if own.size < cells.height[cell] * cells.width[cell] or np.any(own != FREE):
            return False
        own[:] = cell if cells.height[cell] == 1 else BLOCKED
    return True


@kernel
def _sweep(
    sites: Sites,
    cells: Cells,
    wires: Wiring,
    tiles: _Tiles,
    members: np.ndarray,
    own_rows: np.ndarray,
    moves_per_cell: float,
    temperature: float,
    stream: np.ndarray,
    halt: np.ndarray,
) -> None:
    nets, slots = len(wires.weight), 2 * _MOST_MOVED
    move = _Move(
        np.empty(slots, np.int32),
        np.empty(slots, np.int32),
        np.empty(slots, np.int32),
        np.empty(slots, np.int8),
        np.empty(nets, np.int32),
        np.empty(nets, np.float32),
        np.zeros(nets, np.bool_),
    )
    reach = max(2, int(2.5 * sites.height / sites.width))
    # Cells are visited in the order of their sites, which keeps their nets in the processor's cache.
    for cell in members[np.argsort(cells.row[members] // 4 * np.int64(sites.owner.shape[1]) + cells.site[members])]:
        if halt[0]:
            return
        for _ in range(int(moves_per_cell + uniform(stream))):
            kind, row, site = uniform(stream), np.int64(cells.row[cell]), np.int64(cells.site[cell])
            if kind < 0.25:
                count = _reorder(sites, cells, wires, move, cell, 2 * below(stream, 2) - 1, stream)
            elif kind < 0.3 and wires.may_flip[cell]:
                count = _enlist(wires, move, 0, cell, row, site)
                move.mirrored[0] ^= 1
            else:
                if kind < 0.45:
                    row, site = _towards_a_pin(sites, wires, cell, stream)
                row, site = (
                    row + int(np.floor(3.6 * uniform(stream) - 1.3)),
                    site + below(stream, 2 * reach + 1) - reach,
                )
                if not (0 <= row < len(sites.y) and own_rows[row] and 0 <= site < sites.owner.shape[1]):
                    continue
                count = _swap(sites, cells, wires, move, cell, row, site, 2 * below(stream, 2) - 1)
            if count:
                _attempt(sites, cells, wires, tiles, move, count, -temperature * np.log(1 - uniform(stream)))


@leaf_kernel
def _enlist(wires: Wiring, move: _Move, count: int, cell: int, row: int, site: int) -> int:
    move.cell[count], move.row[count], move.site[count], move.mirrored[count] = cell, row, site, wires.mirrored[cell]
    return count + 1


@leaf_kernel
def _towards_a_pin(sites: Sites, wires: Wiring, cell: int, stream: np.ndarray) -> tuple[int, int]:
    """The row and site of a random pin on one of the cell's nets."""
    degree, node = wires.first_net[cell + 1] - wires.first_net[cell], np.int64(cell)
    if degree:
        net = wires.nets[wires.first_net[cell] + below(stream, degree)]
        node = wires.node[wires.first[net] + below(stream, wires.first[net + 1] - wires.first[net])]
    return np.searchsorted(sites.y, sites.y[0] + wires.pose[node, 1]) - 1, int(wires.pose[node, 0] / sites.width)


@leaf_kernel
def _reorder(
    sites: Sites, cells: Cells, wires: Wiring, move: _Move, cell: int, direction: int, stream: np.ndarray
) -> int:
    """Move a cell along its row, past a few free sites or neighbours, which close up behind it."""
    row, width = cells.row[cell], cells.width[cell]
    edge, passed, count = cells.site[cell] + (width if direction > 0 else -1), 0, 0
    for _ in range(1 + int(4 * uniform(stream) ** 2)):
        site = edge + direction * passed
        if not 0 <= site < sites.owner.shape[1] or sites.owner[row, site] == BLOCKED:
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
    own_row, other = cells.row[cell], sites.owner[row, site]
    here = cells.site[cell] + (0 if direction > 0 else cells.width[cell] - 1)
    there = site if other < 0 else cells.site[other] + (0 if direction > 0 else cells.width[other] - 1)
    near = far = count = 0
    while near != far or near == 0:
        ours = near <= far
        at_row, at = (own_row, here + direction * near) if ours else (row, there + direction * far)
        if not 0 <= at < sites.owner.shape[1] or sites.owner[at_row, at] == BLOCKED or count == _MOST_MOVED // 2:
            return 0
        other, length = sites.owner[at_row, at], 1
        if other != FREE:
            shift, length = there - here if ours else here - there, cells.width[other]
            count = _enlist(wires, move, count, other, row if ours else own_row, cells.site[other] + shift)
        near, far = near + length * ours, far + length * (not ours)
    return 0 if row == own_row and abs(here - there) < near else count


@leaf_kernel
def _attempt(
    sites: Sites, cells: Cells, wires: Wiring, tiles: _Tiles, move: _Move, count: int, allowance: float
) -> None:
    for slot in range(count):
        centre_on(sites, cells, wires, move.cell[slot], move.row[slot], move.site[slot], move.mirrored[slot])
    change, touched = 0.0, 0
    for cell in move.cell[:count]:
        for net in wires.nets[wires.first_net[cell] : wires.first_net[cell + 1]]:
            if not move.net_seen[net]:
                move.net_seen[net], move.nets[touched], move.length[touched] = True, net, net_length(wires, net)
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
    for slot in range(count * accepted):
        cell = move.cell[slot]
        cells.row[cell], cells.site[cell], wires.mirrored[cell] = move.row[slot], move.site[slot], move.mirrored[slot]
        _mark(sites, cells, cell, cell)


@leaf_kernel
def _make_room(cells: Cells, tiles: _Tiles, move: _Move, count: int) -> bool:
    """Book the move in the tiles, unless one would overflow."""
    for sign in (1, -1):
        for slot in range(count):
            cell = move.cell[slot]
            tiles.allowance[cells.row[cell] // _TILE_ROWS, cells.site[cell] // tiles.sites] += sign * cells.width[cell]
            tiles.allowance[move.row[slot] // _TILE_ROWS, move.site[slot] // tiles.sites] -= sign * cells.width[cell]
        fits = sign > 0
        for slot in range(count):
            fits &= tiles.allowance[move.row[slot] // _TILE_ROWS, move.site[slot] // tiles.sites] >= 0
        if fits:
            return True
    return False


@leaf_kernel
def _mark(sites: Sites, cells: Cells, cell: int, owner: int) -> None:
    for site in range(cells.site[cell], cells.site[cell] + cells.width[cell]):
        sites.owner[cells.row[cell], site] = owner
