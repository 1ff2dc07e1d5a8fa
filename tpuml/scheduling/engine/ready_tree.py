"""Finding the most urgent ready task that fits, without reading all those that do not.

Tasks with like needs are neighbouring leaves of a binary tree. A node knows the least that every task under it needs,
and the most urgent of them that is ready. So a search skips whole branches as too large, or as not urgent enough.
"""

from typing import NamedTuple

import numpy as np

from tpuml.core.runtime.kernels import leaf_kernel
from tpuml.scheduling.engine.instance import Instance, fits

NONE = np.iinfo(np.int32).max
"""The rank of no task."""
STACK = 128
_MOST_NEEDS = 6
"""Of a task's needs, so many sort and bound it."""
_KEY_BITS = 62
_ALL_VISITS = 2**30
_FEWEST_VISITS = 2**11
"""A search visits at most the first over the number of tasks, or the second. Needs for many resources in many mixes
can defeat the bounds, and then it settles for the best so far. Below 23,000 tasks that is always the whole tree."""


class ReadyTree(NamedTuple):
    """Node 1 is the root, and node `n` has the children `2 * n` and `2 * n + 1`. Groups take successive leaves."""

    leaf: np.ndarray
    """Each task's node."""
    resource: np.ndarray
    least: np.ndarray
    """With `resource`, (inner nodes, needs): every task under the node needs at least this much of that resource."""
    visits: int


def empty() -> ReadyTree:
    return ReadyTree(leaf=np.zeros(0, np.int32), resource=np.zeros((0, 1), np.int32), least=np.zeros((0, 1)), visits=0)


def build(instance: Instance) -> ReadyTree:
    tasks = len(instance.duration)
    resource, amount = _needs_table(instance)
    order = np.lexsort((_interleaved(resource, amount), _packed(resource), instance.group))
    leaves = max(2, 1 << (tasks - 1).bit_length())
    leaf = np.empty(tasks, np.int32)
    leaf[order] = leaves + np.arange(tasks)
    order = np.pad(order, (0, leaves - tasks), "edge")
    resource = resource[order]
    amount = amount[order]
    resources = []
    least = []
    while len(resource) > 1:
        amount = np.minimum(amount[::2], amount[1::2]) * (resource[::2] == resource[1::2])
        resource = resource[::2]
        resources.append(resource)
        least.append(amount)
    return ReadyTree(
        leaf=leaf,
        resource=np.concatenate([resource, *resources[::-1]]),  # the first row is for the unused node 0
        least=np.concatenate([amount, *least[::-1]]),
        visits=max(_FEWEST_VISITS, _ALL_VISITS // tasks),
    )


def _needs_table(instance: Instance) -> tuple[np.ndarray, np.ndarray]:
    """A row a task: its resources in order, and its amounts. Spare entries need nothing of resource 0."""
    task = instance.need_mode
    count = len(instance.capacity)
    order = np.argsort(task * count + instance.needs.to, kind="stable")
    column = np.arange(len(task)) - instance.needs.first[task]
    width = min(column.max() + 1, _MOST_NEEDS, _KEY_BITS // count.bit_length())
    kept = column < width
    shape = (len(instance.duration), width)
    resource = np.zeros(shape, np.int32)
    amount = np.zeros(shape)
    resource[task[kept], column[kept]] = instance.needs.to[order[kept]]
    amount[task[kept], column[kept]] = instance.amount[order[kept]]
    return resource, amount


def _packed(resource: np.ndarray) -> np.ndarray:
    """One number a row, which sorts as the rows do."""
    return resource @ (int(resource.max()) + 1) ** np.arange(resource.shape[1])[::-1]


def _interleaved(resource: np.ndarray, amount: np.ndarray) -> np.ndarray:
    """Morton's code of each row's amounts: rows that are near in this order are near in every column."""
    largest = np.full(resource.max() + 1, np.finfo(float).tiny)
    np.maximum.at(largest, resource.ravel(), amount.ravel())
    width = amount.shape[1]
    bits = min(16, _KEY_BITS // width)
    levels = np.arange(2**bits)
    spread = np.sum([((levels >> bit) & 1) << (bit * width) for bit in range(bits)], axis=0)
    return spread[(amount / largest[resource] * levels[-1]).astype(np.int32)] @ (1 << np.arange(width))


@leaf_kernel
def update(tree: ReadyTree, urgent: np.ndarray, task: int, rank: int) -> None:
    """Make a task ready with its rank, or with `NONE` no longer. `urgent` holds the lowest rank under each node."""
    node = np.int64(tree.leaf[task])
    while node and urgent[node] != rank:
        urgent[node] = rank
        rank = min(rank, urgent[node ^ 1])
        node >>= 1


@leaf_kernel
def first_fit(
    instance: Instance,
    tree: ReadyTree,
    urgent: np.ndarray,
    ranked: np.ndarray,
    free: np.ndarray,
    first: int,
    stop: int,
    stack: np.ndarray,
) -> int:
    """The lowest rank of a ready task that fits, on the leaves from `first` up to `stop`; or `NONE`."""
    leaves = len(tree.least)
    depth = 0
    low = first + leaves
    high = stop + leaves
    while low < high:  # the few nodes that cover those leaves
        if low & 1:
            stack[depth] = low
            depth += 1
        if high & 1:
            stack[depth] = high - 1
            depth += 1
        low = (low + 1) >> 1
        high >>= 1
    found = NONE
    for _ in range(tree.visits):
        if depth == 0:
            break
        depth -= 1
        node = stack[depth]
        if urgent[node] >= found or (node < leaves and _too_large(tree, node, free)):
            continue
        if fits(instance, free, ranked[urgent[node]]):
            found = urgent[node]
        elif node < leaves:
            sooner = 2 * node + (urgent[2 * node + 1] < urgent[2 * node])
            stack[depth] = sooner ^ 1
            stack[depth + 1] = sooner
            depth += 2
    return found


@leaf_kernel
def _too_large(tree: ReadyTree, node: int, free: np.ndarray) -> bool:
    for need in range(tree.least.shape[1]):
        if tree.least[node, need] > max(0.0, free[tree.resource[node, need]]):
            return True
    return False
