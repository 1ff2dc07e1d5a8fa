"""The paper's encoder, and the probability of an order under its logits."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import jraph
from jaxtyping import Array, Bool, Float, Int

from tpuml.core.runtime.padding import node_mask
from tpuml.scheduling.policy.topoformer.features import Relation
from tpuml.scheduling.settings import Network

LOGIT_DEVIATION = 5.0
"""What the ablation scales standardised logits to."""


class Layer(nn.Module):
    """Seven attentions, one under each mask, then an MLP."""

    network: Network

    @nn.compact
    def __call__(
        self, x: Float[Array, "nodes width"], masks: Bool[Array, "masks nodes nodes"]
    ) -> Float[Array, "nodes width"]:
        width = self.network.width
        shape = (3, len(masks), self.network.heads, self.network.head_size)
        query, key, value = nn.DenseGeneral(shape)(nn.LayerNorm()(x)).transpose(1, 2, 0, 3, 4)
        attended = nn.dot_product_attention(query, key, value, mask=masks[:, None])
        attended = attended * masks.any(axis=2)[:, :, None, None]  # an empty row attends to nothing
        x = x + nn.Dense(width)(attended.transpose(1, 0, 2, 3).reshape(len(x), -1))
        return x + nn.Dense(width)(nn.gelu(nn.Dense(width)(nn.LayerNorm()(x)), approximate=False))


class Topoformer(nn.Module):
    network: Network

    @nn.compact
    def __call__(self, graph: jraph.GraphsTuple) -> tuple[Float[Array, "nodes 1"], Float[Array, ""]]:
        """One logit a task, and their mean square."""
        real = node_mask(graph)[:, None]
        masks = graph.nodes.relations == jnp.arange(Relation.CHILD, len(Relation))[:, None, None]
        x = nn.Dense(self.network.width)(graph.nodes.features)
        for index in range(self.network.layers):
            x = Layer(self.network, name=f"Layer_{index}")(x, masks)
        logits = nn.Dense(1)(nn.relu(nn.Dense(self.network.width)(x)))
        if self.network.standardise_logits:
            logits = LOGIT_DEVIATION * jax.nn.standardize(logits, axis=0, where=real)
        return logits, jnp.mean(logits**2, where=real)


def order_log_probability(
    logits: Float[Array, " nodes"], orders: Int[Array, "samples nodes"], real: Bool[Array, " nodes"]
) -> Float[Array, " samples"]:
    """The chance that Gumbel top-k gives each order. Padded nodes come last in every order."""
    ranked = jnp.where(real, logits[orders], -1e9)
    return jnp.sum(ranked - jax.lax.cumlogsumexp(ranked, axis=1, reverse=True), axis=1, where=real)
