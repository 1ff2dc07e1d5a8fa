"""The loop: measure a config, let the search propose the next, and at the end check the winner."""

import math
import time
import warnings
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from itertools import chain
from typing import Any

import jax
import numpy as np

from tpuml.core.errors import InputError, option
from tpuml.core.io import files
from tpuml.core.io.progress import tracked
from tpuml.core.runtime import signals
from tpuml.core.runtime.clock import Stopwatch
from tpuml.core.store.model_file import ModelLike
from tpuml.core.values import several
from tpuml.ranking import minimising
from tpuml.ranking.model import trained
from tpuml.ranking.programs import advice, knobs, verdict
from tpuml.ranking.programs.calls import Call, Program
from tpuml.ranking.programs.timing import Timer
from tpuml.ranking.programs.tracing import Traced
from tpuml.ranking.programs.tuned import Config, Tuned, config_of, function_of
from tpuml.ranking.programs.variants import Variant
from tpuml.ranking.search.priors import Prior
from tpuml.ranking.search.proposing import Proposer
from tpuml.ranking.settings import BUDGET, PolicyName, check_search

_ROUNDS = 5
_RESOLUTION = 0.04
"""Times that differ by less than this share count as ties."""
_PATIENCE = 8
"""By default the search ends after so many CPU-seconds without a gain."""
_SEARCH_SHARE = 0.7
"""Of a time limit. The rest is for checking the winner."""
_MOST_TIMED = 1000
"""The budget under a time limit."""
_KEPT = "nothing was really faster, so the default is kept"


def tune(
    program: Program,
    *arguments: Any,
    kwargs: Mapping[str, Any] | None = None,
    choices: Mapping[str, Iterable[Any]] | None = None,
    budget: int | None = None,
    time_limit: float | None = None,
    policy: PolicyName = "learned",
    model: ModelLike | None = None,
    prior: files.Paths = (),
    changing: int | str | Sequence[int | str] = (),
    seed: int = 0,
    progress: bool = False,
) -> Tuned:
    """A stand-in for `jax.jit(function)`, under the fastest config that is found for it on this device.

    Ctrl-C ends the search; the best so far is then checked as usual, and marked `interrupted`.

    Args:
        program: A function, jitted or not; or `FILE.py:NAME`, where `NAME()` returns one and its example arguments.
        arguments: Examples of the function's arguments. They are left as they are.
        kwargs: The same for its keyword arguments.
        choices: Static keywords of the function, each with the values to try. The default is the function's own, or
            else the first.
        budget: The most configs to measure, before the winner is checked. By default 32, and fewer if 8 CPU-seconds
            bring no gain; or as many as the time limit allows.
        time_limit: Seconds, compilation included.
        policy: Whether the ranker and a Gaussian process propose the configs, or chance.
        model: A run, a model file or a trained model. By default, the shipped CPU ranker.
        prior: Measurements of the `choices` on other devices: tables with `runtime`, or Kernel Tuner's caches.
        changing: Positions, from 0, or keywords of the arguments that are new at every call. They keep their layout.
        seed: Seed of the search.
        progress: Show a progress bar.
    """
    check_search(budget, time_limit, policy, seed)
    watch = Stopwatch()
    values = _checked(choices or {}, kwargs or {})
    call = Call(program, arguments, kwargs, partial(knobs.defaults_of, values))
    effort = _Effort(budget, time_limit)
    held = call.owned_by(several(changing))
    if call.obstacle:
        warnings.warn(note := f"{call.name}: {call.obstacle}, so it runs as it is", stacklevel=2)
        config = Config(device=jax.devices()[0].device_kind, shapes={}, speedup=1.0, defaults=call.defaults)
        return Tuned(config, call.plain, report=[note]).timed(watch)
    traced = Traced(call, held | call.donated | advice.carried(call) | advice.on_host(call))
    space = knobs.Knobs(traced, values)
    priors = minimising.read_priors(space.space, prior)
    if not (effort.budget and space.space.size > 1):
        return Tuned(config_of(traced, verdict.Verdict()), call.plain, report=[_KEPT]).timed(watch)
    if policy == "learned":
        space.learn_from(trained.load(model))
    proposer = _proposer(space, priors, policy, effort.budget, seed)
    timer = Timer(call, seed)
    with signals.watched() as received:
        effort.received = received
        trials = _searched(space, proposer, timer, effort, progress)
        found = verdict.reached(timer, verdict.finalists(trials), effort.has_time, trials)
        report = [*_described(traced, found), *(f"{count} dropped: {why}" for why, count in timer.dropped.items())]
        if is_cut_short := effort.gave_up and len(trials) < sum(map(len, space.first_trials())):
            report.append(f"the search ended early, as each config takes long; {option('time_limit')} allows more")
        config = config_of(traced, found)
        function = function_of(call, config, timer.varied(found.variant))
        if effort.has_time():
            report += advice.advised(call, timer, function, found.variant, may_compile=not is_cut_short)
    return Tuned(config, function, trials, received.number != 0, report).timed(watch)


