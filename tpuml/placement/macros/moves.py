"""The annealer's moves and their incremental cost: wirelength, plus a price on each overlap's depth."""

from typing import NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from tpuml.core.runtime.kernels import below, kernel, leaf_kernel, uniform
from tpuml.placement.macros.netlist import Layout, Macros

_BINS = 128
_LARGEST_CLUSTER = 48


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
    bins: np.ndarray
    """Per rectangle and axis, its first and last bin."""
    per_length: np.ndarray
    """Bins per unit of length, on each axis."""


class _Move(NamedTuple):
    macros: np.ndarray
    centre: np.ndarray
    mirror: np.ndarray
    """With `centre`: the proposal before it is applied, and the way back afterwards."""
    member: np.ndarray
    found: np.ndarray
    nets: np.ndarray
    length: np.ndarray
    net_seen: np.ndarray


def board(macros: Macros, layout: Layout, price: np.ndarray) -> Board:
    low = np.concatenate([layout.corner, macros.obstacles[:, :2]])
    half = np.concatenate([macros.size, macros.obstacles[:, 2:] - macros.obstacles[:, :2]]) / 2
    owner, nets = np.divmod(np.unique(macros.macro * len(macros.weight) + macros.net), len(macros.weight))
    words = len(low) // 64 + 1
    result = Board(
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
        bins=np.tile(np.array([_BINS, -1]), (len(low), 2, 1)),
        per_length=_BINS / macros.canvas,
    )
    _start(macros, result)
    return result


@kernel
def _start(macros: Macros, board: Board) -> None:
    for rectangle in range(len(board.centre)):
        _index(board, rectangle)
    for net in range(len(board.length)):
        board.length[net] = _net_length(macros, board, net)


@kernel
def depths(board: Board) -> np.ndarray:
    """The summed depth of each macro's overlaps."""
    found, depth = np.empty(len(board.centre), np.int64), np.zeros(len(board.stride))
    for macro in range(len(depth)):
        for other in found[
            : _near(
                board, board.centre[macro, 0], board.centre[macro, 1], board.half[macro, 0], board.half[macro, 1], found
            )
        ]:
            depth[macro] += _depth(board, macro, other) * (other != macro)
    return depth


@kernel
def sweep(
    macros: Macros, board: Board, active: np.ndarray, moves: int, temperature: float, flips: bool, stream: np.ndarray
) -> None:
    """Try this many moves, each around a macro drawn from `active`."""
    rectangles, nets = len(board.centre), len(board.length)
    move = _Move(
        np.empty(_LARGEST_CLUSTER, np.int64),
        np.empty((_LARGEST_CLUSTER, 2)),
        np.empty((_LARGEST_CLUSTER, 2)),
        np.zeros(rectangles, np.bool_),
        np.empty(rectangles, np.int64),
        np.empty(nets, np.int64),
        np.empty(nets),
        np.zeros(nets, np.bool_),
    )
    for _ in range(moves):
        macro, kind = active[below(stream, len(active))], uniform(stream)
        _enlist(board, move, 0, macro)
        count = 1
        if kind < 0.45:
            axis = below(stream, 3)
            for along in range(2):
                move.centre[0, along] += (axis != along) * board.stride[macro] * (2 * uniform(stream) - 1)
        elif kind < 0.6:
            _abut(macros, board, move, stream)
        elif kind < 0.61:
            count = _cluster(macros, board, move, flips, stream)
        elif kind < 0.95 or not flips:
            count = _swap(macros, board, move, stream)
        else:
            axis = below(stream, 2)
            move.mirror[0, axis] *= -1 if macros.may_mirror[macro, axis] else 1
        accepted = _attempt(macros, board, move, count, -temperature * np.log(1 - uniform(stream)))
        if kind < 0.45:
            board.stride[macro] = min(
                board.stride[macro] * (1.05 if accepted else 0.98), macros.canvas[0] + macros.canvas[1]
            )


@leaf_kernel
def _enlist(board: Board, move: _Move, slot: int, macro: int) -> None:
    move.macros[slot] = macro
    for axis in range(2):
        move.centre[slot, axis], move.mirror[slot, axis] = board.centre[macro, axis], board.mirror[macro, axis]


@leaf_kernel
def _partner(macros: Macros, board: Board, macro: int, stream: np.ndarray) -> int:
    """A macro on one of this one's nets; any macro if it has none."""
    degree = board.first_net[macro + 1] - board.first_net[macro]
    if degree == 0:
        return below(stream, len(board.stride))
    net = board.nets[board.first_net[macro] + below(stream, degree)]
    return macros.macro[macros.first[net] + below(stream, macros.first[net + 1] - macros.first[net])]


