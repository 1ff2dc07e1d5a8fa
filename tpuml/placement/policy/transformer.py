"""A causal transformer without position embeddings, which also runs a few tokens at a time from a key-value cache."""

from functools import partial

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from tpuml.core.runtime.dropout import dropout
from tpuml.placement.settings import Network

Cache = list[tuple[Array, Array]]
"""Each block's keys and values: (heads, tokens, channels)."""
INIT = nn.initializers.normal(0.02)


def _dropped(module: nn.Module, rate: float, x: Array) -> Array:
    return dropout(x, rate, module.make_rng("dropout") if rate else None)


class Block(nn.Module):
    network: Network

    @nn.compact
    def __call__(
        self,
        x: Float[Array, "tokens width"],
        visible: Bool[Array, "tokens keys"],
        cached: tuple[Array, Array] | None,
        slot: Array | None,
        train: bool,
    ) -> tuple[Float[Array, "tokens width"], tuple[Array, Array]]:
        width = self.network.width
        heads = self.network.heads
        dropped = partial(_dropped, self, self.network.dropout * train)
        projected = nn.Dense(3 * width, kernel_init=INIT)(nn.LayerNorm(1e-5)(x))
        query, key, value = projected.reshape(len(x), 3, heads, -1).transpose(1, 2, 0, 3)
        if cached is not None and slot is not None:
            key, value = (
                jax.lax.dynamic_update_slice_in_dim(old, new, slot, 1)
                for old, new in zip(cached, (key, value), strict=True)
            )
        scores = jnp.einsum("hqc,hkc->hqk", query * (width // heads) ** -0.5, key)
        attended = jnp.einsum("hqk,hkc->hqc", dropped(nn.softmax(jnp.where(visible, scores, -1e9))), value)
        x = x + dropped(nn.Dense(width, kernel_init=INIT)(attended.transpose(1, 0, 2).reshape(len(x), width)))
        hidden = nn.gelu(nn.Dense(4 * width, kernel_init=INIT)(nn.LayerNorm(1e-5)(x)), approximate=False)
        return x + dropped(nn.Dense(width, kernel_init=INIT)(hidden)), (key, value)


class Transformer(nn.Module):
    network: Network

    @nn.compact
    def __call__(
        self, x: Array, visible: Array, cache: Cache | None = None, slot: Array | None = None, train: bool = False
    ) -> tuple[Array, Cache]:
        """With a cache, the tokens' keys and values are written from `slot` on, and `visible` spans the whole cache."""
        x = _dropped(self, self.network.dropout * train, x)
        new_cache = []
        for layer in range(self.network.layers):
            block = Block(self.network, name=f"Block_{layer}")
            x, cached = block(x, visible, cache[layer] if cache else None, slot, train)
            new_cache.append(cached)
        return nn.LayerNorm(1e-5)(x), new_cache


def empty_cache(network: Network, tokens: int) -> Cache:
    blank = jnp.zeros((network.heads, tokens, network.width // network.heads))
    return [(blank, blank)] * network.layers