class _Effort:
    """Compiling is most of the work here, so unlike elsewhere its time counts."""

    def __init__(self, budget: int | None, time_limit: float | None) -> None:
        self.budget = budget if budget is not None else _MOST_TIMED if time_limit else BUDGET
        self.received = signals.Received()
        self.gave_up = False
        self._is_patient = budget is not None or time_limit is not None
        self._limit = time_limit or math.inf
        self._began = time.perf_counter()
        self._gained = time.process_time()
        self._asked: float | None = None
        self._trial_seconds = 0.0

    def gained(self) -> None:
        self._gained = time.process_time()

    def goes_on(self, may_give_up: bool) -> bool:
        """Whether to measure another config."""
        now = time.perf_counter()
        self._trial_seconds = now - (self._asked or now)
        self._asked = now
        self.gave_up = may_give_up and not self._is_patient and time.process_time() - self._gained > _PATIENCE
        return not self.gave_up and self.has_time(_SEARCH_SHARE, trials=1)

    def has_time(self, share: float = 1, trials: int = 3) -> bool:
        spent = time.perf_counter() - self._began
        return not self.received.number and spent + trials * self._trial_seconds < share * self._limit


def _checked(choices: Mapping[str, Iterable[Any]], keywords: Mapping[str, Any]) -> dict[str, list[Any]]:
    values = {name: several(own) for name, own in choices.items()}
    for name, own in values.items():
        if not own or name in keywords:
            raise InputError(f"the choice {name!r} has no values, or is also among {option('kwargs')}; list them once")
    return values


def _proposer(space: knobs.Knobs, priors: list[Prior], policy: PolicyName, budget: int, seed: int) -> Proposer:
    def hints(rows: np.ndarray) -> np.ndarray:
        return np.transpose([space.hints(rows) + prior(rows) for prior in priors] or [space.hints(rows)])

    if policy == "random":
        first = [*space.drawn(4 * budget, np.random.default_rng(seed))]
    else:
        first = [*(prior.best(space.default, 1)[0] for prior in priors), *chain(*space.first_trials())]
    proposer = Proposer(space.space, hints, np.array([space.default, *first]), space.space.neighbours(space.default))
    proposer.tell(space.default, 0)
    return proposer


def _searched(
    space: knobs.Knobs, proposer: Proposer, timer: Timer, effort: _Effort, progress: bool
) -> list[tuple[Variant, float]]:
    trials: list[tuple[Variant, float]] = []
    fewest = len(space.first_trials()[0])
    for done in tracked(range(effort.budget), "tuning", progress):
        if not effort.goes_on(may_give_up=done >= fewest) or (row := proposer.ask()) is None:
            break
        [timing] = timer.measure([space.variant(row)], _ROUNDS)
        ratio = timing.ratio if timing else math.inf
        if ratio < (1 - 2 * verdict.LEAST_GAIN) * min([1, *(own for _, own in trials)]):
            effort.gained()
        trials.append((space.variant(row), ratio))
        proposer.tell(row, np.round(np.log(ratio) / _RESOLUTION))
        timer.keep_only(verdict.finalists(trials))
    return trials


def _described(traced: Traced, found: verdict.Verdict) -> list[str]:
    """A line for each change, with how many times as slow the function is without it, where that was measured."""
    changes = found.variant.changes
    gains = {change: (len(part), gain) for part, gain in found.gains for change in part}
    if len(changes) == 1 and not traced.call.is_stateful:
        gains = {changes[0]: (1, found.speedup)}
    lines = []
    rest = found.speedup / math.prod(gain for _, gain in found.gains)
    if traced.call.is_stateful and all(own in gains for own in changes) and rest > 1 + verdict.LEAST_GAIN:
        lines.append(f"handing NNX's variables straight to the compiled program gives {rest:.3g} times")
    for kind, name in changes:
        value = getattr(found.variant, kind)[name]
        if kind == "layouts":
            value = ", ".join(f"{slot} layout {axes}" for slot, axes in value.items())
        line = f"{name} {traced.shapes.get(name, '')}: {value}" if kind in ("layouts", "forms") else f"{name}={value!r}"
        if (kind, name) in gains:
            count, gain = gains[kind, name]
            line += f" gives {gain:.3g} times" + f", with the other {kind}" * (count > 1)
        lines.append(line)
    return lines or [_KEPT]
