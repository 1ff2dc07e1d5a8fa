"""The annealer's moves and their incremental cost: wirelength, plus a price on each overlap's depth."""

from typing import NamedTuple

import numpy as np

from tpuml.core.runtime.kernels import below, kernel, leaf_kernel, uniform
from tpuml.placement.macros.board import Board, depth, length_of, near, overlap, reindex
from tpuml.placement.macros.netlist import Macros
from tpuml.placement.types import X, Y

_LARGEST_CLUSTER = 48
_LEAD, _PARTNER = range(2)
"""A move's entries for the macro that was drawn, and for the one that it swaps with."""
_SHIFTS = 0.45
_ABUTS = 0.6
_CLUSTERS = 0.61
_SWAPS = 0.95
"""The chance of each kind of move and of those before it. The rest are flips."""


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


@kernel
def sweep(
    macros: Macros, board: Board, active: np.ndarray, moves: int, temperature: float, flips: bool, stream: np.ndarray
) -> None:
    """Try this many moves, each around a macro drawn from `active`."""
    rectangles = len(board.centre)
    nets = len(board.length)
    move = _Move(
        macros=np.empty(_LARGEST_CLUSTER, np.int64),
        centre=np.empty((_LARGEST_CLUSTER, 2)),
        mirror=np.empty((_LARGEST_CLUSTER, 2)),
        member=np.zeros(rectangles, np.bool_),
        found=np.empty(rectangles, np.int64),
        nets=np.empty(nets, np.int64),
        length=np.empty(nets),
        net_seen=np.zeros(nets, np.bool_),
    )
    for _ in range(moves):
        macro = active[below(stream, len(active))]
        kind = uniform(stream)
        _enlist(board, move, _LEAD, macro)
        count = 1
        if kind < _SHIFTS:
            still_axis = below(stream, 3)  # or neither
            for axis in range(2):
                move.centre[_LEAD, axis] += (axis != still_axis) * board.stride[macro] * (2 * uniform(stream) - 1)
        elif kind < _ABUTS:
            _abut(macros, board, move, macro, stream)
        elif kind < _CLUSTERS:
            count = _cluster(macros, board, move, macro, flips, stream)
        elif kind < _SWAPS or not flips:
            count = _swap(macros, board, move, macro, stream)
        else:
            axis = below(stream, 2)
            move.mirror[_LEAD, axis] *= -1 if macros.may_mirror[macro, axis] else 1
        accepted = _attempt(macros, board, move, count, -temperature * np.log(1 - uniform(stream)))
        if kind < _SHIFTS:
            stride = board.stride[macro] * (1.05 if accepted else 0.98)
            board.stride[macro] = min(stride, macros.canvas[X] + macros.canvas[Y])


@leaf_kernel
def _enlist(board: Board, move: _Move, entry: int, macro: int) -> None:
    move.macros[entry] = macro
    for axis in range(2):
        move.centre[entry, axis] = board.centre[macro, axis]
        move.mirror[entry, axis] = board.mirror[macro, axis]


@leaf_kernel
def _connected(macros: Macros, board: Board, macro: int, stream: np.ndarray) -> int:
    """A macro on one of this one's nets; any macro if it has none."""
    degree = board.first_net[macro + 1] - board.first_net[macro]
    if degree == 0:
        return below(stream, len(board.stride))
    net = board.nets[board.first_net[macro] + below(stream, degree)]
    return macros.macro[macros.first[net] + below(stream, macros.first[net + 1] - macros.first[net])]


@leaf_kernel
def _abut(macros: Macros, board: Board, move: _Move, macro: int, stream: np.ndarray) -> None:
    """Slide to the edge of a rectangle nearby, or jump to a side of a connected macro."""
    if uniform(stream) < 0.5:
        other = _connected(macros, board, macro, stream)
        axis = below(stream, 2)
        side = 2 * below(stream, 2) - 1
        across = 1 - axis
        play = board.half[other, across] + board.half[macro, across]
        move.centre[_LEAD, across] = board.centre[other, across] + play * (2 * uniform(stream) - 1) ** 3
    else:
        margin = board.stride[macro]
        other = move.found[below(stream, near(board, macro, margin, margin, move.found))]
        axis = Y if overlap(board, macro, other, Y) < overlap(board, macro, other, X) else X
        side = 1 if board.centre[macro, axis] > board.centre[other, axis] else -1
    move.centre[_LEAD, axis] = board.centre[other, axis] + side * (board.half[other, axis] + board.half[macro, axis])


