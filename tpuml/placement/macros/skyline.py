"""Packing a nearly full, empty canvas: the lowest gap of the skyline takes what fits best, in an annealed order."""

import numpy as np

from tpuml.core.runtime import kernels
from tpuml.core.runtime.kernels import below, kernel, leaf_kernel, uniform
from tpuml.core.runtime.supervisor import Flag
from tpuml.placement.types import X, Y

_SEARCHES = 12
_WORK = 3e7
"""Of each search, in packings times the square of the number of rectangles."""
_MOST_PACKINGS = 60_000
_TEMPERATURE = 0.1
"""Of a typical rectangle's area."""


def pack(size: np.ndarray, canvas: np.ndarray, slack: float, overdue: Flag) -> np.ndarray:
    """Corners at which the rectangles do not overlap; NaN if none were found."""
    count = len(size)
    corner = np.full(size.shape, np.nan)
    if size.prod(axis=1).sum() > (canvas + slack).prod():
        return corner
    packings = int(min(_WORK / count**2, _MOST_PACKINGS, count**4))
    tightest = np.maximum(canvas * min(1, np.sqrt(size.prod(axis=1).sum() / canvas.prod())), size.max(axis=0))
    for search, stream in enumerate(kernels.streams(_SEARCHES, 0)):
        axes = [Y, X] if search % 2 else [X, Y]
        own = size[:, axes].copy()
        limit = canvas[axes] + slack
        if search % 4 >= 2:  # rectangles that add up to a width fit better in just that
            limit[X] = tightest[axes[X]] + slack
        found = np.empty(size.shape)
        if not overdue.raised and _search(own, limit, 2 * slack, np.argsort(-own.sum(axis=1)), packings, found, stream):
            corner[:, axes] = found
            break
    return corner


@kernel
def _search(
    size: np.ndarray,
    canvas: np.ndarray,
    slack: float,
    order: np.ndarray,
    packings: int,
    corner: np.ndarray,
    stream: np.ndarray,
) -> bool:
    count = len(size)
    edge = np.empty(count + 4)
    level = np.empty(count + 4)
    waiting = np.empty(count, np.int64)
    temperature = _TEMPERATURE * np.mean(size[:, X] * size[:, Y])
    left_out = np.inf
    for _ in range(packings):
        first = below(stream, count)
        second = below(stream, count)
        order[first], order[second] = order[second], order[first]
        waiting[:] = order
        area = 0.0
        unplaced = _packed(size, canvas, slack, waiting, edge, level, corner)
        if unplaced == 0:
            return True
        for own in waiting[:unplaced]:
            area += size[own, X] * size[own, Y]
        if area <= left_out - temperature * np.log(1 - uniform(stream)):
            left_out = area
        else:
            order[first], order[second] = order[second], order[first]
    return False


@leaf_kernel
def _packed(
    size: np.ndarray,
    canvas: np.ndarray,
    slack: float,
    waiting: np.ndarray,
    edge: np.ndarray,
    level: np.ndarray,
    corner: np.ndarray,
) -> int:
    """Returns how many are still waiting. Step `i` of the skyline starts at `edge[i]`; the outer two are walls."""
    level[0] = level[2] = canvas[Y]
    level[1] = edge[0] = edge[1] = 0
    edge[2] = canvas[X]
    steps = 3
    count = len(waiting)
    while count:
        gap = 1
        for step in range(2, steps - 1):
            gap = step if level[step] < level[gap] else gap
        if level[gap] >= canvas[Y]:
            break
        width = edge[gap + 1] - edge[gap]
        wall = max(level[gap - 1], level[gap + 1])
        chosen = -1
        best = -1
        for entry in range(count):
            top = level[gap] + size[waiting[entry], Y]
            if size[waiting[entry], X] <= width and top <= canvas[Y]:
                fit = 2 * (width - size[waiting[entry], X] <= slack) + (abs(wall - top) <= slack)
                chosen = entry if fit > best else chosen
                best = max(best, fit)
        if chosen < 0:
            level[gap] = min(level[gap - 1], level[gap + 1])
        else:
            own = waiting[chosen]
            count -= 1
            for entry in range(chosen, count):
                waiting[entry] = waiting[entry + 1]
            if width - size[own, X] > slack:
                is_right = level[gap + 1] > level[gap - 1]
                for step in range(steps, gap, -1):
                    edge[step] = edge[step - 1]
                    level[step] = level[step - 1]
                edge[gap + 1] = edge[gap] + (width - size[own, X] if is_right else size[own, X])
                steps += 1
                gap += is_right
            corner[own, X] = edge[gap]
            corner[own, Y] = level[gap]
            level[gap] += size[own, Y]
        steps = _merged(edge, level, steps)
    return count


@leaf_kernel
def _merged(edge: np.ndarray, level: np.ndarray, steps: int) -> int:
    """Join neighbouring steps of one level, and count those that are left."""
    kept = 2
    for step in range(2, steps):
        if step == steps - 1 or level[step] != level[kept - 1]:
            edge[kept] = edge[step]
            level[kept] = level[step]
            kept += 1
    return kept
