"""Finding the fastest config of anything that can be measured."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tpuml.core.errors import InputError, located, option
from tpuml.core.io import files
from tpuml.core.io.progress import tracked
from tpuml.core.results import Result
from tpuml.core.runtime import signals
from tpuml.core.runtime.clock import Stopwatch
from tpuml.core.values import several
from tpuml.ranking.formats import measured as tables
from tpuml.ranking.search.priors import Prior
from tpuml.ranking.search.proposing import Proposer
from tpuml.ranking.search.space import Candidates, Space, key
from tpuml.ranking.settings import MEASUREMENTS, PolicyName, check_search
from tpuml.ranking.types import Measured

_POOL = 20_000
_AT_RANDOM = 6
"""Measurements before the model has a say, if there is no prior."""
_UNALIGNED_ODDS = 0.05
_UNALIGNED_HINT = -0.5
"""For each size that is no power of two: the factor on the odds of being among those, and the guess at its cost."""
_BEST_OF_PRIOR = 200


@dataclass(frozen=True, eq=False, repr=False)
class Minimum(Result):
    """The fastest config that was measured. A notebook shows the search's measurements."""

    best: dict[str, Any]
    runtime: float
    trials: Sequence[tuple[dict[str, Any], float]]
    """Each config that was measured, in order, with its runtime."""
    interrupted: bool = False
    """Whether a signal ended the search."""

    @property
    def measurements(self) -> int:
        """How many configs were measured."""
        return len(self.trials)

    def _headline(self) -> dict[str, Any]:
        return {"best": self.best, "runtime": self.runtime, "measurements": self.measurements}

    def _picture(self) -> Any:
        from tpuml.ranking.plotting import plot_timings

        ratios = [runtime / (self.runtime or 1) for _, runtime in self.trials]
        return plot_timings(ratios, 1, f"runtime {self.runtime:.4g}", unit="best")

    def save(self, path: files.PathLike) -> None:
        """Write the measurements, as a `prior` for another search.

        Args:
            path: A `.csv` or `.tsv` file.
        """
        names = dict.fromkeys(name for config, _ in self.trials for name in config)
        columns = {name: [config.get(name, "") for config, _ in self.trials] for name in names}
        tables.write(Measured(columns, np.array([runtime for _, runtime in self.trials])), path)


def minimise(
    measure: Callable[[dict[str, Any]], float],
    candidates: Candidates,
    *,
    budget: int = MEASUREMENTS,
    time_limit: float | None = None,
    prior: files.Paths = (),
    policy: PolicyName = "learned",
    seed: int = 0,
    progress: bool = False,
) -> Minimum:
    """The fastest config that a few measurements find. None is measured twice. Ctrl-C ends the search.

    Args:
        measure: Gives a config's runtime, or `inf` if it failed.
        candidates: A list of configs, each a dict; or a dict of each parameter's values, for all their combinations.
        budget: The most configs to measure.
        time_limit: Seconds after which no further measurement starts.
        prior: Measurements of these parameters on other devices: tables with `runtime`, or Kernel Tuner's caches.
        policy: Whether a Gaussian process proposes the configs, or chance.
        seed: Seed of the search.
        progress: Show a progress bar.
    """
    check_search(budget, time_limit, policy, seed)
    if not budget:
        raise InputError(f"{option('budget')} is 0; give at least 1")
    watch = Stopwatch(time_limit)
    space = Space.of(candidates)
    proposer = _proposer(space, read_priors(space, prior), budget, policy, np.random.default_rng(seed))
    trials: list[tuple[dict[str, Any], float]] = []
    with signals.watched() as received:
        for _ in tracked(range(min(budget, space.size)), "measuring", progress):
            if (trials and (received.number or watch.used >= 1)) or (row := proposer.ask()) is None:
                break
            trials.append((space.config(row), _checked(measure(space.config(row)), space.config(row))))
            proposer.tell(row, trials[-1][1])
    best, runtime = min(trials, key=lambda trial: trial[1])
    if runtime == math.inf:
        raise InputError(f"all {len(trials)} configs that were measured failed; give a larger {option('budget')}")
    return Minimum(best, runtime, trials, interrupted=received.number != 0).timed(watch)


def read_priors(space: Space, paths: files.Paths) -> list[Prior]:
    priors = []
    for path in several(paths):
        with located(path):
            priors.append(Prior(space, tables.read(path)))
    return priors


def replayed(measured: Measured) -> tuple[Callable[[dict[str, Any]], float], list[dict[str, Any]]]:
    """A table as `measure` and `candidates`. A config that it has several times takes their median."""
    runtimes: dict[tuple[Any, ...], list[float]] = {}
    configs = [dict(zip(measured.columns, own, strict=True)) for own in zip(*measured.columns.values(), strict=True)]
    for config, runtime in zip(configs, measured.runtime.tolist(), strict=True):
        runtimes.setdefault(tuple(map(key, config.values())), []).append(runtime)
    return lambda config: float(np.median(runtimes[tuple(map(key, config.values()))])), configs


def _proposer(
    space: Space, priors: list[Prior], budget: int, policy: PolicyName, random: np.random.Generator
) -> Proposer:
    pool = space.sample(max(_POOL, 2 * budget), random)

    def hints(rows: np.ndarray) -> np.ndarray:
        return np.transpose([prior(rows) for prior in priors] or [_UNALIGNED_HINT * space.unaligned(rows)])

    if policy == "random":
        return Proposer(space, hints, pool[:budget], pool[:0])
    if not priors:
        luck = random.gumbel(size=len(pool)) + math.log(_UNALIGNED_ODDS) * space.unaligned(pool)
        return Proposer(space, hints, pool[np.argsort(-luck)[:_AT_RANDOM]], pool)
    if len(pool) < space.size:
        pool = np.concatenate([pool, *(space.allowed(prior.best(pool[0], _BEST_OF_PRIOR)) for prior in priors)])
    return Proposer(space, hints, pool[[hints(pool).mean(axis=1).argmax()]], pool)


def _checked(runtime: Any, config: dict[str, Any]) -> float:
    try:
        number = float(runtime)
    except (TypeError, ValueError):
        raise InputError(f"{option('measure')} gave {runtime!r} for {config}; return a runtime, or inf") from None
    return math.inf if math.isnan(number) else number
