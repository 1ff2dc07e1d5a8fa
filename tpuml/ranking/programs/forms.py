"""Other ways to write a product. Each gives the same result, up to the order of its sums."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

MULTIPLIED = "multiplied and summed"
_MOST_SHIFTS = 49
_THIN = 4
"""A product with so few rows or columns gains little from a matrix routine."""

Form = Callable[[Any, Array, Array], Array]
"""From the product's equation and its operands."""


def offered(equation: Any) -> dict[str, Form]:
    """The forms of a `dot_general` or a `conv_general_dilated`, besides the one in which it is written."""
    left, right, result = (variable.aval for variable in (*equation.invars, *equation.outvars))
    if not (jnp.issubdtype(result.dtype, jnp.floating) and left.size and right.size and result.size):
        return {}
    numbers = equation.params["dimension_numbers"]
    if equation.primitive.name == "dot_general":
        (summed, _), (batch, _) = numbers
        shared = math.prod(left.shape[axis] for axis in (*summed, *batch))
        is_plain = not isinstance(equation.params["precision"], lax.DotAlgorithm | lax.DotAlgorithmPreset)
        is_thin = min(left.size, right.size) <= _THIN * shared
        return {MULTIPLIED: _multiplied} if summed and is_thin and is_plain else {}
    spatial = tuple(range(2, left.ndim))
    before = tuple(axis - 1 for axis in spatial)
    last = (0, left.ndim - 1, *before)
    orders = {
        "channels last": lax.ConvDimensionNumbers(last, (left.ndim - 1, left.ndim - 2, *range(left.ndim - 2)), last),
        "channels first": lax.ConvDimensionNumbers(*[(0, 1, *spatial)] * 3),
    }
    forms: dict[str, Form] = {name: partial(_reordered, own) for name, own in orders.items() if own != numbers}
    taps, places = map(math.prod, _extents(equation))
    if min(taps, places) <= _MOST_SHIFTS:
        forms["shifted products" if taps <= places else "a sum for each place"] = _shifted
    return forms


def _multiplied(equation: Any, left: Array, right: Array) -> Array:
    (left_summed, right_summed), (left_batch, right_batch) = equation.params["dimension_numbers"]
    result = equation.outvars[0].aval

    def arranged(x: Array, batch: Sequence[int], summed: Sequence[int]) -> tuple[Array, int]:
        free = [axis for axis in range(x.ndim) if axis not in (*batch, *summed)]
        return x.transpose(*batch, *free, *summed).astype(_wide(result.dtype)), len(free)

    left, rows = arranged(left, left_batch, left_summed)
    right, columns = arranged(right, right_batch, right_summed)
    first = len(left_batch)
    left = lax.expand_dims(left, range(first + rows, first + rows + columns))
    right = lax.expand_dims(right, range(first, first + rows))
    return (left * right).sum(tuple(range(result.ndim, left.ndim))).astype(result.dtype)


def _reordered(wanted: Any, equation: Any, inputs: Array, kernel: Array) -> Array:
    given = equation.params["dimension_numbers"]
    inputs = jnp.moveaxis(inputs, given.lhs_spec, wanted.lhs_spec)
    kernel = jnp.moveaxis(kernel, given.rhs_spec, wanted.rhs_spec)
    result = equation.primitive.bind(inputs, kernel, **{**equation.params, "dimension_numbers": wanted})
    return jnp.moveaxis(result, wanted.out_spec, given.out_spec)


def _extents(equation: Any) -> tuple[list[int], list[int]]:
    """Of the kernel and of the result, in space."""
    numbers = equation.params["dimension_numbers"]
    return (
        [equation.invars[1].aval.shape[axis] for axis in numbers.rhs_spec[2:]],
        [equation.outvars[0].aval.shape[axis] for axis in numbers.out_spec[2:]],
    )


def _shifted(equation: Any, inputs: Array, kernel: Array) -> Array:
    """One product for each tap of the kernel; or for each place of the result, where a gradient has fewer of those."""
    parameters = equation.params
    numbers = parameters["dimension_numbers"]
    kind = equation.outvars[0].aval.dtype
    taps, places = _extents(equation)
    inputs, kernel = _grouped(parameters, inputs, kernel)
    dilation = np.array(parameters["rhs_dilation"], int)
    stride = np.array(parameters["window_strides"], int)

    def window(first: np.ndarray, step: np.ndarray, extent: list[int]) -> Array:
        cuts = (slice(a, a + (n - 1) * d + 1, d) for a, d, n in zip(first.tolist(), step.tolist(), extent, strict=True))
        return inputs[:, *cuts].reshape(len(inputs), -1, *inputs.shape[-2:])

    def product(x: Array, weights: Array, over_space: bool) -> Array:
        """Axes: batch, space, group, in and out."""
        if 1 in weights.shape[-2:]:
            terms = x[..., None].astype(_wide(kind)) * weights[None].astype(_wide(kind))
            return (terms.sum(1) if over_space else terms).sum(-2)
        pattern = "bsgi,sgio->bgo" if over_space else "bsgi,sgio->bsgo"
        return jnp.einsum(pattern, x, weights, precision=parameters["precision"], preferred_element_type=_wide(kind))

    if math.prod(taps) <= math.prod(places):
        terms = [product(window(dilation * tap, stride, places), kernel[tap][None], False) for tap in np.ndindex(*taps)]
        result = sum(terms[1:], terms[0])
    else:
        weights = kernel.reshape(-1, *kernel.shape[-3:])
        result = jnp.stack(
            [product(window(stride * at, dilation, taps), weights, True) for at in np.ndindex(*places)], 1
        )
    result = result.reshape(len(inputs), *places, -1).astype(kind)
    return jnp.moveaxis(result, (0, -1, *range(1, result.ndim - 1)), numbers.out_spec)


def _grouped(parameters: dict[str, Any], inputs: Array, kernel: Array) -> tuple[Array, Array]:
    """Padded inputs as (batch, space..., group, in), and the kernel as (space..., group, in, out)."""
    (batch, channel, *space), (out, into, *taps), _ = parameters["dimension_numbers"]
    borders = [(*ends, gap - 1) for ends, gap in zip(parameters["padding"], parameters["lhs_dilation"], strict=True)]
    inputs = inputs.transpose(batch, *space, channel)
    inputs = lax.pad(inputs, jnp.zeros((), inputs.dtype), [(0, 0, 0), *borders, (0, 0, 0)])
    groups = parameters["feature_group_count"] * parameters["batch_group_count"]
    if parameters["batch_group_count"] > 1:
        inputs = jnp.moveaxis(inputs.reshape(groups, -1, *inputs.shape[1:]), 0, -2)
    else:
        inputs = inputs.reshape(*inputs.shape[:-1], groups, -1)
    kernel = kernel.transpose(*taps, into, out)
    return inputs, kernel.reshape(*kernel.shape[:-1], groups, -1).swapaxes(-3, -2)


def _wide(kind: Any) -> Any:
    return kind if jnp.finfo(kind).bits >= 32 else np.float32
