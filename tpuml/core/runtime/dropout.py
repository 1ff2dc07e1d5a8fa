"""Dropout that costs little on a CPU."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array


def dropout(x: Array, rate: float, key: Array | None, *offsets: Any) -> Array:
    """The mask is a hash of each entry's position, counted from `offsets`, so padding does not shift it.

    On a CPU, drawing as many random numbers would take longer than the rest of the layer.
    """
    if key is None or not rate:
        return x
    salts = jax.random.bits(key, (x.ndim,), jnp.uint32) | 1
    positions = jnp.indices(x.shape, jnp.uint32, sparse=True)
    bits = sum(
        (position + jnp.uint32(offset) + 1) * salt
        for position, offset, salt in zip(positions, offsets or [0] * x.ndim, salts, strict=True)
    )
    for shift, multiplier in ((16, 0x7FEB352D), (15, 0x846CA68B)):
        bits = (bits ^ (bits >> shift)) * jnp.uint32(multiplier)
    return jnp.where(bits >= jnp.uint32(int(rate * 2**32)), x / (1 - rate), 0)
