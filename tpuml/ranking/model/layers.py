"""Layers whose tensors have their channels first.

XLA's CPU backend then finds a fast kernel for all three products of a dense layer, and transposes nothing.
"""

from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import jraph
from jaxtyping import Array, Float

from tpuml.core.runtime import platforms

_UNIFORM = nn.initializers.variance_scaling(1 / 3, "fan_in", "uniform")

Parts = list[Array]
"""A tensor cut along its channels. XLA does not vectorise a loop that a concatenation has been fused into."""


def _product(matrix: Array, x: Array) -> Array:
    """Merging the other axes is twice as fast on a CPU, but would gather configs that are spread over devices."""
    if platforms.on_one_cpu():
        return (matrix @ x.reshape(len(x), -1)).reshape(-1, *x.shape[1:])
    return jnp.tensordot(matrix, x, 1)


class Affine(NamedTuple):
    kernel: Array
    bias: Array | None

    def __call__(self, *parts: Array) -> Array:
        """Applied to the channels of all parts."""
        kernels = jnp.split(self.kernel, len(parts))
        first, *rest = (_product(kernel.T, x) for kernel, x in zip(kernels, parts, strict=True))
        y = sum(rest, first)
        return y if self.bias is None else y + self.bias.reshape(-1, *[1] * (y.ndim - 1))


class Linear(nn.Module):
    """Holds a dense layer's weights, and returns them as a plain function that JAX's loops can call."""

    inputs: int
    outputs: int
    use_bias: bool = True
    kernel_init: Any = _UNIFORM
    bias_init: Any = nn.initializers.zeros

    @nn.compact
    def __call__(self) -> Affine:
        kernel = self.param("kernel", self.kernel_init, (self.inputs, self.outputs))
        return Affine(kernel, self.param("bias", self.bias_init, (self.outputs,)) if self.use_bias else None)


@jax.custom_jvp
def gelu(x: Array) -> Array:
    """The exact form."""
    return x * _normal_below(x)


@gelu.defjvp
def _gelu_slope(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    (x,) = primals
    below = _normal_below(primals[0])
    return x * below, tangents[0] * (below + x * jnp.exp(-0.5 * x * x) * (2 * jnp.pi) ** -0.5)


def _normal_below(x: Array) -> Array:
    return 0.5 + 0.5 * jax.lax.erf(x * 0.5**0.5)


def with_messages(
    graph: jraph.GraphsTuple,
    own: Float[Array, "channels nodes *configs"],
    *sent: Float[Array, "channels nodes *configs"],
) -> Float[Array, "channels nodes *configs"]:
    """Each node's own values, plus the mean of what its consumers send, and then of what its operands send."""
    ends = graph.senders, graph.receivers
    for direction, values in enumerate(sent):
        weight = graph.edges[:, direction].reshape(1, -1, *[1] * (own.ndim - 2))
        own = own.at[:, ends[1 - direction]].add(values[:, ends[direction]] * weight)
    return own


def looked_up(
    rows: Float[Array, "channels rows"], first_row: Array, choice: Array
) -> Float[Array, "channels nodes configs"]:
    return rows.T[first_row[:, None] + choice.T].transpose(2, 0, 1)


def sage(inputs: int, outputs: int, both_directions: bool) -> list[Affine]:
    """The layers that give the arguments of `with_messages`. To be called inside a module."""
    names = ("own", "consumers", "operands")[: 2 + both_directions]
    return [Linear(inputs, outputs, use_bias=name == "own", name=name)() for name in names]
