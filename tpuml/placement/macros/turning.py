"""The annealer's move that turns a macro. It changes the macro's shape and pins, so it is tried between sweeps."""

import numpy as np

from tpuml.core.runtime.kernels import below, kernel, leaf_kernel, uniform
from tpuml.placement.macros.board import Board, depth, length_of, near, reindex
from tpuml.placement.macros.netlist import Macros
from tpuml.placement.types import X, Y


@kernel
def sweep(
    macros: Macros, board: Board, turned: np.ndarray, tried: np.ndarray, temperature: float, stream: np.ndarray
) -> None:
    """Try to turn each of these macros, about its centre or so that an edge stays. This changes `macros.offset`."""
    found = np.empty(len(board.centre), np.int64)
    for macro in tried:
        before = _cost(macros, board, macro, found)
        centre = board.centre[macro].copy()
        mirror = board.mirror[macro].copy()
        _turn(macros, board, macro)
        for axis in range(2):
            half = board.half[macro, axis]
            wanted = centre[axis] + (below(stream, 3) - 1) * (half - board.half[macro, 1 - axis])
            board.centre[macro, axis] = max(half, min(wanted, macros.canvas[axis] - half))
            board.mirror[macro, axis] = 2 * below(stream, 2) - 1
        if _cost(macros, board, macro, found) - before <= -temperature * np.log(1 - uniform(stream)):
            turned[macro] = not turned[macro]
            reindex(board, macro)
        else:
            _turn(macros, board, macro)
            board.centre[macro] = centre
            board.mirror[macro] = mirror
            _cost(macros, board, macro, found)


@leaf_kernel
def _turn(macros: Macros, board: Board, macro: int) -> None:
    board.half[macro, X], board.half[macro, Y] = board.half[macro, Y], board.half[macro, X]
    for net in board.nets[board.first_net[macro] : board.first_net[macro + 1]]:
        for pin in range(macros.first[net], macros.first[net + 1]):
            if macros.macro[pin] == macro:
                macros.offset[pin, X], macros.offset[pin, Y] = macros.offset[pin, Y], macros.offset[pin, X]


@leaf_kernel
def _cost(macros: Macros, board: Board, macro: int, found: np.ndarray) -> float:
    """Of its nets, whose lengths it notes on the board, and of its overlaps."""
    total = 0.0
    for net in board.nets[board.first_net[macro] : board.first_net[macro + 1]]:
        board.length[net] = length_of(macros, board, net)
        total += macros.weight[net] * board.length[net]
    for other in found[: near(board, macro, 0.0, 0.0, found)]:
        total += depth(board, macro, other) * (board.price[macro] + board.price[other]) * (other != macro)
    return total
