"""A problem as the default encoder's graph. No feature depends on the unit of time or the number of resources."""

from typing import NamedTuple

import jraph
import numpy as np

from tpuml.core.runtime import padding
from tpuml.scheduling.engine import simulator
from tpuml.scheduling.engine.extras import Extras
from tpuml.scheduling.engine.graphs import components, longest_paths, strongest_links
from tpuml.scheduling.engine.instance import Instance, gaps
from tpuml.scheduling.types import Problem


class Columns(NamedTuple):
    """A task's features, in order. A new `FEATURES_VERSION` may add columns at the end, and changes none."""

    log_duration: np.ndarray
    duration: np.ndarray
    duration_share: np.ndarray
    """Over the horizon: the longest path, or the largest load. So are the next three."""
    head: np.ndarray
    tail: np.ndarray
    path: np.ndarray
    relative_head: np.ndarray
    relative_tail: np.ndarray
    log_tail: np.ndarray
    log_head: np.ndarray
    steps_left: np.ndarray
    """Tasks on the longest chain after it."""
    log_steps_left: np.ndarray
    load: np.ndarray
    """Of its group, over the horizon. The powers after it single out the bottlenecks."""
    load_4: np.ndarray
    load_16: np.ndarray
    crowded_ahead: np.ndarray
    """Work on crowded groups along its paths; `scarce` counts only the very fullest."""
    crowded_behind: np.ndarray
    scarce_ahead: np.ndarray
    log_scarce_ahead: np.ndarray
    log_scarce_behind: np.ndarray
    area_ahead: np.ndarray
    share: np.ndarray
    """Of its group's capacity."""
    log_share: np.ndarray
    log_area: np.ndarray
    needs: np.ndarray
    successors: np.ndarray
    predecessors: np.ndarray
    next_duration: np.ndarray
    """Of its most critical successor; `second` is the one after that."""
    next_load: np.ndarray
    next_load_16: np.ndarray
    second_load_16: np.ndarray
    forward_start: np.ndarray
    """In the critical-path rule's schedule, and then in that of the reversed problem."""
    backward_start: np.ndarray
    lateness: np.ndarray
    """How far the two together fall short of the reversed schedule's makespan."""
    group_size: np.ndarray
    problem_path: np.ndarray
    """This and the rest are the same for all tasks."""
    problem_horizon: np.ndarray
    problem_gap: np.ndarray


class ExtraColumns(NamedTuple):
    """They follow the others, from version 2 on. All are 0 for a problem without extras."""

    summed: np.ndarray
    """Whether the objective is a sum, and whether it has due times."""
    has_dues: np.ndarray
    modes: np.ndarray
    fastest: np.ndarray
    """The shortest mode's duration over the usual one's, as a saving; `spread` compares the mean mode's."""
    spread: np.ndarray
    favourite: np.ndarray
    """How far the split among modes is from choosing just one."""
    release: np.ndarray
    fixed: np.ndarray
    stake: np.ndarray
    work_per_stake: np.ndarray
    deadline: np.ndarray
    leeway: np.ndarray
    """From its earliest end to its deadline; `expected_leeway` from its end under the rule."""
    expected_leeway: np.ndarray
    setup_to: np.ndarray
    """The mean set-up before it, and after it."""
    setup_from: np.ndarray
    wait_before: np.ndarray
    """The mean lag and transfer of its links."""
    wait_after: np.ndarray
    in_breaks: np.ndarray
    """The share of the horizon that its resources lose."""


WIDTHS = {1: len(Columns._fields), 2: len(Columns._fields) + len(ExtraColumns._fields)}
"""How many columns each version of the features has."""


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


