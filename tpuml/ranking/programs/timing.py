"""Timing layout configs against the default, in shuffled, interleaved rounds."""

import math
import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from tpuml.core.runtime.clock import start_up
from tpuml.ranking.programs.tracing import Layouts, Traced, lay_out

ROUNDS = 9
_SAMPLE_SECONDS = 0.002
"""A short program is called so often that one sample takes this long."""


class Timing(NamedTuple):
    ratios: np.ndarray
    """In each round, the config's time over the default's."""
    bytes_accessed: float
    """XLA's own estimate."""

    @property
    def ratio(self) -> float:
        return float(np.median(self.ratios))

    @property
    def noise(self) -> float:
        """The standard error of `ratio`, as a share of it."""
        return float(1.86 * np.median(abs(self.ratios / self.ratio - 1)) / math.sqrt(len(self.ratios)))


class Timer:
    """On a CPU the clock is this process's CPU time, which other load disturbs least; elsewhere it is wall time."""

    def __init__(self, traced: Traced, seed: int) -> None:
        self._traced = traced
        self._random = np.random.default_rng(seed)
        self._clock = time.process_time if jax.default_backend() == "cpu" else time.perf_counter
        with start_up():
            self._default = traced.compile({}).compiled
        self._expected = self._default(*traced.leaves)
        self._calls = 1
        seconds = min(self._sample(lambda: self._default(*traced.leaves)) for _ in range(3))
        self._calls = math.ceil(_SAMPLE_SECONDS / max(seconds, 1e-6))
        self.seconds = float(np.median([self._sample(lambda: self._default(*traced.leaves)) for _ in range(ROUNDS)]))
        """Of one call of the default."""

    def measure(self, configs: Sequence[Layouts], rounds: int = ROUNDS) -> list[Timing | None]:
        """None for a config that does not compile, or whose outputs are not the default's."""
        inputs: dict[tuple[int, str], jax.Array] = {}
        prepared = [self._prepare(layouts, inputs) for layouts in configs]
        calls = [lambda: self._default(*self._traced.leaves), *(own[0] for own in prepared if own)]
        seconds = np.zeros((len(calls), rounds))
        for round_ in range(rounds):
            for index in self._random.permutation(len(calls)):
                seconds[index, round_] = self._sample(calls[index])
        # The machine's speed drifts. All of a round's samples tell how fast it was, not the default's alone.
        pace = np.median(seconds / np.median(seconds, axis=1, keepdims=True), axis=0)
        ratios = iter(seconds[1:] / (seconds[0] if len(calls) < 4 else pace * np.median(seconds[0] / pace)))
        return [Timing(next(ratios), own[1]) if own else None for own in prepared]

    def _prepare(
        self, layouts: Layouts, inputs: dict[tuple[int, str], jax.Array]
    ) -> tuple[Callable[[], Any], float] | None:
        try:
            with start_up():
                executable = self._traced.compile(layouts)
                leaves = []
                for index, (leaf, wanted) in enumerate(zip(self._traced.leaves, executable.formats, strict=True)):
                    if (key := (index, str(wanted))) not in inputs:
                        inputs[key] = lay_out(leaf, wanted)
                    leaves.append(inputs[key])
            if not all(map(agrees, executable.compiled(*leaves), self._expected)):
                return None
        except jax.errors.JaxRuntimeError:
            return None
        costs = executable.compiled.cost_analysis() or {}
        return (lambda: executable.compiled(*leaves)), costs.get("bytes accessed", math.nan)

    def _sample(self, call: Callable[[], Any]) -> float:
        jax.block_until_ready(call())  # fills the caches, as a call in the user's own loop would find them
        began = self._clock()
        for _ in range(self._calls):
            jax.block_until_ready(call())
        return max(self._clock() - began, 1e-9) / self._calls


def agrees(found: jax.Array, expected: jax.Array) -> bool:
    """Equal, or for floating point as near as another order of summation leaves them."""
    if not jnp.issubdtype(expected.dtype, jnp.inexact):
        return bool(jnp.all(found == expected))
    wide = np.result_type(np.float32, expected.dtype)
    found_ = np.asarray(found, wide)
    expected_ = np.asarray(expected, wide)
    scale = abs(expected_[np.isfinite(expected_)]).max(initial=0)
    tolerance = 1e-3 if jnp.finfo(expected.dtype).bits >= 32 and jax.default_backend() == "cpu" else 5e-2
    return np.allclose(found_, expected_, rtol=tolerance, atol=tolerance * scale, equal_nan=True)
