"""The rows as a grid of sites, and standard cells in whole sites and rows.

Cells that share a kind of row and a region are a party. Each party has a grid of its own, on which all else is blocked.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tpuml.core.errors import InputError
from tpuml.core.runtime.kernels import kernel, leaf_kernel
from tpuml.placement.orientations import MIRROR_X, MIRROR_Y
from tpuml.placement.rules import NOWHERE, Rows
from tpuml.placement.types import BOTTOM, LEFT, RIGHT, TOP, Design, NoRoom, Placement

FREE = -1
BLOCKED = -2
BARRED = -1
"""The stance of a cell whose rails do not match a row's."""
_EPSILON = 1e-6
_MOST_SITES = 2**29


class Party(NamedTuple):
    node: np.ndarray
    rows: Rows
    region: int


class Sites(NamedTuple):
    """Rows are sorted by height above the ground. Runs at one height share a row if their sites line up."""

    owner: np.ndarray
    """(rows, sites): the cell on each site, `FREE` or `BLOCKED`."""
    x: np.ndarray
    """Of each row's site 0."""
    y: np.ndarray
    orientation: np.ndarray
    above: np.ndarray
    """The row that a tall cell goes on in; -1 if there is none."""
    per_row: int
    width: float
    height: float


class Cells(NamedTuple):
    """Each with the room that it keeps free around itself."""

    node: np.ndarray
    width: np.ndarray
    height: np.ndarray
    site: np.ndarray
    row: np.ndarray
    pad: np.ndarray
    """Sites on each side."""
    rise: np.ndarray
    """Rows below and above."""
    stance: np.ndarray
    """On an upright row, and on one that is upside down: 0, `MIRROR_Y` or `BARRED`."""


class Segments(NamedTuple):
    """Runs of free sites. Row `i` has those from `first_of_row[i]` up to `first_of_row[i + 1]`."""

    first_of_row: np.ndarray
    row: np.ndarray
    start: np.ndarray
    stop: np.ndarray


def parties(design: Design) -> Iterator[Party]:
    """Those with a region come first, and then those of taller rows, as they have fewer places."""
    assert design.rows is not None
    node = np.flatnonzero(design.standard_cells)
    kinds = design.row_kinds
    spanned = design.size[node, 1:] / kinds.height
    fits_exactly = abs(spanned - spanned.round()) < _EPSILON
    sites = np.bincount(kinds.of_run, design.rows.sites)
    kind = (kinds.allowed[node] * (sites + fits_exactly * sites.max())).argmax(axis=1)
    region = design.bound_to[node]
    for own_region in np.unique(region)[::-1]:
        for own_kind in sorted(np.unique(kind[region == own_region]), key=lambda own: -kinds.height[own]):
            members = node[(region == own_region) & (kind == own_kind)]
            yield Party(members, design.rows.select(kinds.of_run == own_kind), own_region)


def grid(placement: Placement, party: Party, settled: np.ndarray | bool = False) -> Sites:
    """The sites that are left to a party by macros, fixed blocks, the design's rules and the settled cells."""
    design = placement.design
    sites = _free_rows(party.rows)
    cells = settled & design.standard_cells
    claimed = placement.claimed
    padding = design.padding * sites.width
    claimed[cells, LEFT] = np.minimum(claimed[cells, LEFT], placement.boxes[cells, LEFT] - padding)
    claimed[cells, RIGHT] = np.maximum(claimed[cells, RIGHT], placement.boxes[cells, RIGHT] + padding)
    barred = [area.boxes for area in design.areas if area.cell_share < 1]
    _block(
        sites, np.concatenate([claimed[design.blocks | design.macro | cells], design.barred_to(party.region), *barred])
    )
    return sites


def _free_rows(rows: Rows) -> Sites:
    width = float(rows.site[0])
    height = float(rows.height[0])
    first, phase = np.divmod((rows.x - rows.x.min()) / width + _EPSILON / 2, 1)
    phase = np.floor(phase / _EPSILON)
    level = np.round((rows.y - rows.y.min()) / height / _EPSILON)
    keys, run, row_of_run = np.unique(
        np.column_stack([level, phase, rows.orientation]), axis=0, return_index=True, return_inverse=True
    )
    shape = len(keys), int((first + rows.sites).max())
    if shape[0] * shape[1] > _MOST_SITES:
        raise InputError(f"has more than the limit of {_MOST_SITES:,} sites; use wider sites")
    index = {(own_level, own_phase): row for row, (own_level, own_phase, _) in enumerate(keys.tolist())}
    sites = Sites(
        owner=np.full(shape, BLOCKED, np.int32),
        x=(rows.x - first * width)[run],
        y=rows.y[run].astype(float),
        orientation=rows.orientation[run].astype(np.int8),
        above=np.array([index.get((own + round(1 / _EPSILON), own_phase), -1) for own, own_phase, _ in keys.tolist()]),
        per_row=shape[1],
        width=width,
        height=height,
    )
    _open(sites, row_of_run.ravel(), first.astype(np.int64), rows.boxes.astype(float))
    return sites


@kernel
def _open(sites: Sites, row_of_run: np.ndarray, first: np.ndarray, boxes: np.ndarray) -> None:
    """Where runs overlap, the last has the sites."""
    for run, row in enumerate(row_of_run):
        _block(sites, boxes[run : run + 1])
        count = round((boxes[run, RIGHT] - boxes[run, LEFT]) / sites.width)
        sites.owner[row, first[run] : first[run] + count] = FREE