@leaf_kernel
def _swap(macros: Macros, board: Board, move: _Move, macro: int, stream: np.ndarray) -> int:
    """Change places with a macro near this one or near a connected one. Neighbours keep their joint extent."""
    anchor = macro if uniform(stream) < 0.5 else _connected(macros, board, macro, stream)
    margin = (board.half[macro, X] + board.half[macro, Y]) * 2 * uniform(stream)
    count = near(board, anchor, margin, margin, move.found)
    other = macro
    unlike = np.inf
    for _ in range(2):  # of two draws, the one nearer in size
        drawn = move.found[below(stream, count)]
        difference = abs(board.half[drawn, X] - board.half[macro, X]) + abs(board.half[drawn, Y] - board.half[macro, Y])
        if drawn != macro and drawn < len(board.stride) and difference < unlike:
            other = drawn
            unlike = difference
    if other == macro:
        return 0
    _enlist(board, move, _PARTNER, other)
    for axis in range(2):
        here = board.centre[macro, axis]
        there = board.centre[other, axis]
        edge = (board.half[other, axis] - board.half[macro, axis]) * (1 if there > here else -1) * below(stream, 2)
        move.centre[_LEAD, axis] = there + edge
        move.centre[_PARTNER, axis] = here + edge
    return 2


@leaf_kernel
def _cluster(macros: Macros, board: Board, move: _Move, macro: int, flips: bool, stream: np.ndarray) -> int:
    """Shift or mirror the macros around this one together."""
    side = board.half[macro, X] + board.half[macro, Y]
    margin_x = 2 * side * uniform(stream)
    margin_y = 2 * side * uniform(stream)
    axis = below(stream, 2)
    count = 0
    low = np.inf
    high = -np.inf
    for other in move.found[: near(board, macro, margin_x, margin_y, move.found)]:
        if (
            other < len(board.stride)
            and abs(board.centre[other, X] - board.centre[macro, X]) <= board.half[macro, X] + margin_x
            and abs(board.centre[other, Y] - board.centre[macro, Y]) <= board.half[macro, Y] + margin_y
        ):
            if count == _LARGEST_CLUSTER:
                return 0
            _enlist(board, move, count, other)
            low = min(low, board.centre[other, axis] - board.half[other, axis])
            high = max(high, board.centre[other, axis] + board.half[other, axis])
            count += 1
    mirrored = uniform(stream) < 0.5
    shift = 2 * board.stride[macro] * (2 * uniform(stream) - 1)
    for entry in range(count):
        centre = move.centre[entry, axis]
        move.centre[entry, axis] = low + high - centre if mirrored else centre + shift
        move.mirror[entry, axis] *= -1 if mirrored and flips and macros.may_mirror[move.macros[entry], axis] else 1
    return count


@leaf_kernel
def _attempt(macros: Macros, board: Board, move: _Move, count: int, allowance: float) -> bool:
    """Make the move if it costs no more than the allowance."""
    for entry in range(count):
        macro = move.macros[entry]
        move.member[macro] = True
        for axis in range(2):
            half = board.half[macro, axis]
            move.centre[entry, axis] = max(half, min(move.centre[entry, axis], macros.canvas[axis] - half))
    change = -_penalty(board, move, count)
    touched = 0
    _exchange(board, move, count)
    for macro in move.macros[:count]:
        for net in board.nets[board.first_net[macro] : board.first_net[macro + 1]]:
            if not move.net_seen[net]:
                length = length_of(macros, board, net)
                move.net_seen[net] = True
                move.nets[touched] = net
                move.length[touched] = length
                change += macros.weight[net] * (length - board.length[net])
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
            reindex(board, macro)
    return accepted


@leaf_kernel
def _exchange(board: Board, move: _Move, count: int) -> None:
    for entry in range(count):
        macro = move.macros[entry]
        for axis in range(2):
            board.centre[macro, axis], move.centre[entry, axis] = move.centre[entry, axis], board.centre[macro, axis]
            board.mirror[macro, axis], move.mirror[entry, axis] = move.mirror[entry, axis], board.mirror[macro, axis]


@leaf_kernel
def _penalty(board: Board, move: _Move, count: int) -> float:
    total = 0.0
    for entry in range(count):
        macro = move.macros[entry]
        for other in move.found[: near(board, macro, 0.0, 0.0, move.found)]:
            total += depth(board, macro, other) * (board.price[macro] + board.price[other]) * (not move.member[other])
        for other in move.macros[:entry]:
            total += depth(board, macro, other) * (board.price[macro] + board.price[other])
    return total
