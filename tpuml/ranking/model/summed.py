"""The default layout network. A runtime is nearly a sum over tensors, so nearly all work is done once per choice.

Each choice gives each of its tensors a few costs, most in proportion to the tensor's size. An operand has further
costs that depend on the layout that its producer chose. A config only adds up its choices' costs.
"""

import flax.linen as nn
import jax.numpy as jnp
import jraph
from jaxtyping import Array, Bool, Float, Integer

from tpuml.core.runtime import platforms
from tpuml.ranking import schema
from tpuml.ranking.model.features import MINOR_BASE, Inputs
from tpuml.ranking.model.layers import Linear, gelu, sage, with_messages
from tpuml.ranking.settings import Network

_COSTS = 10
_FLAT_COSTS = 2
"""Of each tensor; the flat ones do not grow with its size."""
_CONTEXT_GAIN = 0.1
_COST_GAIN = 0.05
_FLAT_GAIN = 0.1
"""All start small, so that training first learns what holds for a tensor in any graph."""


_LAYERS = (
    "node",
    "context",
    "values",
    "row's traits",
    "row",
    "tensor's traits",
    "tensor's row",
    "tensor",
    "costs",
    "linear score",
    "hidden score",
    "score",
)
"""Model files store a dense layer under its position here, so add new ones at the end."""


def _dense(layer: str, x: Array, outputs: int) -> Array:
    name = f"Linear_{_LAYERS.index(layer)}"
    return Linear(len(x), outputs, kernel_init=nn.initializers.lecun_normal(), name=name)()(x)


class Block(nn.Module):
    both_directions: bool

    @nn.compact
    def __call__(self, graph: jraph.GraphsTuple, x: Float[Array, "channels nodes"]) -> Float[Array, "channels nodes"]:
        return x + gelu(with_messages(graph, *(layer(x) for layer in sage(len(x), len(x), self.both_directions))))


class SummedRanker(nn.Module):
    network: Network

    @nn.compact
    def __call__(
        self, inputs: Inputs, choice: Integer[Array, "configs nodes"], real: Bool[Array, " configs"], key: Array | None
    ) -> Float[Array, " configs"]:
        assert inputs.effects is not None
        costs = self._costs(inputs)
        first_row = inputs.graph.nodes.first_row
        chosen = first_row[:, None] + choice.T
        minor = inputs.effects.minor
        source = inputs.effects.source.T
        taken = chosen[inputs.node] == jnp.arange(len(inputs.node))[:, None]
        made = minor[:, 0][chosen][source]
        wanted = minor.T[1:, :, None]
        linked = taken & (source >= 0)[..., None] & (inputs.values[:, 0] >= 0)[chosen][source]
        relations = jnp.stack(
            [linked, linked & (made == wanted), linked & (made // MINOR_BASE == wanted // MINOR_BASE)]
        )
        with platforms.computing_in("float32"):
            totals = costs[0].sum(axis=1) @ taken.astype(jnp.float32)
            totals += costs[1:, :, 1:].swapaxes(0, 1).reshape(_COSTS, -1) @ relations.reshape(-1, len(choice)).astype(
                jnp.float32
            )
            # Slow configs differ by factors, and fast ones by a tenth of a percent.
            totals = jnp.arcsinh(_COST_GAIN * totals)
            linear = _dense("linear score", totals, 1)
            hidden = gelu(_dense("hidden score", totals, self.network.width))
            return 2 * (linear + _dense("score", hidden, 1))[0]

    def _costs(self, inputs: Inputs) -> Array:
        """(4, costs, tensors, rows): always; and if the producer set a layout, the same two minor axes, or one."""
        assert inputs.effects is not None
        width = self.network.width
        nodes = inputs.graph.nodes
        traits = inputs.effects.traits
        share = inputs.effects.share
        context = _dense("node", nodes.scaled.T, width) + nn.Embed(schema.OPCODES, width)(nodes.opcode).T
        for index in range(self.network.blocks):
            context = Block(self.network.both_directions, name=f"Block_{index}")(inputs.graph, context)
        values = nn.one_hot(inputs.values - schema.NOT_CONFIGURABLE, schema.AXES - schema.NOT_CONFIGURABLE)
        own = _dense("values", values.reshape(len(values), -1).T, width)
        own += _dense("row's traits", traits.reshape(len(traits), -1).T, width)
        rows = gelu(_dense("context", context, width)[:, inputs.node] + own)
        rows += gelu(_dense("row", rows, width))
        tensors = _dense("tensor's traits", traits.T, width // 2)
        tensors = gelu(tensors + _CONTEXT_GAIN * _dense("tensor's row", rows, width // 2)[:, None])
        tensors += gelu(_dense("tensor", tensors, width // 2))
        scale = jnp.stack([share.T] * (_COSTS - _FLAT_COSTS) + [_FLAT_GAIN * (share.T > 0)] * _FLAT_COSTS)
        return _dense("costs", tensors, 4 * _COSTS).reshape(4, *scale.shape) * scale
