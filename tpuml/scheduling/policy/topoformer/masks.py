"""How each pair of tasks is related, and the few keys that attention needs under a sparse mask."""

from enum import IntEnum

import numpy as np

from tpuml.core.runtime import padding
from tpuml.core.runtime.kernels import kernel
from tpuml.scheduling.engine.graphs import Links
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
    count = len(instance.order)
    related = np.full((count, count), Relation.UNRELATED, np.int8)
    _relate(related, instance.after, instance.order[::-1].copy(), Relation.CHILD.value)
    _relate(related, instance.before, instance.order, Relation.PARENT.value)
    np.fill_diagonal(related, Relation.NONE)
    return related


@kernel
def _relate(related: np.ndarray, links: Links, order: np.ndarray, nearest: int) -> None:
    """Enter one direction's three relations, from `nearest` on. In the order, a task follows those it links to."""
    reached = np.zeros(related.shape, np.int8)
    for task in order:
        beyond = reached[task]
        row = related[task]
        neighbours = links.to[links.first[task] : links.first[task + 1]]
        for neighbour in neighbours:
            onward = reached[neighbour]
            for other in range(len(order)):
                beyond[other] |= onward[other]
        for other in range(len(order)):
            row[other] = nearest + 2 if beyond[other] else row[other]
        for neighbour in neighbours:
            row[neighbour] = nearest + beyond[neighbour]
        for neighbour in neighbours:
            beyond[neighbour] = 1


def widths(related: np.ndarray) -> tuple[int, ...]:
    """For each mask: 0 if it is empty, 1 if no node sees two others, or else room for the keys of any tile."""
    found = []
    for relation in MASKS:
        mask = related == relation.value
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
        mask = related == relation.value
        if width == 1:
            keys = mask.argmax(axis=1, keepdims=True)
        else:
            keys = np.argsort(~_by_tile(mask), axis=1, kind="stable")[:, :width]
        lists.append(keys.astype(np.int32))
    return tuple(lists)


def _by_tile(mask: np.ndarray) -> np.ndarray:
    tiles = np.pad(mask, ((0, -len(mask) % TILE), (0, 0))).reshape(-1, TILE, len(mask))
    return np.logical_or.reduce(tiles, axis=1)
