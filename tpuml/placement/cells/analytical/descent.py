"""Preconditioned Nesterov steps, under a density weight that grows until the cells are spread."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tpuml.core.runtime import kernels
from tpuml.core.runtime.clock import Stopwatch
from tpuml.core.runtime.kernels import kernel
from tpuml.core.runtime.supervisor import Overdue, Supervisor
from tpuml.placement.cells.analytical import charges, springs
from tpuml.placement.cells.analytical.system import System

_MOST_INERTIA = 0.97
_FIRST_STRIDE = 0.05
_SMOOTHING = 0.3
_SMOOTHING_DECADES = 1.5
"""The wirelength's smoothing in the finest bins at no overflow, and its powers of ten from there to full overflow."""
_SETTLED = 0.05
"""Past this weight the arrangement is decided, and only local overlap is left: the weight grows faster."""
_LATE_PACE = 2
_HURRIED_GROWTH = 1.12
_PATIENCE_SECONDS = 3
"""After a signal, the weight grows by at least this factor a step, and so that little more than this time is left."""
_FASTEST_GROWTH = 1.4
_SCATTERED = 1.15
"""A weight that outruns the spreading scatters the cells. A hurried stage ends once wires have grown by this factor."""
_TWO_THREADS = 5000
"""With so many nodes, it pays to work out the two forces side by side."""

_PACE = kernels.record_type(momentum=np.float64, stride=np.float64)


@dataclass(frozen=True)
class Stage:
    """Density weights are in units of a system's stiffness, in which designs of every size spread alike."""

    first_weight: float
    last_weight: float
    growth: float
    slack: float
    """The share of extra room that cells claim. Legalisation needs it: gaps among macros cannot all be filled."""


class State(NamedTuple):
    """Each array has an entry for every node's x and y in turn."""

    solution: np.ndarray
    reference: np.ndarray
    last_reference: np.ndarray
    gradient: np.ndarray
    low: np.ndarray
    high: np.ndarray
    pins: np.ndarray
    charge: np.ndarray
    pace: kernels.Record


def initial_state(system: System, position: np.ndarray, held: np.ndarray | bool = False) -> State:
    held = np.reshape(held, (-1, 1))
    position = np.where(held, position, position.clip(system.low, system.high)).astype(np.float32)
    state = State(
        solution=position.flatten(),
        reference=position.flatten(),
        last_reference=position.flatten(),
        gradient=np.zeros(position.size, np.float32),
        low=np.where(held, position, system.low).ravel(),
        high=np.where(held, position, system.high).ravel(),
        pins=system.pins.repeat(2),
        charge=system.charge.repeat(2),
        pace=kernels.record(_PACE),
    )
    state.pace.momentum = 1
    return state


def spread(
    system: System, position: np.ndarray, stage: Stage, supervisor: Supervisor, held: np.ndarray | bool = False
) -> np.ndarray:
    """Run one stage. It hurries as much as a time limit demands, or after a signal; if in vain, it raises `Overdue`."""
    state = initial_state(system, position, held)
    at = state.reference.reshape(-1, 2)
    pull, push = np.zeros((2, *at.shape), np.float32)
    overflow = charges.push(system.points, system.boxes, system.fields, at, push)
    side_by_side = kernels.own_cores() > 1 and len(at) > _TWO_THREADS
    weight = stage.first_weight
    shortest = np.inf
    steps = 0
    watch = Stopwatch()
    while weight < stage.last_weight:
        if supervisor.spare < 0:
            raise Overdue
        smoothing = _SMOOTHING * 10 ** (_SMOOTHING_DECADES * min(1, overflow / system.cell_area))
        smoothing /= system.frame.coarseness
        pulling = kernels.pool().submit(springs.pull, system.springs, at, smoothing, pull) if side_by_side else None
        overflow = charges.push(system.points, system.boxes, system.fields, at, push)
        length = pulling.result() if pulling else springs.pull(system.springs, at, smoothing, pull)
        advance(state, pull.ravel(), push.ravel(), smoothing, weight * system.stiffness)
        steps += 1
        growth = _growth(stage, weight, watch.seconds / steps, supervisor)
        if weight > _SETTLED and growth > 1.001 * stage.growth**_LATE_PACE:
            if length < shortest:
                shortest = length
                position = state.solution.reshape(-1, 2).copy()
            if length > _SCATTERED * shortest:
                return position
        weight *= growth
    return state.solution.reshape(-1, 2)


def _growth(stage: Stage, weight: float, step_seconds: float, supervisor: Supervisor) -> float:
    """The stage's own pace, or that which ends it in time."""
    growth = stage.growth ** (_LATE_PACE if weight > _SETTLED else 1)
    turn = min(max(weight, _SETTLED), stage.last_weight)
    steps_left = (math.log(turn / weight) + math.log(stage.last_weight / turn) / _LATE_PACE) / math.log(stage.growth)
    seconds = supervisor.remaining
    if supervisor.interrupted:
        growth = _HURRIED_GROWTH
        seconds = min(seconds, _PATIENCE_SECONDS)
        steps_left = math.log(stage.last_weight / weight) / math.log(growth)
    haste = max(1, steps_left * step_seconds / max(seconds, 1e-9))
    return math.exp(min(haste * math.log(growth), math.log(_FASTEST_GROWTH)))


@kernel
def advance(state: State, pull: np.ndarray, push: np.ndarray, smoothing: float, weight: float) -> None:
    """One step from the forces at the reference point, which it uses up."""
    solution, reference, last_reference, gradient, low, high, pins, charge, pace = state
    sharpness = np.float32(1 / smoothing)
    price = np.float32(weight)
    for entry in range(len(pull)):
        force = pull[entry] + price * push[entry] if low[entry] < high[entry] else np.float32(0)
        own = force / (pins[entry] * sharpness + price * charge[entry] + np.float32(1e-20))
        pull[entry] = force
        push[entry] = own - gradient[entry]
        gradient[entry] = own
    for entry in range(len(pull)):
        last_reference[entry] -= reference[entry]
    stride = np.sqrt(_dot(last_reference, last_reference) / (_dot(push, push) + 1e-20))
    pace.stride = _FIRST_STRIDE if pace.momentum == 1 else min(max(stride, 0.01), 2 * pace.stride)
    own_stride = np.float32(pace.stride)
    for entry in range(len(pull)):
        moved = _between(reference[entry] - own_stride * gradient[entry], low[entry], high[entry])
        push[entry] = moved - solution[entry]
        solution[entry] = moved
    momentum = (1 + np.sqrt(1 + 4 * pace.momentum**2)) / 2
    # Undamped, a cluster of macros can swing further with every step until the whole placement is scattered.
    is_uphill = _dot(pull, push) > 0
    inertia = np.float32(0 if is_uphill else min((pace.momentum - 1) / momentum, _MOST_INERTIA))
    pace.momentum = momentum
    for entry in range(len(pull)):
        last_reference[entry] = reference[entry]
        reference[entry] = _between(solution[entry] + inertia * push[entry], low[entry], high[entry])


@kernels.leaf_kernel
def _between(value: float, low: float, high: float) -> float:
    value = value if value > low else low
    return value if value < high else high


@kernel
def _dot(first: np.ndarray, second: np.ndarray) -> float:
    """In lanes of its own, as a library's sum depends on the number of cores."""
    sums = np.zeros(64, np.float32)
    for start in range(0, len(first), len(sums)):
        for lane in range(np.uint64(min(len(sums), len(first) - start))):
            sums[lane] += first[np.uint64(start) + lane] * second[np.uint64(start) + lane]
    return sums.sum()
