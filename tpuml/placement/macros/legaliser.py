"""The one macro legaliser: overlapping rectangles to separate ones, moved as little as it can manage."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from tpuml.core.errors import InputError
from tpuml.core.runtime.kernels import kernel
from tpuml.core.runtime.supervisor import Overdue, never

_ROUNDING = 1e-13
_SLIGHT = 0.5
"""Rectangles are pushed apart, keeping their order, if they overlap by less than this share of the shorter side."""
_TIER_RATIO = 5
_PACKING_TRIES = 2000
_PACKING_WORK = 2e5


class _Room(NamedTuple):
    canvas: np.ndarray
    obstacles: np.ndarray
    slack: float
    overdue: np.ndarray


def seconds(count: int) -> float:
    """About what it takes to legalise so many rectangles that overlap a little."""
    return 2e-8 * count**2


def legalise(
    size: np.ndarray,
    canvas: np.ndarray,
    obstacles: np.ndarray,
    corner: np.ndarray,
    lattice: np.ndarray | None = None,
    overdue: np.ndarray | None = None,
) -> np.ndarray:
    """Legal corners near these. Legal ones come back unchanged. If all lengths are on a lattice, so is the result.

    Once the flag `overdue` is up, it raises `Overdue`.
    """
    if not len(size):
        return corner
    room = _Room(canvas, obstacles, _ROUNDING * float(canvas.max()), never() if overdue is None else overdue)
    wanted = np.clip(corner, 0, canvas - size)
    if _are_apart(np.concatenate([np.hstack([wanted, wanted + size]), obstacles]), len(size), room.slack):
        return wanted
    area = size.prod(axis=1)
    pushed, largest_first = _push_apart(size, room, wanted), np.argsort(-area, kind="stable")
    near = [_settle(size, room, pushed, largest_first)]
    if not np.array_equal(near[0], pushed):  # pushing was not enough, and a large macro may have had to jump
        near.append(_tier_by_tier(size, room, wanted))
    if near := [legal for legal in near if not np.isnan(legal).any()]:
        return min(near, key=lambda legal: area @ abs(legal - wanted).sum(axis=1))
    for legal in _packings(size, room, pushed, largest_first, lattice):
        if not np.isnan(legal).any():
            return legal
        if room.overdue[0]:
            raise Overdue
    share = size.prod(axis=1).sum() / canvas.prod()
    raise InputError(
        f"found no way to fit the macros, which fill {share:.0%} of the core, among each other and "
        f"{len(obstacles)} fixed blocks; give a larger --outline or a smaller --halo"
    )


def _packings(
    size: np.ndarray, room: _Room, corner: np.ndarray, order: np.ndarray, lattice: np.ndarray | None
) -> Iterator[np.ndarray]:
    """Attempts that draw everything towards one corner. That gathers the free space, which a full canvas needs."""
    for pull in (0.9, 0.7, 0.3, 0):
        drawn = corner * pull if lattice is None else np.floor(corner * pull / lattice) * lattice
        yield _settle(size, room, drawn, order)
    random = np.random.default_rng(0)
    for _ in range(min(_PACKING_TRIES, 3 + int(_PACKING_WORK / len(size) ** 1.5))):
        bulk = np.log(size + room.slack) @ random.dirichlet([0.5, 0.5])
        bulk += random.normal(0, random.random() ** 3, len(size))
        yield _settle(size, room, np.zeros_like(size), np.argsort(-bulk))


def _tier_by_tier(size: np.ndarray, room: _Room, wanted: np.ndarray) -> np.ndarray:
    """Legalise the largest rectangles by themselves, then the next smaller ones around them. NaN if some do not fit."""
    area, corner = size.prod(axis=1) + room.slack**2, np.full(size.shape, np.nan)
    tier = np.floor(np.log(area.max() / area) / np.log(_TIER_RATIO))
    for members in (np.flatnonzero(tier == level) for level in np.unique(tier)):
        pushed = _push_apart(size[members], room, wanted[members])
        corner[members] = _settle(size[members], room, pushed, np.argsort(-area[members], kind="stable"))
        if np.isnan(corner[members]).any():
            break
        settled = np.hstack([corner[members], corner[members] + size[members]])
        room = room._replace(obstacles=np.concatenate([room.obstacles, settled]))
    return corner


@kernel
def _are_apart(boxes: np.ndarray, movable: int, slack: float) -> bool:
    """Whether none of the first `movable` boxes overlaps any other."""
    order = np.argsort(boxes[:, 0], kind="mergesort")
    for position, one in enumerate(order):
        for other in order[position + 1 :]:
            if boxes[other, 0] >= boxes[one, 2] - slack:
                break
            meet = boxes[other, 1] < boxes[one, 3] - slack and boxes[one, 1] < boxes[other, 3] - slack
            if meet and min(one, other) < movable:
                return False
    return True


@kernel
def _push_apart(size: np.ndarray, room: _Room, corner: np.ndarray) -> np.ndarray:
    """Separate each pair along the axis on which it is nearer to being separate, as far as the canvas allows."""
    canvas, obstacles, slack, overdue = room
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
                if order[i] >= count or overdue[0]:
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
def _settle(size: np.ndarray, room: _Room, wanted: np.ndarray, order: np.ndarray) -> np.ndarray:
    """Give each rectangle in turn the free spot nearest to where it is wanted. NaN if one finds none."""
    canvas, obstacles, slack, overdue = room
    taken, count = np.empty((len(obstacles) + len(size), 4)), len(obstacles)
    taken[:count] = obstacles
    corner = np.full(size.shape, np.nan)
    for macro in order:
        if overdue[0]:
            break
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
