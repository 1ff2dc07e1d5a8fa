"""Whether another compilation of a function gives the plain one's outputs."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

_SHAKES = 2
_MARGIN = 10
"""Outputs may differ by this many times what the inputs' last bits are seen to do to them."""


class Expected:
    """Some outputs are mere rounding noise, such as Adam's step on a gradient that should be 0."""

    def __init__(self, run: Callable[[list[Any]], list[Any]], inputs: list[Any]) -> None:
        self._run = run
        self._inputs = inputs
        self._outputs = run(inputs)

    def are_met_by(self, found: Sequence[Any]) -> bool:
        if list(map(_kind, found)) != list(map(_kind, self._outputs)):
            return False
        return all(
            agrees(own, expected) or agrees(own, expected, _MARGIN * self._noise[index])
            for index, (own, expected) in enumerate(zip(found, self._outputs, strict=True))
        )

    @cached_property
    def _noise(self) -> np.ndarray:
        random = np.random.default_rng(0)
        shaken = [self._run([_shaken(leaf, random) for leaf in self._inputs]) for _ in range(_SHAKES)]
        return np.max([list(map(_distance, own, self._outputs)) for own in shaken], axis=0)


def agrees(found: jax.Array, expected: jax.Array, noise: float = 0) -> bool:
    """Equal, or for floating point as near as another order of summation leaves them. `noise` is a `_distance`."""
    if not _is_inexact(expected):
        return _distance(found, expected) <= min(noise, 0.1)
    found_, expected_ = _wide(found), _wide(expected)
    scale = abs(expected_[np.isfinite(expected_)]).max(initial=0)
    tolerance = 1e-3 if jnp.finfo(expected.dtype).bits >= 32 and jax.default_backend() == "cpu" else 5e-2
    return np.allclose(found_, expected_, rtol=tolerance, atol=tolerance * scale + noise, equal_nan=True)


def _distance(found: jax.Array, expected: jax.Array) -> float:
    """The largest finite difference; or between whole numbers, the share that differ."""
    if not _is_inexact(expected):
        return float(np.count_nonzero(found != expected) / max(1, expected.size))
    with np.errstate(invalid="ignore"):
        gaps = abs(_wide(found) - _wide(expected))
    return float(gaps.max(initial=0, where=np.isfinite(gaps)))


def _shaken(leaf: Any, random: np.random.Generator) -> Any:
    if not (np.ndim(leaf) and _is_inexact(leaf)):
        return leaf
    kind = jax.typeof(leaf).dtype
    factors = 1 + float(jnp.finfo(kind).eps) * random.integers(-1, 2, leaf.shape, np.int8)
    shaken = (_wide(leaf) * factors).astype(kind)
    return jax.device_put(shaken) if isinstance(leaf, jax.Array) else shaken


def _kind(array: jax.Array) -> tuple[Any, ...]:
    return array.shape, array.dtype, array.devices(), array.sharding.memory_kind


def _is_inexact(array: Any) -> bool:
    return jnp.issubdtype(array.dtype, jnp.inexact)


def _wide(array: Any) -> np.ndarray:
    return np.asarray(array, array.dtype if jnp.finfo(array.dtype).bits >= 32 else np.float32)
