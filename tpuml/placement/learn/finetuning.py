"""Tuning the policy to one design, on the best of its own rollouts."""

import hashlib
from dataclasses import asdict, replace
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np

from tpuml.core import hosts
from tpuml.core.errors import InputError, located, option
from tpuml.core.io import buckets, files, outputs
from tpuml.core.runtime.clock import Stopwatch
from tpuml.core.settings import checked
from tpuml.core.store import model_file
from tpuml.core.store.model_file import Model, ModelLike
from tpuml.core.train import run
from tpuml.core.train.objective import Batch, Evaluation, Metrics, Objective, Plan
from tpuml.core.train.trainer import Trainer
from tpuml.core.values import Tree
from tpuml.placement import formats
from tpuml.placement.learn import imitation, records
from tpuml.placement.macros.alignment import aligned
from tpuml.placement.macros.netlist import Layout, Macros, extract, to_placement, wirelength
from tpuml.placement.policy import features, sampling, trained
from tpuml.placement.policy.layouts import from_cells
from tpuml.placement.policy.network import rebalanced
from tpuml.placement.settings import FEATURES_VERSION, FINETUNING_PRESETS, TASK, Finetuning, Network
from tpuml.placement.types import Design, Placement

_Loaded = tuple[features.Episode, list[int]]
"""The design, and which slots of the round's batch this process has."""


def finetune(
    design: Design,
    out: files.PathLike,
    settings: Finetuning | None = None,
    *,
    model: ModelLike | None = None,
    from_scratch: bool = False,
    progress: bool = False,
) -> Placement:
    """Tune the policy to one design's macros, or continue doing so, and return its best rollout.

    Args:
        design: Only its macros move.
        out: The run's folder. The best rollout is written there too, as `best.pl` or in the design's own format.
        settings: One of `FINETUNING_PRESETS`, perhaps changed with `dataclasses.replace`. By default, `default`.
        model: A run, a model file or a trained model to start from. By default, the shipped weights.
        from_scratch: Keep the model's shape and circuit token, but start from fresh weights.
        progress: Show a progress bar.
    """
    watch = Stopwatch()
    settings = checked(settings or FINETUNING_PRESETS["default"])
    design = replace(design, macros_only=True)
    start, network = trained.load(model)
    with located(design.name), design.explaining_no_room():
        if not design.macro.any():
            raise InputError(f"has no macros to place; name some with {option('nodes')} or {option('free_macros')}")
        if settings.wire_factor and (from_scratch or network.kind != "paper"):
            raise InputError(f"{option('wire_factor')} needs a trained network of the published kind; leave it at 0")
        netlist = extract(design)
        # A run of release 0.1.0 knew only blocks. It goes on so, and its best rollout is then made legal.
        bare = extract(replace(design, areas=(), regions=(), region_of=None, own_halo=None))
        is_bare = run.data(out, TASK) == _fingerprint(bare, start, from_scratch)
        objective = FinetuningObjective(bare if is_bare else netlist, settings, start, network, from_scratch)
    name = f"best{formats.output_suffix(design)}"
    if isinstance(folder := buckets.locate(out), Path):
        outputs.refuse_inputs([folder / name], design.sources)

    def best_of(state: Tree) -> Placement:
        with located(design.name), design.explaining_no_room():
            return to_placement(design, aligned(design, netlist, Layout.upright(state["best_corner"])))

    def write_best(state: Tree, folder: Path) -> None:
        formats.write(best_of(state), folder / name)

    init_from = None if from_scratch else start
    _, state = Trainer(objective).fit(out, init_from=init_from, progress=progress, conclude=write_best)
    return replace(best_of(state), policy="learned", samples=int(state["rollouts"])).timed(watch)


def _fingerprint(netlist: Macros, start: Model, from_scratch: bool) -> str:
    origin = f"{model_file.fingerprint(start.weights)} {from_scratch}".encode()
    return hashlib.sha256(
        b"".join(array.tobytes() for array in records.of_macros(netlist).values()) + origin
    ).hexdigest()


