"""A problem as the Topoformer's graph: the paper's node features, and how each pair of tasks is related."""

from enum import IntEnum
from typing import NamedTuple

import jraph
import numpy as np
import scipy.linalg

from tpuml.core.errors import InputError
from tpuml.core.runtime import padding
from tpuml.scheduling.engine.instance import Instance
from tpuml.scheduling.types import Problem

ENCODINGS = 20
MAX_TASKS = 4000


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


class Columns(NamedTuple):
    """A task's features, in order, before its `laplacian_encodings`. A change needs a new `FEATURES_VERSION`."""

    duration: np.ndarray
    demand: np.ndarray
    resources: np.ndarray
    """One column for each resource: 1 if the task needs it."""
    path_from_start: np.ndarray
    path_to_end: np.ndarray


class Nodes(NamedTuple):
    features: np.ndarray
    relations: np.ndarray
    """A `Relation` for each pair of nodes."""
    task: np.ndarray


def bucket(tasks: int) -> tuple[int, int]:
    """Padded nodes and edges. The relations stand in for the edges."""
    return padding.bucket(tasks + 1, per_doubling=4), 0


def graph(problem: Problem, instance: Instance, resource_types: int, nodes: int) -> jraph.GraphsTuple:
    """`nodes` is the size that the graph will be padded to."""
    count = len(problem.duration)
    if count > MAX_TASKS:
        raise InputError(
            f"has {count:,} tasks, and a Topoformer's dense masks stop at {MAX_TASKS:,}; use another model"
        )
    if len(problem.capacity) > resource_types:
        raise InputError(
            f"has {len(problem.capacity)} resources, but this Topoformer knows {resource_types}; retrain it"
        )
    task, resource = problem.needs.T
    duration = instance.duration
    kind = np.zeros((count, resource_types))
    kind[task, resource] = 1
    demand = np.bincount(task, problem.amount, count) * np.any(problem.amount != 1)
    named = Columns(
        duration=duration,
        demand=demand,
        resources=kind,
        path_from_start=instance.head + duration,
        path_to_end=instance.tail + duration,
    )
    columns = np.column_stack(named)
    columns /= np.maximum(columns.max(0), 1e-300)
    features = np.hstack([columns, laplacian_encodings(problem)]).astype(np.float32)
    related = np.pad(relations(instance), ((0, 0), (0, nodes - count)))
    return padding.single(Nodes(features, related, np.arange(count, dtype=np.int32)), np.zeros(0), np.zeros(0))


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


def laplacian_encodings(problem: Problem) -> np.ndarray:
    """Eigenvectors 2 to 21 of the undirected graph's normalised Laplacian, each with its largest entry positive."""
    count = len(problem.duration)
    adjacent = np.zeros((count, count))
    adjacent[tuple(problem.edges.T)] = 1
    adjacent += adjacent.T
    scale = np.maximum(adjacent.sum(0), 1) ** -0.5
    laplacian = np.eye(count) - scale[:, None] * adjacent * scale
    vectors = scipy.linalg.eigh(laplacian, subset_by_index=(0, min(ENCODINGS, count - 1)))[1][:, 1:]
    vectors *= np.sign(vectors[abs(vectors).argmax(0), np.arange(vectors.shape[1])])
    return np.pad(vectors, ((0, 0), (0, ENCODINGS - vectors.shape[1])))
