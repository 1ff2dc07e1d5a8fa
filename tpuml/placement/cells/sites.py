"""The rows as a grid of sites, and standard cells in whole sites and rows."""

from typing import NamedTuple

import numpy as np

from tpuml.core.errors import InputError
from tpuml.placement.types import Design, Placement, Rows

FREE = -1
BLOCKED = -2
_EPSILON = 1e-6
_MOST_SITES = 2**29


class Sites(NamedTuple):
    owner: np.ndarray
    """(rows, sites): the cell on each site, `FREE` or `BLOCKED`."""
    x: np.ndarray
    """Of each row's site 0."""
    y: np.ndarray
    orientation: np.ndarray
    per_row: int
    width: float
    height: float


class Cells(NamedTuple):
    node: np.ndarray
    width: np.ndarray
    height: np.ndarray
    site: np.ndarray
    row: np.ndarray


def grid(placement: Placement) -> Sites:
    """The sites that the placement's macros and fixed blocks leave free. Only rows of the commonest kind are used."""
    design = placement.design
    rows = placement.design.rows
    assert rows is not None
    kinds, kind = np.unique(np.column_stack([rows.site, rows.height]), axis=0, return_inverse=True)
    commonest = np.bincount(kind.ravel(), rows.sites).argmax()
    width, height = kinds[commonest]
    rows = Rows(*(field[kind.ravel() == commonest] for field in rows))
    y, first_run, level = np.unique(rows.y, return_index=True, return_inverse=True)
    x = rows.x[first_run] - np.floor((rows.x[first_run] - rows.x.min()) / width + _EPSILON) * width
    first = (rows.x - x[level]) / width
    shape = len(y), int((first.round() + rows.sites).max())
    if shape[0] * shape[1] > _MOST_SITES:
        raise InputError(f"has more than the limit of {_MOST_SITES:,} sites; use wider sites")
    owner = np.full(shape, BLOCKED, np.int32)
    for row, start, count in zip(level, first, rows.sites, strict=True):
        if abs(start - round(start)) < _EPSILON and (row == 0 or y[row] - y[row - 1] > height * (1 - _EPSILON)):
            owner[row, max(0, round(start)) : round(start) + count] = FREE
    solid = design.blocks | design.macro
    for low, high in zip(
        (placement.position - design.margin)[solid],
        (placement.position + placement.size + design.margin)[solid],
        strict=True,
    ):
        for row in range(*np.searchsorted(y, [low[1] - height * (1 - _EPSILON), high[1] - height * _EPSILON])):
            left = (low[0] - x[row]) / width + _EPSILON
            right = (high[0] - x[row]) / width - _EPSILON
            owner[row, max(0, int(np.floor(left))) : max(0, int(np.ceil(right)))] = BLOCKED
    return Sites(
        owner=owner,
        x=x,
        y=y,
        orientation=rows.orientation[first_run].astype(np.int8),
        per_row=owner.shape[1],
        width=float(width),
        height=float(height),
    )


def cells(placement: Placement, sites: Sites) -> Cells:
    """The standard cells, each at the site nearest to its position."""
    node = np.flatnonzero(placement.design.standard_cells)
    width, height = (
        np.ceil(placement.design.size[node] / (sites.width, sites.height) - _EPSILON).clip(1).astype(np.int32).T
    )
    x, y = placement.position[node].T
    row = np.array(np.searchsorted((sites.y[1:] + sites.y[:-1]) / 2, y), np.int32)
    site = np.round((x - sites.x[row]) / sites.width).astype(np.int32)
    return Cells(node=node, width=width.copy(), height=height.copy(), site=site, row=row)


def apply(placement: Placement, sites: Sites, placed: Cells, mirrored: np.ndarray) -> Placement:
    """The placement with these cells on their sites, facing as their rows do, or mirrored from that."""
    position = placement.position.copy()
    orientation = placement.orientation.copy()
    position[placed.node] = np.column_stack([sites.x[placed.row] + placed.site * sites.width, sites.y[placed.row]])
    orientation[placed.node] = sites.orientation[placed.row] ^ mirrored
    return Placement(placement.design, position, orientation)


def check_room(design: Design, sites: Sites, placed: Cells) -> None:
    needed = int(placed.width.astype(np.int64) @ placed.height)
    free = np.count_nonzero(sites.owner == FREE)
    if needed > free:
        remedy = design.more_room
        raise InputError(f"the standard cells need {needed:,} sites, and the rows have {free:,} free; {remedy}")
