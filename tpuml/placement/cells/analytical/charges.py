"""The nodes' push on each other: ePlace's electrostatics. Lengths are in bins, and positions are centres."""

from typing import NamedTuple

import numpy as np
from scipy import fft

from tpuml.core.runtime.kernels import Number, kernel, leaf_kernel
from tpuml.placement.types import X, Y

_ONE = np.float32(1)
_TWO = np.uint64(2)
_HALF = np.float32(0.5)
_ZERO = np.float32(0)


class Points(NamedTuple):
    """Cells as rows of point charges, and then the fillers."""

    node: np.ndarray
    shift: np.ndarray
    charge: np.ndarray
    first_bin: np.ndarray
    """Of the point's field."""
    first_filler: int


class Boxes(NamedTuple):
    """Large nodes, whose charge is spread over the bins that they cover."""

    node: np.ndarray
    half: np.ndarray
    density: np.ndarray
    field: np.ndarray
    is_macro: np.ndarray


class Fields(NamedTuple):
    """Nodes push only those of their own field: the first, or that of their fence."""

    capacity: np.ndarray
    """(fields, columns, rows): the charge that each bin should hold."""
    compliance: np.ndarray
    """The potential that a unit of charge makes at each frequency."""
    macro_slopes: np.ndarray
    """What macros feel besides, as the areas that bar them are not those that bar cells."""


def compliance(shape: tuple[int, ...]) -> np.ndarray:
    curvature = np.add.outer(*((np.pi * np.arange(bins) / bins) ** 2 for bins in shape))
    curvature[0, 0] = np.inf
    return (1 / curvature).astype(np.float32)


def slopes(charge: np.ndarray, compliance: np.ndarray) -> np.ndarray:
    """Of the potential that solves Poisson's equation with no flow through the edges: (fields, columns, rows, 2)."""
    waves = fft.dctn(charge, axes=(1, 2), overwrite_x=True)
    waves *= compliance
    return _differences(fft.idctn(waves, axes=(1, 2), overwrite_x=True))


def push(points: Points, boxes: Boxes, fields: Fields, position: np.ndarray, gradient: np.ndarray) -> float:
    """Fill in the gradient of the energy, and return the charge that is over the bins' capacity, fillers aside."""
    excess = -fields.capacity
    overflow = _deposit(points, boxes, position, excess)
    _feel(points, boxes, position, slopes(excess, fields.compliance), fields.macro_slopes, gradient)
    return overflow


@kernel
def _deposit(points: Points, boxes: Boxes, position: np.ndarray, excess: np.ndarray) -> float:
    _, columns, rows = excess.shape
    bins = excess.reshape(-1)
    along = np.empty(rows, np.float32)
    for box in range(len(boxes.node)):
        left, right = _reach(boxes, position, box, X, columns)
        bottom, top = _reach(boxes, position, box, Y, rows)
        for row in range(bottom, top):
            along[row] = boxes.density[box] * _overlap(boxes, position, box, Y, row)
        for column in range(left, right):
            across = _overlap(boxes, position, box, X, column)
            for row in range(bottom, top):
                excess[boxes.field[box], column, row] += across * along[row]
    _deposit_points(points, 0, points.first_filler, position, bins, columns, rows)
    along[:] = 0
    for column in excess.reshape(-1, rows):
        for row in range(rows):
            along[row] += column[row] if column[row] > 0 else _ZERO
    _deposit_points(points, points.first_filler, len(points.node), position, bins, columns, rows)
    return along.sum()


@leaf_kernel
def _deposit_points(
    points: Points, first: int, stop: int, position: np.ndarray, bins: np.ndarray, columns: int, rows: int
) -> None:
    for point in range(np.uint64(first), np.uint64(stop)):
        left_bin, right_bin, right, up = _bins(points, position, point, columns, rows)
        right_part = points.charge[point] * right
        left_part = points.charge[point] - right_part
        bins[left_bin] += left_part * (_ONE - up)
        bins[left_bin + np.uint64(1)] += left_part * up
        bins[right_bin] += right_part * (_ONE - up)
        bins[right_bin + np.uint64(1)] += right_part * up


