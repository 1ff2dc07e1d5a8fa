"""Timing variants of a function against the plain one, in shuffled, interleaved rounds."""

import math
import time
import warnings
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import jax
import numpy as np

from tpuml.core.runtime import platforms
from tpuml.core.runtime.clock import start_up
from tpuml.ranking.programs.agreement import Expected
from tpuml.ranking.programs.calls import Arguments, Call, variables
from tpuml.ranking.programs.variants import Variant, Varied

ROUNDS = 9
CAREFUL_ROUNDS = 21
_SAMPLE_SECONDS = 0.002
"""A short program is called so often that one sample takes this long."""
_LONG_SECONDS = 0.015
"""The same in a careful timing; and on an accelerator, where the calls are queued and only the last is waited for."""
_COLD_SECONDS = 0.01
"""A call that takes longer gains nothing from one before it."""
_MOST_COPIED_BYTES = 2**26
"""For one sample, of the inputs that each call uses up."""


class Timing(NamedTuple):
    ratios: np.ndarray
    """In each round, the variant's time over the plain function's."""
    bytes_accessed: float = math.nan
    """XLA's own estimate."""

    @property
    def ratio(self) -> float:
        return float(np.median(self.ratios))

    @property
    def noise(self) -> float:
        """The standard error of `ratio`, as a share of it."""
        return float(1.86 * np.median(abs(self.ratios / self.ratio - 1)) / math.sqrt(len(self.ratios)))


class Contender(NamedTuple):
    function: Callable[..., Any]
    leaves: list[Any]
    donated: Collection[int]


