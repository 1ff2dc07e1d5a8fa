"""Layout configs, packed: each node has only a few distinct choices, so a config is one small index per node."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from tpuml.core.errors import InputError
from tpuml.ranking.schema import AXES, COMPILERS_CHOICE, CONFIG_VALUES

_BASE = AXES + 1
_PLACES = _BASE ** np.arange(CONFIG_VALUES)
_MOST_CHOICES = 2**16


class Configs(NamedTuple):
    table: np.ndarray
    """(configurable nodes, choices, 18). Rows past a node's own choices are never indexed."""
    choice: np.ndarray
    """(configs, configurable nodes): indices into each node's table."""

    def unpack(self) -> np.ndarray:
        """As `node_config_feat`."""
        return self.table[np.arange(len(self.table)), self.choice].astype(np.float32)

    def distinct(self) -> np.ndarray:
        """The first row of each distinct config, in order."""
        rows = np.ascontiguousarray(self.choice)
        return np.sort(np.unique(rows.view(f"V{rows.strides[0]}").ravel(), return_index=True)[1])


def pack(slices: Iterable[np.ndarray], nodes: int) -> Configs:
    """Pack `node_config_feat`, given a few rows at a time."""
    numbers: dict[int, int] = {}  # of the graph's distinct 18-vectors, by their base-7 value
    numbered = []
    for rows in slices:
        if not (
            rows.min() >= COMPILERS_CHOICE
            and rows.max() < AXES
            and np.array_equal(digits := rows.astype(np.int8), rows)
        ):
            raise InputError(f"`node_config_feat` should hold whole numbers from {COMPILERS_CHOICE} to {AXES - 1}")
        values, inverse = np.unique(np.einsum("cnv,v->cn", digits + 1, _PLACES), return_inverse=True)
        known = np.array([numbers.setdefault(value, len(numbers)) for value in values.tolist()])
        if len(numbers) > _MOST_CHOICES:
            raise InputError(f"has more than the limit of {_MOST_CHOICES:,} distinct layouts; split its configs")
        numbered.append(known.astype(np.uint16)[inverse].reshape(len(rows), nodes))
    used, node = np.zeros((nodes, len(numbers)), bool), np.arange(nodes)
    for rows in numbered:
        used[node, rows] = True
    most = used.sum(axis=1).max()
    local = (used.cumsum(axis=1) - used).astype(np.min_scalar_type(most))
    vectors = (np.array(list(numbers))[:, None] // _PLACES % _BASE - 1).astype(np.int8)
    table = vectors[np.argsort(~used, axis=1, kind="stable")[:, :most]]
    return Configs(table, np.concatenate([local[node, rows] for rows in numbered]))
