"""Preconditioned Nesterov steps, under a density weight that grows until the cells are spread."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from tpuml.core.runtime.clock import Stopwatch
from tpuml.core.runtime.jit import Compiled, to_device
from tpuml.core.runtime.padding import AnyArray
from tpuml.core.runtime.supervisor import Overdue, Supervisor
from tpuml.placement.cells.analytical import forces, system
from tpuml.placement.cells.analytical.system import System
from tpuml.placement.types import Design

_BURST = 10
_MOST_INERTIA = 0.97
_SMOOTHING = 0.3
_SMOOTHING_DECADES = 1.5
"""The wirelength's smoothing in bins at no overflow, and its powers of ten from there to full overflow."""
_SETTLED = 0.05
"""Past this weight the arrangement is decided, and only local overlap is left: the weight grows faster."""
_LATE_PACE = 2.5
_HURRIED_GROWTH = 1.12
_PATIENCE_SECONDS = 3
"""After a signal, the weight grows by at least this factor a step, and so that little more than this time is left."""
_FASTEST_GROWTH = 1.4
_SCATTERED = 1.15
"""A weight that outruns the spreading scatters the cells. A hurried stage ends once wires have grown by this factor."""
_LARGE = 20_000
"""With so many nodes, a burst takes too long between two looks at the clock."""


@dataclass(frozen=True)
class Stage:
    """Density weights are in units of a system's stiffness, in which designs of every size spread alike."""

    first_weight: float
    last_weight: float
    growth: float
    slack: float
    """The share of extra room that cells claim. Legalisation needs it: gaps among macros cannot all be filled."""


class State(NamedTuple):
    solution: AnyArray
    reference: AnyArray
    last_reference: AnyArray
    last_gradient: AnyArray
    momentum: AnyArray
    stride: AnyArray
    weight: AnyArray
    overflow: AnyArray
    wirelength: AnyArray


def step(charges: System, free: Array, growth: Array, state: State) -> State:
    overflow, push = forces.density(charges, state.reference)
    smoothing = _SMOOTHING * 10 ** (_SMOOTHING_DECADES * jnp.clip(overflow, 0, 1))
    length, pull = forces.wirelength(charges, state.reference, smoothing)
    weight = state.weight * charges.stiffness
    first = state.momentum == 1
    force = free * (pull + weight * push)
    gradient = force / (charges.pins / smoothing + weight * charges.charge + 1e-20)[:, None]

    moved = state.reference - state.last_reference
    turned = gradient - state.last_gradient
    stride = jnp.sqrt(jnp.sum(moved**2) / (jnp.sum(turned**2) + 1e-20))
    stride = jnp.where(first, 0.05, jnp.clip(stride, 0.01, 2 * state.stride))
    shape = jnp.array(charges.background.shape)

    def inside(position: Array) -> Array:
        return jnp.where(free > 0, jnp.clip(position, charges.half, shape - charges.half), state.solution)

    solution = inside(state.reference - stride * gradient)
    momentum = (1 + jnp.sqrt(1 + 4 * state.momentum**2)) / 2
    # Undamped, a cluster of macros can swing further with every step until the whole placement is scattered.
    uphill = jnp.sum(force * (solution - state.solution)) > 0
    inertia = jnp.minimum((state.momentum - 1) / momentum, _MOST_INERTIA) * ~uphill
    reference = inside(solution + inertia * (solution - state.solution))
    return State(
        solution=solution,
        reference=reference,
        last_reference=state.reference,
        last_gradient=gradient,
        momentum=momentum,
        stride=stride,
        weight=state.weight * growth,
        overflow=overflow,
        wirelength=length,
    )


def _burst(charges: System, free: Array, growth: Array, state: State) -> State:
    return jax.lax.fori_loop(0, _BURST, lambda _, state: step(charges, free, growth, state), state)


burst = Compiled(_burst)
one_step = Compiled(step)


def initial_state(position: np.ndarray, weight: float) -> State:
    position = position.astype(np.float32)
    one = np.float32(1)
    state = State(
        solution=position,
        reference=position,
        last_reference=position,
        last_gradient=position,
        momentum=one,
        stride=one,
        weight=one * weight,
        overflow=one,
        wirelength=one,
    )
    return to_device(state)


