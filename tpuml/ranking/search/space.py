"""A space of configs. A config is a row that holds, for each parameter, the index of its value."""

import math
from collections import UserString
from collections.abc import Hashable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from tpuml.core.errors import InputError, option
from tpuml.core.values import several

Candidates = Iterable[Mapping[str, Any]] | Mapping[str, Iterable[Any]]
"""The configs one by one; or each parameter's values, of which every combination is allowed."""
_ABSENT = UserString("")
"""The value of a parameter that a config leaves out. In a table it is an empty cell."""
_MOST_KINDS = 64
"""Values of one parameter that features tell apart, besides by their order."""
_IMPORTANCE = {"order": 1.0, "kind": 0.15, "power of two": 0.5, "switch": 0.5}
"""What each feature is expected to matter, before any measurement."""
_SMALL = 8
"""Up to here a number is a count or a switch, and not a size that hardware wants aligned."""


@dataclass(frozen=True, eq=False)
class Space:
    names: list[str]
    values: list[list[Any]]
    listed: np.ndarray | None = None
    """The distinct rows that are allowed. None allows all."""

    @classmethod
    def of(cls, candidates: Candidates) -> "Space":
        if isinstance(candidates, Mapping):
            values = [_distinct(several(own)) for own in candidates.values()]
            if empty := [name for name, own in zip(candidates, values, strict=True) if not own]:
                raise InputError(f"the parameter {empty[0]!r} has no values; give at least one")
            return cls(list(candidates), values)
        configs = list(candidates)
        if not configs or not all(isinstance(config, Mapping) for config in configs):
            raise InputError(f"{option('candidates')} holds no configs; give a list of dicts, or a dict of lists")
        names = list(dict.fromkeys(name for config in configs for name in config))
        columns = [[config.get(name, _ABSENT) for config in configs] for name in names]
        whole = cls(names, list(map(_distinct, columns)))
        rows = np.array([whole.indices(*own) for own in enumerate(columns)], np.int32).reshape(-1, len(configs)).T
        return cls(names, whole.values, rows[np.sort(np.unique(rows, axis=0, return_index=True)[1])])

    @property
    def size(self) -> int:
        return math.prod(map(len, self.values)) if self.listed is None else len(self.listed)

    def config(self, row: np.ndarray) -> dict[str, Any]:
        found = {name: own[index] for name, own, index in zip(self.names, self.values, row.tolist(), strict=True)}
        return {name: value for name, value in found.items() if value is not _ABSENT}

    def indices(self, parameter: int, values: Iterable[Any]) -> list[int]:
        """-1 for a value that the parameter does not have, in any letter case."""
        index = {key(value): own for own, value in enumerate(self.values[parameter])}
        folded = {name.casefold(): own for name, own in index.items() if isinstance(name, str)}
        return [index[name] if (name := key(own)) in index else folded.get(str(name).casefold(), -1) for own in values]

    def sample(self, most: int, random: np.random.Generator) -> np.ndarray:
        """Distinct rows in a random order: all, if there are no more than `most`."""
        counts = list(map(len, self.values))
        if self.listed is not None:
            rows = self.listed
        elif self.size <= most:
            rows = np.arange(self.size)[:, None] // np.cumprod([1, *counts])[:-1] % np.array(counts, int)
        else:
            rows = np.unique(random.integers(counts, size=(most, len(counts))), axis=0)
        return rows[random.permutation(len(rows))[:most]].astype(np.int32)

    def neighbours(self, row: np.ndarray) -> np.ndarray:
        """The rows that differ from this one in one parameter at most."""
        if self.listed is not None:
            return self.listed[(self.listed != row).sum(axis=1) <= 1]
        counts = list(map(len, self.values))
        found = np.tile(row, (sum(counts), 1))
        found[np.arange(len(found)), np.repeat(np.arange(len(counts)), counts)] = np.concatenate([*map(range, counts)])
        return found

    def allowed(self, rows: np.ndarray) -> np.ndarray:
        if self.listed is None:
            return rows
        listed = set(map(bytes, self.listed))
        return rows[[bytes(row) in listed for row in rows]]

    def features(self, rows: np.ndarray) -> list[tuple[np.ndarray, float]]:
        """Blocks of columns whose distances are at most 1, each with its expected importance."""
        return [(table[rows[:, parameter]], _IMPORTANCE[name]) for parameter, name, table in self._tables]

    def unaligned(self, rows: np.ndarray) -> np.ndarray:
        """How many of each row's sizes are not powers of two."""
        count = np.zeros(len(rows))
        for parameter, numbers in self._numbers.items():
            if (numbers % 1 == 0).all() and _is_power_of_two(numbers[numbers > _SMALL]).any():
                count += ((numbers > _SMALL) & ~_is_power_of_two(numbers))[rows[:, parameter]]
        return count

    @cached_property
    def _numbers(self) -> dict[int, np.ndarray]:
        keys = {parameter: list(map(key, own)) for parameter, own in enumerate(self.values)}
        return {parameter: np.array(own) for parameter, own in keys.items() if all(isinstance(x, float) for x in own)}

    @cached_property
    def _tables(self) -> list[tuple[int, str, np.ndarray]]:
        tables = []
        for parameter, own in enumerate(self.values):
            kinds = np.eye(min(len(own), _MOST_KINDS))[np.arange(len(own)) % _MOST_KINDS] / math.sqrt(2)
            numbers = self._numbers.get(parameter)
            if numbers is not None and len(own) > 2:
                found = {"order": numbers.argsort().argsort()[:, None] / (len(own) - 1), "kind": kinds}
                found["power of two"] = _is_power_of_two(numbers)[:, None]
            else:
                found = {"switch": kinds}
            tables += [(parameter, name, x.astype(np.float32)) for name, x in found.items() if np.ptp(x * 1.0)]
        return tables


def key(value: Any) -> Hashable:
    """Equal for a value and for its text in a table."""
    if isinstance(value, str):
        value = {"true": 1, "false": 0}.get(value.lower(), value)
    with suppress(TypeError, ValueError, OverflowError):
        if math.isfinite(number := float(value)):
            return number
    return str(value)


def _distinct(values: Sequence[Any]) -> list[Any]:
    first: dict[Hashable, Any] = {}
    for value in values:
        first.setdefault(key(value), value)
    return list(first.values())


def _is_power_of_two(numbers: np.ndarray) -> np.ndarray:
    return np.frexp(numbers)[0] == 0.5
