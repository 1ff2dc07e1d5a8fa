"""Tuning a policy to one design, by imitating the best of its own rollouts."""

from abc import abstractmethod
from dataclasses import asdict
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

from tpuml.core import hosts
from tpuml.core.errors import InputError, option
from tpuml.core.runtime import kernels
from tpuml.core.store.model_file import Model
from tpuml.core.train.objective import Batch, Evaluation, Metrics, Objective, Plan
from tpuml.core.values import Tree
from tpuml.placement.learn import imitation
from tpuml.placement.macros.netlist import Layout, Macros, wirelength
from tpuml.placement.policy import features, sampling
from tpuml.placement.policy.layouts import from_cells
from tpuml.placement.policy.network import rebalanced
from tpuml.placement.policy.planner import encoder, gates, inputs
from tpuml.placement.policy.planner import sampling as planning
from tpuml.placement.settings import FEATURES_VERSION, TASK, Finetuning, Network

_Rollouts = list[tuple[np.ndarray, Layout]]
"""Of each, its actions and its layout."""


def objective_for(netlist: Macros, settings: Finetuning, start: Model, network: Network) -> "Tuning":
    return (_PlannerTuning if network.kind == "planner" else _TransformerTuning)(netlist, settings, start, network)


def best_layout(state: Tree) -> Layout:
    return Layout(state["best_corner"], state.get("best_mirror", np.ones_like(state["best_corner"])))


