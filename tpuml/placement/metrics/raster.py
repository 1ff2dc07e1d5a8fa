"""Rectangles as sums over a grid of bins."""

import numpy as np


def coverage(low: np.ndarray, high: np.ndarray, shape: tuple[int, ...], weight: np.ndarray | float = 1.0) -> np.ndarray:
    """How much of each unit bin these rectangles cover, in time linear in their number."""
    corners = np.zeros((shape[0] + 2) * (shape[1] + 2))
    low = low.clip(0, shape)
    high = high.clip(0, shape)
    for x, y, sign in ((low, low, 1), (high, low, -1), (low, high, -1), (high, high, 1)):
        part_x, column = np.modf(x[:, 0])
        part_y, row = np.modf(y[:, 1])
        for right, up in np.ndindex(2, 2):
            share = sign * weight * (part_x if right else 1 - part_x) * (part_y if up else 1 - part_y)
            corners += np.bincount(((column + right) * (shape[1] + 2) + row + up).astype(int), share, len(corners))
    return corners.reshape(shape[0] + 2, -1).cumsum(0).cumsum(1)[:-2, :-2]
