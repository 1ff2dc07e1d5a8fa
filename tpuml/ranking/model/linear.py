"""The ridge regression inside a ranker. A network that has seen few graphs is worse than it on a new one."""

import hashlib
from collections.abc import Iterable
from typing import Annotated

import msgspec
import numpy as np

from tpuml.ranking import schema
from tpuml.ranking.model import choices
from tpuml.ranking.model.pruning import Pruned

_SCALE = 6
"""From a share of the ranks, to the scores that the networks' loss gives."""
_AT_ONCE = 2**22
"""Choices that are looked up together."""


class Linear(msgspec.Struct):
    """As a model's statistics hold it."""

    weights: list[float]
    trust: Annotated[float, msgspec.Meta(ge=0, le=1)]
    """The network's share in the scores of a graph that it was not trained on. The regression has the rest."""
    graphs: list[str]
    """The digests of those that it was trained on."""

    def trust_on(self, pruned: Pruned) -> float:
        return 1.0 if digest(pruned) in self.graphs else self.trust

    def scores(self, pruned: Pruned, choice: np.ndarray) -> np.ndarray:
        return _SCALE * _summed(pruned, _by_choice(pruned) @ self.weights, choice)


def digest(pruned: Pruned) -> str:
    """Of the graph, whichever configs it has."""
    parts = pruned.opcode.astype(int), pruned.edges.astype(int), pruned.features.astype(float)
    return hashlib.sha256(b"".join(own.tobytes() for own in parts)).hexdigest()[:8]


def columns(pruned: Pruned, choice: np.ndarray) -> np.ndarray:
    """What the regression sees of each config, less the mean over these."""
    values = _summed(pruned, _by_choice(pruned), choice)
    return values - values.mean(axis=0)


def width(is_tile: bool) -> int:
    return schema.TILE_VALUES if is_tile else 2 * schema.SLOTS * choices.TRAITS


def fitted(graphs: Iterable[tuple[Pruned, np.ndarray, np.ndarray]]) -> list[float]:
    """The weights, from graphs with some of their configs and those configs' runtimes or ranks."""
    squares: np.ndarray | float = 0
    products: np.ndarray | float = 0
    for pruned, choice, runtime in graphs:
        x = columns(pruned, choice)
        ordered = np.sort(runtime)
        rank = np.searchsorted(ordered, runtime, "left") + np.searchsorted(ordered, runtime, "right")
        squares += np.einsum("ci,cj->ij", x, x)  # unlike a library's product, the same on any number of cores
        products += np.einsum("ci,c->i", x, rank / (2 * len(rank)))
    return np.linalg.solve(squares + np.eye(x.shape[1]), products).astype(np.float32).tolist()


def _by_choice(pruned: Pruned) -> np.ndarray:
    """The logarithms of a tile's sizes; or a layout's traits, for means over the nodes, plain and by their size."""
    if not len(pruned.configurable):
        return np.log1p(pruned.table.clip(0), dtype=float)
    owner = np.repeat(np.arange(len(pruned.configurable)), np.diff(pruned.first))
    traits = choices.traits(pruned.table, pruned.tensors[owner]).reshape(len(owner), -1).astype(float)
    size = choices.volumes(pruned.tensors).max(axis=1)
    return np.hstack([traits / len(size), traits * (size / size.sum())[owner, None]])


def _summed(pruned: Pruned, by_choice: np.ndarray, choice: np.ndarray) -> np.ndarray:
    parts = np.array_split(choice, -(-choice.size * by_choice[0].size // _AT_ONCE))
    return np.concatenate([by_choice[pruned.first[:-1] + own].sum(axis=1) for own in parts])
