"""Abacus (Spindler and others, 2008), with each cell charged also for how far it pushes the others."""

from typing import NamedTuple

import numpy as np

from tpuml.core.runtime.kernels import kernel, leaf_kernel
from tpuml.core.runtime.supervisor import Flag
from tpuml.placement.cells.sites import Cells, Segments, Sites, zigzag

_APART = 1e-6
"""Clusters that are nearer merge, so that rounding cannot make them overlap."""


class Wishes(NamedTuple):
    """Where each cell would like to be, in sites from the grid's first, and what a squared site away from it costs."""

    x: np.ndarray
    y: np.ndarray
    weight: np.ndarray


class _Stacks(NamedTuple):
    """Each segment holds a stack of clusters of abutting cells. A cluster is stored at its first cell."""

    used: np.ndarray
    top: np.ndarray
    below: np.ndarray
    weight: np.ndarray
    wish: np.ndarray
    """The weighted mean of the starts that the cluster's cells would like it to have."""
    width: np.ndarray
    site: np.ndarray


@kernel
def legalise(sites: Sites, segments: Segments, cells: Cells, wishes: Wishes, order: np.ndarray, overdue: Flag) -> bool:
    """From left to right, append each cell to the segment where it adds least to the sum of squared distances."""
    count = len(cells.node)
    stacks = _Stacks(
        used=np.zeros(len(segments.start), np.int64),
        top=np.full(len(segments.start), -1),
        below=np.zeros(count, np.int64),
        weight=np.zeros(count),
        wish=np.zeros(count),
        width=np.zeros(count, np.int64),
        site=np.zeros(count),
    )
    home = np.empty(count, np.int64)
    for cell in order:
        segment, row = _cheapest(sites, segments, stacks, cells, wishes, cell)
        if row < 0 or overdue.raised:
            return False
        wanted = wishes.x[cell] - (sites.x[row] - sites.x[0]) / sites.width
        _append(segments, stacks, segment, cell, wanted, cells.width[cell], wishes.weight[cell], True)
        cells.row[cell] = row
        home[cell] = segment
    cursor = np.zeros(len(segments.start), np.int64)
    for cell in order:
        if stacks.weight[cell]:  # the first of a cluster
            cursor[home[cell]] = np.floor(stacks.site[cell] + 0.5)
        cells.site[cell] = cursor[home[cell]]
        cursor[home[cell]] += cells.width[cell]
    return True


@leaf_kernel
def _cheapest(
    sites: Sites, segments: Segments, stacks: _Stacks, cells: Cells, wishes: Wishes, cell: int
) -> tuple[int, int]:
    """The segment and its row; -1 if none has room."""
    rows = len(sites.y)
    width = cells.width[cell]
    weight = wishes.weight[cell]
    best = np.inf
    chosen = -1
    chosen_row = -1
    too_far = 0
    for step in range(2 * rows):
        row = cells.row[cell] + zigzag(step)
        rise = weight * ((sites.y[row] - sites.y[0]) / sites.width - wishes.y[cell]) ** 2 if 0 <= row < rows else np.inf
        too_far = too_far + 1 if rise >= best else 0
        if too_far == 2:
            break
        if too_far:
            continue
        wanted = wishes.x[cell] - (sites.x[row] - sites.x[0]) / sites.width
        first = segments.first_of_row[row]
        stop = segments.first_of_row[row + 1]
        nearest = first + np.searchsorted(segments.stop[first:stop], wanted)
        for direction in (1, -1):
            for segment in range(nearest, stop) if direction > 0 else range(nearest - 1, first - 1, -1):
                away = max(0, segments.start[segment] - wanted, wanted + width - segments.stop[segment])
                if rise + weight * away**2 >= best:
                    break
                if stacks.used[segment] + width <= segments.stop[segment] - segments.start[segment]:
                    cost = rise + _append(segments, stacks, segment, cell, wanted, width, weight, False)
                    if cost < best:
                        best = cost
                        chosen = segment
                        chosen_row = row
    return chosen, chosen_row


@leaf_kernel
def _append(
    segments: Segments,
    stacks: _Stacks,
    segment: int,
    cell: int,
    wish: float,
    own_width: int,
    weight: float,
    commit: bool,
) -> float:
    """What it adds to the segment's cost, once its cluster has merged with those that it pushes against."""
    leader = np.int64(cell)
    below = stacks.top[segment]
    width = np.int64(own_width)
    added = 0.0
    while True:
        site = max(segments.start[segment], min(wish, segments.stop[segment] - width))
        if below < 0 or stacks.site[below] + stacks.width[below] <= site - _APART:
            break
        apart = wish - stacks.width[below] - stacks.wish[below]
        share = weight / (weight + stacks.weight[below])
        added += stacks.weight[below] * (share * apart**2 - (stacks.site[below] - stacks.wish[below]) ** 2)
        wish = stacks.wish[below] + share * apart
        weight += stacks.weight[below]
        width += stacks.width[below]
        if commit:
            stacks.weight[leader] = 0
        leader = below
        below = stacks.below[below]
    if commit:
        stacks.top[segment] = leader
        stacks.below[leader] = below
        stacks.weight[leader] = weight
        stacks.wish[leader] = wish
        stacks.width[leader] = width
        stacks.site[leader] = site
        stacks.used[segment] += own_width
    return added + weight * (site - wish) ** 2
