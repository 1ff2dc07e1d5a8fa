"""The paper's encoder, and the probability of an order under its logits."""

from collections.abc import Mapping
from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import jraph
from jaxtyping import Array, Bool, Float, Int

from tpuml.core.runtime.padding import node_mask
from tpuml.scheduling.policy.topoformer.masks import MASKS, Relation
from tpuml.scheduling.settings import Network

LOGIT_DEVIATION = 5.0
"""What the ablation scales standardised logits to."""


class Mask(NamedTuple):
    keys: Int[Array, "tiles keys"] | None
    """The nodes that each tile of consecutive nodes may see. None for one tile that may see all."""
    visible: Bool[Array, "tiles queries keys"]


class Layer(nn.Module):
    """Seven attentions, one under each mask, then an MLP."""

    network: Network

    @nn.compact
    def __call__(self, x: Float[Array, "nodes width"], masks: list[Mask]) -> Float[Array, "nodes width"]:
        width = self.network.width
        heads = self.network.heads, self.network.head_size
        inward = _weights(nn.DenseGeneral((3, len(masks), *heads)), width)
        outward = _weights(nn.Dense(width), len(masks) * heads[0] * heads[1])
        normalised = nn.LayerNorm()(x)
        x += outward["bias"]
        for index, (mask, merge) in enumerate(zip(masks, jnp.split(outward["kernel"], len(masks)), strict=True)):
            if mask.visible.size:
                x += _attend(normalised, inward["kernel"][:, :, index], inward["bias"][:, index], mask) @ merge
        return x + nn.Dense(width)(nn.gelu(nn.Dense(width)(nn.LayerNorm()(x)), approximate=False))


def _weights(layer: nn.Module, inputs: int) -> Mapping[str, Array]:
    """A dense layer's kernel and bias, to be applied part by part."""
    layer(jnp.zeros((0, inputs)))
    return jax.tree.map(jnp.asarray, layer.variables["params"])


def _attend(
    x: Float[Array, "nodes width"],
    kernel: Float[Array, "width 3 heads channels"],
    bias: Float[Array, "3 heads channels"],
    mask: Mask,
) -> Float[Array, "nodes heads*channels"]:
    """A node that sees no other gets zeros."""

    def project(part: int) -> Array:
        return (x @ kernel[:, part].reshape(len(kernel), -1)).reshape(len(x), *bias.shape[1:]) + bias[part]

    def by_tile(values: Array) -> Array:
        return values[None] if mask.keys is None else values[mask.keys]

    tiles, _, keys = mask.visible.shape
    value = by_tile(project(2))
    if keys == 1:  # a softmax of one score is 1, whatever the query and the key
        return value.reshape(len(x), -1) * mask.visible[:, 0]
    query = project(0).reshape(tiles, -1, *bias.shape[1:]) * bias.shape[-1] ** -0.5
    scores = jnp.einsum("tqhc,tkhc->thqk", query, by_tile(project(1))) + jnp.where(mask.visible, 0, -1e9)[:, None]
    odds = jnp.exp(scores - jax.lax.stop_gradient(scores.max(axis=3, keepdims=True)))
    share = mask.visible.any(axis=2)[:, None] / odds.sum(axis=3)
    return (jnp.einsum("thqk,tkhc->thqc", odds, value) * share[..., None]).swapaxes(1, 2).reshape(len(x), -1)


def _mask(relations: Int[Array, "nodes nodes"], relation: Relation, keys: Array | None) -> Mask:
    if keys is None:
        return Mask(None, relations[None] == relation)
    by_tile = relations.reshape(len(keys), -1, len(relations))
    return Mask(keys, jnp.take_along_axis(by_tile, keys[:, None], axis=2) == relation)


class Topoformer(nn.Module):
    network: Network

    @nn.compact
    def __call__(self, graph: jraph.GraphsTuple) -> tuple[Float[Array, "nodes 1"], Float[Array, ""]]:
        """One logit a task, and their mean square."""
        real = node_mask(graph)[:, None]
        masks = [_mask(graph.nodes.relations, *own) for own in zip(MASKS, graph.globals, strict=True)]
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
