"""Annealing off the grid. Macros may overlap on the way, at a price that rises until none does."""

from collections.abc import Sequence

import numpy as np

from tpuml.core.errors import InputError
from tpuml.core.runtime import kernels
from tpuml.core.runtime.process import cores
from tpuml.core.runtime.supervisor import Budget, Overdue, Supervisor
from tpuml.placement.macros import legaliser, moves, turning
from tpuml.placement.macros.board import depths, new_board
from tpuml.placement.macros.netlist import Layout, Macros, as_laid, wirelength

_STAGES = 300
_CHAINS = 2
"""Without a time limit, so that the answer does not depend on the cores."""


_HOT = 2.0
_COLD = 0.08
"""Temperatures, in units of a typical macro's side times its nets' weight."""
_DEEP = 6.0
_SHALLOW = 0.015
"""The overlap that a macro is allowed at first and at last, in its own shorter sides. Its price rises while it has
more, and falls while it has less."""
_TURNS = 8
"""Tries a stage, of each macro that may turn."""
_FINISH = 0.08
"""The last share of the work, in which temperature and overlap are driven out."""
_MOVES_PER_SECOND = 2e6
_MOVES_TO_REARRANGE = 20_000
"""Of each macro. With fewer, full heat loses more of a good start than it finds."""
_LEAST_HEAT = 0.2
_ROOMY = 0.7
"""Of the canvas. In a fuller one, legalising undoes much of a plan."""


def default_moves(macros: Macros) -> int:
    return int(min(40_000 * len(macros.size), 1e7 + 12_000 * len(macros.size), 2.5e7))


def refine(
    macros: Macros,
    starts: Sequence[Layout],
    seed: int,
    supervisor: Supervisor,
    may_turn: np.ndarray | bool = False,
    is_planned: bool = False,
) -> Layout:
    """The best layout annealed from these legal ones, which come best first. It is never worse than the first.

    Planned starts are well arranged as a whole, so with few moves they are heated less.
    """
    if not len(macros.weight) or supervisor.stopped:
        return starts[0]
    limit = supervisor.watch.limit
    # The chains end early enough to be legalised, though they always get half of the time.
    allowed = max(0.99 * supervisor.remaining - legaliser.seconds(len(macros.size)), supervisor.remaining / 2)
    until = supervisor.watch.used + allowed / limit if limit else 1
    chains = cores() if limit else _CHAINS
    work = default_moves(macros)
    each = (allowed * _MOVES_PER_SECOND if limit else work) / len(macros.size)
    is_roomy = macros.size.prod(axis=1).sum() < _ROOMY * macros.canvas.prod()
    heat = float(np.clip(each / _MOVES_TO_REARRANGE, _LEAST_HEAT, 1)) if is_planned and is_roomy else 1

    def chain(index: int) -> Layout:
        stream = kernels.streams(chains, seed)[index]
        try:
            start = starts[index % len(starts)]
            return anneal(macros, start, work, stream, supervisor, until, may_turn=may_turn, heat=heat)
        except (Overdue, InputError):  # its macros could not be legalised, in time or at all
            return starts[0]

    return min([starts[0], *supervisor.run(chain, range(chains))], key=lambda layout: wirelength(macros, layout))


def anneal(
    macros: Macros,
    start: Layout,
    work: int,
    stream: np.ndarray,
    supervisor: Supervisor | None = None,
    until: float = 1,
    flips: bool = True,
    may_turn: np.ndarray | bool = False,
    heat: float = 1,
) -> Layout:
    """One chain of `work` moves, or with a time limit, until that share of it has passed. The result is legal.

    `heat` scales the first temperature and overlap.
    """
    supervisor = supervisor or Supervisor()
    count = len(macros.size)
    side = np.maximum(macros.size.min(axis=1), macros.canvas.max() * 1e-6)
    pull = np.bincount(macros.macro, macros.weight[macros.net], count)
    typical_pull = np.exp(np.log(pull[pull > 0]).mean())
    unit = typical_pull * np.exp(np.log(np.sqrt(macros.size.prod(axis=1)) + side / 100)[pull > 0].mean())
    least_price = 0.02 * np.maximum(pull, typical_pull)
    board = new_board(macros, start, 10 * least_price)
    laid = macros._replace(offset=macros.offset.copy())
    turned = np.zeros(count, bool)
    turning_tries = np.tile(np.flatnonzero(may_turn & np.all(macros.size[:, ::-1] <= macros.canvas, axis=1)), _TURNS)
    active = np.concatenate([np.arange(count), *[np.flatnonzero(pull)] * 3])
    flips = flips and bool(macros.offset.any())
    price = board.price[:count]
    budget = Budget(supervisor, _STAGES, until)
    per_stage = max(count, work // _STAGES // (10 if budget.is_timed else 1))
    while budget.remains:
        progress = budget.progress
        share = min(1, progress / (1 - _FINISH))
        finishing = max(0, 1 - (1 - progress) / _FINISH)
        temperature = unit * heat * _HOT * (_COLD / (heat * _HOT)) ** share * 0.01**finishing
        allowed = side * heat * _DEEP * (_SHALLOW / (heat * _DEEP)) ** share * 1e-4**finishing
        moves.sweep(laid, board, active, per_stage, temperature, flips, stream)
        if len(turning_tries):
            turning.sweep(laid, board, turned, turning_tries, temperature, stream)
        budget.advance()
        rate = np.exp(min(0.7, (budget.progress - progress) * (120 if finishing else 40)))
        factor = np.where(depths(board) > allowed, rate, 1 if finishing else 1 / rate)
        price[:] = np.maximum(price * factor, least_price)
    layout = Layout((board.centre - board.half)[:count], board.mirror, turned)
    size = as_laid(macros, layout).size
    legal = legaliser.legalise(size, macros.canvas, macros.obstacles, layout.corner, overdue=supervisor.overdue)
    return layout._replace(corner=legal)
