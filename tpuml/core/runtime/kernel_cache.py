"""Numba's disk cache, made to notice every edit that a kernel depends on, and to survive damage.

Numba's own watches only the kernel's file, though compiled code holds its callees and constants from other files too.
"""

import hashlib
import pickle
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

import numpy as np
from numba.core import caching
from numba.core.dispatcher import Dispatcher

from tpuml.core.runtime.clock import announce_compilation

_DIGEST_BYTES = hashlib.sha256().digest_size


class KernelCache(caching.FunctionCache):
    def __init__(self, compiled: Dispatcher) -> None:
        super().__init__(compiled.py_func)
        self._compiled = compiled

    def load_overload(self, signature: Any, context: Any) -> Any:
        # Only now are all of the kernel's callees defined.
        self._cache_file = _Files(self._cache_path, self._impl.filename_base, fingerprint(self._compiled))
        found = super().load_overload(signature, context)
        if found is None:
            announce_compilation()
        return found

    def save_overload(self, signature: Any, result: Any) -> None:
        with suppress(OSError):  # a full disk only costs the next run a compilation
            super().save_overload(signature, result)

    def _index_key(self, signature: Any, codegen: Any) -> Any:
        """The types as text: a pickled named tuple would take on the fields of its edited class."""
        _, *rest = super()._index_key(signature, codegen)
        return tuple(map(_described, signature)), *rest


class _Files(caching.IndexDataCacheFile):
    """A damaged index is empty. Each data file starts with a checksum of itself and of the code that it was made of."""

    def _load_index(self) -> dict[Any, str]:
        try:
            return super()._load_index()
        except Exception:  # damaged pickles raise anything
            return {}

    def _load_data(self, name: str) -> Any:
        content = Path(self._data_path(name)).read_bytes()
        checksum = content[:_DIGEST_BYTES]
        data = content[_DIGEST_BYTES:]
        return pickle.loads(data) if checksum == self._checksum(data) else None

    def _save_data(self, name: str, result: Any) -> None:
        data = self._dump(result)
        with self._open_for_write(self._data_path(name)) as file:
            file.write(self._checksum(data) + data)

    def _checksum(self, data: bytes) -> bytes:
        return hashlib.sha256(self._source_stamp.encode() + data).digest()


def fingerprint(compiled: Dispatcher) -> str:
    """Of a kernel's code, and of the kernels, constants and named tuples that it reaches."""
    return hashlib.sha256("\n".join(_contents(compiled, set())).encode()).hexdigest()


def _contents(value: Any, seen: set[Callable[..., Any]]) -> Iterator[str]:
    if isinstance(value, Dispatcher):
        function = value.py_func
        yield function.__qualname__
        if function not in seen:
            seen.add(function)
            yield repr(sorted(value.targetoptions.items()))
            yield from _contents(function.__defaults__, seen)
            yield from _code_contents(function.__code__, function.__globals__, seen)
    elif isinstance(value, tuple):
        for entry in value:
            yield from _contents(entry, seen)
    elif isinstance(value, np.ndarray):
        yield f"{value.dtype} {value.tolist()}"
    elif isinstance(value, int | float | str | np.generic | np.dtype):
        yield repr(value)
    elif isinstance(value, type):
        yield repr(getattr(value, "_fields", value))


def _code_contents(code: CodeType, names: dict[str, Any], seen: set[Callable[..., Any]]) -> Iterator[str]:
    yield f"{code.co_code.hex()} {code.co_names}"
    for constant in code.co_consts:
        yield from _code_contents(constant, names, seen) if isinstance(constant, CodeType) else [repr(constant)]
    for value in (names[name] for name in code.co_names if name in names):
        members = vars(value) if isinstance(value, ModuleType) else {}
        yield from _contents((value, *(members.get(name) for name in code.co_names)), seen)


def _described(kind: Any) -> str:
    if hasattr(kind, "instance_class") and hasattr(kind, "fields"):
        return f"{kind.instance_class}{list(zip(kind.fields, map(_described, kind), strict=True))}"
    return f"{kind} {getattr(kind, 'mutable', '')}"
