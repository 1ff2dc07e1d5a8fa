"""The networks that won "Fast or Slow?".

Between two norms, all work is local to a node. A large graph is therefore cut into pieces of a few nodes, which stay in
the cache and are recomputed in the backward pass. Tensors are (pieces, channels, nodes of a piece, configs).
"""

from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import jraph
from jaxtyping import Array, Bool, Float, Integer

from tpuml.core.runtime import platforms
from tpuml.core.runtime.dropout import dropout
from tpuml.ranking import schema
from tpuml.ranking.model.features import Inputs
from tpuml.ranking.model.layers import Affine, Linear, Parts, gelu, looked_up, sage, with_messages
from tpuml.ranking.settings import Network

_STEM: dict[str, Any] = {"kernel_init": nn.initializers.xavier_normal(), "bias_init": nn.initializers.constant(0.01)}
WHOLE_VALUES = 2**23
"""On a CPU, a graph whose tensors have more values than this is cut into pieces. An accelerator takes 16 times that."""


def _pieces(nodes: int, values: int) -> int:
    """Padded nodes are a multiple of 8."""
    if platforms.on_accelerator():
        return 8 if values > 16 * WHOLE_VALUES else 1
    return nodes // 8 if values > WHOLE_VALUES else 1


def _cut(x: Array, pieces: int) -> Array:
    return x.reshape(len(x), pieces, -1, x.shape[-1]).swapaxes(0, 1)


def _joined(x: Array) -> Array:
    return x.swapaxes(0, 1).reshape(x.shape[1], -1, x.shape[-1])


def _by_piece(function: Callable[..., Any], *arguments: Any) -> Any:
    if len(jax.tree.leaves(arguments)[0]) == 1:
        return jax.tree.map(lambda x: x[None], function(*jax.tree.map(lambda x: x[0], arguments)))
    return jax.lax.map(lambda own: jax.checkpoint(function, prevent_cse=False)(*own), arguments)


def _moments(x: Array, weight: Array) -> tuple[Array, Array]:
    """Over all nodes: (channels, 1, configs). Each piece is centred on its own mean, so that no digits are lost."""

    def of_piece(x: Array, weight: Array) -> tuple[Array, Array]:
        mean = jnp.sum(x * weight, axis=1, keepdims=True) / jnp.maximum(weight.sum(), 1e-30)
        return mean, jnp.sum((x - mean) ** 2 * weight, axis=1, keepdims=True)

    means, spread = _by_piece(of_piece, x, weight)
    shares = weight.sum(axis=2, keepdims=True)
    mean = jnp.sum(shares * means, axis=0)
    return mean, jnp.sum(spread + shares * (means - mean) ** 2, axis=0)


def _instance_norm(parts: Parts, weight: Array) -> Callable[[Parts], Parts]:
    """The norm of these tensors, as a function of one piece of them."""
    moments = [(mean, jax.lax.rsqrt(variance + 1e-5)) for mean, variance in (_moments(x, weight) for x in parts)]
    return lambda own: [(x - mean) * scale for x, (mean, scale) in zip(own, moments, strict=True)]