class FinetuningObjective(Objective):
    """Its state is the replay buffer, the count of rollouts, the round's batch and the best layout."""

    task = TASK
    features_version = FEATURES_VERSION
    settings: Finetuning
    may_change = (*Objective.may_change, "rollouts")

    def __init__(
        self, netlist: Macros, settings: Finetuning, start: Model, network: Network, from_scratch: bool
    ) -> None:
        self.settings = settings
        self._macros = netlist
        self._start = start
        self._network = network
        self.data = _fingerprint(netlist, start, from_scratch)
        self._gridded = features.on_grid(netlist, network)
        self._steps = min(settings.horizon or network.context, network.context, len(self._gridded.episode.steps.real))
        self._token = sampling.circuit_token(start.weights["token"], network, netlist, self._gridded.order)

    @property
    def expected_steps(self) -> int:
        rounds = -(-max(0, self.settings.rollouts - self.settings.buffer) // self.settings.round)
        return min(self.settings.steps, 1 + rounds * self.settings.updates)

    def init(self, key: jax.Array) -> Tree:
        return sampling.init(self._network, self._gridded.episode, key)

    def init_state(self, weights: Tree) -> dict[str, Tree]:
        return {
            "cells": np.zeros((self.settings.buffer, self._steps, 2), np.int32),
            "lengths": np.full(self.settings.buffer, np.inf),
            "drawn": np.zeros(self.settings.episodes, np.int64),
            "rollouts": np.array(0),
            "best_corner": np.zeros_like(self._macros.size),
        }

    def plan(self, step: int) -> Plan:
        return Plan(step, (self._steps,), range(self.settings.episodes))

    def load(self, plan: Plan) -> _Loaded:
        return features.with_steps(self._gridded.episode, self._steps), list(plan.records)

    def make_batch(self, weights: Tree, state: Tree, loaded: _Loaded, step: int) -> tuple[Batch, Tree, Metrics]:
        if (step - 1) % self.settings.updates == 0:
            state = self._new_round(jax.device_get(weights), state, step)
        episode, slots = loaded
        batch = Batch(state["cells"][state["drawn"][slots]].astype(np.float32), (self._token, episode))
        return batch, state, {"rollouts": state["rollouts"], "best_hpwl": state["lengths"].min()}

    def _new_round(self, weights: Tree, state: Tree, step: int) -> Tree:
        settings = self.settings
        state = jax.tree.map(np.array, state)
        lengths = state["lengths"]
        done = int(state["rollouts"])
        samples = range(done, min(settings.rollouts, done + (settings.round if done else settings.buffer)))
        policy = sampling.Learned(weights, self._token, settings.precision)

        def roll_out(own: range) -> list[np.ndarray]:
            return list(sampling.rollouts(self._network, policy, self._gridded, settings.seed, own))

        rollouts = hosts.shared_work(roll_out, samples)  # type: ignore[arg-type]
        corners = hosts.each(lambda cells: from_cells(self._macros, self._gridded, cells).corner, list(rollouts))
        for cells, corner in zip(rollouts, corners, strict=True):
            length = wirelength(self._macros, Layout.upright(corner))
            worst = lengths.argmax()
            if length < lengths.min():
                state["best_corner"] = corner
            if length < lengths[worst]:
                state["cells"][worst] = cells[: self._steps, :2]
                lengths[worst] = length
        score = -(lengths - lengths.min()) / (lengths.min() or 1)
        odds = np.exp(settings.sharpness * np.maximum(score, -1e3)) * np.isfinite(lengths)
        drawn = self.random(step).choice(len(odds), settings.episodes, p=odds / odds.sum())
        return {**state, "drawn": drawn, "rollouts": np.array(samples.stop)}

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

    def evaluate(self, weights: Tree, state: Tree) -> Evaluation:
        return Evaluation(None, *imitation.judge(self._macros, Layout.upright(state["best_corner"])))

    def done(self, state: Tree) -> bool:
        return bool(state["rollouts"] >= self.settings.rollouts)

    def export(self, weights: Tree) -> Model:
        settings = {**self._start.settings, "finetuning": asdict(self.settings)}
        return Model(TASK, settings, {**self._start.weights, "policy": weights})

    def adopt(self, model: Model) -> Tree:
        weights = model.weights["policy"]
        return rebalanced(weights, self.settings.wire_factor) if self.settings.wire_factor else weights
