"""The layout network that won "Fast or Slow?". Tensors are (nodes, configs, channels), and a lower score is faster."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import jraph
from jaxtyping import Array, Bool, Float, Integer

from tpuml.core.graphs import neighbour_mean, node_mask
from tpuml.ranking import schema
from tpuml.ranking.settings import Network

_UNIFORM = nn.initializers.variance_scaling(1 / 3, "fan_in", "uniform")
_STEM = {"kernel_init": nn.initializers.xavier_normal(), "bias_init": nn.initializers.constant(0.01)}


def instance_norm(
    x: Float[Array, "nodes configs channels"], real: Bool[Array, " nodes"]
) -> Float[Array, "nodes configs channels"]:
    centred = x - node_mean(x, real)
    return centred * jax.lax.rsqrt(node_mean(centred**2, real) + 1e-5)


def node_mean(
    x: Float[Array, "nodes configs channels"], real: Bool[Array, " nodes"]
) -> Float[Array, "configs channels"]:
    return jnp.tensordot(real / real.sum(), x, 1, precision="highest")


class Attention(nn.Module):
    """Channel attention at each node, then attention across configs, which doubles the channels."""

    cross_config: bool

    @nn.compact
    def __call__(
        self, x: Float[Array, "nodes configs inner"], configs: Bool[Array, " configs"]
    ) -> Float[Array, "nodes configs width"]:
        squeezed = nn.relu(nn.Dense(x.shape[-1] // 8, kernel_init=_UNIFORM)(x))
        x = x * nn.sigmoid(nn.Dense(x.shape[-1], kernel_init=_UNIFORM)(squeezed))
        if not self.cross_config:
            return x
        temperature = self.param("temperature", nn.initializers.constant(0.5), ())
        return jnp.concatenate([x, x * nn.softmax(jnp.where(configs[:, None], x / temperature, -1e9), axis=1)], axis=-1)


class LayoutRanker(nn.Module):
    network: Network

    @nn.compact
    def __call__(
        self,
        graph: jraph.GraphsTuple,
        choice: Integer[Array, "configs nodes"],
        configs: Bool[Array, " configs"],
        train: bool = False,
    ) -> Float[Array, " configs"]:
        """A score for each config. `configs` marks those that are not padding."""
        cross, real = self.network.cross_config, node_mask(graph)
        inner = self.network.width // (2 if cross else 1)
        # The first layer sees only a node and its choice, so it is computed once for each and looked up.
        rows = nn.Dense(inner, **_STEM)(self._inputs(graph))  # type: ignore[arg-type]
        x = jnp.einsum("nck,nkh->nch", jax.nn.one_hot(choice.T, rows.shape[1]), rows, precision="highest")
        x = nn.gelu(Attention(cross)(instance_norm(x, real), configs), approximate=False)
        x = nn.Dense(inner, **_STEM)(x)  # type: ignore[arg-type]
        x = nn.gelu(Attention(cross)(instance_norm(x, real), configs), approximate=False)
        for _ in range(self.network.blocks):
            normal = instance_norm(x, real)
            heard = neighbour_mean(
                nn.Dense(inner, use_bias=False, kernel_init=_UNIFORM)(normal), graph.senders, graph.receivers
            )
            update = Attention(cross)(heard + nn.Dense(inner, kernel_init=_UNIFORM)(normal), configs)
            x = nn.gelu(x + update, approximate=False)
            # The mask is drawn config by config, so that configs added as padding leave the others' masks alone.
            x = nn.Dropout(self.network.dropout, deterministic=not train)(x.swapaxes(0, 1)).swapaxes(0, 1)
        return nn.Dense(1, kernel_init=_UNIFORM)(node_mean(x, real))[:, 0]

    def _inputs(self, graph: jraph.GraphsTuple) -> Float[Array, "nodes choices inputs"]:
        nodes, normal = graph.nodes, nn.initializers.normal(1)
        axes = nn.Embed(schema.AXES - schema.NOT_CONFIGURABLE, 4, embedding_init=normal, name="axes")
        table, layout = (
            axes(x - schema.NOT_CONFIGURABLE).reshape(*x.shape[:-1], -1) for x in (nodes.table, nodes.layout)
        )
        opcode = nn.Embed(schema.OPCODES, 16, embedding_init=normal, name="opcodes")(nodes.opcode)
        scaled, layout, opcode = (
            jnp.repeat(x[:, None], table.shape[1], axis=1) for x in (nodes.scaled, layout, opcode)
        )
        return jnp.concatenate([scaled, table, layout, opcode], axis=-1)


def pairwise_hinge(
    scores: Float[Array, " configs"], rank: Integer[Array, " configs"], real: Bool[Array, " configs"]
) -> Float[Array, ""]:
    """Each slower config should score at least 1 above each faster one. Ties add nothing."""
    slower = (rank[:, None] > rank) & real[:, None] & real
    return jnp.sum(nn.relu(1 - (scores[:, None] - scores)), where=slower) / real.sum() ** 2