@leaf_kernel
def _abut(macros: Macros, board: Board, move: _Move, stream: np.ndarray) -> None:
    """Slide to the edge of a rectangle nearby, or jump to a side of a connected macro."""
    macro = move.macros[0]
    if uniform(stream) < 0.5:
        other, axis = _partner(macros, board, macro, stream), below(stream, 2)
        side, play = 2 * below(stream, 2) - 1, board.half[other, 1 - axis] + board.half[macro, 1 - axis]
        move.centre[0, 1 - axis] = board.centre[other, 1 - axis] + play * (2 * uniform(stream) - 1) ** 3
    else:
        x, y, margin = board.centre[macro, 0], board.centre[macro, 1], board.stride[macro]
        other = move.found[
            below(stream, _near(board, x, y, board.half[macro, 0] + margin, board.half[macro, 1] + margin, move.found))
        ]
        axis = int(_overlap(board, macro, other, 1) < _overlap(board, macro, other, 0))
        side = 1 if board.centre[macro, axis] > board.centre[other, axis] else -1
    move.centre[0, axis] = board.centre[other, axis] + side * (board.half[other, axis] + board.half[macro, axis])


@leaf_kernel
def _swap(macros: Macros, board: Board, move: _Move, stream: np.ndarray) -> int:
    """Change places with a macro near this one or near a connected one. Neighbours keep their joint extent."""
    macro = move.macros[0]
    anchor = macro if uniform(stream) < 0.5 else _partner(macros, board, macro, stream)
    margin = (board.half[macro, 0] + board.half[macro, 1]) * 2 * uniform(stream)
    x, y = board.centre[anchor, 0], board.centre[anchor, 1]
    count = _near(board, x, y, board.half[anchor, 0] + margin, board.half[anchor, 1] + margin, move.found)
    other, unlike = macro, np.inf
    for _ in range(2):  # of two draws, the one nearer in size
        drawn = move.found[below(stream, count)]
        difference = abs(board.half[drawn, 0] - board.half[macro, 0]) + abs(board.half[drawn, 1] - board.half[macro, 1])
        if drawn != macro and drawn < len(board.stride) and difference < unlike:
            other, unlike = drawn, difference
    if other == macro:
        return 0
    _enlist(board, move, 1, other)
    for axis in range(2):
        here, there = board.centre[macro, axis], board.centre[other, axis]
        edge = (board.half[other, axis] - board.half[macro, axis]) * (1 if there > here else -1) * below(stream, 2)
        move.centre[0, axis], move.centre[1, axis] = there + edge, here + edge
    return 2


@leaf_kernel
def _cluster(macros: Macros, board: Board, move: _Move, flips: bool, stream: np.ndarray) -> int:
    """Shift or mirror the macros around this one together."""
    macro = move.macros[0]
    x, y, margin = board.centre[macro, 0], board.centre[macro, 1], board.half[macro, 0] + board.half[macro, 1]
    half_x, half_y = (
        board.half[macro, 0] + 2 * margin * uniform(stream),
        board.half[macro, 1] + 2 * margin * uniform(stream),
    )
    count, axis, low, high = 0, below(stream, 2), np.inf, -np.inf
    for other in move.found[: _near(board, x, y, half_x, half_y, move.found)]:
        if (
            other < len(board.stride)
            and abs(board.centre[other, 0] - x) <= half_x
            and abs(board.centre[other, 1] - y) <= half_y
        ):
            if count == _LARGEST_CLUSTER:
                return 0
            _enlist(board, move, count, other)
            low = min(low, board.centre[other, axis] - board.half[other, axis])
            high = max(high, board.centre[other, axis] + board.half[other, axis])
            count += 1
    mirrored, shift = uniform(stream) < 0.5, 2 * board.stride[macro] * (2 * uniform(stream) - 1)
    for slot in range(count):
        move.centre[slot, axis] = low + high - move.centre[slot, axis] if mirrored else move.centre[slot, axis] + shift
        move.mirror[slot, axis] *= -1 if mirrored and flips and macros.may_mirror[move.macros[slot], axis] else 1
    return count


@leaf_kernel
def _attempt(macros: Macros, board: Board, move: _Move, count: int, allowance: float) -> bool:
    """Make the move if it costs no more than the allowance."""
    for slot in range(count):
        macro = move.macros[slot]
        move.member[macro] = True
        for axis in range(2):
            half = board.half[macro, axis]
            move.centre[slot, axis] = max(half, min(move.centre[slot, axis], macros.canvas[axis] - half))
    change, touched = -_penalty(board, move, count), 0
    _exchange(board, move, count)
    for macro in move.macros[:count]:
        for net in board.nets[board.first_net[macro] : board.first_net[macro + 1]]:
            if not move.net_seen[net]:
                move.net_seen[net], move.nets[touched], move.length[touched] = (
                    True,
                    net,
                    _net_length(macros, board, net),
                )
                change += macros.weight[net] * (move.length[touched] - board.length[net])
                touched += 1
    accepted = change <= allowance and change + _penalty(board, move, count) <= allowance
    if not accepted:
        _exchange(board, move, count)
    for entry in range(touched):
        move.net_seen[move.nets[entry]] = False
        if accepted:
            board.length[move.nets[entry]] = move.length[entry]
    for macro in move.macros[:count]:
        move.member[macro] = False
        if accepted:
            _index(board, macro)
    return accepted


