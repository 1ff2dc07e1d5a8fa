"""A jaxpr, evaluated again with other layouts and forms for its products, which are numbered as they are met."""

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax.experimental.layout import Layout, with_layout_constraint
from jax.extend import core

from tpuml.ranking import schema
from tpuml.ranking.programs import forms

Layouts = Mapping[str, Mapping[str, Sequence[int]]]
"""By `input N` or `product N`, the layouts that are set there, as `schema.layouts` names them."""
TAG = "tpuml_product_"
"""With its number, the name by which a product is found in the HLO graph."""

_PRODUCTS = ("dot_general", "conv_general_dilated")
_INLINED = ("jit", "pjit", "closed_call", "custom_jvp_call", "custom_vjp_call")
_ENTERED = ("scan", "while", "cond", "checkpoint", "remat2")


def layout(minor_to_major: Sequence[int]) -> Layout:
    return Layout(tuple(reversed(minor_to_major)))


def evaluate(jaxpr: Any, layouts: Layouts, chosen: Mapping[str, str], *arguments: Any) -> list[Any]:
    """`chosen` names the forms. A product in another form than its own keeps the compiler's layouts."""
    numbers = itertools.count()

    def product(equation: Any, operands: list[Any]) -> Any:
        number = next(numbers)
        site = f"product {number}"
        operands = [jnp.asarray(operand) for operand in operands]
        if site in chosen and (form := forms.offered(equation).get(chosen[site])):
            return form(equation, *operands)
        for index, slot in enumerate(schema.SLOT_NAMES[1:]):
            if len(axes := layouts.get(site, {}).get(slot, ())) == operands[index].ndim > 0:
                operands[index] = with_layout_constraint(operands[index], layout(axes))
        with jax.named_scope(f"{TAG}{number}"):
            return equation.primitive.bind(*operands, **equation.params)

    return _evaluate(jaxpr, product, *arguments)


def equations(closed: Any) -> Iterator[Any]:
    """Those of the jaxpr, and of all that `evaluate` enters, in its order."""
    for equation in getattr(closed, "jaxpr", closed).eqns:
        if equation.primitive.name in _INLINED:
            yield from equations(_body(equation))
            continue
        yield equation
        for parameter in equation.params.values() if equation.primitive.name in _ENTERED else ():
            for inner in parameter if isinstance(parameter, tuple) else [parameter]:
                if isinstance(inner, core.ClosedJaxpr | core.Jaxpr):
                    yield from equations(inner)


def products(closed: Any) -> dict[str, Any]:
    found = (equation for equation in equations(closed) if equation.primitive.name in _PRODUCTS)
    return {f"product {number}": equation for number, equation in enumerate(found)}


def _body(equation: Any) -> Any:
    return equation.params.get("jaxpr") or equation.params["call_jaxpr"]


def _evaluate(closed: Any, product: Callable[[Any, list[Any]], Any], *arguments: Any) -> list[Any]:
    """Calls are inlined, so that each use of a function has choices of its own."""
    jaxpr = getattr(closed, "jaxpr", closed)
    constants = getattr(closed, "consts", ())
    values = dict(zip((*jaxpr.constvars, *jaxpr.invars), (*constants, *arguments), strict=True))

    def read(variable: Any) -> Any:
        return variable.val if isinstance(variable, core.Literal) else values[variable]

    def entered(parameter: Any) -> Any:
        if isinstance(parameter, tuple) and parameter and isinstance(parameter[0], core.ClosedJaxpr):
            return tuple(map(entered, parameter))
        if not isinstance(parameter, core.ClosedJaxpr | core.Jaxpr):
            return parameter
        inputs = getattr(parameter, "jaxpr", parameter).invars
        again = jax.make_jaxpr(partial(_evaluate, parameter, product))(*(variable.aval for variable in inputs))
        return again if isinstance(parameter, core.ClosedJaxpr) else again.jaxpr

    for equation in jaxpr.eqns:
        primitive = equation.primitive
        parameters = equation.params
        operands = [read(own) for own in equation.invars]
        with equation.ctx.manager:
            if primitive.name in _INLINED:
                results = _evaluate(_body(equation), product, *operands)
            elif primitive.name in _PRODUCTS:
                results = [product(equation, operands)]
            else:
                if primitive.name in _ENTERED:
                    parameters = {name: entered(value) for name, value in parameters.items()}
                results = primitive.bind(*operands, **primitive.get_bind_params(parameters))
                results = results if primitive.multiple_results else [results]
        values.update(zip(equation.outvars, results, strict=True))
    return [read(variable) for variable in jaxpr.outvars]
