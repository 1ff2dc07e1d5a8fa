"""From a search's measurements to a variant that is really faster, and what each of its changes gives."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from tpuml.ranking.programs.timing import CAREFUL_ROUNDS, Timer, Timing
from tpuml.ranking.programs.variants import KINDS, Variant

LEAST_GAIN = 0.05
"""Identical programs differ by a few percent, by where their buffers happen to lie."""
_FINALISTS = 3
_STRIKING = 0.7
_TIE = 1.02
_CLEAR = 0.85
"""A ratio nearer to 1 is timed twice."""
_DEVIATIONS = 2.5
"""A winner has won this much more of the rounds than chance would give it."""
_MOST_PARTS = 6
"""A variant with more changes is taken apart by their kinds."""

Trials = Sequence[tuple[Variant, float]]
"""Each with its time over the plain function's."""


class Verdict(NamedTuple):
    variant: Variant = Variant()
    speedup: float = 1.0
    unmoved_speedup: float = 1.0
    """Without its layouts of inputs."""
    gains: Sequence[tuple[list[tuple[str, str]], float]] = ()
    """Some of its changes, and how many times as slow it is without them."""


def finalists(trials: Trials) -> list[Variant]:
    best = sorted(trials, key=lambda trial: trial[1])[:_FINALISTS]
    return [variant for variant, ratio in best if ratio < 1 - LEAST_GAIN / 2]


def reached(timer: Timer, variants: Sequence[Variant], has_time: Callable[[], bool], trials: Trials = ()) -> Verdict:
    """The best of a search is lucky, so the best few are timed again; and then the best of those, alone.

    A gain in fresh memory shrinks once compiling has filled the heap. So one that was striking need only remain.
    """
    again = list(map(_ratio, timer.measure(variants))) if variants else []
    near = [own for own, found in zip(variants, again, strict=True) if found <= _TIE * min(again) and found < 1]
    striking = [variant for variant, ratio in trials if ratio < _STRIKING and variant in variants]
    if not (near or striking):
        return Verdict()
    first = min(near or striking, key=lambda own: len(own.changes))
    winner, gains = _pruned(timer, first, has_time)
    speedup = _confirmed(timer, winner, was_striking=first in striking)
    if speedup == 1:
        return Verdict()
    unmoved = winner.without(winner.moved_inputs)
    if unmoved.changes == winner.changes:
        return Verdict(winner, speedup, speedup, gains)
    return Verdict(winner, speedup, _confirmed(timer, unmoved) if unmoved.changes and has_time() else 1.0, gains)


def _confirmed(timer: Timer, variant: Variant, was_striking: bool = False) -> float:
    """Its speed-up, or 1 if that is in doubt."""
    [last] = timer.measure([variant], CAREFUL_ROUNDS)
    if last and _CLEAR < last.ratio < 1:
        [again] = timer.measure([variant], CAREFUL_ROUNDS)
        last = again and Timing(np.concatenate([last.ratios, again.ratios]))
    if not last:
        return 1.0
    rounds = len(last.ratios)
    is_sure = last.ratio < 1 - LEAST_GAIN and np.sum(last.ratios < 1) >= (rounds + _DEVIATIONS * rounds**0.5) / 2
    return 1 / last.ratio if is_sure or (was_striking and last.ratio < 1 / _TIE) else 1.0


def _pruned(
    timer: Timer, winner: Variant, has_time: Callable[[], bool]
) -> tuple[Variant, list[tuple[list[tuple[str, str]], float]]]:
    """Each change is left out in turn, and stays out if it gives nothing. An NNX call can be faster without any."""
    parts = [[change] for change in winner.changes]
    if len(parts) > _MOST_PARTS:
        parts = [own for kind in KINDS if (own := [change for change in winner.changes if change[0] == kind])]
    gains = []
    for part in reversed(parts):
        rest = winner.without(part)
        if not ((rest.changes or timer.call.is_stateful) and has_time()):
            break
        whole, partial = map(_ratio, timer.measure([winner, rest]))
        if partial <= _TIE * whole:
            winner = rest
        else:
            gains.append((part, partial / whole))
        timer.keep_only([winner])
    return winner, gains


def _ratio(timing: Timing | None) -> float:
    return timing.ratio if timing else np.inf