class GlobalPlacer:
    """The movable nodes of one design, with their fillers. Stages share one compiled step."""

    def __init__(self, design: Design, seed: int, supervisor: Supervisor, inflation: np.ndarray | None = None) -> None:
        self._design = design
        self._supervisor = supervisor
        charges, self._frame = system.build(design, inflation)
        self._charges = charges
        self._random = np.random.default_rng(seed)
        self._position = self._centred()
        self._step_seconds = 0.0

    def _centred(self) -> np.ndarray:
        """The nodes in the middle, and the fillers anywhere."""
        shape = np.array(self._charges.background.shape)
        nodes = len(self._frame.nodes)
        position = self._random.random(self._charges.half.shape) * shape
        position[:nodes] = shape * self._random.normal(0.5, 0.001, (nodes, 2))
        position[-1] = 0
        return position

    @property
    def corners(self) -> np.ndarray:
        """Of all the design's nodes."""
        nodes, origin, pitch = self._frame
        corners = self._design.position.copy()
        size = self._design.size[nodes]
        corners[nodes] = np.clip(
            origin + self._position[: len(nodes)] * pitch - size / 2, origin, self._design.core[2:] - size
        )
        return corners

    def put(self, corners: np.ndarray, chosen: np.ndarray) -> None:
        """Move the chosen nodes to their corners."""
        nodes, origin, pitch = self._frame
        centres = ((corners + self._design.size / 2 - origin) / pitch)[nodes]
        self._position[: len(nodes)][chosen[nodes]] = centres[chosen[nodes]]

    def spread_from_nothing(self, stage: Stage, starts: int) -> None:
        """Keep the shortest of several runs. With a time limit, there are as many as fit."""
        supervisor = self._supervisor
        best = (np.inf, self._position)
        runs = 0
        while True:
            began = supervisor.watch.seconds
            runs = runs + 1
            try:
                best = min(best, (self.spread(stage, hold_macros=False), self._position), key=lambda run: run[0])
            except Overdue:
                if runs == 1:
                    raise
            taken = supervisor.watch.seconds - began
            if supervisor.interrupted or (taken > supervisor.remaining if supervisor.watch.limit else runs >= starts):
                break
            self._position = self._centred()
        self._position = best[1]

    def spread(self, stage: Stage, hold_macros: bool) -> float:
        """Run one stage, and return the wirelength in bins.

        It hurries as much as a time limit demands, or after a signal. If that is not enough, it raises `Overdue`.
        """
        supervisor = self._supervisor
        free = np.ones((len(self._position), 1), np.float32)
        free[: len(self._frame.nodes), 0] = ~(self._design.macro[self._frame.nodes] & hold_macros)
        free[-1] = 0
        charges = to_device(system.with_slack(self._charges, stage.slack))
        state = initial_state(self._position, stage.first_weight)
        advance, steps = (one_step, 1) if supervisor.watch.limit and len(free) > _LARGE else (burst, _BURST)
        shortest = None
        while (weight := float(state.weight)) < stage.last_weight:
            if supervisor.spare < 0:
                raise Overdue
            growth = self._growth(stage, weight)
            watch = Stopwatch()
            state = jax.block_until_ready(advance(charges, free, np.float32(growth), state))
            self._step_seconds = watch.seconds / steps
            if weight > _SETTLED and growth > stage.growth**_LATE_PACE:
                shortest = min(shortest or state, state, key=lambda own: float(own.wirelength))
                if float(state.wirelength) > _SCATTERED * float(shortest.wirelength):
                    state = shortest
                    break
        self._position = np.array(state.solution, float)
        return float(state.wirelength)

    def _growth(self, stage: Stage, weight: float) -> float:
        """The stage's own pace, or that which ends it in time."""
        growth = stage.growth ** (_LATE_PACE if weight > _SETTLED else 1)
        turn = min(max(weight, _SETTLED), stage.last_weight)
        steps_left = (math.log(turn / weight) + math.log(stage.last_weight / turn) / _LATE_PACE) / math.log(
            stage.growth
        )
        seconds = self._supervisor.remaining
        if self._supervisor.interrupted:
            growth = _HURRIED_GROWTH
            seconds = min(seconds, _PATIENCE_SECONDS)
            steps_left = math.log(stage.last_weight / weight) / math.log(growth)
        haste = max(1, steps_left * self._step_seconds / max(seconds, 1e-9))
        return math.exp(min(haste * math.log(growth), math.log(_FASTEST_GROWTH)))
