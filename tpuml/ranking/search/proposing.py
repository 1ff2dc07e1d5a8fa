"""Which config to measure next: the one from which a Gaussian process expects the greatest improvement."""

from collections.abc import Callable, Iterable

import numpy as np
from scipy import special

from tpuml.ranking.search.gaussian import Points, Process
from tpuml.ranking.search.space import Space

Hints = Callable[[np.ndarray], np.ndarray]
"""For rows, columns of guesses at how good they are, in deviations."""
_MOST_SEEN = 200
"""The process sees so many measurements: the best, and an even share of the others."""
_FITTED_FROM = 5
_FITTED_EVERY = 3
_HINT_IMPORTANCE = 0.05
_LEAST_SPREAD = 0.7
_CROSSED = 6
_RANKED = 0.5
_SLOW = 70
"""The weight of a runtime's rank beside its size, and the percentile beyond which sizes do not count."""


class Proposer:
    """It proposes `first` in order, and then from a pool: `others`, and what lies near each best config so far."""

    def __init__(self, space: Space, hints: Hints, first: np.ndarray, others: np.ndarray) -> None:
        self._space = space
        self._hints = hints
        self._index: dict[bytes, int] = {}
        self._rows = first[:0]
        self._points: Points | None = None
        self._add(first)
        self._first = len(self._rows)
        self._add(others)
        self._runtimes: dict[int, float] = {}

    def ask(self) -> np.ndarray | None:
        """A row that has not been measured, if there is one."""
        if (index := next((own for own in range(self._first) if own not in self._runtimes), None)) is not None:
            return self._rows[index]
        order = np.array(sorted(self._runtimes, key=self._runtimes.__getitem__))
        if len(self._rows) < self._space.size:
            self._add(self._space.neighbours(self._rows[order[0]]))
            self._add(self._crossed(self._rows[order[:_CROSSED]]))
        if len(order) == len(self._rows):
            return None
        assert self._points
        values = _scores(np.array([self._runtimes[own] for own in order]))
        kept = thinned(len(order))
        seen = self._points.take(order[kept])
        values = values[kept] * max(_LEAST_SPREAD, seen.hints.mean(axis=1).std())
        if len(order) >= _FITTED_FROM and (len(order) < 2 * _FITTED_FROM or len(order) % _FITTED_EVERY == 0):
            self._process.fit(seen, values)
        expected = self._process.improvement(seen, values, self._points)
        expected[order] = -np.inf
        return self._rows[expected.argmax()]

    def tell(self, row: np.ndarray, runtime: float) -> None:
        """A failure is infinite."""
        self._runtimes[self._index[row.tobytes()]] = runtime

    def _crossed(self, best: np.ndarray) -> np.ndarray:
        """The best row, with all that sets another good one apart from the first row."""
        return best[:0] if self._space.listed is not None else np.where(best != self._rows[0], best, best[0])

    def _add(self, rows: Iterable[np.ndarray]) -> None:
        new = {key: row for row in rows if (key := row.tobytes()) not in self._index}
        if not new:
            return
        self._index |= {key: index for index, key in enumerate(new, len(self._rows))}
        added = np.array(list(new.values()))
        hints = self._hints(added).astype(np.float32)
        blocks = self._space.features(added) + [(column[:, None], _HINT_IMPORTANCE) for column in hints.T]
        points = Points(np.hstack([block for block, _ in blocks]), hints)
        if self._points is None:
            self._process = Process([block.shape[1] for block, _ in blocks], [own for _, own in blocks])
        else:
            points = Points(*map(np.concatenate, zip(self._points, points, strict=True)))
        self._points = points
        self._rows = np.concatenate([self._rows, added])


def _scores(runtimes: np.ndarray) -> np.ndarray:
    """Of runtimes in ascending order: standardised, and greatest for the fastest."""
    rank = (np.searchsorted(runtimes, runtimes, "left") + np.searchsorted(runtimes, runtimes, "right") + 1) / 2
    finite = runtimes[np.isfinite(runtimes)]
    clipped = np.minimum(runtimes, np.percentile(finite, _SLOW) if len(finite) else 0)
    by_rank = _standardised(special.ndtri(rank / (len(rank) + 1)))
    return -_standardised(_RANKED * by_rank + (1 - _RANKED) * _standardised(clipped))


def _standardised(values: np.ndarray) -> np.ndarray:
    return (values - values.mean()) / (values.std() or 1)


def thinned(count: int) -> np.ndarray:
    """Which of so many measurements, the best first, the process sees."""
    if count <= _MOST_SEEN:
        return np.arange(count)
    return np.r_[: _MOST_SEEN // 2, np.linspace(_MOST_SEEN // 2, count - 1, _MOST_SEEN // 2).astype(int)]
