"""The one macro legaliser: overlapping rectangles to separate ones, moved as little as it can manage."""

import numpy as np

from tpuml.core.errors import InputError
from tpuml.core.kernels import kernel

_ROUNDING = 1e-13
_SLIGHT = 0.5
"""Rectangles are pushed apart, keeping their order, if they overlap by less than this share of the shorter side."""
_TIER_RATIO = 5
_PACKING_TRIES = 2000
_PACKING_WORK = 2e5


def legalise(
    size: np.ndarray, canvas: np.ndarray, obstacles: np.ndarray, corner: np.ndarray, lattice: np.ndarray | None = None
) -> np.ndarray:
    """Legal corners near these. Legal ones come back unchanged. If all lengths are on a lattice, so is the result."""
    if not len(size):
        return corner
    slack = _ROUNDING * float(canvas.max())
    wanted = np.clip(corner, 0, canvas - size)
    area = size.prod(axis=1)
    pushed, largest_first = _push_apart(size, canvas, obstacles, wanted, slack), np.argsort(-area, kind="stable")
    near = [_settle(size, canvas, obstacles, pushed, largest_first, slack)]
    if not np.array_equal(near[0], pushed):  # pushing was not enough, and a large macro may have had to jump
        near.append(_tier_by_tier(size, canvas, obstacles, wanted, slack))
    if near := [legal for legal in near if not np.isnan(legal).any()]:
        return min(near, key=lambda legal: area @ abs(legal - wanted).sum(axis=1))
    # Drawing everything towards one corner gathers the free space, which a full canvas needs.
    for pull in (0.9, 0.7, 0.3, 0):
        drawn = pushed * pull if lattice is None else np.floor(pushed * pull / lattice) * lattice
        legal = _settle(size, canvas, obstacles, drawn, largest_first, slack)
        if not np.isnan(legal).any():
            return legal
    random = np.random.default_rng(0)
    for _ in range(min(_PACKING_TRIES, 3 + int(_PACKING_WORK / len(size) ** 1.5))):
        bulk = np.log(size + slack) @ random.dirichlet([0.5, 0.5]) + random.normal(0, random.random() ** 3, len(size))
        legal = _settle(size, canvas, obstacles, np.zeros_like(size), np.argsort(-bulk), slack)
        if not np.isnan(legal).any():
            return legal
    share = size.prod(axis=1).sum() / canvas.prod()
    raise InputError(
        f"found no way to fit the macros, which fill {share:.0%} of the core, among each other and "
        f"{len(obstacles)} fixed blocks; give a larger --outline or a smaller --halo"
    )


def _tier_by_tier(
    size: np.ndarray, canvas: np.ndarray, obstacles: np.ndarray, wanted: np.ndarray, slack: float
) -> np.ndarray:
    """Legalise the largest rectangles by themselves, then the next smaller ones around them. NaN if some do not fit."""
    area, corner = size.prod(axis=1) + slack**2, np.full(size.shape, np.nan)
    tier = np.floor(np.log(area.max() / area) / np.log(_TIER_RATIO))
    for members in (np.flatnonzero(tier == level) for level in np.unique(tier)):
        pushed = _push_apart(size[members], canvas, obstacles, wanted[members], slack)
        corner[members] = _settle(
            size[members], canvas, obstacles, pushed, np.argsort(-area[members], kind="stable"), slack
        )
        if np.isnan(corner[members]).any():
            break
        obstacles = np.concatenate([obstacles, np.hstack([corner[members], corner[members] + size[members]])])
    return corner