@kernel
def _block(sites: Sites, boxes: np.ndarray) -> None:
    for box in boxes:
        first_row = np.searchsorted(sites.y, box[BOTTOM] - sites.height * (1 - _EPSILON))
        for row in range(first_row, np.searchsorted(sites.y, box[TOP] - sites.height * _EPSILON)):
            left = np.floor((box[LEFT] - sites.x[row]) / sites.width + _EPSILON)
            right = np.ceil((box[RIGHT] - sites.x[row]) / sites.width - _EPSILON)
            sites.owner[row, int(max(0, min(left, sites.per_row))) : int(max(0, min(right, sites.per_row)))] = BLOCKED


def segments(sites: Sites) -> Segments:
    row, edge = np.nonzero(np.diff(sites.owner == FREE, axis=1, prepend=False, append=False))
    first_of_row = np.searchsorted(row[::2], np.arange(len(sites.y) + 1))
    return Segments(first_of_row, row[::2].copy(), edge[::2].copy(), edge[1::2].copy())


@leaf_kernel
def zigzag(step: int) -> int:
    """0, 1, -1, 2, -2..."""
    return (step + 1) // 2 * (1 if step % 2 else -1)


def cells(placement: Placement, sites: Sites, node: np.ndarray) -> Cells:
    """These cells, each at the site nearest to its position."""
    design = placement.design
    pitch = sites.width, sites.height
    width, height = np.ceil(design.size[node] / pitch - _EPSILON).clip(1).astype(np.int32).T
    halo = np.zeros((len(node), 4)) if design.own_halo is None else design.own_halo[node]
    pad, rise = np.ceil(halo.reshape(-1, 2, 2).max(axis=1) / pitch - _EPSILON).astype(np.int32).T
    pad = np.maximum(pad, design.padding)
    x, y = (np.nan_to_num(placement.position[node]) - np.column_stack([pad, rise]) * pitch).T
    row = np.searchsorted((sites.y[1:] + sites.y[:-1]) / 2, y).astype(np.int32)
    site = np.round((x - sites.x[row]) / sites.width).clip(-1, sites.per_row).astype(np.int32)
    if np.any(np.diff(sites.y) == 0):
        _choose_among_level(sites, x, row, site)
    stance = _stances(height, np.zeros((len(node), 2)) if design.rails is None else design.rails[node])
    return Cells(node, width + 2 * pad, height + 2 * rise, site, row, pad, rise.copy(), stance)


@kernel
def _choose_among_level(sites: Sites, x: np.ndarray, row: np.ndarray, site: np.ndarray) -> None:
    """Of the rows at one height, the one that has sites under the cell."""
    for cell in range(len(x)):
        y = sites.y[row[cell]]
        for other in range(np.searchsorted(sites.y, y), np.searchsorted(sites.y, y, side="right")):
            own = round((x[cell] - sites.x[other]) / sites.width)
            if 0 <= own < sites.per_row and sites.owner[other, own] == FREE:
                row[cell] = other
                site[cell] = own


def _stances(height: np.ndarray, rails: np.ndarray) -> np.ndarray:
    """A cell of one row faces as its row does. A taller one whose rails are unknown has an upright row's below."""
    alternation = (-1) ** height
    bottom = np.where(rails[:, 0] != 0, rails[:, 0], rails[:, 1] * alternation)
    bottom = np.where((bottom == 0) | (height == 1), 1, bottom)
    top = np.where((rails[:, 1] == 0) | (height == 1), bottom * alternation, rails[:, 1])
    stances = [np.select([bottom == rail, top == rail], [0, MIRROR_Y], BARRED) for rail in (1, -1)]
    return np.column_stack(stances).astype(np.int8)


@leaf_kernel
def stance_on(sites: Sites, cells: Cells, cell: int, row: int) -> int:
    return cells.stance[cell, 1 if sites.orientation[row] & MIRROR_Y else 0]


def apply(placement: Placement, sites: Sites, placed: Cells, mirrored: np.ndarray | int = 0) -> Placement:
    """The placement with these cells on their sites, facing as their rows and rails demand, or mirrored from that."""
    row = placed.row.copy()
    for step in range(placed.rise.max(initial=0)):
        row = np.where(step < placed.rise, sites.above[row], row)
    facing = sites.orientation[row]
    position = placement.position.copy()
    orientation = placement.orientation.copy()
    position[placed.node] = np.column_stack([sites.x[row] + (placed.site + placed.pad) * sites.width, sites.y[row]])
    orientation[placed.node] = np.where(facing & MIRROR_Y, placed.stance[:, 1], placed.stance[:, 0])
    orientation[placed.node] |= (facing & MIRROR_X) ^ np.asarray(mirrored, np.int8)
    return replace(placement, position=position, orientation=orientation)


def check_room(design: Design, party: Party, sites: Sites, placed: Cells) -> None:
    needed = int(placed.width.astype(np.int64) @ placed.height)
    free = np.count_nonzero(sites.owner == FREE)
    if needed > free:
        raise NoRoom(f"{described(design, party)} need {needed:,} sites, and their rows have {free:,} free")


def described(design: Design, party: Party) -> str:
    where = "" if party.region == NOWHERE else f" of the region {design.regions[party.region].name!r}"
    return f"the standard cells{where}"