def graph(problem: Problem, whole: Instance, version: int) -> jraph.GraphsTuple:
    """A node a task, in its usual mode."""
    instance = whole.plain()
    duration = instance.duration
    count = len(instance.duration)
    forward = simulator.follow_priority(instance, whole.urgency, simulator.REACH)
    backward = simulator.follow_priority(instance.reversed(), duration + instance.head, simulator.REACH) + duration
    later = np.column_stack(strongest_links(instance.after, duration + instance.tail))
    earlier = np.column_stack(strongest_links(instance.before, instance.head + duration))
    own = np.repeat(np.arange(count), 2)
    pairs = np.concatenate([[own, later.ravel()], [earlier.ravel(), own]], axis=1)
    senders, receivers = np.divmod(np.unique((pairs[0] * count + pairs[1])[pairs.min(0) >= 0]), count)

    task = np.lexsort((forward - backward, instance.group))
    position = np.argsort(task)
    urgency = np.stack([whole.urgency, backward * (not whole.summed)], axis=1) / instance.unit
    columns = np.zeros((count, WIDTHS[version]), np.float32)
    columns[:, : WIDTHS[1]] = _features(instance, forward, backward, later[:, 0])
    if whole.extras and version > 1:
        columns[:, WIDTHS[1] :] = np.stack(_extra_features(problem, whole, whole.extras, forward), axis=1)
    nodes = Nodes(
        features=columns[task],
        urgency=(urgency - urgency.mean(0)).astype(np.float32)[task],
        group=np.unique(instance.group, return_inverse=True)[1].astype(np.int32)[task] + 1,
        job=components(problem.edges[:, 0], problem.edges[:, 1], count)[task] + 1,
        task=task.astype(np.int32),
    )
    return padding.single(nodes, position[senders], position[receivers])


def _features(instance: Instance, forward: np.ndarray, backward: np.ndarray, follower: np.ndarray) -> np.ndarray:
    """`forward` is the critical-path rule's start; `backward` the time left from a start, by that rule reversed."""
    duration = instance.duration
    head = instance.head - instance.head.min()
    tail = instance.tail
    unit = instance.unit
    count = len(duration)
    reverse_order = instance.order[::-1].copy()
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

    steps_left = ahead(np.ones(count))
    crowded = duration * load**4
    scarce = duration * load**16
    scarce_ahead = ahead(scarce)
    columns = Columns(
        log_duration=length,
        duration=np.minimum(duration / unit, 4) / 2,
        duration_share=duration / horizon,
        head=np.minimum(head / horizon, 2),
        tail=tail / horizon,
        path=np.minimum((head + duration + tail) / horizon, 2),
        relative_head=relative(head),
        relative_tail=relative(tail),
        log_tail=np.log1p(tail / unit) / 3,
        log_head=np.log1p(head / unit) / 3,
        steps_left=relative(steps_left),
        log_steps_left=np.log1p(steps_left) / 3,
        load=load,
        load_4=load**4,
        load_16=load**16,
        crowded_ahead=relative(ahead(crowded)),
        crowded_behind=relative(longest_paths(instance.order, instance.before, crowded)),
        scarce_ahead=relative(scarce_ahead),
        log_scarce_ahead=np.log1p(scarce_ahead / unit),
        log_scarce_behind=np.log1p(longest_paths(instance.order, instance.before, scarce) / unit),
        area_ahead=relative(ahead(instance.area)),
        share=share,
        log_share=np.log(np.maximum(share, 1e-4)) / 5,
        log_area=np.log1p(instance.area / (instance.area.mean() or 1.0)),
        needs=np.log1p(np.diff(instance.needs.first)),
        successors=np.log1p(np.minimum(np.diff(instance.after.first), 50)) / 2,
        predecessors=np.log1p(np.minimum(np.diff(instance.before.first), 50)) / 2,
        next_duration=of_follower(length),
        next_load=of_follower(load),
        next_load_16=of_follower(load**16),
        second_load_16=of_follower(of_follower(load**16)),
        forward_start=relative(forward),
        backward_start=relative(backward),
        lateness=np.tanh((forward + backward - backward.max()) / (8 * unit)),
        group_size=np.log1p(np.minimum(np.bincount(instance.group)[instance.group], 1500)) / 5,
        problem_path=np.full(count, longest / horizon),
        problem_horizon=np.full(count, min(np.log1p(horizon / unit), 5.5) / 3),
        problem_gap=np.full(count, min((forward + duration).max() / horizon, 2) - 1),
    )
    return 2 * np.stack(columns, axis=1) - 1


