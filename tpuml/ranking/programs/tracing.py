"""A JAX function, compiled under any layout config.

Its jaxpr is evaluated again with constraints on the operands of products. Each product is given a name there, by which
it is found in the HLO graph.
"""

import hashlib
import itertools
import os
import re
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental.layout import Format, Layout, with_layout_constraint
from jax.extend import core

from tpuml.core.errors import InputError, located, option
from tpuml.core.hlo import reading, sources
from tpuml.core.io import files
from tpuml.core.runtime import process
from tpuml.ranking import schema
from tpuml.ranking.programs import encoding, space
from tpuml.ranking.types import Graph

Layouts = Mapping[str, Mapping[str, Sequence[int]]]
"""By `input N` or `product N`, the layouts that are set there, as `schema.layouts` names them."""

_PRODUCTS = ("dot_general", "conv_general_dilated")
_INLINED = ("jit", "pjit", "closed_call", "custom_jvp_call", "custom_vjp_call")
_ENTERED = ("scan", "while", "cond", "checkpoint", "remat2")
_TAG = "tpuml_product_"


class Traced:
    """`graph` has the default config alone, and `sites` names its configurable nodes."""

    def __init__(self, function: Callable[..., Any], arguments: Sequence[Any], changing: Sequence[int] = ()) -> None:
        """The arguments at the positions `changing` keep their layout."""
        process.refuse_if_forked()
        leaves, self.structure = jax.tree.flatten(tuple(arguments))
        self.function = function
        self.leaves = [jnp.asarray(leaf) for leaf in leaves]
        if any(len(leaf.devices()) > 1 for leaf in self.leaves):
            raise InputError("an argument is spread over several devices; tune the function that one device runs")
        if any(not 0 <= position < len(arguments) for position in changing):
            raise InputError(
                f"{option('changing')} counts the {len(arguments)} arguments from 0; give positions below that"
            )
        self.jaxpr, shapes = jax.make_jaxpr(function, return_shape=True)(
            *jax.tree.unflatten(self.structure, self.leaves)
        )
        self.results = jax.tree.structure(shapes)
        self.device = jax.devices()[0].device_kind
        owners = [position for position, own in enumerate(arguments) for _ in jax.tree.leaves(own)]
        self.module = reading.from_function(self._constrained({}), *self.leaves)
        self._sites = {}
        nodes = encoding.instructions(self.module)
        first = 0
        for computation in self.module.computations:
            for node in range(first, first := first + len(computation.instructions)):
                number = nodes[node].parameter_number
                tag = re.findall(rb"%b(\d+)" % _TAG.encode(), nodes[node].metadata.op_name)
                if nodes[node].opcode == "parameter" and computation.id == self.module.entry_computation_id:
                    if number < len(owners) and owners[number] not in changing and not _is_key(self.leaves[number]):
                        self._sites[node] = f"input {number}"
                elif (
                    nodes[node].opcode in space.PRODUCTS
                    and tag
                    and f"product {int(tag[-1])}" not in self._sites.values()
                ):
                    self._sites[node] = f"product {int(tag[-1])}"
        self.name = getattr(function, "__name__", "program").strip("<>")

    @classmethod
    def load(cls, source: files.PathLike, changing: Sequence[int] = ()) -> "Traced":
        function, arguments = sources.load(source)
        with located(source), sources.users_code(source):
            traced = cls(function, arguments, changing)
        traced.name = files.stem(Path(source))
        return traced

    @cached_property
    def graph(self) -> Graph:
        with located(self.name):
            return replace(space.default_graph(self.module, self.name, self._sites), device=self.device)

    @property
    def sites(self) -> list[str]:
        return [self._sites[node] for node in self.graph.configurable.tolist()]

    @property
    def shapes(self) -> dict[str, list[int]]:
        """Of each site's output: what a saved config must agree with."""
        nodes = encoding.instructions(self.module)
        return {site: list(nodes[node].shape.dimensions) for node, site in self._sites.items()}

    def fingerprint(self) -> str:
        """Of all that a timing depends on. Of floating-point arrays among the arguments, only the shapes count."""
        code = jax.jit(self._constrained({}), keep_unused=True).lower(*self.leaves).as_text()
        digest = hashlib.sha256(f"{self.device} {jax.__version__} {os.environ.get('XLA_FLAGS')} {code}".encode())
        for leaf in self.leaves:
            if not _is_key(leaf) and not (leaf.ndim and jnp.issubdtype(leaf.dtype, jnp.inexact)):
                digest.update(np.asarray(leaf).tobytes())  # indices, masks and counts steer the work
        return digest.hexdigest()

    def layouts(self, choice: np.ndarray) -> Layouts:
        table, first, _ = self.graph.configs
        return {
            site: schema.layouts(table[row + own])
            for site, row, own in zip(self.sites, first, choice, strict=False)
            if own
        }

    def compile(self, layouts: Layouts) -> "Executable":
        """With no layouts, this is the function as `jax.jit` compiles it."""

        def unchanged(*leaves: jax.Array) -> list[jax.Array]:
            return jax.tree.leaves(self.function(*jax.tree.unflatten(self.structure, leaves)))

        formats = [
            Format(_layout(layouts[f"input {index}"]["output"]), leaf.sharding) if f"input {index}" in layouts else None
            for index, leaf in enumerate(self.leaves)
        ]
        shapes = [jax.ShapeDtypeStruct(leaf.shape, leaf.dtype, weak_type=leaf.aval.weak_type) for leaf in self.leaves]
        jitted = jax.jit(self._constrained(layouts) if layouts else unchanged, in_shardings=formats, keep_unused=True)
        with _uncached():
            return Executable(jitted.lower(*shapes).compile(), formats, self.structure, self.results)

    def _constrained(self, layouts: Layouts) -> Callable[..., list[jax.Array]]:
        return lambda *leaves: _evaluate(self.jaxpr, layouts, itertools.count(), *leaves)