@kernel
def _push_apart(
    size: np.ndarray, canvas: np.ndarray, obstacles: np.ndarray, corner: np.ndarray, slack: float
) -> np.ndarray:
    """Separate each pair along the axis on which it is nearer to being separate, as far as the canvas allows."""
    count = len(size)
    low = np.concatenate((corner, obstacles[:, :2]))
    extent = np.concatenate((size, obstacles[:, 2:] - obstacles[:, :2]))
    centre, result = low + extent / 2, low.copy()
    for axis in range(2):
        order = np.argsort(centre[:, axis], kind="mergesort")
        along, across = centre[order, axis], centre[order, 1 - axis]
        length, breadth, start = extent[order, axis], extent[order, 1 - axis], low[order, axis]
        latest = canvas[axis] - length
        for sweep in range(2):  # back for the latest starts, then forth for the starts
            for i in range(len(order)) if sweep else range(len(order) - 1, -1, -1):
                if order[i] >= count:
                    latest[i] = start[i]
                    continue
                for j in range(i) if sweep else range(i + 1, len(order)):
                    gap = abs(along[i] - along[j]) - (length[i] + length[j]) / 2
                    other_gap = abs(across[i] - across[j]) - (breadth[i] + breadth[j]) / 2
                    if gap < other_gap or gap < -_SLIGHT * min(length[i], length[j]):
                        continue
                    if not sweep:
                        latest[i] = min(latest[i], latest[j] - length[i])
                    elif start[j] + length[j] > start[i] + slack:
                        start[i] = start[j] + length[j]
                if sweep and start[i] > latest[i] + slack:
                    start[i] = max(0.0, latest[i])
        result[order, axis] = start
    return result[:count]


@kernel
def _settle(
    size: np.ndarray, canvas: np.ndarray, obstacles: np.ndarray, wanted: np.ndarray, order: np.ndarray, slack: float
) -> np.ndarray:
    """Give each rectangle in turn the free spot nearest to where it is wanted. NaN if one finds none."""
    taken, count = np.empty((len(obstacles) + len(size), 4)), len(obstacles)
    taken[:count] = obstacles
    corner = np.full(size.shape, np.nan)
    for macro in order:
        (width, height), (x, y) = size[macro], wanted[macro]
        reach = max(width, height, canvas.max() / 1000) / 2
        while True:
            distance, free_x, free_y = _nearest_spot(taken[:count], width, height, x, y, reach, canvas, slack)
            if distance <= reach or reach > canvas.sum():
                break
            reach = min(2 * reach, distance + slack)
        if distance == np.inf:
            break
        corner[macro, 0], corner[macro, 1] = free_x, free_y
        taken[count, 0], taken[count, 1], taken[count, 2], taken[count, 3] = (
            free_x,
            free_y,
            free_x + width,
            free_y + height,
        )
        count += 1
    return corner


@kernel
def _nearest_spot(
    taken: np.ndarray, width: float, height: float, x: float, y: float, reach: float, canvas: np.ndarray, slack: float
) -> tuple[float, float, float]:
    """Distance and corner of the nearest free spot. It is only certain to be free if the distance is within reach."""
    found, count = np.empty(len(taken), np.int64), 0
    for other in range(len(taken)):
        left, bottom, right, top = taken[other, 0], taken[other, 1], taken[other, 2], taken[other, 3]
        if left < x + width + reach and right > x - reach and bottom < y + height + reach and top > y - reach:
            found[count] = other
            count += 1
    near = taken[found[:count]]
    near = near[np.argsort(near[:, 0])]
    levels = np.concatenate((np.full(1, y), near[:, 3], near[:, 1] - height))
    best = (np.inf, 0.0, 0.0)
    for level in levels[np.argsort(np.abs(levels - y))]:
        if abs(level - y) >= best[0]:
            break
        if level < -slack or level + height > canvas[1] + slack:
            continue
        gap_start = 0.0
        for other in range(count + 1):
            if other < count and (near[other, 1] >= level + height - slack or near[other, 3] <= level + slack):
                continue
            last_start = (near[other, 0] if other < count else canvas[0]) - width
            if last_start >= gap_start - slack:
                spot = max(gap_start, min(x, last_start))
                if abs(spot - x) + abs(level - y) < best[0]:
                    best = (abs(spot - x) + abs(level - y), spot, level)
            if other < count:
                gap_start = max(gap_start, near[other, 2])
    return best
