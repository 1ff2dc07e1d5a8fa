"""Graphs padded to a few static shapes."""

from collections.abc import Sequence
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import jraph
import numpy as np
from jaxtyping import Array, Float

MOST_SHAPES = 12
"""Of a training step, however the sizes of its graphs vary."""

T = TypeVar("T")
AnyArray = Any
"""A NumPy array on the host, and a JAX array inside a compiled function."""


def bucket(size: int, smallest: int = 32, per_doubling: int = 2) -> int:
    """The next size up on a ladder with a few rungs per doubling: by default 32, 64, 96, 128, 192, 256, 384..."""
    step = max(smallest, 2 ** (max(int(size), 1).bit_length() - 1) // per_doubling)
    return max(1, -(-int(size) // step)) * step


def ladder(sizes: Sequence[int], rungs: int, multiple: int = 8) -> np.ndarray:
    """At most `rungs` padded sizes, ascending, that pad these sizes least in all."""
    values, count = np.unique([bucket(size, multiple, per_doubling=64) for size in sizes], return_counts=True)
    below = np.concatenate([[0], np.cumsum(count)])
    tops = np.arange(len(values))
    # The padded total of the sizes from position `first` up to `top`, if one rung at `top` holds them all.
    cost = np.where(tops[:, None] <= tops, (below[1:] - below[:-1, None]) * values, np.inf)
    least = cost[0]
    firsts = [0 * tops]
    for _ in range(rungs - 1):
        totals = np.concatenate([[0], least[:-1]])[:, None] + cost
        least = totals.min(axis=0)
        firsts = [*firsts, totals.argmin(axis=0)]
    chosen = [len(values) - 1]
    while (top := firsts.pop()[chosen[-1]] - 1) >= 0:
        chosen.append(top)
    return values[chosen[::-1]]


def shared_buckets(shapes: Sequence[tuple[int, ...]], most: int = MOST_SHAPES) -> list[tuple[int, ...]]:
    """For each shape, one of a few that hold them all. The first size decides the work, and so the groups."""
    sizes = np.array(shapes)
    rungs = ladder(sizes[:, 0].tolist(), most)
    group = np.searchsorted(rungs, sizes[:, 0])
    tops = np.zeros((len(rungs), sizes.shape[1]), int)
    np.maximum.at(tops, group, sizes)
    tops[:, 0] = rungs
    return list(map(tuple, tops[group].tolist()))


def single(nodes: Any, senders: np.ndarray, receivers: np.ndarray, globals_: Any = None) -> jraph.GraphsTuple:
    """One graph, on the host."""
    return jraph.GraphsTuple(
        nodes=nodes,
        edges=None,
        senders=senders.astype(np.int32),
        receivers=receivers.astype(np.int32),
        globals=globals_,
        n_node=np.array([len(jax.tree.leaves(nodes)[0])], np.int32),
        n_edge=np.array([len(senders)], np.int32),
    )


def pad(graph: jraph.GraphsTuple, nodes: int, edges: int) -> jraph.GraphsTuple:
    """One graph, then a padding graph of zeros. `nodes` must leave one node spare, on which spare edges loop."""
    return jraph.pad_with_graphs(graph, nodes, edges, n_graph=2)


def pad_rows(array: np.ndarray, rows: int, value: float = 0) -> np.ndarray:
    """The array with its first axis filled up to `rows`."""
    return np.pad(array, [(0, rows - len(array))] + [(0, 0)] * (array.ndim - 1), constant_values=value)


def stack(trees: Sequence[T]) -> T:
    """Equally padded graphs, or other trees, side by side on a new leading axis."""
    return jax.tree.map(lambda *leaves: np.stack(leaves), *trees)


def node_mask(graph: jraph.GraphsTuple) -> Array:
    """True for the real nodes of a padded graph."""
    return jnp.arange(jax.tree.leaves(graph.nodes)[0].shape[0]) < graph.n_node[0]


def neighbour_mean(
    values: Float[Array, "nodes ..."], senders: Array | None, receivers: Array | None
) -> Float[Array, "nodes ..."]:
    """Each node's mean over the senders of its incoming edges; zero where it has none."""
    return jraph.segment_mean(values[senders], receivers, len(values))
