"""One way to compile a function, and the function under it."""

import weakref
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import jax
import numpy as np
from jax.experimental.layout import Format

from tpuml.ranking.programs import rewriting
from tpuml.ranking.programs.calls import Call, variables

_SIGHTINGS = 3
"""An array is laid out anew when it is passed for this time, as it is then likely to be passed often."""
_WITNESSES = 61


@dataclass(frozen=True, kw_only=True)
class Variant:
    """All that differs from the plain function."""

    choices: dict[str, Any] = field(default_factory=dict)
    """The function's own static keywords."""
    forms: dict[str, str] = field(default_factory=dict)
    """By `product N`."""
    options: dict[str, bool | int | str] = field(default_factory=dict)
    """XLA's."""
    layouts: dict[str, dict[str, list[int]]] = field(default_factory=dict)
    """By `input N` or `product N`, from minor to major."""

    @property
    def changes(self) -> list[tuple[str, str]]:
        """Each entry's field and key."""
        return [(kind, name) for kind in KINDS for name in getattr(self, kind)]

    @property
    def moved_inputs(self) -> list[tuple[str, str]]:
        return [("layouts", site) for site in self.layouts if site.startswith("input")]

    def without(self, changes: Collection[tuple[str, str]]) -> "Variant":
        kept = {
            kind: {name: own for name, own in getattr(self, kind).items() if (kind, name) not in changes}
            for kind in KINDS
        }
        return Variant(**kept)


KINDS = ("choices", "forms", "options", "layouts")


class Varied:
    """Called like the function. Where the variant does not apply, the plain function runs."""

    def __init__(self, call: Call, variant: Variant, donated: Collection[int] = ()) -> None:
        """`donated` adds to the inputs that the function donates itself."""
        self._call = call
        self.unmoved: Callable[..., Any] = call.plain
        """It runs until all inputs that have a layout of their own have been laid out."""
        self.donated = call.donated | set(donated)
        self._formats = {
            index: Format(rewriting.layout(variant.layouts[site]["output"]), call.sharding)
            for index in range(len(call.examples))
            if (site := f"input {index}") in variant.layouts and index not in self.donated
        }
        self._copies = _Copies()
        for index, wanted in self._formats.items():
            self._copies.get(call.examples[index], index, wanted, patience=1)
        formats: dict[str, Any] = (
            {"in_shardings": [*map(self._formats.get, range(len(call.examples)))]} if self._formats else {}
        )
        self.jitted = jax.jit(
            partial(_rewritten, call, variant),
            donate_argnums=sorted(self.donated),
            compiler_options=variant.options or None,
            **formats,
        )

    def __call__(self, /, *positional: Any, **keywords: Any) -> Any:
        if (leaves := self._call.matching(positional, keywords)) is None:
            return self._call.plain(*positional, **keywords)
        if self._formats and (leaves := self.laid_out(leaves)) is None:
            return self.unmoved(*positional, **keywords)
        result, values = self.jitted(*leaves)
        for variable, value in zip(variables((positional, keywords)), values, strict=True) if values else ():
            if value is not None:
                variable.set_raw_value(value)
        return result

    def laid_out(self, leaves: list[Any]) -> list[Any] | None:
        copies = {index: self._copies.get(leaves[index], index, wanted) for index, wanted in self._formats.items()}
        if any(copy is None for copy in copies.values()):
            return None
        return [copies.get(index, leaf) for index, leaf in enumerate(leaves)]


def _rewritten(call: Call, variant: Variant, *leaves: Any) -> Any:
    """It traces the function whenever `jit` traces it, and so follows JAX's settings as the plain one does."""
    function = partial(call.pure, variant.choices)
    if not (variant.forms or variant.without(variant.moved_inputs).layouts):
        return function(*leaves)
    jaxpr, shapes = jax.make_jaxpr(function, return_shape=True)(*leaves)
    return jax.tree.unflatten(
        jax.tree.structure(shapes), rewriting.evaluate(jaxpr, variant.layouts, variant.forms, *leaves)
    )


@dataclass
class _Copy:
    sightings: int = 0
    array: jax.Array | None = None
    witnesses: bytes = b""


class _Copies:
    """Arrays in other layouts, each kept while its original lives. NumPy's can change, so they get none."""

    def __init__(self) -> None:
        self.entries: dict[tuple[int, int], _Copy] = {}

    def get(self, leaf: Any, index: int, wanted: Format, patience: int = _SIGHTINGS) -> jax.Array | None:
        if not isinstance(leaf, jax.Array) or leaf.is_deleted():
            return None
        if (key := (id(leaf), index)) not in self.entries:
            self.entries[key] = _Copy()
            weakref.finalize(leaf, _forget, weakref.ref(self), key)
        entry = self.entries[key]
        if entry.array is not None and entry.witnesses != _witnesses(leaf):
            entry.array = None
            entry.sightings = -(2**62)
        entry.sightings += 1
        if entry.array is None and entry.sightings >= patience:
            entry.witnesses = _witnesses(leaf)
            entry.array = jax.device_put(leaf, wanted, may_alias=False)
        return entry.array


def _witnesses(leaf: jax.Array) -> bytes:
    """On a CPU, an array may share the memory of the NumPy array that it was made from, and change with that."""
    if next(iter(leaf.devices())).platform != "cpu":
        return b""
    return np.asarray(leaf).flat[:: leaf.size // _WITNESSES | 1].tobytes()


def _forget(owner: "weakref.ref[_Copies]", key: tuple[int, int]) -> None:
    if (copies := owner()) is not None:
        del copies.entries[key]
