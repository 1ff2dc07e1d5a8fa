"""A problem as the default encoder's graph. No feature depends on the unit of time or the number of resources."""

from typing import NamedTuple

import jraph
import numpy as np

from tpuml.core.runtime import padding
from tpuml.scheduling.engine import simulator
from tpuml.scheduling.engine.instance import Instance, components, longest_paths, strongest_links
from tpuml.scheduling.types import Problem


class Nodes(NamedTuple):
    """Tasks sorted by group, then by expected start, so that rivals for a resource are neighbours."""

    features: np.ndarray
    urgency: np.ndarray
    """Two estimates of the time from a task's start to the end of the schedule, in typical durations."""
    group: np.ndarray
    """From 1; padding has 0."""
    job: np.ndarray
    """The task's connected component, from 1."""
    task: np.ndarray
    """The task that each node stands for."""


def bucket(tasks: int, edges: int) -> tuple[int, int]:
    """Padded nodes and edges. Each task keeps its two most critical links either way."""
    nodes = padding.bucket(tasks + 1, smallest=64)
    return nodes, nodes if edges <= nodes else 4 * nodes


def graph(problem: Problem, instance: Instance) -> jraph.GraphsTuple:
    duration, count = instance.duration, len(instance.duration)
    forward = simulator.follow_priority(instance, duration + instance.tail, simulator.REACH)
    backward = simulator.follow_priority(instance.reversed(), duration + instance.head, simulator.REACH) + duration
    later = strongest_links(instance.after, duration + instance.tail)
    earlier = strongest_links(instance.before, instance.head + duration)
    own = np.repeat(np.arange(count), 2)
    pairs = np.concatenate([[own, later.ravel()], [earlier.ravel(), own]], axis=1)
    senders, receivers = np.divmod(np.unique((pairs[0] * count + pairs[1])[pairs.min(0) >= 0]), count)

    task = np.lexsort((forward - backward, instance.group))
    position = np.argsort(task)
    urgency = np.stack([duration + instance.tail, backward], axis=1) / instance.unit
    nodes = Nodes(
        features=_features(instance, forward, backward, later[:, 0]).astype(np.float32)[task],
        urgency=(urgency - urgency.mean(0)).astype(np.float32)[task],
        group=np.unique(instance.group, return_inverse=True)[1].astype(np.int32)[task] + 1,
        job=components(problem.edges[:, 0], problem.edges[:, 1], count)[task] + 1,
        task=task.astype(np.int32),
    )
    return padding.single(nodes, position[senders], position[receivers])


def _features(instance: Instance, forward: np.ndarray, backward: np.ndarray, follower: np.ndarray) -> np.ndarray:
    """`forward` is the critical-path rule's start; `backward` the time left from a start, by that rule reversed."""
    duration, head, tail, unit = instance.duration, instance.head, instance.tail, instance.unit
    count, reverse_order = len(duration), instance.order[::-1].copy()
    longest = (duration + tail).max()
    horizon = max(longest, instance.load.max()) or 1.0
    load = instance.load[instance.group] / horizon
    share = instance.area / np.maximum(duration, 1e-300)
    length = np.log1p(duration / unit)

    def relative(values: np.ndarray) -> np.ndarray:
        return values / (values.max() or 1.0)

    def ahead(weight: np.ndarray) -> np.ndarray:
        return longest_paths(reverse_order, instance.after, weight)

    def of_follower(values: np.ndarray) -> np.ndarray:
        return np.where(follower >= 0, values[follower], 0)

    steps_left, crowded, scarce = ahead(np.ones(count)), duration * load**4, duration * load**16
    scarce_ahead = ahead(scarce)
    columns = [
        length,
        np.minimum(duration / unit, 4) / 2,
        duration / horizon,
        head / horizon,
        tail / horizon,
        (head + duration + tail) / horizon,
        relative(head),
        relative(tail),
        np.log1p(tail / unit) / 3,
        np.log1p(head / unit) / 3,
        relative(steps_left),
        np.log1p(steps_left) / 3,
        load,
        load**4,
        load**16,
        relative(ahead(crowded)),
        relative(longest_paths(instance.order, instance.before, crowded)),
        relative(scarce_ahead),
        np.log1p(scarce_ahead / unit),
        np.log1p(longest_paths(instance.order, instance.before, scarce) / unit),
        relative(ahead(instance.area)),
        share,
        np.log(np.maximum(share, 1e-4)) / 5,
        np.log1p(instance.area / (instance.area.mean() or 1.0)),
        np.log1p(np.diff(instance.needs.first)),
        np.log1p(np.minimum(np.diff(instance.after.first), 50)) / 2,
        np.log1p(np.minimum(np.diff(instance.before.first), 50)) / 2,
        of_follower(length),
        of_follower(load),
        of_follower(load**16),
        of_follower(of_follower(load**16)),
        relative(forward),
        relative(backward),
        np.tanh((forward + backward - backward.max()) / (8 * unit)),
        np.log1p(np.minimum(np.bincount(instance.group)[instance.group], 1500)) / 5,
        np.full(count, longest / horizon),
        np.full(count, min(np.log1p(horizon / unit), 5.5) / 3),
        np.full(count, min((forward + duration).max() / horizon, 2) - 1),
    ]
    return 2 * np.stack(columns, axis=1) - 1
