"""The paper's three priority rules, with the ties that reproduce its TPC-H rows; and HEFT."""

import numpy as np

from tpuml.core.runtime.supervisor import Flag
from tpuml.scheduling.engine import packing, simulator
from tpuml.scheduling.engine.extras import Extras
from tpuml.scheduling.engine.graphs import delayed_paths, longest_paths
from tpuml.scheduling.engine.instance import Instance, Plan


def schedule(instance: Instance, rule: str) -> Plan:
    """The rule's non-delay schedule. A task takes the mode that should end first."""
    count = len(instance.order)
    if rule == "shortest-first":
        plain = instance.plain()
        order = np.lexsort((np.bincount(plain.need_mode, plain.amount, count), plain.duration))
    elif rule == "most-operations":
        steps_left = longest_paths(instance.order[::-1].copy(), instance.after, np.ones(count))
        order = np.argsort(steps_left, kind="stable")[::-1]
    else:
        order = np.argsort(instance.urgency, kind="stable")[::-1]
    return simulator.follow_orders(instance, order[None]).plan(0)


def heft(instance: Instance, extras: Extras, halt: Flag) -> Plan:
    """Topcuoglu's: by the path on from a task at mean durations and rates, each into the gap where it ends first."""
    first = extras.modes.first
    terms = extras.terms
    duration = np.add.reduceat(instance.duration, first[:-1]) / np.diff(first)
    slowness = (1 / terms.rate[1:, 1:]).sum() / max(1, (len(terms.rate) - 1) * (len(terms.rate) - 2))
    gap = (terms.lag + slowness * terms.data)[terms.after] if len(terms.lag) else np.zeros(len(terms.after))
    rank = duration + delayed_paths(instance.order[::-1].copy(), instance.after, duration, gap, np.zeros(len(duration)))
    mode = np.where(extras.is_fixed, instance.usual, packing.ANY_MODE)
    plan = packing.packed(instance, packing.by_priority(instance, -rank), mode, halt)
    return Plan(plan.start, np.where(plan.mode == packing.ANY_MODE, instance.usual, plan.mode))
