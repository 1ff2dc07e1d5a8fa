"""A user's function with examples of its arguments, as `jit` sees it: a pure function of a list of arrays."""

import inspect
import sys
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, nullcontext
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.extend import core

from tpuml.core.errors import InputError, located, option
from tpuml.core.hlo import sources
from tpuml.core.io import files
from tpuml.core.runtime import process

Program = files.PathLike | Callable[..., Any]
_OWN_OPTIONS = "has `compiler_options` of its own"
_ONLY_AT_THE_TOP = {
    "`compiler_options` can only be passed to top-level": _OWN_OPTIONS,
    "from a different trace level": "changes NNX modules that are not among its arguments",
}
"""The errors of functions that run, but cannot be traced; and what they mean."""
with jax.core.eval_context():
    _TOP_TRACE = type(core.find_top_trace(()))


class Untunable(InputError):
    """The function can only run as it is."""


class Arguments(NamedTuple):
    positional: tuple[Any, ...]
    keywords: dict[str, Any]


class Call:
    """`examples` are the leaves that `jit` would trace. Text, and numbers that cannot be traced, are static."""

    def __init__(
        self,
        program: Program,
        arguments: Sequence[Any] = (),
        keywords: Mapping[str, Any] | None = None,
        defaults: Callable[[Callable[..., Any]], dict[str, Any]] = lambda _: {},
    ) -> None:
        """`defaults` gives the function's static keywords that are to be chosen, with their usual values."""
        process.refuse_if_forked()
        if callable(program):
            self._source = None
            self.function = program
            self.name = getattr(program, "__name__", "program").strip("<>")
        else:
            self._source = program
            self.function, arguments = sources.load(program)
            self.name = files.stem(Path(program))
        self.defaults = defaults(self.function)
        self.given = Arguments(tuple(arguments), dict(keywords or {}))
        self._structure: Any
        paths, self._structure = jax.tree.flatten_with_path(tuple(self.given))
        self._leaves = [leaf for _, leaf in paths]
        self._owners = [path[1].key if path[0].idx else path[1].idx for path, _ in paths]
        self.is_stateful = bool(variables(self.given))
        self.obstacle = _obstacle(self._leaves, variables(self.given))
        """Why it cannot be tuned, if it cannot."""
        self._traced = [index for index, leaf in enumerate(self._leaves) if _is_array(leaf) or _is_number(leaf)]
        self.jaxpr: Any = None
        if not self.obstacle:
            with self.users_code():
                self._trace()

    def users_code(self) -> AbstractContextManager[Any]:
        """Errors in a program's file become one line."""
        if self._source is None:
            return nullcontext()
        stack = ExitStack()
        stack.enter_context(located(self._source))
        stack.enter_context(sources.users_code(self._source))
        return stack

    @property
    def examples(self) -> list[Any]:
        return [self._leaves[index] for index in self._traced]

    @property
    def owners(self) -> list[int | str]:
        """The position or keyword of each example's argument."""
        return [self._owners[index] for index in self._traced]

    def move_to_device(self) -> None:
        self._leaves = [jax.device_put(leaf) if isinstance(leaf, np.ndarray) else leaf for leaf in self._leaves]

    def owned_by(self, arguments: Collection[int | str]) -> set[int]:
        known = [*range(len(self.given.positional)), *self.given.keywords]
        if any(own not in known for own in arguments):
            count = len(self.given.positional)
            raise InputError(f"{option('changing')} counts the {count} arguments from 0; give positions below that")
        return {index for index, owner in enumerate(self.owners) if owner in arguments}

    @cached_property
    def donated(self) -> set[int]:
        """Those that the function's own `jit` donates."""
        jaxpr = self.jaxpr.jaxpr
        if not (hasattr(self.function, "lower") or len(jaxpr.eqns) == 1):
            return set()
        given = {
            id(variable)
            for equation in jaxpr.eqns
            for variable, donated in zip(equation.invars, equation.params.get("donated_invars", ()), strict=False)
            if donated
        }
        return {index for index, variable in enumerate(jaxpr.invars) if id(variable) in given}

    @cached_property
    def plain(self) -> Callable[..., Any]:
        """The function under `jit`: its own, or one that is made for it."""
        function = self.function
        if not (hasattr(function, "lower") or self.obstacle or self.donated):
            traced = set(self._traced)
            static = {owner for index, owner in enumerate(self._owners) if index not in traced} | set(self.defaults)
            names = _parameter_names(function) if static else []
            static |= {names[own] for own in static if isinstance(own, int) and own < len(names)}
            static |= {names.index(own) for own in static if own in names}
            jit = sys.modules["flax.nnx"].jit if self.is_stateful else jax.jit
            function = jit(
                function,
                static_argnums=[own for own in static if isinstance(own, int)],
                static_argnames=[own for own in static if isinstance(own, str)],
            )
        return partial(function, **self.defaults) if self.defaults else function

    def rebuilt(self, traced: Sequence[Any]) -> Arguments:
        """New containers and modules around these leaves."""
        leaves = list(self._leaves)
        for index, leaf in zip(self._traced, traced, strict=True):
            leaves[index] = leaf
        return Arguments(*self._structure.unflatten(leaves))

    def pure(self, choices: Mapping[str, Any], *traced: Any) -> tuple[Any, list[Any]]:
        """The function's result, and the new value of each NNX variable among its arguments that it has set."""
        arguments = self.rebuilt(traced)
        own = variables(arguments)
        before = [variable.get_raw_value() for variable in own]
        leaves = _outer_leaves(arguments) if own else []
        result = self.function(*arguments.positional, **arguments.keywords, **{**self.defaults, **choices})
        if own and (variables(result) or _is_rebuilt(arguments, self._structure, leaves)):
            raise Untunable("returns NNX modules, or changes more of them than their variables' values")
        after = [variable.get_raw_value() for variable in own]
        return result, [None if new is old else new for old, new in zip(before, after, strict=True)]

    def matching(self, positional: tuple[Any, ...], keywords: dict[str, Any]) -> list[Any] | None:
        """The traced leaves of a call, if `jit` would run the examples' program for it, and not inside another."""
        leaves, structure = jax.tree_util.tree_flatten((positional, keywords))
        if self._structure != structure or type(core.find_top_trace(())) is not _TOP_TRACE:
            return None
        if self.is_stateful and _is_shared(variables((positional, keywords))):
            return None
        for index in self._static:
            if type(leaves[index]) is not type(self._leaves[index]) or leaves[index] != self._leaves[index]:
                return None
        traced = [leaves[index] for index in self._traced] if self._static else leaves
        try:
            return traced if list(map(self._kind, traced)) == self._kinds else None
        except (TypeError, ValueError, OverflowError):  # the plain function has the better message
            return None

    @cached_property
    def _static(self) -> list[int]:
        return sorted(set(range(len(self._leaves))) - set(self._traced))

    @cached_property
    def _kinds(self) -> list[Any]:
        return list(map(self._kind, self.examples))

    @cached_property
    def sharding(self) -> Any:
        """The one device's."""
        return next((leaf for leaf in self.examples if isinstance(leaf, jax.Array)), jax.device_put(0)).sharding

    def _kind(self, leaf: Any) -> tuple[Any, Any]:
        return jax.typeof(leaf), getattr(leaf, "sharding", self.sharding)

    def _trace(self) -> None:
        """With as few of Python's numbers static as the function allows."""
        numbers = [index for index in self._traced if _is_number(self._leaves[index])]
        if numbers and not self._traces(self._traced):
            traced = sorted(set(self._traced) - set(numbers))
            for owner in dict.fromkeys(self._owners[index] for index in numbers):
                more = sorted([*traced, *(index for index in numbers if self._owners[index] == owner)])
                traced = more if self._traces(more) else traced
            self._traced = traced
        try:
            self.jaxpr = jax.make_jaxpr(partial(self.pure, {}))(*self.examples)
        except Untunable as error:
            self.obstacle = str(error)
        except Exception as error:
            self.obstacle = next((why for words, why in _ONLY_AT_THE_TOP.items() if words in str(error)), None)
            if not self.obstacle:
                raise
        else:
            if any(isinstance(constant, jax.Ref) for constant in self.jaxpr.consts):
                self.obstacle = "uses a mutable array, which timing would change"
            if any(equation.params.get("compiler_options_kvs") for equation in self.jaxpr.eqns):
                self.obstacle = _OWN_OPTIONS  # later releases of JAX trace these

    def _traces(self, traced: list[int]) -> bool:
        self._traced = traced
        try:
            jax.make_jaxpr(partial(self.pure, {}))(*self.examples)
        except Exception:  # if no number is at fault, it is raised again at the last trace
            return False
        return True


