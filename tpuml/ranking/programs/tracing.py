"""A call's HLO graph, the sites in it that have a choice of layout, and how the program is known again."""

import hashlib
import os
import re
from collections.abc import Collection
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from tpuml.core.errors import located
from tpuml.core.hlo import reading
from tpuml.ranking import schema
from tpuml.ranking.programs import encoding, rewriting, space
from tpuml.ranking.programs.calls import Call, Untunable
from tpuml.ranking.types import Graph

_UNSTABLE = ("name", "debug", "sharding", "shardings", "mesh", "layouts", "effect")
"""How the parameters end that say nothing about an operation's work."""


class Traced:
    """`graph` has the default config alone, and `sites` names its configurable nodes."""

    def __init__(self, call: Call, held: Collection[int] = ()) -> None:
        """The inputs with the numbers `held` keep their layout."""
        if call.obstacle:
            raise Untunable(f"{call.name}: {call.obstacle}; give a pure function that one device runs")
        self.call = call
        self.name = call.name
        self.device = next(iter(call.sharding.device_set)).device_kind
        self._evaluate = partial(rewriting.evaluate, call.jaxpr, {}, {})
        with call.users_code():
            self.module = reading.from_function(self._evaluate, *call.examples)
        free = {index for index, leaf in enumerate(call.examples) if not _is_key(leaf)} - set(held)
        self._sites: dict[int, str] = {}
        nodes = encoding.instructions(self.module)
        first = 0
        for computation in self.module.computations:
            for node in range(first, first := first + len(computation.instructions)):
                tag = re.findall(rb"%b(\d+)" % rewriting.TAG.encode(), nodes[node].metadata.op_name)
                if nodes[node].opcode == "parameter" and computation.id == self.module.entry_computation_id:
                    if nodes[node].parameter_number in free:
                        self._sites[node] = f"input {nodes[node].parameter_number}"
                elif (
                    nodes[node].opcode in space.PRODUCTS
                    and tag
                    and f"product {int(tag[-1])}" not in self._sites.values()
                ):
                    self._sites[node] = f"product {int(tag[-1])}"

    @cached_property
    def graph(self) -> Graph:
        with located(self.name):
            return replace(space.default_graph(self.module, self.name, self._sites), device=self.device)

    @cached_property
    def offers(self) -> dict[str, list[dict[str, list[int]]]]:
        """Each site's layouts, the default first. A program may have none."""
        try:
            table, first, _ = self.graph.configs
        except space.NothingToChoose:
            return {}
        sites = [self._sites[node] for node in self.graph.configurable.tolist()]
        return {site: list(map(schema.layouts, table[first[own] : first[own + 1]])) for own, site in enumerate(sites)}

    @property
    def shapes(self) -> dict[str, list[int]]:
        """Of each site's output."""
        nodes = encoding.instructions(self.module)
        return {site: list(nodes[node].shape.dimensions) for node, site in self._sites.items()}

    def layouts(self, choice: np.ndarray) -> dict[str, dict[str, list[int]]]:
        return {site: offers[own] for (site, offers), own in zip(self.offers.items(), choice, strict=True) if own}

    def outline(self) -> str:
        """A digest of the operations, their shapes and how they are joined. Constants' values do not count."""
        numbers = {id(variable): index for index, variable in enumerate(self.call.jaxpr.jaxpr.invars)}
        digest = hashlib.sha256(str(self.call.jaxpr.in_avals).encode())
        for equation in rewriting.equations(self.call.jaxpr):
            parameters = {name: own for name, own in equation.params.items() if not name.endswith(_UNSTABLE)}
            operands = [(numbers.get(id(own)), own.aval.str_short()) for own in equation.invars]
            numbers |= {id(own): len(numbers) + index for index, own in enumerate(equation.outvars)}
            results = [own.aval.str_short() for own in equation.outvars]
            digest.update(str((equation.primitive.name, _numbers_in(parameters), operands, results)).encode())
        return digest.hexdigest()[:16]

    def fingerprint(self) -> str:
        """Of all that a timing depends on. Of floating-point arrays among the arguments, only the shapes count."""
        code = jax.jit(self._evaluate, keep_unused=True).lower(*self.call.examples).as_text()
        digest = hashlib.sha256(f"{self.device} {jax.__version__} {os.environ.get('XLA_FLAGS')} {code}".encode())
        for leaf in map(jnp.asarray, self.call.examples):
            if not _is_key(leaf) and not (leaf.ndim and jnp.issubdtype(leaf.dtype, jnp.inexact)):
                digest.update(np.asarray(leaf).tobytes())  # indices, masks and counts steer the work
        return digest.hexdigest()


def _numbers_in(parameters: dict[str, Any]) -> list[tuple[str, Any]]:
    def numbers(value: Any) -> Any:
        if isinstance(value, tuple | list):
            return list(map(numbers, value))
        return int(value) if isinstance(value, int | np.integer) else None

    return [(name, numbers(parameters[name])) for name in sorted(parameters)]


def _is_key(leaf: Any) -> bool:
    return jnp.issubdtype(jax.typeof(leaf).dtype, jax.dtypes.prng_key)
