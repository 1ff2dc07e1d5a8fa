"""What another device's measurements say about the configs of a space."""

import numpy as np

from tpuml.core.errors import InputError, listed
from tpuml.ranking.search import proposing
from tpuml.ranking.search.gaussian import Points, Process
from tpuml.ranking.search.space import Space, key
from tpuml.ranking.types import Measured


class Prior:
    """A config's speed there, in deviations from the mean. A Gaussian process guesses those that were not measured."""

    def __init__(self, space: Space, measured: Measured) -> None:
        known = {str(name).casefold(): parameter for parameter, name in enumerate(space.names)}
        shared = {known[name.casefold()]: own for name, own in measured.columns.items() if name.casefold() in known}
        extra = [name for name, own in measured.columns.items() if name.casefold() not in known and _varies(own)]
        if extra or not shared:
            raise InputError(
                f"has the columns {listed(extra or list(measured.columns))}, which are not among the parameters "
                f"{listed(space.names)}; remove them, or check the path"
            )
        self._parameters = list(shared)
        self._space = Space([space.names[own] for own in shared], [space.values[own] for own in shared])
        rows = np.array([space.indices(*own) for own in shared.items()], np.int32).T
        usable = (rows >= 0).all(axis=1)
        if not np.isfinite(measured.runtime[usable]).any():
            raise InputError("has no runtime of any config that is searched here; check the path")
        self._rows, group = np.unique(rows[usable], axis=0, return_inverse=True)
        speed = np.zeros(len(self._rows))
        np.maximum.at(speed, group.ravel(), 1 / measured.runtime[usable])
        self._speed = (speed - speed.mean()) / (speed.std() or 1)
        self._index = {row.tobytes(): index for index, row in enumerate(self._rows)}

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        rows = np.ascontiguousarray(rows[:, self._parameters])
        index = np.array([self._index.get(row.tobytes(), -1) for row in rows], int)
        speed = self._speed[index]
        if (index < 0).any():
            speed[index < 0] = self._guessed(rows[index < 0])
        return speed

    def best(self, base: np.ndarray, count: int) -> np.ndarray:
        """Its fastest configs, with the values of `base` for the parameters that it lacks."""
        fastest = self._rows[np.argsort(-self._speed)[:count]]
        rows = np.tile(base, (len(fastest), 1))
        rows[:, self._parameters] = fastest
        return rows

    def _guessed(self, rows: np.ndarray) -> np.ndarray:
        kept = np.argsort(-self._speed)[proposing.thinned(len(self._speed))]
        both = np.concatenate([self._rows[kept], rows])
        blocks = self._space.features(both)
        points = Points(np.hstack([block for block, _ in blocks]), np.zeros((len(both), 1), np.float32))
        process = Process([block.shape[1] for block, _ in blocks], [own for _, own in blocks])
        seen = points.take(np.arange(len(kept)))
        process.fit(seen, self._speed[kept])
        mean, deviation = process.predict(seen, self._speed[kept], points.take(np.arange(len(kept), len(both))))
        return mean + self._speed[kept].mean() - deviation


def _varies(values: list[object]) -> bool:
    return len(set(map(key, values))) > 1
