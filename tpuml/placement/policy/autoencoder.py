"""The graph autoencoder whose mean embedding is the circuit token (Kipf and Welling, 2016)."""

from typing import Any

import flax.linen as nn
import jax.numpy as jnp
import jraph
from jaxtyping import Array, Float

from tpuml.core.runtime import padding
from tpuml.core.runtime.jit import Compiled

CHANNELS = 32


class GraphEncoder(nn.Module):
    """Two graph convolutions. The input lists each edge once."""

    @nn.compact
    def __call__(
        self, graph: jraph.GraphsTuple
    ) -> tuple[Float[Array, "nodes channels"], Float[Array, "nodes channels"]]:
        """Each node's mean and log deviation."""
        both_ways = graph._replace(
            senders=jnp.concatenate([graph.senders, graph.receivers]),
            receivers=jnp.concatenate([graph.receivers, graph.senders]),
        )

        def convolve(nodes: Array) -> Array:
            return jraph.GraphConvolution(lambda x: x, add_self_edges=True)(both_ways._replace(nodes=nodes)).nodes

        first, mean, deviation = (
            nn.Dense(CHANNELS, use_bias=False, kernel_init=nn.initializers.glorot_uniform()) for _ in range(3)
        )
        hidden = convolve(nn.relu(first(convolve(graph.nodes))))
        return mean(hidden), deviation(hidden)


def edge_bucket(edges: int) -> int:
    return padding.bucket(edges, 4096, 1)


def _token(weights: Any, graph: jraph.GraphsTuple) -> Array:
    mean, _ = GraphEncoder().apply({"params": weights}, graph)
    return jnp.mean(mean, axis=0, where=padding.node_mask(graph)[:, None])


token_of = Compiled(_token)


def token(weights: Any, graph: jraph.GraphsTuple, context: int) -> Array:
    return token_of(weights, padding.pad(graph, context + 1, edge_bucket(int(graph.n_edge[0]))))
