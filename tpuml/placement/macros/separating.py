"""The legaliser's kernels: finding overlap, pushing rectangles apart, and settling them on free spots."""

from typing import NamedTuple

import numpy as np

from tpuml.core.runtime.kernels import kernel
from tpuml.core.runtime.supervisor import Flag
from tpuml.placement.types import BOTTOM, LEFT, RIGHT, TOP, X, Y

_SLIGHT = 0.5
"""Rectangles are pushed apart, keeping their order, if they overlap by less than this share of the shorter side."""


class Room(NamedTuple):
    canvas: np.ndarray
    obstacles: np.ndarray
    slack: float
    overdue: Flag


@kernel
def are_apart(boxes: np.ndarray, movable: int, slack: float) -> bool:
    """Whether none of the first `movable` boxes overlaps any other."""
    order = np.argsort(boxes[:, LEFT], kind="mergesort")
    for position, one in enumerate(order):
        for other in order[position + 1 :]:
            if boxes[other, LEFT] >= boxes[one, RIGHT] - slack:
                break
            meet = boxes[other, BOTTOM] < boxes[one, TOP] - slack and boxes[one, BOTTOM] < boxes[other, TOP] - slack
            if meet and min(one, other) < movable:
                return False
    return True


@kernel
def push_apart(size: np.ndarray, room: Room, corner: np.ndarray) -> np.ndarray:
    """Separate each pair along the axis on which it is nearer to being separate, as far as the canvas allows."""
    canvas = room.canvas
    obstacles = room.obstacles
    slack = room.slack
    count = len(size)
    low = np.concatenate((corner, obstacles[:, :2]))
    extent = np.concatenate((size, obstacles[:, 2:] - obstacles[:, :2]))
    centre = low + extent / 2
    result = low.copy()
    for axis in range(2):
        order = np.argsort(centre[:, axis], kind="mergesort")
        along = centre[order, axis]
        across = centre[order, 1 - axis]
        length = extent[order, axis]
        breadth = extent[order, 1 - axis]
        start = low[order, axis]
        latest = canvas[axis] - length
        for forth in (False, True):  # back for the latest starts, then forth for the starts
            for i in range(len(order)) if forth else range(len(order) - 1, -1, -1):
                if order[i] >= count or room.overdue.raised:
                    latest[i] = start[i]
                    continue
                for j in range(i) if forth else range(i + 1, len(order)):
                    gap = abs(along[i] - along[j]) - (length[i] + length[j]) / 2
                    other_gap = abs(across[i] - across[j]) - (breadth[i] + breadth[j]) / 2
                    if gap < other_gap or gap < -_SLIGHT * min(length[i], length[j]):
                        continue
                    if not forth:
                        latest[i] = min(latest[i], latest[j] - length[i])
                    elif start[j] + length[j] > start[i] + slack:
                        start[i] = start[j] + length[j]
                if forth and start[i] > latest[i] + slack:
                    start[i] = max(0.0, latest[i])
        result[order, axis] = start
    return result[:count]


@kernel
def settle(size: np.ndarray, room: Room, wanted: np.ndarray, order: np.ndarray) -> np.ndarray:
    """Give each rectangle in turn the free spot nearest to where it is wanted. NaN if one finds none."""
    canvas = room.canvas
    obstacles = room.obstacles
    slack = room.slack
    taken = np.empty((len(obstacles) + len(size), 4))
    count = len(obstacles)
    taken[:count] = obstacles
    corner = np.full(size.shape, np.nan)
    for macro in order:
        if room.overdue.raised:
            break
        width, height = size[macro]
        x, y = wanted[macro]
        reach = max(width, height, canvas.max() / 1000) / 2
        while True:
            distance, free_x, free_y = _nearest_spot(taken[:count], width, height, x, y, reach, canvas, slack)
            if distance <= reach or reach > canvas.sum():
                break
            reach = min(2 * reach, distance + slack)
        if distance == np.inf:
            break
        corner[macro, X] = free_x
        corner[macro, Y] = free_y
        taken[count, LEFT] = free_x
        taken[count, BOTTOM] = free_y
        taken[count, RIGHT] = free_x + width
        taken[count, TOP] = free_y + height
        count += 1
    return corner


@kernel
def _nearest_spot(
    taken: np.ndarray, width: float, height: float, x: float, y: float, reach: float, canvas: np.ndarray, slack: float
) -> tuple[float, float, float]:
    """Distance and corner of the nearest free spot. It is only certain to be free if the distance is within reach."""
    found = np.empty(len(taken), np.int64)
    count = 0
    for other in range(len(taken)):
        left = taken[other, LEFT]
        bottom = taken[other, BOTTOM]
        right = taken[other, RIGHT]
        top = taken[other, TOP]
        if left < x + width + reach and right > x - reach and bottom < y + height + reach and top > y - reach:
            found[count] = other
            count += 1
    near = taken[found[:count]]
    near = near[np.argsort(near[:, LEFT])]
    levels = np.concatenate((np.full(1, y), near[:, TOP], near[:, BOTTOM] - height))
    least = np.inf
    best_x = 0.0
    best_y = 0.0
    for level in levels[np.argsort(np.abs(levels - y))]:
        if abs(level - y) >= least:
            break
        if level < -slack or level + height > canvas[Y] + slack:
            continue
        gap_start = 0.0
        for other in range(count + 1):
            if other < count and (near[other, BOTTOM] >= level + height - slack or near[other, TOP] <= level + slack):
                continue
            last_start = (near[other, LEFT] if other < count else canvas[X]) - width
            if last_start >= gap_start - slack:
                spot = max(gap_start, min(x, last_start))
                if abs(spot - x) + abs(level - y) < least:
                    least = abs(spot - x) + abs(level - y)
                    best_x = spot
                    best_y = level
            if other < count:
                gap_start = max(gap_start, near[other, RIGHT])
    return least, best_x, best_y
