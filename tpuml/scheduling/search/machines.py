"""A problem as tabu search sees it: machines that each run one task at a time, in a sequence.

A task that needs several sits in each of their sequences, as one node a slot. Pools are left out, and fixed tasks
become breaks. Packing a schedule afterwards puts right whatever that overlooks.
"""

from typing import NamedTuple

import numpy as np

from tpuml.scheduling.engine import tabulating
from tpuml.scheduling.engine.extras import BreakLists, Extras
from tpuml.scheduling.engine.instance import Instance
from tpuml.scheduling.terms import Breaks

NONE = -1
_MOST_SLOTS = 4


class Machines(NamedTuple):
    resource: np.ndarray
    """By mode and slot, the busiest first; or `NONE`."""
    need: np.ndarray
    """Which of the instance's needs that is."""
    is_whole: bool
    """Whether no resource that was left out can ever be short."""
    weight: float
    """The busiest machine's load over that of the busiest resource."""


def machines_of(instance: Instance) -> Machines:
    resource = instance.needs.to
    resources = len(instance.capacity)
    mode = instance.need_mode
    share = instance.amount / instance.capacity[resource]
    part = instance.extras.modes.share[mode] if instance.extras else 1
    load = np.bincount(resource, share * part * instance.duration[mode], resources)
    can_be_short = np.bincount(resource, share, resources) > 1
    is_machine = np.bincount(resource, share <= 0.5, resources) == 0
    need = np.flatnonzero(is_machine[resource])
    need = need[np.lexsort((-load[resource[need]], ~can_be_short[resource[need]], mode[need]))]
    slot = np.arange(len(need)) - np.searchsorted(mode[need], mode[need])
    kept = (slot < _MOST_SLOTS) & (can_be_short[resource[need]] | (slot == 0))
    table = np.full((len(instance.duration), slot[kept].max(initial=0) + 1), NONE)
    table[mode[need[kept]], slot[kept]] = need[kept]
    return Machines(
        resource=np.append(resource.astype(np.int32), np.int32(NONE))[table],
        need=table,
        is_whole=can_be_short[resource[need[kept]]].sum() == can_be_short[resource].sum(),
        weight=load[is_machine & can_be_short].max(initial=0) / (load[can_be_short].max(initial=0) or 1),
    )


def closed_times(instance: Instance, extras: Extras) -> tuple[BreakLists, BreakLists]:
    """The breaks and the fixed tasks that another task could meet; and the same with time running backwards."""
    resources = len(instance.capacity)
    need = np.flatnonzero(np.isin(instance.need_mode, instance.usual[extras.fixed]))
    mode = instance.need_mode[need]
    start = extras.release[extras.modes.task[mode]]
    resource = np.append(np.repeat(np.arange(resources), np.diff(extras.breaks.first)), instance.needs.to[need])
    begin = np.append(extras.breaks.begin, start)
    end = np.append(extras.breaks.end, start + instance.duration[mode])
    ahead = end > extras.release[~extras.is_fixed].min(initial=np.inf)
    return (
        tabulating.break_lists(Breaks(resource[ahead], begin[ahead], end[ahead]), resources),
        tabulating.break_lists(Breaks(resource[ahead], -end[ahead], -begin[ahead]), resources),
    )
