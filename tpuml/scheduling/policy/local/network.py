"""The default encoder: memory linear in the graph, and any number of resources."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import jraph
import numpy as np
from jaxtyping import Array, Float, Int

from tpuml.core.runtime.padding import neighbour_mean, node_mask
from tpuml.scheduling.engine import signals
from tpuml.scheduling.engine.signals import PRIORITY, SIGNALS
from tpuml.scheduling.policy.local import leanings
from tpuml.scheduling.settings import Network

SIGNAL_COUNTS = {1: 11, 2: SIGNALS}
"""For how many signals each version of the features learns coefficients."""
_PRIOR = {
    signals.WAITS: -1,
    signals.DELAY: -6,
    signals.SETUP: -6,
    signals.REGRET: -2,
    signals.MODE_DELAY: -5,
    signals.MODE_SLOWNESS: -5,
    signals.MODE_REGRET: -3,
    signals.MODE_SETUP: -5,
    signals.MODE_ONWARD: -3,
}
"""Untrained, the policy is a noisy critical-path rule that seldom waits, and takes modes that end early."""
RIVALS = 16
"""A task attends to this many tasks of its group on either side, in order of expected start."""


class RivalAttention(nn.Module):
    """Sliding-window attention among the tasks of one group."""

    heads: int
    head_size: int

    @nn.compact
    def __call__(self, x: Float[Array, "nodes width"], group: Int[Array, " nodes"]) -> Float[Array, "nodes attended"]:
        def windows(values: Array) -> Array:  # for each block of 2 * RIVALS nodes, all that they can reach
            shifted = [jnp.roll(values, shift, axis=0) for shift in (RIVALS, -RIVALS)]
            return jnp.concatenate([blocks(part) for part in shifted], axis=1)

        def blocks(values: Array) -> Array:
            return values.reshape(-1, 2 * RIVALS, *values.shape[1:])

        projected = nn.DenseGeneral((3, self.heads, self.head_size), use_bias=False)(x)
        query = blocks(projected[:, 0])
        key = windows(projected[:, 1])
        value = windows(projected[:, 2])
        position = jnp.arange(len(x))
        near = abs(blocks(position)[:, :, None] - windows(position)[:, None]) <= RIVALS
        allowed = near & (blocks(group)[:, :, None] == windows(group)[:, None])
        return nn.dot_product_attention(query, key, value, mask=allowed[:, None]).reshape(len(x), -1)


class Layer(nn.Module):
    """Each task hears its predecessors, its successors, its rivals, and the means of its group and its job."""

    network: Network

    @nn.compact
    def __call__(self, x: Float[Array, "nodes width"], graph: jraph.GraphsTuple) -> Float[Array, "nodes width"]:
        nodes = graph.nodes
        width = self.network.width
        normal = nn.LayerNorm()(x)
        earlier, later, group, job = jnp.split(nn.Dense(4 * (width // 2), use_bias=False)(normal), 4, axis=1)
        heard = [
            normal,
            neighbour_mean(earlier, graph.senders, graph.receivers),
            neighbour_mean(later, graph.receivers, graph.senders),
            jraph.segment_mean(group, nodes.group, len(x))[nodes.group],
            jraph.segment_mean(job, nodes.job, len(x))[nodes.job],
            RivalAttention(self.network.heads, self.network.head_size, name="RivalAttention_0")(normal, nodes.group),
        ]
        return x + nn.Dense(width)(nn.relu(nn.Dense(2 * width)(jnp.concatenate(heard, axis=1))))


class Encoder(nn.Module):
    """Runs once a graph. Gives each task a priority, and a coefficient for each of the simulator's other signals."""

    network: Network
    features_version: int

    @nn.compact
    def __call__(self, graph: jraph.GraphsTuple) -> tuple[Float[Array, "nodes outputs"], Float[Array, ""]]:
        """Each task's coefficients followed by the graph's leanings; and the mean square for the norm penalty."""
        real = node_mask(graph)[:, None]
        width = self.network.width
        x = nn.Dense(width)(graph.nodes.features)
        for index in range(self.network.layers):
            x = Layer(self.network, name=f"Layer_{index}")(x, graph)
        x = nn.LayerNorm()(x)
        summary = nn.relu(nn.Dense(width)(jnp.mean(x, axis=0, where=real)))
        hidden = nn.relu(nn.Dense(2 * width)(x) + nn.Dense(2 * width, use_bias=False)(summary))
        learned = 4 * nn.Dense(SIGNAL_COUNTS[self.features_version], kernel_init=nn.initializers.zeros)(hidden)
        gain = jnp.array([1.0, 0.0]) + nn.Dense(2, kernel_init=nn.initializers.zeros)(summary)
        prior = np.zeros(SIGNALS, np.float32)
        prior[list(_PRIOR)] = list(_PRIOR.values())
        coefficients = jnp.pad(learned, ((0, 0), (0, SIGNALS - learned.shape[1]))) + prior
        coefficients += jax.nn.one_hot(PRIORITY, SIGNALS) * (graph.nodes.urgency @ gain)[:, None]
        overview = jnp.concatenate(
            [jax.lax.stop_gradient(summary), 2 * jnp.mean(graph.nodes.features, axis=0, where=real)]
        )
        hidden = nn.tanh(nn.Dense(width, name="overview")(overview))
        leaning = nn.Dense(leanings.COUNT, kernel_init=nn.initializers.zeros, name="leanings")(hidden)
        norm = jnp.mean(learned**2, where=real) * (learned.shape[1] / SIGNAL_COUNTS[1])
        return jnp.concatenate([coefficients, jnp.tile(leaning, (len(x), 1))], axis=1), norm
