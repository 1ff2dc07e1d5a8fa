"""From a search's measurements to a variant that is really faster, and what each of its changes gives."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from tpuml.ranking.programs.timing import CAREFUL_ROUNDS, Timer, Timing
from tpuml.ranking.programs.variants import KINDS, Variant

LEAST_GAIN = 0.05
"""Identical programs differ by a few percent, by where their buffers happen to lie."""
FINALISTS = 3
_TIE = 1.02
_CLEAR = 0.85
"""A ratio nearer to 1 is timed twice."""
_LEAST_SHARE_WON = 0.8
_MOST_PARTS = 6
"""A variant with more changes is taken apart by their kinds."""


class Verdict(NamedTuple):
    variant: Variant = Variant()
    speedup: float = 1.0
    unmoved_speedup: float = 1.0
    """Without its layouts of inputs."""
    gains: Sequence[tuple[list[tuple[str, str]], float]] = ()
    """Some of its changes, and how many times as slow it is without them."""


def reached(timer: Timer, finalists: Sequence[Variant], has_time: Callable[[], bool]) -> Verdict:
    """The best of a search is lucky, so the best few are timed again; and then the best of those, alone."""
    again = list(map(_ratio, timer.measure(finalists))) if finalists else []
    near = [own for own, found in zip(finalists, again, strict=True) if found <= _TIE * min(again) and found < 1]
    if not near:
        return Verdict()
    winner, gains = _pruned(timer, min(near, key=lambda own: len(own.changes)), has_time)
    speedup = confirmed(timer, winner)
    if speedup == 1:
        return Verdict()
    unmoved = winner.without(winner.moved_inputs)
    if unmoved.changes == winner.changes:
        return Verdict(winner, speedup, speedup, gains)
    return Verdict(winner, speedup, confirmed(timer, unmoved) if unmoved.changes and has_time() else 1.0, gains)


def confirmed(timer: Timer, variant: Variant) -> float:
    """Its speed-up, or 1 if that is in doubt."""
    [last] = timer.measure([variant], CAREFUL_ROUNDS)
    if last and _CLEAR < last.ratio < 1:
        [again] = timer.measure([variant], CAREFUL_ROUNDS)
        last = again and Timing(np.concatenate([last.ratios, again.ratios]))
    is_sure = last and last.ratio < 1 - LEAST_GAIN and np.mean(last.ratios < 1) >= _LEAST_SHARE_WON
    return 1 / _ratio(last) if is_sure else 1.0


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