@leaf_kernel
def _exchange(board: Board, move: _Move, count: int) -> None:
    for slot in range(count):
        macro = move.macros[slot]
        for axis in range(2):
            board.centre[macro, axis], move.centre[slot, axis] = move.centre[slot, axis], board.centre[macro, axis]
            board.mirror[macro, axis], move.mirror[slot, axis] = move.mirror[slot, axis], board.mirror[macro, axis]


@leaf_kernel
def _net_length(macros: Macros, board: Board, net: int) -> float:
    row = np.uint64(net)
    left, bottom, right, top = macros.box[row, 0], macros.box[row, 1], macros.box[row, 2], macros.box[row, 3]
    for pin in range(np.uint64(macros.first[row]), np.uint64(macros.first[net + 1])):
        macro = np.uint64(macros.macro[pin])
        x = board.centre[macro, 0] + board.mirror[macro, 0] * macros.offset[pin, 0]
        y = board.centre[macro, 1] + board.mirror[macro, 1] * macros.offset[pin, 1]
        left, right = x if x < left else left, x if x > right else right
        bottom, top = y if y < bottom else bottom, y if y > top else top
    return right - left + top - bottom


@leaf_kernel
def _penalty(board: Board, move: _Move, count: int) -> float:
    total = 0.0
    for slot in range(count):
        macro = move.macros[slot]
        x, y = board.centre[macro, 0], board.centre[macro, 1]
        for other in move.found[: _near(board, x, y, board.half[macro, 0], board.half[macro, 1], move.found)]:
            total += _depth(board, macro, other) * (board.price[macro] + board.price[other]) * (not move.member[other])
        for other in move.macros[:slot]:
            total += _depth(board, macro, other) * (board.price[macro] + board.price[other])
    return total


@leaf_kernel
def _overlap(board: Board, first: int, second: int, axis: int) -> float:
    a, b = np.uint64(first), np.uint64(second)
    return board.half[a, axis] + board.half[b, axis] - abs(board.centre[a, axis] - board.centre[b, axis])


@leaf_kernel
def _depth(board: Board, first: int, second: int) -> float:
    """How far one rectangle would have to move to leave the other."""
    x, y = _overlap(board, first, second, 0), _overlap(board, first, second, 1)
    depth = x if x < y else y
    return depth if depth > 0 else 0.0


@leaf_kernel
def _bin(board: Board, axis: int, coordinate: float) -> int:
    return max(0, min(_BINS - 1, int(coordinate * board.per_length[axis])))


@leaf_kernel
def _near(board: Board, x: float, y: float, half_x: float, half_y: float, found: np.ndarray) -> int:
    """List the rectangles that share a bin with this window, and count them."""
    left, right = np.uint64(_bin(board, 0, x - half_x)), np.uint64(_bin(board, 0, x + half_x))
    bottom, top = np.uint64(_bin(board, 1, y - half_y)), np.uint64(_bin(board, 1, y + half_y))
    count = 0
    for word in range(np.uint64(board.starts_by.shape[2])):
        bits = board.starts_by[0, right, word] & board.ends_from[0, left, word]
        bits &= board.starts_by[1, top, word] & board.ends_from[1, bottom, word]
        while bits:
            found[np.uint64(count)] = 64 * np.int64(word) + np.int64(trailing_zeros(bits))
            bits &= bits - np.uint64(1)
            count += 1
    return count


@leaf_kernel
def _index(board: Board, rectangle: int) -> None:
    word, bit = rectangle >> 6, np.uint64(1) << np.uint64(rectangle & 63)
    for axis in range(2):
        centre, half, old = board.centre[rectangle, axis], board.half[rectangle, axis], board.bins[rectangle, axis]
        first, last = _bin(board, axis, centre - half), _bin(board, axis, centre + half)
        for changed in range(min(first, old[0]), max(first, old[0])):
            board.starts_by[axis, changed, word] ^= bit
        for changed in range(min(last, old[1]) + 1, max(last, old[1]) + 1):
            board.ends_from[axis, changed, word] ^= bit
        old[0], old[1] = first, last
