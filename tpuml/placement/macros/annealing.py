"""Annealing off the grid. Macros may overlap on the way, at a price that rises until none does."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from tpuml.core.errors import InputError
from tpuml.core.runtime import kernels
from tpuml.core.runtime.supervisor import Overdue, Supervisor
from tpuml.placement.macros import legaliser, moves
from tpuml.placement.macros.netlist import Layout, Macros, wirelength

_STAGES = 300
_CHAINS = 2
"""Without a time limit, so that the answer does not depend on the cores."""


@dataclass(frozen=True)
class Cooling:
    """Temperatures are in units of a typical macro's side times its nets' weight, depths in its own shorter sides."""

    hot: float = 2.0
    cold: float = 0.08
    deep: float = 6.0
    """The overlap that a macro is allowed at first. Its price rises while it has more, and falls while it has less."""
    shallow: float = 0.015
    finish: float = 0.08
    """The last share of the work, in which temperature and overlap are driven out."""


def default_moves(macros: Macros) -> int:
    return int(min(40_000 * len(macros.size), 1e7 + 12_000 * len(macros.size), 2.5e7))


def refine(
    macros: Macros, starts: Sequence[Layout], seed: int, supervisor: Supervisor, cooling: Cooling = Cooling()
) -> Layout:
    """The best layout annealed from these legal ones, which come best first. It is never worse than the first."""
    # The chains end early enough to be legalised, though they always get half of the time.
    watch, begun = supervisor.watch, supervisor.watch.seconds
    allowed = max(0.99 * supervisor.remaining - legaliser.seconds(len(macros.size)), supervisor.remaining / 2)
    if not len(macros.weight) or supervisor.stopped:
        return starts[0]
    chains = kernels.cores() if watch.limit else _CHAINS
    clock = (lambda: (watch.seconds - begun) / allowed) if watch.limit else None
    work = default_moves(macros)

    def chain(index: int) -> Layout:
        stream = kernels.streams(chains, seed)[index]
        try:
            return anneal(macros, starts[index % len(starts)], work, stream, cooling, clock, supervisor)
        except (Overdue, InputError):  # its macros could not be legalised, in time or at all
            return starts[0]

    return min([starts[0], *supervisor.run(chain, range(chains))], key=lambda layout: wirelength(macros, layout))


def anneal(
    macros: Macros,
    start: Layout,
    work: int,
    stream: np.ndarray,
    cooling: Cooling = Cooling(),
    clock: Callable[[], float] | None = None,
    supervisor: Supervisor | None = None,
    flips: bool = True,
) -> Layout:
    """One chain of `work` moves, or for as long as the clock, running from 0 to 1, allows. The result is legal."""
    count, side = len(macros.size), np.maximum(macros.size.min(axis=1), macros.canvas.max() * 1e-6)
    pull = np.bincount(macros.macro, macros.weight[macros.net], count)
    typical_pull = np.exp(np.log(pull[pull > 0]).mean())
    unit = typical_pull * np.exp(np.log(np.sqrt(macros.size.prod(axis=1)) + side / 100)[pull > 0].mean())
    least_price = 0.02 * np.maximum(pull, typical_pull)
    board = moves.board(macros, start, 10 * least_price)
    active = np.concatenate([np.arange(count), *[np.flatnonzero(pull)] * 3])
    flips, price = flips and bool(macros.offset.any()), board.price[:count]
    progress, stage, per_stage = 0.0, 0, max(count, work // _STAGES // (10 if clock else 1))
    while progress < 1 and not (supervisor and supervisor.interrupted):
        share, finishing = min(1, progress / (1 - cooling.finish)), max(0, 1 - (1 - progress) / cooling.finish)
        temperature = unit * cooling.hot * (cooling.cold / cooling.hot) ** share * 0.01**finishing
        allowed = side * cooling.deep * (cooling.shallow / cooling.deep) ** share * 1e-4**finishing
        moves.sweep(macros, board, active, per_stage, temperature, flips, stream)
        stage += 1
        before, progress = progress, clock() if clock else stage / _STAGES
        rate = np.exp(min(0.7, (progress - before) * (120 if finishing else 40)))
        price[:] = np.maximum(
            price * np.where(moves.depths(board) > allowed, rate, 1 if finishing else 1 / rate), least_price
        )
    corner, overdue = (board.centre - board.half)[:count], supervisor.overdue if supervisor else None
    return Layout(legaliser.legalise(macros.size, macros.canvas, macros.obstacles, corner, None, overdue), board.mirror)
