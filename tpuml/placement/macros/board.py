"""The annealer's rectangles: where they are, which lie near each other, and how deeply they overlap."""

from typing import NamedTuple

import numpy as np

from tpuml.core.runtime.kernels import kernel, leaf_kernel, lowest_bit
from tpuml.placement.macros.netlist import Layout, Macros
from tpuml.placement.metrics.net_length import Pins, net_length
from tpuml.placement.types import BOTTOM, LEFT, RIGHT, TOP, X, Y

_BINS = 128


class Board(NamedTuple):
    """Macros, then obstacles."""

    centre: np.ndarray
    half: np.ndarray
    mirror: np.ndarray
    price: np.ndarray
    """What a unit of depth costs each rectangle. A pair pays both prices."""
    stride: np.ndarray
    """Each macro's typical shift, adapted so that a steady share is accepted."""
    length: np.ndarray
    """Of each net."""
    first_net: np.ndarray
    nets: np.ndarray
    starts_by: np.ndarray
    """Per axis and bin, one bit for each rectangle that starts in that bin or before."""
    ends_from: np.ndarray
    first_bin: np.ndarray
    last_bin: np.ndarray
    """Per rectangle and axis."""
    per_length: np.ndarray
    """Bins per unit of length, on each axis."""


def new_board(macros: Macros, layout: Layout, price: np.ndarray) -> Board:
    low = np.concatenate([layout.corner, macros.obstacles[:, :2]])
    half = np.concatenate([macros.size, macros.obstacles[:, 2:] - macros.obstacles[:, :2]]) / 2
    owner, nets = np.divmod(np.unique(macros.macro * len(macros.weight) + macros.net), len(macros.weight))
    words = len(low) // 64 + 1
    board = Board(
        centre=low + half,
        half=half,
        mirror=layout.mirror.copy(),
        price=np.pad(price, (0, len(macros.obstacles))),
        stride=macros.size.mean(axis=1),
        length=np.zeros(len(macros.weight)),
        first_net=np.searchsorted(owner, np.arange(len(macros.size) + 1)),
        nets=nets,
        starts_by=np.zeros((2, _BINS, words), np.uint64),
        ends_from=np.zeros((2, _BINS, words), np.uint64),
        first_bin=np.full(low.shape, _BINS),
        last_bin=np.full(low.shape, -1),
        per_length=_BINS / macros.canvas,
    )
    _start(macros, board)
    return board


@kernel
def _start(macros: Macros, board: Board) -> None:
    for rectangle in range(len(board.centre)):
        reindex(board, rectangle)
    for net in range(len(board.length)):
        board.length[net] = length_of(macros, board, net)


@kernel
def depths(board: Board) -> np.ndarray:
    """The summed depth of each macro's overlaps."""
    found = np.empty(len(board.centre), np.int64)
    total = np.zeros(len(board.stride))
    for macro in range(len(total)):
        for other in found[: near(board, macro, 0.0, 0.0, found)]:
            total[macro] += depth(board, macro, other) * (other != macro)
    return total


@leaf_kernel
def length_of(macros: Macros, board: Board, net: int) -> float:
    pins = Pins(first=macros.first, node=macros.macro, offset=macros.offset, centre=board.centre, mirror=board.mirror)
    box = macros.box[np.uint64(net)]
    return net_length(pins, net, (box[LEFT], box[BOTTOM], box[RIGHT], box[TOP]))


@leaf_kernel
def overlap(board: Board, first: int, second: int, axis: int) -> float:
    a = np.uint64(first)
    b = np.uint64(second)
    return board.half[a, axis] + board.half[b, axis] - abs(board.centre[a, axis] - board.centre[b, axis])


@leaf_kernel
def depth(board: Board, first: int, second: int) -> float:
    """How far one rectangle would have to move to leave the other."""
    x = overlap(board, first, second, X)
    y = overlap(board, first, second, Y)
    least = x if x < y else y
    return least if least > 0 else 0.0


@leaf_kernel
def _bin(board: Board, axis: int, coordinate: float) -> int:
    return max(0, min(_BINS - 1, int(coordinate * board.per_length[axis])))


@leaf_kernel
def near(board: Board, rectangle: int, margin_x: float, margin_y: float, found: np.ndarray) -> int:
    """List the rectangles that share a bin with this one, widened by the margins, and count them."""
    half_x = board.half[rectangle, X] + margin_x
    half_y = board.half[rectangle, Y] + margin_y
    left = np.uint64(_bin(board, X, board.centre[rectangle, X] - half_x))
    right = np.uint64(_bin(board, X, board.centre[rectangle, X] + half_x))
    bottom = np.uint64(_bin(board, Y, board.centre[rectangle, Y] - half_y))
    top = np.uint64(_bin(board, Y, board.centre[rectangle, Y] + half_y))
    count = 0
    for word in range(np.uint64(board.starts_by.shape[-1])):
        bits = board.starts_by[X, right, word] & board.ends_from[X, left, word]
        bits &= board.starts_by[Y, top, word] & board.ends_from[Y, bottom, word]
        while bits:
            found[np.uint64(count)] = 64 * np.int64(word) + lowest_bit(bits)
            bits &= bits - np.uint64(1)
            count += 1
    return count


@leaf_kernel
def reindex(board: Board, rectangle: int) -> None:
    """After it has moved."""
    word = rectangle >> 6
    bit = np.uint64(1) << np.uint64(rectangle & 63)
    for axis in range(2):
        first = _bin(board, axis, board.centre[rectangle, axis] - board.half[rectangle, axis])
        last = _bin(board, axis, board.centre[rectangle, axis] + board.half[rectangle, axis])
        old_first = board.first_bin[rectangle, axis]
        old_last = board.last_bin[rectangle, axis]
        for changed in range(min(first, old_first), max(first, old_first)):
            board.starts_by[axis, changed, word] ^= bit
        for changed in range(min(last, old_last) + 1, max(last, old_last) + 1):
            board.ends_from[axis, changed, word] ^= bit
        board.first_bin[rectangle, axis] = first
        board.last_bin[rectangle, axis] = last
