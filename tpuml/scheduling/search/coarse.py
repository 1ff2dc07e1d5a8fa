"""For open shops: tabu search on the long tasks alone, and then with the short ones in their gaps.

Short tasks fill a critical block, and so keep the long ones, which decide the makespan, from changing places.
"""

import numpy as np

from tpuml.core.runtime.supervisor import Flag
from tpuml.scheduling.engine import packing
from tpuml.scheduling.engine.graphs import links
from tpuml.scheduling.engine.instance import Instance, Plan
from tpuml.scheduling.search import machines
from tpuml.scheduling.search.method import Method
from tpuml.scheduling.search.tabu import DetailedTabu

_SHORT_WORK = 0.06
"""The short tasks' share of all the work."""
_FEWEST_SHORT = 0.25
"""Of all tasks. With fewer, leaving them out gains nothing."""


def short_tasks(instance: Instance) -> np.ndarray | None:
    """If the problem has no links and no extras, and many such tasks."""
    lengths = np.sort(instance.duration)
    is_short = instance.duration < lengths[np.searchsorted(np.cumsum(lengths), _SHORT_WORK * lengths.sum())]
    return is_short if not (instance.extras or len(instance.after.to)) and is_short.mean() >= _FEWEST_SHORT else None


class CoarseToFine(Method):
    def __init__(self, instance: Instance, is_short: np.ndarray, fine: Method) -> None:
        kept = ~is_short[instance.need_mode]
        long = instance._replace(
            duration=instance.duration * ~is_short,
            needs=links(instance.need_mode[kept], instance.needs.to[kept], len(is_short)),
            amount=instance.amount[kept],
        )
        self.instance = instance
        self.is_short = is_short
        self.coarse = DetailedTabu(long, machines.machines_of(long))
        self.fine = fine
        self.walk = fine.walk
        self.breadth = fine.breadth
        self.nanoseconds = fine.nanoseconds

    def improve(
        self, order: np.ndarray, mode: np.ndarray, stream: np.ndarray, iterations: int, goal: float, halt: Flag
    ) -> Plan:
        start = self.coarse.improve(order, mode, stream, iterations // 2, goal, halt).start
        filled = packing.packed(self.instance, np.lexsort((start, self.is_short)), mode, halt)
        order = packing.by_priority(self.instance, filled.start)
        return self.fine.improve(order, mode, stream, iterations - iterations // 2, goal, halt)
