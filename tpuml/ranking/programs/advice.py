"""What a user could change about a call, since `tune` may not: donating an argument, or keeping one on the device."""

import os
import warnings
from collections import Counter
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from tpuml.core.runtime import platforms, process
from tpuml.core.runtime.clock import start_up
from tpuml.ranking.programs.calls import Call
from tpuml.ranking.programs.timing import Contender, Timer
from tpuml.ranking.programs.variants import Variant, Varied

_LEAST_BYTES = 2**16
_LEAST_SPEEDUP = 1.1
_LEAST_SYSTEM_SHARE = 0.35
_WATCHED_SECONDS = 0.2
_SHORTEST_SECONDS = 1e-3
"""The system's part of a shorter call is that of waking threads."""


def carried(call: Call) -> set[int]:
    """The inputs of those arguments that have their like among the outputs, as weights and caches that are updated."""
    kinds = [(aval.shape, aval.dtype) for aval in call.jaxpr.in_avals]
    left = Counter((aval.shape, aval.dtype) for aval in call.jaxpr.out_avals)
    found: set[int] = set()
    for owner in dict.fromkeys(call.owners):
        own = call.owned_by([owner])
        if (needed := Counter(kinds[index] for index in own)) <= left:
            left -= needed
            found |= own
    return found


def on_host(call: Call) -> set[int]:
    return {index for index, leaf in enumerate(call.examples) if isinstance(leaf, np.ndarray)}


def advised(call: Call, timer: Timer, base: Callable[..., Any], winner: Variant, may_compile: bool) -> list[str]:
    """Each piece is timed against the base, which is the function under the winner, and given only if it gains."""
    found = []
    tried = []
    if _bytes(call, copied := on_host(call)) >= _LEAST_BYTES:
        leaves = [jax.device_put(leaf) if index in copied else leaf for index, leaf in enumerate(call.examples)]
        words = f"NumPy arrays are copied at every call: passing `jax.device_put` of {_named(call, copied)}"
        tried.append((words, Contender(base, leaves, call.donated), call.donated))
    spare = carried(call) - call.donated - copied
    is_worth_donating = _bytes(call, spare) >= _LEAST_BYTES
    if is_worth_donating and not may_compile:
        found.append(f"donating {_named(call, spare)} to `jax.jit` may help, and was not timed")
    elif is_worth_donating:
        donating = Varied(call, winner, donated=spare)
        contender = Contender(donating, call.examples, donating.donated)
        tried.append((f"donating {_named(call, spare)} to `jax.jit`", contender, donating.donated))
    for words, contender, fresh in tried:
        with start_up(), warnings.catch_warnings(action="ignore"):  # not all that is donated may be usable
            timer.outputs(contender)
        speedup = 1 / np.median(timer.compare(Contender(base, call.examples, fresh), [contender]))
        if speedup >= _LEAST_SPEEDUP:
            found.append(f"{words} would make it {speedup:.3g} times as fast")
    if not platforms.on_accelerator() and (share := _system_share(timer, base, call)) >= _LEAST_SYSTEM_SHARE:
        found.append(f"{share:.0%} of its time goes to getting fresh memory, which `tpuml.configure_process` may save")
    return found


def _system_share(timer: Timer, function: Callable[..., Any], call: Call) -> float:
    """glibc hands large blocks back to the system after each call, and their pages are then faulted in again."""
    if process.STATE.configured or call.donated or call.jaxpr.effects or timer.seconds < _SHORTEST_SECONDS:
        return 0
    before = os.times()
    while (spent := np.subtract(os.times()[:2], before[:2])).sum() < _WATCHED_SECONDS:
        timer.outputs(Contender(function, call.examples, ()))
    return spent[1] / spent.sum()


def _bytes(call: Call, inputs: set[int]) -> int:
    return sum(getattr(call.examples[index], "nbytes", 0) for index in inputs)


def _named(call: Call, inputs: set[int]) -> str:
    owners = dict.fromkeys(repr(call.owners[index]) for index in sorted(inputs))
    return f"argument{'s' * (len(owners) > 1)} {' and '.join(owners)}"
