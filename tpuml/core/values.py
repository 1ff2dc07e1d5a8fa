"""Values as Python programs pass them."""

from collections.abc import Iterable, Mapping
from typing import Any

Tree = Any
"""Arrays in nested tuples and dictionaries, as JAX maps over them."""


def several(values: Any) -> list[Any]:
    """The values as a list. One on its own, such as a string or a path, is a list of one."""
    values = builtin(values) if hasattr(values, "tolist") else values
    return list(values) if isinstance(values, Iterable) and not isinstance(values, str | bytes) else [values]


def builtin(value: Any) -> Any:
    """The value with NumPy's numbers and arrays as Python's, also inside lists, tuples and mappings."""
    if isinstance(value, Mapping):
        return {builtin(key): builtin(entry) for key, entry in value.items()}
    if isinstance(value, list | tuple):
        return [builtin(entry) for entry in value]
    return value.tolist() if hasattr(value, "tolist") else value
