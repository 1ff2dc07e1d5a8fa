"""The paper's three priority rules, with the ties that reproduce its TPC-H rows."""

import numpy as np

from tpuml.scheduling.engine import simulator
from tpuml.scheduling.engine.instance import Instance, longest_paths


def schedule(instance: Instance, rule: str) -> np.ndarray:
    """The start times of the rule's non-delay schedule."""
    count = len(instance.duration)
    if rule == "shortest-first":
        order = np.lexsort((np.bincount(instance.need_task, instance.amount, count), instance.duration))
    elif rule == "most-operations":
        order = np.argsort(longest_paths(instance.order[::-1].copy(), instance.after, np.ones(count)), kind="stable")[
            ::-1
        ]
    else:
        order = np.argsort(instance.duration + instance.tail, kind="stable")[::-1]
    return simulator.follow_orders(instance, order[None]).start[0]