def variables(tree: Any) -> list[Any]:
    """NNX's, in the order of the tree's leaves."""
    nnx = sys.modules.get("flax.nnx")
    return [leaf for leaf in _outer_leaves(tree) if isinstance(leaf, nnx.Variable)] if nnx else []


def _outer_leaves(tree: Any) -> list[Any]:
    return jax.tree.leaves(tree, is_leaf=lambda node: isinstance(node, sys.modules["flax.nnx"].Variable))


def _is_rebuilt(arguments: Arguments, structure: Any, leaves: list[Any]) -> bool:
    same = list(map(id, _outer_leaves(arguments))) == list(map(id, leaves))
    return not same or jax.tree.structure(tuple(arguments)) != structure


def _is_shared(own: list[Any]) -> bool:
    return len(set(map(id, own))) < len(own)


def _obstacle(leaves: list[Any], own: list[Any]) -> str | None:
    nnx = sys.modules.get("flax.nnx")
    if _is_shared(own) or (nnx and any(isinstance(leaf, nnx.Pytree) for leaf in leaves)):
        return "has NNX arguments that share a variable, or are no trees"
    if any(isinstance(leaf, jax.Ref) for leaf in leaves):
        return "takes a mutable array, which timing would change"
    if len({device for leaf in leaves if isinstance(leaf, jax.Array) for device in leaf.devices()}) > 1:
        return "has arguments on several devices"
    return None


def _is_array(leaf: Any) -> bool:
    return isinstance(leaf, jax.Array | np.ndarray | jax.Ref)


def _is_number(leaf: Any) -> bool:
    return isinstance(leaf, int | float | complex | np.number | np.bool_)


def _parameter_names(function: Callable[..., Any]) -> list[str]:
    """Of those that may be given by position or by name, at their positions."""
    parameters = inspect.signature(function).parameters.values()
    return [own.name for own in parameters if own.kind in (own.POSITIONAL_ONLY, own.POSITIONAL_OR_KEYWORD)]
