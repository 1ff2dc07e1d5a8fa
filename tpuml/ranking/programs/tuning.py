"""The loop: measure a few configs, fit the ranker, rank thousands, measure the best, and check the winner."""

import warnings
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any, get_args

import numpy as np

from tpuml.core.errors import InputError
from tpuml.core.io import files
from tpuml.core.io.progress import tracked
from tpuml.core.runtime import signals
from tpuml.core.runtime.clock import Stopwatch, start_up
from tpuml.core.settings import check_naturals
from tpuml.core.store.model_file import Model, ModelLike
from tpuml.core.values import several
from tpuml.ranking.model import trained
from tpuml.ranking.programs import space
from tpuml.ranking.programs.timing import Timer
from tpuml.ranking.programs.tracing import Traced
from tpuml.ranking.programs.tuned import Config, Tuned, tuned_by
from tpuml.ranking.settings import BUDGET, PolicyName

_POOL = 2000
_PER_ROUND = 4
_LEAST_GAIN = 0.05
"""Identical programs differ by a few percent, by where their buffers happen to lie."""
_CHECKING_ROUNDS = 21
_LEAST_SHARE_WON = 0.8


def tune(
    program: files.PathLike | Callable[..., Any],
    *arguments: Any,
    budget: int = BUDGET,
    policy: PolicyName = "learned",
    model: ModelLike | None = None,
    changing: int | Sequence[int] = (),
    seed: int = 0,
    progress: bool = False,
) -> Tuned:
    """The function under the fastest layouts that are found for it on this device.

    Ctrl-C ends the search after its round; the best so far is then checked as usual, and marked `interrupted`.

    Args:
        program: A function, or `FILE.py:NAME`, where `NAME()` returns one and its example arguments.
        arguments: Examples of the function's arguments.
        budget: The most configs to measure, before the winner is checked.
        policy: Whether the ranker proposes them, or chance.
        model: A run, a model file or a trained model. By default, the shipped CPU ranker.
        changing: Positions, from 0, of the arguments that are new at every call. They keep their layout, as laying an
            input out anew costs a copy.
        seed: Seed of the search.
        progress: Show a progress bar.
    """
    check_naturals(budget=budget, seed=seed)
    if policy not in get_args(PolicyName):
        raise InputError(f"there is no policy {policy!r}; choose from {', '.join(get_args(PolicyName))}")
    watch = Stopwatch()
    changing = several(changing)
    traced = Traced(program, arguments, changing) if callable(program) else Traced.load(program, changing)
    try:
        pool = space.draw(traced.graph.configs, min(space.MOST_CONFIGS, max(_POOL, budget + 1)), seed)
    except space.NothingToChoose:
        return tuned_by(traced, Config(traced.device, traced.shapes, {}, 1.0)).timed(watch)
    search = _Search(traced, pool, seed)
    if policy == "learned":
        search.learn_from(trained.load(model))
    with signals.watched() as received:
        for done in tracked(range(0, min(budget, len(pool) - 1), _PER_ROUND), "tuning", progress):
            if received.number:
                break
            search.round(min(_PER_ROUND, budget - done))
        choice, speedup = search.checked_winner()
    trials = [
        (traced.layouts(np.frombuffer(key, np.uint8)), ratio) for key, ratio in islice(search.ratios.items(), 1, None)
    ]
    config = Config(traced.device, traced.shapes, traced.layouts(choice), speedup)  # type: ignore[arg-type]
    return replace(tuned_by(traced, config, trials), interrupted=received.number != 0).timed(watch)


class _Search:
    def __init__(self, traced: Traced, pool: np.ndarray, seed: int) -> None:
        self._traced = traced
        self._pool = pool
        self._timer = Timer(traced, seed)
        self._proposer: Any = None
        self.ratios = {pool[0].tobytes(): 1.0}
        """Each measured config's time over the default's; infinite if it failed."""

    def learn_from(self, model: Model) -> None:
        with start_up():
            from tpuml.ranking.programs.proposing import Proposer
        if message := trained.device_mismatch(model, self._traced.device):
            warnings.warn(message, stacklevel=3)
        self._proposer = Proposer(self._traced.graph, model, self._pool)

    def _measured(self) -> tuple[np.ndarray, np.ndarray]:
        choice = np.frombuffer(b"".join(self.ratios), np.uint8)
        ratio = np.array(list(self.ratios.values()))
        return choice.reshape(len(ratio), -1), ratio

    def _new(self, configs: Iterable[np.ndarray], count: int) -> list[np.ndarray]:
        found: list[np.ndarray] = []
        for choice in configs:
            if len(found) < count and choice.tobytes() not in self.ratios:
                self.ratios[choice.tobytes()] = np.inf
                found.append(choice)
        return found

    def round(self, count: int) -> None:
        """Half are the ranker's favourites. The rest are random, which tells it about many choices at once."""
        chosen = []
        if self._proposer:
            choice, ratio = self._measured()
            if len(ratio) > 1:
                self._proposer.fit(choice, np.minimum(ratio, 1e3))
            chosen = self._new(self._proposer.ranked(choice[ratio.argmin()]), -(-count // 2))
        chosen += self._new(self._pool, count - len(chosen))
        for choice, timing in zip(chosen, self._timer.measure(list(map(self._traced.layouts, chosen))), strict=True):
            self.ratios[choice.tobytes()] = timing.ratio if timing else np.inf

    def checked_winner(self) -> tuple[np.ndarray, float]:
        """The best of a search is lucky, so the best few are timed again; and then the best of those, alone."""
        choice, ratio = self._measured()
        finalists = [choice[index] for index in np.argsort(ratio)[:3] if ratio[index] < 1 - _LEAST_GAIN / 2]
        timings = self._timer.measure(list(map(self._traced.layouts, finalists))) if finalists else []
        again = [timing.ratio if timing else np.inf for timing in timings]
        near = [own for own, found in zip(finalists, again, strict=True) if found <= 1.02 * min(again) < 1]
        if near:
            winner = min(near, key=np.count_nonzero)
            [last] = self._timer.measure([self._traced.layouts(winner)], _CHECKING_ROUNDS)
            if last and last.ratio < 1 - _LEAST_GAIN and np.mean(last.ratios < 1) >= _LEAST_SHARE_WON:
                return winner, 1 / last.ratio
        return self._pool[0], 1.0
