"""Pretraining: the circuit token, then behaviour cloning of the episodes in the shards."""

from dataclasses import asdict, replace
from functools import lru_cache
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from tpuml.core import hosts
from tpuml.core.errors import InputError
from tpuml.core.io import buckets, files
from tpuml.core.runtime import padding
from tpuml.core.settings import override
from tpuml.core.store import model_file
from tpuml.core.store.model_file import Model
from tpuml.core.store.shards import Item, Shards
from tpuml.core.train import run
from tpuml.core.train.objective import Batch, Evaluation, Metrics, Objective, Plan
from tpuml.core.train.trainer import Trainer
from tpuml.core.values import Tree
from tpuml.placement import plotting, scoring
from tpuml.placement.learn.token_training import TokenObjective, TokenSettings
from tpuml.placement.macros.netlist import Layout, Macros, as_design, to_placement, wirelength
from tpuml.placement.policy import features, sampling
from tpuml.placement.policy.features import Posed
from tpuml.placement.settings import PRESETS, TASK, Settings

TOKEN_RUN = "token"


class _Circuit(NamedTuple):
    macros: Macros
    posed: Posed
    token: np.ndarray


def train(
    shards: files.PathLike,
    out: files.PathLike,
    settings: Settings = PRESETS["default"],
    *,
    init_from: files.PathLike | None = None,
    progress: bool = False,
) -> Model:
    """Train the circuit token in `out/token` and then the policy in `out`, or continue the runs there."""
    data, settings, folder = Shards(shards, TASK).checked(), override(settings, {}), buckets.locate(out)
    if settings.network.width % settings.network.heads:
        raise InputError("the network's width is not a multiple of its heads; change one of them")
    objective = PolicyObjective(data, replace(settings, part="policy"))

    def inspect() -> hosts.Arrays:
        run.check_folder(folder, objective, (TOKEN_RUN,))
        return {"started": np.array((folder / run.SETTINGS).exists())}

    def token_weights() -> hosts.Arrays:
        source = folder / TOKEN_RUN if (folder / TOKEN_RUN).exists() else init_from
        if source is None:
            raise InputError(f"{folder}: has no circuit token yet; train with --part token first, or use --init-from")
        return model_file.flatten(model_file.load(source, TASK).weights["token"])

    # A policy that has started keeps the token that it started with.
    token_objective = TokenObjective(data, TokenSettings.within(settings))
    if not hosts.from_first(inspect)["started"] and settings.part != "policy":
        Trainer(token_objective).fit(folder / TOKEN_RUN, start_from=init_from, progress=progress)
    objective.token_weights = model_file.unflatten(hosts.from_first(token_weights))
    if settings.part == "token":
        return token_objective.export(objective.token_weights)
    return Trainer(objective).fit(folder, start_from=init_from, parts=(TOKEN_RUN,), progress=progress)[0]


def cloning_loss(sums: sampling.Imitation, weight: jax.Array) -> tuple[jax.Array, Metrics]:
    """Cross-entropy, entropy and accuracy per step, over a batch of episodes."""
    cross_entropy, entropy, hits, steps = (jnp.sum(part * weight) for part in sums)
    steps = jnp.maximum(steps, 1)
    return cross_entropy / steps, {"entropy": entropy / steps, "accuracy": hits / steps}


def judge(netlist: Macros, layout: Layout) -> tuple[dict[str, float], dict[str, np.ndarray]]:
    """A layout's wirelengths and its picture, for the logs."""
    placement = to_placement(as_design(netlist), layout)
    lengths = {"hpwl": wirelength(netlist, layout), "spanning_tree": scoring.spanning_tree_length(placement)}
    return lengths, {"layout": plotting.thumbnail(placement)}


