"""Programs for `tpuml rank` and `tpuml schedule`. Each function returns a function and its example arguments."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np


def normal(*shape: int) -> jax.Array:
    return jnp.asarray(np.random.default_rng(shape).standard_normal(shape, np.float32))


def column_gather() -> tuple[Any, Any]:
    """The sum of some columns of a table that is stored by rows."""
    return lambda table, columns: table[:, columns].sum(axis=1), (normal(2048, 4096), jnp.arange(256) * 97 % 4096)


def blur() -> tuple[Any, Any]:
    """Each channel of a few images under a filter of its own."""

    def filtered(images: jax.Array, filters: jax.Array) -> jax.Array:
        return jax.lax.conv_general_dilated(images, filters, (1, 1), "VALID", feature_group_count=len(filters))

    return filtered, (normal(4, 24, 66, 66), normal(24, 1, 3, 3))


def mixer() -> tuple[Any, Any]:
    """A block that mixes tokens, and then channels."""

    def block(x: jax.Array, tokens: jax.Array, up: jax.Array, down: jax.Array) -> jax.Array:
        x += jax.nn.gelu(jnp.einsum("btc,ts->bsc", x, tokens))
        return x + jax.nn.gelu(x @ up) @ down

    return block, (normal(8, 128, 192), normal(128, 128), normal(192, 512), normal(512, 192))
