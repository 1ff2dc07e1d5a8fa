"""Training the planner on wirelength itself, by a policy gradient."""

from functools import lru_cache
from typing import NamedTuple

import jax
import jax.numpy as jnp
import jraph
import numpy as np

from tpuml.core.errors import located
from tpuml.core.runtime import kernels, padding
from tpuml.core.runtime.padding import AnyArray
from tpuml.core.store.shards import Item, Shards
from tpuml.core.train.objective import Batch, Metrics, Plan
from tpuml.core.values import Tree
from tpuml.placement.learn import records
from tpuml.placement.learn.pretraining import Pretraining
from tpuml.placement.macros.netlist import Layout, Macros, wirelength
from tpuml.placement.policy.planner import encoder, inputs, sampling
from tpuml.placement.policy.planner.sampling import Draw, Problem
from tpuml.placement.settings import Settings

_NOISE_FLOOR = 0.01
"""Of the difference between two rollouts' logarithms of wirelength. A circuit whose pairs differ less counts less."""


class Lesson(NamedTuple):
    """What the rollouts of one circuit showed."""

    graph: jraph.GraphsTuple
    token: AnyArray
    uphill: AnyArray
    """The change of the logits that makes wires longer."""
    cost: AnyArray
    """The logarithm of the mean net's length, in sides of the mean macro."""


class PlannerObjective(Pretraining):
    """An action is a whole design's gates, so a rollout's wirelength is its only reward.

    Each action is tried beside its mirror image about the policy's mean, from the same start, which is its baseline.
    """

    def __init__(self, shards: Shards, settings: Settings) -> None:
        super().__init__(shards, settings)
        self._problem = lru_cache(1024)(self._read)

    def _read(self, index: int) -> Problem:
        netlist = records.read_macros(self.shards, self._items[index])
        return sampling.problem_of(netlist, self.settings.network, self.token_weights)

    def init(self, key: jax.Array) -> Tree:
        return sampling.init(self.settings.network, records.read_macros(self.shards, self._items[0]), key)

    def plan(self, step: int) -> Plan:
        batch = self.settings.episodes
        circuits = [self.shuffled(len(self.shards.train), (step - 1) * batch + slot) for slot in range(batch)]
        shape = np.max([_shape(self._items[circuit]) for circuit in circuits], axis=0)
        return Plan(step, tuple(shape.tolist()), circuits)

    def load(self, plan: Plan) -> tuple[Plan, list[Problem]]:
        return plan, [self._problem(index) for index in plan.needed]

    def make_batch(
        self, weights: Tree, state: Tree, loaded: tuple[Plan, list[Problem]], step: int
    ) -> tuple[Batch, Tree, Metrics]:
        plan, problems = loaded
        weights = jax.device_get(weights)

        def lesson(slot: int) -> Lesson:
            random = self.random(step, plan.first + slot)
            with located(self._items[plan.records[slot]].name):
                return self._lesson(problems[slot], weights, inputs.Shape(*plan.bucket), random)

        return Batch(padding.stack(plan.filled(kernels.side_by_side(lesson, range(len(problems)))))), state, {}

    def _lesson(self, problem: Problem, weights: Tree, shape: inputs.Shape, random: np.random.Generator) -> Lesson:
        settings = self.settings
        macros = problem.macros
        count = len(macros.size)
        policy = sampling.policy_for(problem, settings.network, settings.precision, weights)
        noises = np.array([policy.noise(random) for _ in range(settings.pairs)])
        seeds = random.integers(2**32, size=settings.pairs, dtype=np.uint32)

        def drawn(sample: int) -> Draw:
            pair, is_opposite = divmod(sample, 2)
            return Draw(policy.mean + (1 - 2 * is_opposite) * settings.exploration * noises[pair], seeds[pair])

        rollouts = list(sampling.rollouts(problem, drawn, range(2 * settings.pairs)))
        layouts = kernels.side_by_side(lambda rollout: sampling.best_layout(problem, rollout), rollouts)
        costs = np.reshape([_cost(macros, layout) for layout in layouts], (-1, 2))
        loss = costs[:, 0] - costs[:, 1]
        loss /= np.sqrt(np.mean(loss**2)) + _NOISE_FLOOR
        uphill = np.tensordot(loss, noises[:, :count], 1) / (settings.pairs * count)
        return Lesson(
            graph=inputs.padded(problem.graph, shape),
            token=problem.token,
            uphill=padding.pad_rows(uphill.astype(np.float32), shape.macros),
            cost=np.float32(costs.mean()),
        )

    def loss(self, weights: Tree, batch: Batch, key: jax.Array) -> tuple[jax.Array, Metrics]:
        """Its value is the rollouts' cost, and its gradient that of the policy."""

        def of_circuit(lesson: Lesson) -> jax.Array:
            settings = self.settings
            logits, _ = encoder.encode(settings.network, settings.precision, weights, lesson.graph, lesson.token)
            return lesson.cost + jnp.sum(lesson.uphill * (logits - jax.lax.stop_gradient(logits)))

        return jnp.average(jax.vmap(of_circuit)(batch.slots), weights=batch.weight), {}

    def rolled_out(self, weights: Tree, index: int) -> tuple[Macros, Layout]:
        problem = self._problem(index)
        policy = sampling.policy_for(problem, self.settings.network, self.settings.precision, weights)
        [rollout] = sampling.rollouts(problem, lambda _: sampling.draw(policy, 0, 0, 0), range(1))
        return problem.macros, sampling.best_layout(problem, rollout)


def _shape(item: Item) -> inputs.Shape:
    """In powers of two. The shards do not count pins; but their square is at most the nets times twice the pairs."""
    pins = np.sqrt(item.sizes["nets"] * (2 * item.sizes["pairs"] + 1))
    return inputs.Shape(padding.bucket(item.sizes["macros"], 256, 1), padding.bucket(int(pins) + 1, 4096, 1))


def _cost(macros: Macros, layout: Layout) -> float:
    side = np.sqrt(macros.size.prod(axis=1).mean()) + 1e-6 * macros.canvas.max()
    return np.log(wirelength(macros, layout) / (macros.weight.sum() * side) + 1e-6)
