"""One loop for greedy, learned and replayed episodes, which differ only in their chooser."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from tpuml.placement.policy import environment
from tpuml.placement.policy.environment import Observation
from tpuml.placement.policy.features import Episode, Steps

Chooser = Callable[[Any, Observation, Steps, Array], tuple[Any, Array]]
"""From its memory, what the macro sees, the macro and its index: new memory, and a cell."""


class Trajectory(NamedTuple):
    cells: Array
    rewards: Array
    observations: Observation
    """Those that the caller does not use are never stored."""
    memory: Any = None
    """The chooser's, at the end."""


class Progress(NamedTuple):
    """An episode between two steps."""

    state: environment.State
    memory: Any


def run(episode: Episode, chooser: Chooser, memory: Any = None) -> Trajectory:
    progress = Progress(environment.reset(episode), memory)
    return resume(episode, chooser, progress, jnp.arange(len(episode.steps.real)))[1]


def resume(episode: Episode, chooser: Chooser, progress: Progress, indices: Array) -> tuple[Progress, Trajectory]:
    """Take these steps."""

    def place(before: Progress, inputs: tuple[Steps, Array]) -> tuple[Progress, Trajectory]:
        step, index = inputs
        observation = environment.observe(episode, before.state, step)
        memory, cell = chooser(before.memory, observation, step, index)
        state, reward = environment.advance(episode, before.state, step, index, cell)
        return Progress(state, memory), Trajectory(cell, reward, observation)

    steps = jax.tree.map(lambda field: jnp.asarray(field)[indices], episode.steps)
    progress, trajectory = jax.lax.scan(place, progress, (steps, indices))
    return progress, trajectory._replace(memory=progress.memory)


def replay(episode: Episode, corners: Array) -> Trajectory:
    """Follow a demonstration, given in cells: each macro takes the legal cell nearest to its corner."""
    return run(episode, lambda _, seen, step, index: (None, _nearest(seen, corners[index])))


def last_observation(episode: Episode, corners: Array) -> Observation:
    """What the last macro of a demonstration sees."""
    blank = environment.observe(
        episode, environment.reset(episode), jax.tree.map(lambda field: field[0], episode.steps)
    )
    return run(episode, lambda _, seen, step, index: (seen, _nearest(seen, corners[index])), blank).memory


def greedy(key: Array, noise: Array) -> Chooser:
    """The cell that adds least wire. Ties go to the middle of the canvas, or with noise, to a random point."""

    def least_wire(_: None, observation: Observation, step: Steps, index: Array) -> tuple[None, Array]:
        wire = jnp.where(environment.allowed(observation), observation.wire, jnp.inf)
        aim = (len(wire) - step.size) * jnp.where(
            noise > 0, jax.random.uniform(jax.random.fold_in(key, index), (2,)), 0.5
        )
        tied = wire <= wire.min() * (1 + 1e-5) + 1e-4
        return None, environment.choose_cell(
            observation, jnp.where(tied, -_squared_distance(observation, aim), -jnp.inf)
        )

    return least_wire


def _nearest(observation: Observation, point: Array) -> Array:
    return environment.choose_cell(observation, -_squared_distance(observation, point))


def _squared_distance(observation: Observation, point: Array) -> Array:
    along = (jnp.arange(len(observation.wire)) - point[:, None]) ** 2
    return along[0][:, None] + along[1]
