"""How each pair of tasks is related, and the few keys that attention needs under a sparse mask."""

from enum import IntEnum

import numpy as np

from tpuml.core.runtime import padding
from tpuml.scheduling.engine.instance import Instance

TILE = 8
"""Under a sparse mask, so many consecutive nodes share a list of keys. Padded nodes are a multiple of it."""
_SPARSE_SHARE = 1 / 8
"""A mask is dense if a tile needs more than this share of all nodes as keys."""


class Relation(IntEnum):
    """The seven masks, by what the second task of a pair is to the first."""

    NONE = 0
    """A task and itself, or padding."""
    CHILD = 1
    """Joined by an edge of the transitive reduction."""
    SHORTCUT_CHILD = 2
    """Joined by an edge that a longer path makes redundant."""
    DESCENDANT = 3
    """Joined by a path, but by no edge."""
    PARENT = 4
    SHORTCUT_PARENT = 5
    ANCESTOR = 6
    UNRELATED = 7


MASKS = tuple(Relation)[1:]


def relations(instance: Instance) -> np.ndarray:
    count = len(instance.duration)
    first, to = instance.after
    edge, longer_path = np.zeros((2, count, count), bool)
    for task in instance.order[::-1]:
        children = to[first[task] : first[task + 1]]
        edge[task, children] = True
        longer_path[task] = (edge[children] | longer_path[children]).any(axis=0)
    onward = np.select(
        [edge & ~longer_path, edge, longer_path], [Relation.CHILD, Relation.SHORTCUT_CHILD, Relation.DESCENDANT]
    ).astype(np.int8)
    related = onward + np.where(onward.T, onward.T + (Relation.PARENT - Relation.CHILD), 0).astype(np.int8)
    related[related == 0] = Relation.UNRELATED
    np.fill_diagonal(related, Relation.NONE)
    return related


def widths(related: np.ndarray) -> tuple[int, ...]:
    """For each mask: 0 if it is empty, 1 if no node sees two others, or else room for the keys of any tile."""
    found = []
    for relation in MASKS:
        mask = related == relation
        degree = int(mask.sum(axis=1).max())
        found.append(degree if degree <= 1 else padding.bucket(_by_tile(mask).sum(axis=1).max(), TILE, 1))
    return tuple(found)


def key_lists(related: np.ndarray, room: tuple[int, ...]) -> tuple[np.ndarray | None, ...]:
    """For each mask of a padded graph: None if it is dense, or else a row of keys for each tile.

    With room for one key, each node is a tile. A short row is filled up with nodes that the mask hides.
    """
    lists: list[np.ndarray | None] = []
    for relation, width in zip(MASKS, room, strict=True):
        if width > max(1, _SPARSE_SHARE * len(related)):
            lists.append(None)
            continue
        mask = related == relation
        seen = mask if width == 1 else _by_tile(mask)
        lists.append(np.argsort(~seen, axis=1, kind="stable")[:, :width].astype(np.int32))
    return tuple(lists)


def _by_tile(mask: np.ndarray) -> np.ndarray:
    return np.logical_or.reduceat(mask, np.arange(0, len(mask), TILE))