@kernel
def _feel(
    points: Points,
    boxes: Boxes,
    position: np.ndarray,
    slopes: np.ndarray,
    macro_slopes: np.ndarray,
    gradient: np.ndarray,
) -> None:
    _, columns, rows, _ = slopes.shape
    bins = slopes.reshape(-1)
    entries = gradient.reshape(-1)
    entries[:] = 0
    for point in range(np.uint64(len(points.node))):
        left_bin, right_bin, right, up = _bins(points, position, point, columns, rows)
        right_part = points.charge[point] * right
        left_part = points.charge[point] - right_part
        left_bin += left_bin
        right_bin += right_bin
        node = _TWO * points.node[point]
        for axis in (np.uint64(X), np.uint64(Y)):
            below = left_part * bins[left_bin + axis] + right_part * bins[right_bin + axis]
            above = left_part * bins[left_bin + axis + _TWO] + right_part * bins[right_bin + axis + _TWO]
            entries[node + axis] += below + up * (above - below)
    for box in range(len(boxes.node)):
        _feel_box(boxes, position, box, slopes, gradient)
        if boxes.is_macro[box] and len(macro_slopes):
            _feel_box(boxes, position, box, macro_slopes, gradient)


@leaf_kernel
def _feel_box(boxes: Boxes, position: np.ndarray, box: int, slopes: np.ndarray, gradient: np.ndarray) -> None:
    left, right = _reach(boxes, position, box, X, slopes.shape[1])
    bottom, top = _reach(boxes, position, box, Y, slopes.shape[2])
    for column in range(left, right):
        x = _ZERO
        y = _ZERO
        for row in range(bottom, top):
            along = _overlap(boxes, position, box, Y, row)
            x += along * slopes[boxes.field[box], column, row, X]
            y += along * slopes[boxes.field[box], column, row, Y]
        across = boxes.density[box] * _overlap(boxes, position, box, X, column)
        gradient[boxes.node[box], X] += across * x
        gradient[boxes.node[box], Y] += across * y


@kernel
def _differences(potential: np.ndarray) -> np.ndarray:
    fields, columns, rows = potential.shape
    result = np.empty((fields, columns, rows, 2), np.float32)
    for field in range(fields):
        for column in range(columns):
            left = potential[field, max(column - 1, 0)]
            own = potential[field, column]
            right = potential[field, min(column + 1, columns - 1)]
            for row in range(np.uint64(1), np.uint64(rows - 1)):
                result[field, column, row, X] = _HALF * (right[row] - left[row])
                result[field, column, row, Y] = _HALF * (own[row + np.uint64(1)] - own[row - np.uint64(1)])
            for edge in (0, rows - 1):
                result[field, column, edge, X] = _HALF * (right[edge] - left[edge])
                result[field, column, edge, Y] = _HALF * (own[min(edge + 1, rows - 1)] - own[max(edge - 1, 0)])
    return result


@leaf_kernel
def _bins(points: Points, position: np.ndarray, point: int, columns: int, rows: int) -> tuple[Number, ...]:
    """The lower two of the four bins around a point; and how near it is to the right ones, and the upper ones."""
    x = _within(position[points.node[point], X] + points.shift[point] - _HALF, np.float32(columns - 1.001))
    y = _within(position[points.node[point], Y] - _HALF, np.float32(rows - 1.001))
    column = np.int32(x)
    row = np.int32(y)
    left_bin = points.first_bin[point] + column * rows + row
    return np.uint64(left_bin), np.uint64(left_bin + rows), x - np.float32(column), y - np.float32(row)


@leaf_kernel
def _within(value: Number, most: Number) -> Number:
    value = value if value > _ZERO else _ZERO
    return value if value < most else most


@leaf_kernel
def _reach(boxes: Boxes, position: np.ndarray, box: int, axis: int, bins: int) -> tuple[Number, Number]:
    centre = position[boxes.node[box], axis]
    half = boxes.half[box, axis]
    return np.uint64(_within(centre - half, bins)), np.uint64(_within(centre + half + 1, bins))


@leaf_kernel
def _overlap(boxes: Boxes, position: np.ndarray, box: int, axis: int, index: int) -> float:
    centre = position[boxes.node[box], axis] - np.float32(index)
    return _within(centre + boxes.half[box, axis], _ONE) - _within(centre - boxes.half[box, axis], _ONE)
