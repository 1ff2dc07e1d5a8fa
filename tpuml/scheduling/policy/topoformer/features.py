"""A problem as the Topoformer's graph: the paper's node features, and its masks."""

from typing import NamedTuple

import jraph
import numpy as np
import scipy.linalg

from tpuml.core.errors import InputError
from tpuml.core.runtime import padding
from tpuml.scheduling.engine.instance import Instance
from tpuml.scheduling.policy.topoformer import masks
from tpuml.scheduling.types import Problem

ENCODINGS = 20
MAX_TASKS = 4000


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


def bucket(instance: Instance) -> tuple[int, ...]:
    """Padded nodes, and each mask's width."""
    count = len(instance.order)
    if count > MAX_TASKS:
        raise InputError(
            f"has {count:,} tasks, and a Topoformer's dense masks stop at {MAX_TASKS:,}; use another model"
        )
    return padding.bucket(count + 1, per_doubling=4), *masks.widths(masks.relations(instance))


def graph(
    problem: Problem,
    instance: Instance,
    resource_types: int,
    shape: tuple[int, ...],
    encodings: np.ndarray | None = None,
) -> jraph.GraphsTuple:
    """Padded to a `bucket`. The relations stand in for the edges, and the globals are the masks' `key_lists`."""
    if instance.extras:
        problem = problem.in_modes(instance.usual - instance.extras.modes.first[:-1])
        instance = instance.plain()
    count = problem.size
    nodes = shape[0]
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
    encodings = laplacian_encodings(problem) if encodings is None else encodings
    features = np.hstack([columns, encodings]).astype(np.float32)
    related = np.pad(masks.relations(instance), ((0, 0), (0, nodes - count)))
    real = padding.single(Nodes(features, related, np.arange(count, dtype=np.int32)), np.zeros(0), np.zeros(0))
    padded = padding.pad(real, nodes, 0)
    return padded._replace(globals=masks.key_lists(padded.nodes.relations, shape[1:]))


def laplacian_encodings(problem: Problem) -> np.ndarray:
    """Eigenvectors 2 to 21 of the undirected graph's normalised Laplacian, each with its largest entry positive."""
    count = problem.size
    adjacent = np.zeros((count, count))
    adjacent[tuple(problem.edges.T)] = 1
    adjacent += adjacent.T
    scale = np.maximum(adjacent.sum(0), 1) ** -0.5
    laplacian = np.eye(count) - scale[:, None] * adjacent * scale
    vectors = scipy.linalg.eigh(laplacian, subset_by_index=(0, min(ENCODINGS, count - 1)))[1][:, 1:]
    vectors *= np.sign(vectors[abs(vectors).argmax(0), np.arange(vectors.shape[1])])
    return np.pad(vectors, ((0, 0), (0, ENCODINGS - vectors.shape[1]))).astype(np.float32)