class Executable:
    """Called like the function. An input is laid out once for each array, and the copy kept while that lives."""

    def __init__(self, compiled: Any, formats: list[Format | None], structure: Any, results: Any) -> None:
        self.compiled = compiled
        self.formats = formats
        self._structure = structure
        self._results = results
        self._copies: dict[int, jax.Array] = {}

    def __call__(self, *arguments: Any) -> Any:
        leaves = self._structure.flatten_up_to(arguments)
        return self._results.unflatten(self.compiled(*map(self._laid_out, range(len(leaves)), leaves)))

    def _laid_out(self, index: int, leaf: Any) -> Any:
        key = id(leaf) * len(self.formats) + index
        if self.formats[index] is None or key in self._copies:
            return self._copies.get(key, leaf)
        copy = lay_out(leaf, self.formats[index])
        if isinstance(leaf, jax.Array) and copy is not leaf:  # a NumPy array may have changed by the next call
            self._copies[key] = copy
            weakref.finalize(leaf, _forget, weakref.ref(self), key)
        return copy


def _forget(owner: "weakref.ref[Executable]", key: int) -> None:
    if (executable := owner()) is not None:
        del executable._copies[key]


def lay_out(leaf: Any, wanted: Format | None) -> jax.Array:
    with _uncached():
        return leaf if wanted is None else jax.device_put(jnp.asarray(leaf), wanted)


@contextmanager
def _uncached() -> Iterator[None]:
    """Programs that are compiled to be timed once would only fill the persistent cache."""
    option = "jax_persistent_cache_min_compile_time_secs"
    before = jax.config.values[option]
    jax.config.update(option, float("inf"))
    try:
        yield
    finally:
        jax.config.update(option, before)


def _is_key(leaf: jax.Array) -> bool:
    return jnp.issubdtype(leaf.dtype, jax.dtypes.prng_key)


def _layout(minor_to_major: Sequence[int]) -> Layout:
    return Layout(tuple(reversed(minor_to_major)))


def _evaluate(closed: Any, layouts: Layouts, numbers: Iterator[int], *arguments: Any) -> list[Any]:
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
        again = jax.make_jaxpr(partial(_evaluate, parameter, layouts, numbers))(*(variable.aval for variable in inputs))
        return again if isinstance(parameter, core.ClosedJaxpr) else again.jaxpr

    for equation in jaxpr.eqns:
        primitive = equation.primitive
        parameters = equation.params
        operands = [read(own) for own in equation.invars]
        if primitive.name in _INLINED:
            results = _evaluate(parameters.get("jaxpr") or parameters["call_jaxpr"], layouts, numbers, *operands)
        else:
            scope: Any = nullcontext()
            if primitive.name in _PRODUCTS:
                number = next(numbers)
                scope = jax.named_scope(f"{_TAG}{number}")
                chosen = layouts.get(f"product {number}", {})
                for index, slot in enumerate(schema.SLOT_NAMES[1:]):
                    if slot in chosen:
                        operands[index] = with_layout_constraint(jnp.asarray(operands[index]), _layout(chosen[slot]))
            elif primitive.name in _ENTERED:
                parameters = {name: entered(value) for name, value in parameters.items()}
            with scope, equation.ctx.manager:
                results = primitive.bind(*operands, **primitive.get_bind_params(parameters))
            results = results if primitive.multiple_results else [results]
        values.update(zip(equation.outvars, results, strict=True))
    return [read(variable) for variable in jaxpr.outvars]