class Tuning(Objective):
    """Its state is the replay buffer, the count of rollouts, the round's batch and the best layout."""

    task = TASK
    features_version = FEATURES_VERSION
    settings: Finetuning
    may_change = (*Objective.may_change, "rollouts")
    data = ""
    actions: str
    """The key of the buffer's actions in the state."""
    shared: Tree
    """What the loss needs of the design."""

    def __init__(self, netlist: Macros, settings: Finetuning, start: Model, network: Network) -> None:
        self.settings = settings
        self._macros = netlist
        self._start = start
        self._network = network

    @abstractmethod
    def roll_out(self, weights: Tree, samples: range) -> _Rollouts:
        """All processes share the work, and all get the same result."""

    @property
    def expected_steps(self) -> int:
        rounds = -(-max(0, self.settings.rollouts - self.settings.buffer) // self.settings.round)
        return min(self.settings.steps, 1 + rounds * self.settings.updates)

    def init_state(self, weights: Tree) -> dict[str, Tree]:
        return {
            "lengths": np.full(self.settings.buffer, np.inf),
            "drawn": np.zeros(self.settings.episodes, np.int64),
            "rollouts": np.array(0),
            "best_corner": np.zeros_like(self._macros.size),
        }

    def plan(self, step: int) -> Plan:
        return Plan(step, (len(self._macros.size),), range(self.settings.episodes))

    def load(self, plan: Plan) -> list[int]:
        return list(plan.records)

    def make_batch(self, weights: Tree, state: Tree, loaded: list[int], step: int) -> tuple[Batch, Tree, Metrics]:
        if (step - 1) % self.settings.updates == 0:
            state = self._new_round(jax.device_get(weights), state, step)
        batch = Batch(state[self.actions][state["drawn"][loaded]].astype(np.float32), self.shared)
        return batch, state, {"rollouts": state["rollouts"], "best_hpwl": state["lengths"].min()}

    def _new_round(self, weights: Tree, state: Tree, step: int) -> Tree:
        settings = self.settings
        state = jax.tree.map(np.array, state)
        lengths = state["lengths"]
        done = int(state["rollouts"])
        samples = range(done, min(settings.rollouts, done + (settings.round if done else settings.buffer)))
        for actions, layout in self.roll_out(weights, samples):
            length = wirelength(self._macros, layout)
            worst = lengths.argmax()
            if length < lengths.min():
                state["best_corner"] = layout.corner
                if "best_mirror" in state:
                    state["best_mirror"] = layout.mirror
            if length < lengths[worst]:
                state[self.actions][worst] = actions
                lengths[worst] = length
        score = -(lengths - lengths.min()) / (lengths.min() or 1)
        odds = np.exp(settings.sharpness * np.maximum(score, -1e3)) * np.isfinite(lengths)
        drawn = self.random(step).choice(len(odds), settings.episodes, p=odds / odds.sum())
        return {**state, "drawn": drawn, "rollouts": np.array(samples.stop)}

    def evaluate(self, weights: Tree, state: Tree) -> Evaluation:
        return Evaluation(None, *imitation.judge(self._macros, best_layout(state)))

    def done(self, state: Tree) -> bool:
        return bool(state["rollouts"] >= self.settings.rollouts)

    def export(self, weights: Tree) -> Model:
        settings = {**self._start.settings, "finetuning": asdict(self.settings)}
        return Model(TASK, settings, {**self._start.weights, "policy": weights})

    def adopt(self, model: Model) -> Tree:
        weights = model.weights["policy"]
        return rebalanced(weights, self.settings.wire_factor) if self.settings.wire_factor else weights


class _TransformerTuning(Tuning):
    actions = "cells"

    def __init__(self, netlist: Macros, settings: Finetuning, start: Model, network: Network) -> None:
        super().__init__(netlist, settings, start, network)
        self._gridded = features.on_grid(netlist, network)
        self._steps = min(settings.horizon or network.context, network.context, len(self._gridded.episode.steps.real))
        self._token = sampling.circuit_token(start.weights["token"], network, netlist, self._gridded.order)
        self.shared = self._token, features.with_steps(self._gridded.episode, self._steps)

    def init(self, key: jax.Array) -> Tree:
        return sampling.init(self._network, self._gridded.episode, key)

    def init_state(self, weights: Tree) -> dict[str, Tree]:
        return {**super().init_state(weights), self.actions: np.zeros((self.settings.buffer, self._steps, 2), np.int32)}

    def plan(self, step: int) -> Plan:
        return super().plan(step)._replace(bucket=(self._steps,))

    def roll_out(self, weights: Tree, samples: range) -> _Rollouts:
        policy = sampling.Learned(weights, self._token, self.settings.precision)

        def of_own(own: range) -> list[np.ndarray]:
            return list(sampling.rollouts(self._network, policy, self._gridded, self.settings.seed, own))

        rollouts = hosts.shared_work(of_own, samples)  # type: ignore[arg-type]
        corners = hosts.each(lambda cells: from_cells(self._macros, self._gridded, cells).corner, list(rollouts))
        return list(zip(rollouts[:, : self._steps, :2], map(Layout.upright, corners), strict=True))

    def loss(self, weights: Tree, batch: Batch, key: jax.Array) -> tuple[jax.Array, Metrics]:
        token, episode = batch.shared
        network = self._network

        def of_episode(cells: jax.Array, key: jax.Array) -> imitation.Imitation:
            policy = sampling.Learned(weights, token, self.settings.precision)
            return imitation.imitate(network, policy, episode, cells, network.temperature, key)

        sums = jax.vmap(of_episode)(batch.slots, jax.random.split(key, len(batch.weight)))
        cross_entropy, metrics = imitation.cloning_loss(sums, batch.weight)
        shortfall = jnp.maximum(0, self.settings.entropy_floor - metrics["entropy"])
        return cross_entropy + self.settings.entropy_weight * shortfall, metrics


class _PlannerTuning(Tuning):
    """Its policy is normal with a fixed deviation, so it imitates by least squares, and its entropy cannot fall."""

    actions = "logits"

    def __init__(self, netlist: Macros, settings: Finetuning, start: Model, network: Network) -> None:
        super().__init__(netlist, settings, start, network)
        for name in ("entropy_floor", "entropy_weight", "horizon"):
            if getattr(settings, name) != getattr(Finetuning, name):
                raise InputError(f"{option(name)} is for transformers; drop it, or name one with {option('model')}")
        self._problem = planning.problem_of(netlist, network, start.weights["token"])
        self.shared = self._problem.token, inputs.padded(self._problem.graph)

    def init(self, key: jax.Array) -> Tree:
        return planning.init(self._network, self._macros, key)

    def init_state(self, weights: Tree) -> dict[str, Tree]:
        logits = np.zeros((self.settings.buffer, len(self._macros.size), gates.COUNT), np.float32)
        return {**super().init_state(weights), self.actions: logits, "best_mirror": np.ones_like(self._macros.size)}

    def roll_out(self, weights: Tree, samples: range) -> _Rollouts:
        problem = self._problem
        policy = planning.policy_for(problem, self._network, self.settings.precision, weights)
        drawn = partial(planning.draw, policy, self._network.temperature, self.settings.seed)

        def of_own(own: range) -> list[tuple[np.ndarray, np.ndarray]]:
            rollouts = list(planning.rollouts(problem, drawn, own))
            layouts = kernels.side_by_side(partial(planning.best_layout, problem), rollouts)
            return [(layout.corner, layout.mirror) for layout in layouts]

        found = hosts.shared_work(of_own, samples)  # type: ignore[arg-type]
        count = len(self._macros.size)
        return [(drawn(sample).logits[:count], Layout(*own)) for sample, own in zip(samples, found, strict=True)]

    def loss(self, weights: Tree, batch: Batch, key: jax.Array) -> tuple[jax.Array, Metrics]:
        token, graph = batch.shared
        logits, _ = encoder.encode(self._network, self.settings.precision, weights, graph, token)
        squares = (batch.slots - logits[: len(self._macros.size)]) ** 2
        return jnp.average(squares.mean(axis=(1, 2)), weights=batch.weight), {}
