"""Configs, packed: each node has only a few distinct choices, so a config is one small index per node."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from tpuml.core.errors import InputError
from tpuml.ranking.schema import AXES, COMPILERS_CHOICE, CONFIG_VALUES

_BASE = AXES + 1
_PLACES = _BASE ** np.arange(CONFIG_VALUES)
_MOST_CHOICES = 2**16


class Configs(NamedTuple):
    """A tile graph counts as one configurable node, with 24 values to a choice."""

    table: np.ndarray
    """(choices of all nodes, 18), node by node."""
    first: np.ndarray
    """(configurable nodes + 1,): where each node's choices begin in the table."""
    choice: np.ndarray
    """(configs, configurable nodes): which of its node's choices."""

    def unpack(self, rows: slice = slice(None)) -> np.ndarray:
        """As `node_config_feat`."""
        return self.table[self.first[:-1] + self.choice[rows]].astype(np.float32)

    def groups(self) -> tuple[np.ndarray, np.ndarray]:
        """The first row of each distinct config, in order; and for each row, which of those it equals."""
        known: dict[bytes, int] = {}
        group = np.array([known.setdefault(row.tobytes(), len(known)) for row in self.choice])
        return np.unique(group, return_index=True)[1], group

    def distinct(self) -> np.ndarray:
        return self.groups()[0]


def pack(slices: Iterable[np.ndarray], nodes: int) -> Configs:
    """Pack `node_config_feat`, given a few rows at a time."""
    numbers: dict[int, int] = {}  # of the graph's distinct 18-vectors, by their base-7 value
    numbered = []
    for rows in slices:
        in_range = rows.min() >= COMPILERS_CHOICE and rows.max() < AXES
        if not in_range or not np.array_equal(rows.astype(np.int8), rows):
            raise InputError(f"`node_config_feat` should hold whole numbers from {COMPILERS_CHOICE} to {AXES - 1}")
        # A layout's value is below 7**6, which float32 holds exactly.
        layouts = (rows.reshape(-1, AXES).astype(np.float32, copy=False) @ _PLACES[:AXES].astype(np.float32)).astype(
            int
        )
        codes = layouts.reshape(-1, CONFIG_VALUES // AXES) @ _PLACES[::AXES] + _PLACES.sum()
        values = np.unique(codes)
        known = np.array([numbers.setdefault(value, len(numbers)) for value in values.tolist()])
        if len(numbers) > _MOST_CHOICES:
            raise InputError(f"has more than the limit of {_MOST_CHOICES:,} distinct layouts; split its configs")
        numbered.append(known.astype(np.uint16)[np.searchsorted(values, codes)].reshape(len(rows), nodes))
    used = np.zeros((nodes, len(numbers)), bool)
    node = np.arange(nodes)
    for rows in numbered:
        used[node, rows] = True
    local = (used.cumsum(axis=1) - used).astype(np.min_scalar_type(used.sum(axis=1).max()))
    vectors = (np.array(list(numbers))[:, None] // _PLACES % _BASE - 1).astype(np.int8)
    first = np.concatenate([[0], used.sum(axis=1).cumsum()])
    return Configs(vectors[np.nonzero(used)[1]], first, np.concatenate([local[node, rows] for rows in numbered]))


def pack_tiles(values: np.ndarray) -> Configs:
    """Pack `config_feat`."""
    table, choice = np.unique(values.astype(np.float32), axis=0, return_inverse=True)
    return Configs(table, np.array([0, len(table)]), choice.reshape(-1, 1).astype(np.uint32))