def _extra_features(problem: Problem, instance: Instance, extras: Extras, forward: np.ndarray) -> ExtraColumns:
    modes = extras.modes
    charges = extras.charges
    count = len(instance.order)
    unit = instance.unit
    duration = instance.duration[modes.usual]
    origin = instance.head.min()
    horizon = max((duration + instance.tail).max(), instance.load.max()) or 1.0
    has_dues = charges.summed and charges.due.any()
    deadline = np.minimum(charges.deadline - origin, 3 * horizon)
    stake = np.maximum(charges.stake, 0.05)
    need = np.flatnonzero(np.isin(instance.need_mode, modes.usual))
    needy = modes.task[instance.need_mode[need]]
    resource = instance.needs.to[need]
    setup_to, setup_from = _mean_setups(extras, resource, extras.setups.family[need])
    earlier, later = problem.edges.T
    gap = gaps(extras.terms, instance.duration, modes.usual[earlier], modes.usual[later])
    lost = np.diff(np.clip([extras.breaks.begin, extras.breaks.end], origin, origin + 2 * horizon), axis=0)[0]
    lost = np.diff(np.cumsum(np.append(0, lost))[extras.breaks.first])

    def mean(task: np.ndarray, values: np.ndarray) -> np.ndarray:
        return np.bincount(task, values, count) / np.maximum(1, np.bincount(task, minlength=count))

    def signed_log(values: np.ndarray) -> np.ndarray:
        return np.clip(np.sign(values) * np.log1p(abs(values)), -5, 5)

    return ExtraColumns(
        summed=np.full(count, float(charges.summed)),
        has_dues=np.full(count, float(has_dues)),
        modes=np.log(np.diff(modes.first)) / 1.5,
        fastest=signed_log((duration - modes.shortest) / unit),
        spread=signed_log((mean(modes.task, instance.duration) - modes.shortest) / unit),
        favourite=2 * (1 - np.maximum.reduceat(modes.share, modes.first[:-1])),
        release=np.clip((extras.release - origin) / horizon, 0, 2),
        fixed=extras.is_fixed * 1.0,
        stake=charges.summed * np.log(stake),
        work_per_stake=charges.summed * np.log1p((duration + instance.tail) / unit / stake) / 2,
        deadline=has_dues * np.clip(2 * deadline / horizon - 1, -3, 3),
        leeway=has_dues * signed_log((deadline + origin - instance.head - duration) / unit) / 2,
        expected_leeway=has_dues * signed_log((deadline - forward - duration) / unit) / 2,
        setup_to=2 * signed_log(mean(needy, setup_to) / unit),
        setup_from=2 * signed_log(mean(needy, setup_from) / unit),
        wait_before=signed_log(mean(later, gap) / unit),
        wait_after=signed_log(mean(earlier, gap) / unit),
        in_breaks=2 * mean(needy, lost[resource]) / horizon,
    )


def _mean_setups(extras: Extras, resource: np.ndarray, family: np.ndarray) -> np.ndarray:
    """For each of these needs: the mean over its resource's listed families, before it and after it."""
    setups = extras.setups
    row = np.cumsum(setups.width) - setups.width
    means = np.zeros((2, setups.width.sum() + 1))
    for own in np.flatnonzero(setups.width):
        width = setups.width[own]
        table = setups.time[setups.first[own] :][: width**2].reshape(width, width)
        means[:, row[own] : row[own] + width] = table.mean(axis=0), table.mean(axis=1)
    return means[:, row[resource] + family]