class PolicyObjective(Objective):
    task = TASK
    settings: Settings
    token_weights: Tree

    def __init__(self, shards: Shards, settings: Settings) -> None:
        self.shards, self.settings, self.data = shards, settings, shards.manifest["sha256"]
        self._items = shards.train + shards.valid
        self._first_episode = np.cumsum([0, *(item.records - 1 for item in shards.train)])
        self._circuit = lru_cache(512)(self._read)
        # Slots and nets cost little beside the masks, so one size serves all circuits.
        self._slots, self._nets = (max(item.sizes[name] for item in self._items) for name in ("slots", "nets"))

    def _read(self, index: int) -> _Circuit:
        netlist, network = Macros(**self.shards.read(self._items[index])), self.settings.network
        posed = features.pose(netlist, network, grid=network.grid, slots=self._slots, nets=self._nets)
        return _Circuit(netlist, posed, sampling.circuit_token(self.token_weights, network, netlist, posed.order))

    def init(self, key: jax.Array) -> Tree:
        network, netlist = self.settings.network, Macros(**self.shards.read(self._items[0]))
        return sampling.init(network, features.pose(netlist, network, grid=network.grid).episode, key)

    def plan(self, step: int) -> Plan:
        batch, total = self.settings.episodes, int(self._first_episode[-1])
        episodes = np.array([self.shuffled(total, (step - 1) * batch + slot) for slot in range(batch)])
        circuits = np.searchsorted(self._first_episode, episodes, side="right") - 1
        longest = max(self._items[circuit].sizes["macros"] for circuit in circuits)
        steps = min(self.settings.network.context, padding.bucket(longest, 64, 1))
        return Plan(
            step,
            (steps,),
            list(zip(circuits.tolist(), (episodes - self._first_episode[circuits]).tolist(), strict=True)),
        )

    def load(self, plan: Plan) -> Batch:
        (steps,), slots = plan.bucket, []
        for index, episode in plan.records:
            item: Item = self._items[index]
            _, posed, token = self._circuit(index)
            corners = (self.shards.read(item, 1 + episode)["corner"][posed.order] / posed.pitch).astype(np.float32)
            slots.append((token, features.with_steps(posed.episode, steps), padding.pad_rows(corners[:steps], steps)))
        return Batch(padding.stack(slots))

    def loss(self, weights: Tree, batch: Batch, key: jax.Array) -> tuple[jax.Array, Metrics]:
        def of_episode(
            token: jax.Array, episode: features.Episode, corners: jax.Array, key: jax.Array
        ) -> sampling.Imitation:
            return sampling.imitate(self.settings.network, sampling.Learned(weights, token), episode, corners, 1.0, key)

        tokens, episodes, corners = batch.slots
        sums = jax.vmap(of_episode)(tokens, episodes, corners, jax.random.split(key, len(batch.weight)))
        return cloning_loss(sums, batch.weight)

    def evaluate(self, weights: Tree, state: Tree) -> Evaluation:
        """The likeliest rollout's wirelength, as a geometric mean. With no validation data, a circuit is shown."""

        def rolled_out(index: int) -> tuple[Macros, Layout]:
            netlist, posed, token = self._circuit(index)
            cells = next(sampling.rollouts(self.settings.network, sampling.Learned(weights, token), posed, 0, range(1)))
            return netlist, sampling.layout(netlist, posed, cells)

        valid = range(len(self.shards.train), len(self._items))
        lengths, pictures = judge(*rolled_out(valid[0] if valid else 0))
        if not valid:
            return Evaluation(None, lengths, pictures)
        each = hosts.shared_work(lambda own: [wirelength(*rolled_out(index)) for index in own], valid)
        cost = float(np.exp(np.mean(np.log(each + 1e-300))))
        return Evaluation(cost, {**lengths, "valid_hpwl": cost}, pictures)

    def export(self, weights: Tree) -> Model:
        return Model(TASK, asdict(self.settings), {"policy": weights, "token": self.token_weights})

    def adopt(self, model: Model) -> Tree:
        return model.weights.get("policy", {})
