"""The graph network that sets every macro's gates, once a design."""

from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import jraph
from jaxtyping import Array, Float

from tpuml.core.runtime import padding, platforms
from tpuml.core.runtime.jit import Compiled
from tpuml.core.settings import Precision
from tpuml.placement.policy.planner import gates
from tpuml.placement.settings import Network

_DAMPING = 3
"""Weights are stored this much larger than they act, so that the noisy gradient moves them slowly."""
_SHARED_GAIN = 5
"""What all macros share is a single weight a gate, which would otherwise learn far slower than the layers."""


class Encoded(NamedTuple):
    logits: Float[Array, "macros gates"]
    hidden: Float[Array, "macros width"]
    """What the last layer made them of."""


class Encoder(nn.Module):
    """In each layer, a macro hears the mean of its nets' macros, and the mean of all."""

    network: Network

    @nn.compact
    def __call__(self, graph: jraph.GraphsTuple, token: Float[Array, " token"]) -> Encoded:
        width = self.network.width
        is_real = padding.node_mask(graph)[:, None]

        def dense(name: str, size: int, x: Array, is_blank: bool = False) -> Array:
            start = nn.initializers.variance_scaling(0 if is_blank else _DAMPING**2, "fan_in", "normal")
            return nn.Dense(size, use_bias=not is_blank, kernel_init=start, name=name)(x) / _DAMPING

        circuit = jnp.tanh(token) * self.network.circuit_token / len(token)
        x = dense("stem", width, graph.nodes) + dense("circuit", width, circuit, is_blank=True)
        for layer in range(self.network.layers):
            nets = jraph.segment_mean(x[graph.senders], graph.receivers, len(graph.receivers))
            heard = jraph.segment_sum(graph.edges[:, None] * nets[graph.receivers], graph.senders, len(x))
            everyone = jnp.broadcast_to(x.mean(axis=0, where=is_real), x.shape)
            x += jnp.tanh(dense(f"layer_{layer}", width, jnp.concatenate([x, heard, everyone], axis=1))) / 2
        hidden = jnp.tanh(x / 2)
        own = dense("own", gates.COUNT, hidden, is_blank=True)
        shared = self.param("shared", nn.initializers.zeros, (gates.COUNT,))
        return Encoded((own * (not self.network.constant_gates) + _SHARED_GAIN * shared)[:-1], hidden[:-1])


def encode(network: Network, precision: Precision, weights: Any, graph: jraph.GraphsTuple, token: jax.Array) -> Encoded:
    """The graph is padded; its last, spare node has no row in the result."""
    with platforms.computing_in(precision):
        return Encoder(network).apply({"params": weights}, graph, token)  # type: ignore[return-value]


encoded = Compiled(encode, static=2)