class Timer:
    """It makes the calls that a user would make, on copies of all that they would use up or change."""

    def __init__(self, call: Call, seed: int, for_labels: bool = False) -> None:
        if call.jaxpr.effects:
            warnings.warn(f"{call.name}: has side effects, and will now be run hundreds of times", stacklevel=3)
        self.call = call
        self._for_labels = for_labels
        self._random = np.random.default_rng(seed)
        self._queues = platforms.on_accelerator()
        self._kept: dict[str, Varied] = {}
        self.dropped: Counter[str] = Counter()
        """Why variants got no timing."""
        self.plain = Contender(call.plain, call.examples, call.donated)
        with start_up(), call.users_code():
            self._expected = Expected(lambda leaves: self.outputs(self.plain._replace(leaves=leaves)), call.examples)
        self.seconds = self._paced(self.plain)[0]
        """Of one plain call."""

    def measure(self, variants: Sequence[Variant], rounds: int = ROUNDS) -> list[Timing | None]:
        """None for a variant that does not compile, or whose outputs are not the plain function's."""
        prepared = [self._prepared(variant) for variant in variants]
        contenders = [self._contender(own) for own in prepared if own]
        ratios = iter(self.compare(self.plain, contenders, rounds))
        return [Timing(next(ratios), self._bytes_accessed(own)) if own else None for own in prepared]

    def varied(self, variant: Variant) -> Varied:
        return self._kept.get(repr(variant)) or Varied(self.call, variant)

    def keep_only(self, variants: Sequence[Variant]) -> None:
        """Variants stay compiled, and hold their copies of inputs, until they are let go."""
        self._kept = {key: self._kept[key] for key in map(repr, variants) if key in self._kept}

    def compare(self, base: Contender, others: Sequence[Contender], rounds: int = ROUNDS) -> np.ndarray:
        """Each of the others' time over the base's, in each round."""
        if not others:
            return np.zeros((0, rounds))
        contenders = [base, *others]
        paces = [self._paced(own, rounds >= CAREFUL_ROUNDS) for own in contenders]
        seconds = np.zeros((len(contenders), rounds))
        for round_ in range(rounds):
            for index in self._random.permutation(len(contenders)):
                seconds[index, round_] = self._sample(contenders[index], *paces[index])
        # The machine's speed drifts. All of a round's samples tell how fast it was, not the base's alone.
        pace = np.median(seconds / np.median(seconds, axis=1, keepdims=True), axis=0)
        return seconds[1:] / (seconds[0] if len(contenders) < 4 else pace * np.median(seconds[0] / pace))

    def _contender(self, varied: Varied) -> Contender:
        """A label is of the compiled program alone, without the checks of a call, which differ between variants."""
        if not self._for_labels or varied.donated:
            return Contender(varied, self.call.examples, varied.donated)
        leaves = varied.laid_out(self.call.examples) or []
        return Contender(lambda *_: varied.jitted(*leaves), self.call.examples, ())

    def _prepared(self, variant: Variant) -> Varied | None:
        if repr(variant) in self._kept:
            return self._kept[repr(variant)]
        try:
            with start_up(), _uncached():
                varied = Varied(self.call, variant)
                outputs = self.outputs(Contender(varied, self.call.examples, varied.donated))
        except Exception as error:  # a user's choice can raise anything
            cause = str(error).strip().partition("\n")[0][:120]
            self.dropped[f"did not compile ({type(error).__name__}: {cause})"] += 1
            return None
        if not self._expected.are_met_by(outputs):
            self.dropped["changed the outputs"] += 1
            return None
        self._kept[repr(variant)] = varied
        return varied

    def _bytes_accessed(self, varied: Varied) -> float:
        if not self._for_labels:
            return math.nan
        with start_up(), _uncached():
            compiled = varied.jitted.lower(*(varied.laid_out(self.call.examples) or ())).compile()
        return (compiled.cost_analysis() or {}).get("bytes accessed", math.nan)

    def _arguments(self, contender: Contender) -> Arguments:
        leaves = list(contender.leaves)
        for index in contender.donated:
            if isinstance(leaves[index], jax.Array):
                leaves[index] = jax.device_put(leaves[index], may_alias=False).block_until_ready()
        return self.call.rebuilt(leaves)

    def outputs(self, contender: Contender) -> list[Any]:
        """Its results, and the NNX variables afterwards."""
        arguments = self._arguments(contender)
        result = contender.function(*arguments.positional, **arguments.keywords)
        return jax.block_until_ready(list(map(jax.numpy.asarray, jax.tree.leaves((result, variables(arguments))))))

    def _paced(self, contender: Contender, is_careful: bool = False) -> tuple[float, int]:
        """The seconds of a call, and how many calls make a sample."""
        seconds = self._sample(contender, math.inf, 1)
        if seconds < _COLD_SECONDS:
            seconds = self._sample(contender, seconds, 3)
        copied = sum(getattr(contender.leaves[index], "nbytes", 0) for index in contender.donated)
        calls = math.ceil((_LONG_SECONDS if is_careful or self._queues else _SAMPLE_SECONDS) / max(seconds, 1e-6))
        return seconds, max(1, min(calls, _MOST_COPIED_BYTES // max(1, copied)))

    def _sample(self, contender: Contender, seconds: float, calls: int) -> float:
        """A first call fills the caches, as one in the user's own loop would find them."""
        function = contender.function
        shared = None if contender.donated else self._arguments(contender)
        queue = [shared or self._arguments(contender) for _ in range(calls + (seconds < _COLD_SECONDS))]

        def run(own: list[Arguments]) -> None:
            for count, (positional, keywords) in enumerate(own, 1):
                result = function(*positional, **keywords)
                if count == len(own) or not self._queues:
                    jax.block_until_ready((result, variables(own[count - 1])) if self.call.is_stateful else result)
                del result

        run(queue[calls:])
        wall = time.perf_counter()
        cpu = time.process_time()
        run(queue[:calls])
        return max(self._counted(time.perf_counter() - wall, time.process_time() - cpu), 1e-9) / calls

    def _counted(self, wall: float, cpu: float) -> float:
        """A user waits for the wall time. But on a CPU, what it has beyond the CPU time went to other programs."""
        if self._queues:
            return wall
        return cpu if self._for_labels else min(wall, cpu)


@contextmanager
def _uncached() -> Iterator[None]:
    """Programs that are compiled to be timed once would only fill the persistent cache."""
    option = "jax_persistent_cache_min_compile_time_secs"
    before = jax.config.values[option]
    jax.config.update(option, float("inf"))
    try:
        yield
    finally:
        jax.config.update(option, before)
