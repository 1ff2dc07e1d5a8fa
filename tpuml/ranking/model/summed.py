"""The default layout network. Runtimes are nearly sums over the nodes, so almost all work is done once per choice."""

import flax.linen as nn
import jax.numpy as jnp
import jraph
from jaxtyping import Array, Bool, Float, Integer

from tpuml.core import platforms
from tpuml.ranking import schema
from tpuml.ranking.features import Inputs
from tpuml.ranking.model.layers import Linear, gelu, looked_up, sage, with_messages
from tpuml.ranking.settings import Network

_CONTEXT_BLOCKS = 2
_COSTS = 32


def _dense(x: Array, outputs: int) -> Array:
    return Linear(len(x), outputs, kernel_init=nn.initializers.lecun_normal())()(x)


class Block(nn.Module):
    both_directions: bool

    @nn.compact
    def __call__(self, graph: jraph.GraphsTuple, x: Float[Array, "channels nodes *configs"]) -> Array:
        return x + gelu(with_messages(graph, *(layer(x) for layer in sage(len(x), len(x), self.both_directions))))


class SummedRanker(nn.Module):
    network: Network

    @nn.compact
    def __call__(
        self, inputs: Inputs, choice: Integer[Array, "configs nodes"], real: Bool[Array, " configs"], key: Array | None
    ) -> Float[Array, " configs"]:
        network, graph, width = self.network, inputs.graph, self.network.width
        nodes = graph.nodes
        context = _dense(nodes.scaled.T, width) + nn.Embed(schema.OPCODES, width)(nodes.opcode).T
        for _ in range(_CONTEXT_BLOCKS):
            context = Block(network.both_directions)(graph, context)

        kinds = schema.AXES - schema.NOT_CONFIGURABLE
        values = nn.one_hot(inputs.values - schema.NOT_CONFIGURABLE, kinds).reshape(len(inputs.values), -1)
        rows = gelu(_dense(context, width)[:, inputs.node] + _dense(values.T, width) + _dense(inputs.facts.T, width))
        rows += gelu(_dense(rows, width))
        # Some costs count each node alike, and others in proportion to its size.
        scale = (inputs.share > 0) * (30 * inputs.share + 1e-30) ** jnp.linspace(0, 1, _COSTS)[:, None]
        costs = _dense(rows, _COSTS)

        if network.blocks:
            x = looked_up(costs, nodes.first_row, choice)
            for _ in range(network.blocks):
                x = Block(network.both_directions)(graph, x)
            totals = jnp.sum(x * scale[:, nodes.first_row, None] * (nodes.weight > 0)[:, None], axis=1)
        else:
            taken = (choice[:, inputs.node] == jnp.arange(len(inputs.node)) - nodes.first_row[inputs.node]).T
            with platforms.computing_in("float32"):
                totals = (costs * scale) @ taken.astype(jnp.float32)
        with platforms.computing_in("float32"):
            totals = jnp.arcsinh(totals)  # slow configs differ by factors, and fast ones by tenths of a percent
            return 2 * (_dense(totals, 1) + _dense(gelu(_dense(totals, 2 * _COSTS)), 1))[0]
