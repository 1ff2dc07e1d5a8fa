"""Small networks that give the time that a copy takes for each element, and their loss."""

import flax.linen as nn
import jax.numpy as jnp
import optax
from jaxtyping import Array, Bool, Float

from tpuml.core.runtime import platforms

KEY = "copies"
"""Of their weights among a model's."""
_MEMBERS = 5
_WIDTH = 32
_PACE = 3
"""Their weights count so many times, and so learn faster than those of the network beside them."""
_OUTLIER = 0.2
"""In deviations of a graph's runtimes."""


class CopyCosts(nn.Module):
    @nn.compact
    def __call__(self, traits: Float[Array, "copies traits"]) -> Float[Array, "members copies"]:
        def dense(name: str, x: Array, outputs: int, gain: float = 1) -> Array:
            first = nn.initializers.normal(gain / _PACE / x.shape[-1] ** 0.5)
            kernel = self.param(f"{name}_kernel", first, (_MEMBERS, x.shape[-1], outputs))
            return _PACE * (x @ kernel + self.param(f"{name}_bias", nn.initializers.zeros, (_MEMBERS, 1, outputs)))

        with platforms.computing_in("float32"):
            traits = jnp.broadcast_to(traits, (_MEMBERS, *traits.shape))
            hidden = nn.gelu(dense("first", traits, _WIDTH))
            hidden += nn.gelu(dense("second", hidden, _WIDTH))
            return jnp.exp(dense("cost", jnp.concatenate([hidden, traits], axis=2), 1, gain=0)[..., 0].clip(max=20))


def loss(
    costs: Float[Array, "members copies"],
    volumes: Float[Array, "configs copies"],
    runtime: Float[Array, " configs"],
    real: Bool[Array, " configs"],
) -> Float[Array, ""]:
    """Each member should explain how the configs' runtimes differ."""
    with platforms.computing_in("float32"):
        error = costs @ volumes.T - runtime
    error -= error.mean(axis=1, keepdims=True, where=real)
    spread = jnp.maximum(runtime.std(where=real), 1e-3)
    return optax.huber_loss(error / spread, delta=_OUTLIER).mean(where=real)
