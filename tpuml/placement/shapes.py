"""Rectilinear shapes as boxes: rows of left, bottom, right and top."""

from itertools import pairwise

import numpy as np

NO_BOXES = np.zeros((0, 4))


def around(points: np.ndarray) -> np.ndarray:
    """The box around points, or around boxes."""
    points = np.reshape(points, (-1, 2))
    return np.concatenate([points.min(axis=0), points.max(axis=0)])


def area(boxes: np.ndarray) -> np.ndarray:
    return (boxes[..., 2:] - boxes[..., :2]).prod(axis=-1)


def shared_area(boxes: np.ndarray, shape: np.ndarray) -> np.ndarray:
    """How much of each box lies in a shape whose own boxes do not overlap."""
    total = np.zeros(len(boxes))
    for part in shape:
        total += (np.minimum(boxes[:, 2:], part[2:]) - np.maximum(boxes[:, :2], part[:2])).clip(0).prod(axis=1)
    return total


def of_polygon(corners: np.ndarray) -> np.ndarray:
    """Boxes that cover a polygon, and no more if its edges are upright or level. Two corners stand for a box."""
    if len(corners) <= 2:
        return around(corners)[None]
    x, y = corners.T
    next_x, next_y = np.roll(corners, -1, axis=0).T
    strips = [NO_BOXES]
    for bottom, top in pairwise(np.unique(y)):
        crossing = (np.minimum(y, next_y) <= bottom) & (top <= np.maximum(y, next_y))
        slope = (next_x - x)[crossing] / (next_y - y)[crossing]
        walls = x[crossing] + slope * (np.array([[bottom], [top]]) - y[crossing])
        walls = walls[:, np.argsort(walls.sum(axis=0))]
        strips.append(_strip(walls[:, ::2].min(axis=0), walls[:, 1::2].max(axis=0), bottom, top))
    return _stacked(np.concatenate(strips))


def outside(boxes: np.ndarray, frame: np.ndarray) -> np.ndarray:
    """The parts of a frame that none of the boxes covers."""
    boxes = boxes.clip(np.tile(frame[:2], 2), np.tile(frame[2:], 2))
    strips = [NO_BOXES]
    for bottom, top in pairwise(np.unique([*frame[1::2], *boxes[:, 1::2].ravel()])):
        crossing = boxes[(boxes[:, 1] <= bottom) & (top <= boxes[:, 3])]
        crossing = crossing[np.argsort(crossing[:, 0])]
        left = np.maximum.accumulate([frame[0], *crossing[:, 2]])
        strips.append(_strip(left, np.append(crossing[:, 0], frame[2]), bottom, top))
    return _stacked(np.concatenate(strips))


def union(boxes: np.ndarray) -> np.ndarray:
    """The same shape, as boxes that do not overlap."""
    return outside(outside(boxes, around(boxes)), around(boxes)) if len(boxes) > 1 else boxes


def on_shelves(size: np.ndarray, width: float) -> np.ndarray:
    """The corners of rectangles that stand side by side on shelves of this width, the tallest first."""
    corner = np.zeros_like(size)
    x = 0.0
    y = 0.0
    top = 0.0
    for rectangle in np.argsort(-size[:, 1], kind="stable").tolist():
        own_width, height = size[rectangle].tolist()
        if x + own_width > width:
            x = 0.0
            y = top
        corner[rectangle] = x, y
        x += own_width
        top = max(top, y + height)
    return corner


def _strip(left: np.ndarray, right: np.ndarray, bottom: float, top: float) -> np.ndarray:
    return np.column_stack(np.broadcast_arrays(left, bottom, right, top))[left < right]


def _stacked(boxes: np.ndarray) -> np.ndarray:
    """Boxes of one width that stand on each other, joined."""
    if not len(boxes):
        return boxes
    boxes = boxes[np.lexsort((boxes[:, 1], boxes[:, 2], boxes[:, 0]))]
    continues = np.all(boxes[1:, :3] == boxes[:-1, [0, 3, 2]], axis=1)
    joined = boxes[np.append(True, ~continues)]
    joined[:, 3] = boxes[np.append(~continues, True), 3]
    return joined