class Attention(nn.Module):
    """Channel attention at each node, then attention across configs, which doubles the channels."""

    network: Network

    @nn.compact
    def __call__(self, real: Bool[Array, " configs"]) -> Callable[[Array], Parts]:
        inner = _inner(self.network)
        cross = self.network.cross_config
        gated = self.network.channel_attention
        if gated:
            squeeze = Linear(inner, inner // 8, name="squeeze")()
            expand = Linear(inner // 8, inner, name="expand")()
        sharpness = 1 / self.param("temperature", nn.initializers.constant(0.5), ()) if cross else None

        def attend(x: Array) -> Parts:
            if gated:
                x = x * nn.sigmoid(expand(nn.relu(squeeze(x))))
            if sharpness is None:
                return [x]
            logits = x * sharpness + jnp.where(real, 0, -1e9)
            odds = jnp.exp(logits - jax.lax.stop_gradient(logits.max(axis=-1, keepdims=True)))
            return [x, x * odds * (1 / odds.sum(axis=-1, keepdims=True))]

        return attend


def _inner(network: Network) -> int:
    return network.width // (2 if network.cross_config else 1)


class Stem(nn.Module):
    network: Network
    inputs: int

    @nn.compact
    def __call__(self, real: Bool[Array, " configs"]) -> tuple[Affine, Callable[[Array], Parts]]:
        """What comes before the norm, and what comes after it."""
        attend = Attention(self.network, name="attention")(real)
        dense = Linear(self.inputs, _inner(self.network), name="dense", **_STEM)()
        return dense, lambda x: [gelu(part) for part in attend(x)]


class Block(nn.Module):
    network: Network

    @nn.compact
    def __call__(self, graph: jraph.GraphsTuple, x: Parts, weight: Array, real: Array, key: Array | None) -> Parts:
        network = self.network
        pieces, inner, nodes, _ = x[0].shape
        layers = sage(network.width, inner, network.both_directions)
        norm = _instance_norm(x, weight)
        attend = Attention(network, name="attention")(real)
        sent = _by_piece(lambda own: [layer(*norm(own)) for layer in layers], x)

        def finish(own: Parts, heard: Array, piece: Array) -> Parts:
            sums = (gelu(part + update) for part, update in zip(own, attend(heard), strict=True))
            return [dropout(y, network.dropout, key, half * inner, piece * nodes, 0) for half, y in enumerate(sums)]

        return _by_piece(finish, x, _cut(with_messages(graph, *map(_joined, sent)), pieces), jnp.arange(pieces))


class Encoder(nn.Module):
    network: Network

    @nn.compact
    def __call__(
        self, inputs: Inputs, choice: Integer[Array, "configs nodes"], real: Bool[Array, " configs"], key: Array | None
    ) -> tuple[Parts, Array]:
        """Each node's channels, and the nodes' weights in the same shape."""
        network = self.network
        nodes = inputs.graph.nodes
        normal = nn.initializers.normal(1)
        axes = nn.Embed(schema.AXES - schema.NOT_CONFIGURABLE, 4, embedding_init=normal, name="axes")
        values, layout = (
            axes(x - schema.NOT_CONFIGURABLE).reshape(len(x), 4 * x.shape[1]) for x in (inputs.values, nodes.layout)
        )
        opcode = nn.Embed(schema.OPCODES, 16, embedding_init=normal, name="opcodes")(nodes.opcode)
        rows = jnp.concatenate([nodes.scaled[inputs.node], values, layout[inputs.node], opcode[inputs.node]], axis=1)
        first, after_first = Stem(network, rows.shape[1], name="stem_0")(real)
        second, after_second = Stem(network, network.width, name="stem_1")(real)

        # The first layer sees only a node and its choice, so it is computed once for each and looked up.
        pieces = _pieces(choice.shape[1], choice.size * network.width)
        x, weight = (
            _cut(x, pieces) for x in (looked_up(first(rows.T), nodes.first_row, choice), nodes.weight[None, :, None])
        )
        first_norm = _instance_norm([x], weight)
        x = _by_piece(lambda own: second(*after_first(*first_norm([own]))), x)
        second_norm = _instance_norm([x], weight)
        parts = _by_piece(lambda own: after_second(*second_norm([own])), x)
        for index in range(network.blocks):
            own_key = None if key is None else jax.random.fold_in(key, index)
            parts = Block(network, name=f"block_{index}")(inputs.graph, parts, weight, real, own_key)
        return parts, weight


class LayoutRanker(nn.Module):
    network: Network

    @nn.compact
    def __call__(
        self, inputs: Inputs, choice: Integer[Array, "configs nodes"], real: Bool[Array, " configs"], key: Array | None
    ) -> Float[Array, " configs"]:
        parts, weight = Encoder(self.network, name="encoder")(inputs, choice, real, key)
        means = _by_piece(lambda own, weight: [jnp.sum(x * weight, axis=1) for x in own], parts, weight)
        with platforms.computing_in("float32"):
            return Linear(self.network.width, 1, name="head")()(*(mean.sum(axis=0) for mean in means))[0]


class TileRanker(nn.Module):
    """Late fusion: the graph is encoded once, and joined with each config."""

    network: Network

    @nn.compact
    def __call__(
        self, inputs: Inputs, values: Float[Array, "configs 24"], real: Bool[Array, " configs"], key: Array | None
    ) -> Float[Array, " configs"]:
        width = self.network.width
        rate = self.network.dropout
        keys = [None] * 4 if key is None else list(jax.random.split(key, 4))
        choice = jnp.zeros((1, len(inputs.graph.nodes.opcode)), jnp.uint16)
        parts, weight = Encoder(self.network, name="encoder")(inputs, choice, jnp.ones(1, bool), keys[0])
        nodes = jnp.concatenate([_joined(x) for x in parts])
        weight = _joined(weight)
        pooled = jnp.max(nodes, axis=1, where=weight > 0, initial=-jnp.inf), jnp.sum(nodes * weight, axis=1)

        x = gelu(dropout(Linear(schema.TILE_VALUES, width, name="config_0")()(values.T), rate, keys[1]))
        x = Linear(width, width, name="config_1")()(x)
        kernel, bias = Linear(3 * width, width, name="fused_0")()
        x = gelu(dropout(Affine(kernel[:width], bias)(x) + Affine(kernel[width:], None)(*pooled), rate, keys[2]))
        x = gelu(dropout(Linear(width, width, name="fused_1")()(x), rate, keys[3]))
        with platforms.computing_in("float32"):
            return Linear(width, 1, name="head")()(x)[0]
