"""Pretraining: the circuit token, then behaviour cloning of the episodes in the shards."""

from dataclasses import asdict, replace
from functools import lru_cache
from typing import NamedTuple

import jax
import numpy as np

from tpuml.core import hosts
from tpuml.core.errors import InputError, option
from tpuml.core.io import buckets, files
from tpuml.core.runtime import padding
from tpuml.core.settings import checked
from tpuml.core.store import model_file
from tpuml.core.store.model_file import Model, ModelLike
from tpuml.core.store.shards import Shards
from tpuml.core.train import run
from tpuml.core.train.objective import Batch, Evaluation, Metrics, Objective, Plan
from tpuml.core.train.trainer import Trainer
from tpuml.core.values import Tree
from tpuml.placement.learn import imitation, records
from tpuml.placement.learn.token_training import TokenObjective, TokenSettings
from tpuml.placement.macros.netlist import Layout, Macros, wirelength
from tpuml.placement.policy import features, sampling
from tpuml.placement.policy.features import Gridded
from tpuml.placement.policy.layouts import from_cells
from tpuml.placement.settings import FEATURES_VERSION, PRESETS, TASK, Settings

TOKEN_RUN = "token"


class _Circuit(NamedTuple):
    macros: Macros
    gridded: Gridded
    token: np.ndarray


def train(
    shards: files.PathLike,
    out: files.PathLike,
    settings: Settings | None = None,
    *,
    init_from: ModelLike | None = None,
    progress: bool = False,
) -> Model:
    """Train the circuit token and then the policy, or continue their runs, and return the best model.

    Args:
        shards: What `prepare` wrote.
        out: The run's folder. The token's run is `out/token`.
        settings: One of `PRESETS`, perhaps changed with `dataclasses.replace`. By default, `PRESETS["default"]`.
        init_from: Start from these weights: a run, a model file or a trained model.
        progress: Show a progress bar.
    """
    data = Shards(shards, TASK).checked()
    settings = checked(settings or PRESETS["default"])
    folder = buckets.locate(out)
    if settings.network.width % settings.network.heads:
        raise InputError("the network's width is not a multiple of its heads; change one of them")
    objective = PolicyObjective(data, replace(settings, part="policy"))

    def inspect() -> hosts.Arrays:
        run.check_folder(folder, objective, (TOKEN_RUN,))
        return {"started": np.array((folder / run.SETTINGS).exists())}

    def token_weights() -> hosts.Arrays:
        source = folder / TOKEN_RUN if (folder / TOKEN_RUN).exists() else init_from
        if source is None:
            remedy = f"train with {option('part', 'token')} first, or use {option('init_from')}"
            raise InputError(f"{folder}: has no circuit token yet; {remedy}")
        return model_file.flatten(model_file.load(source, TASK).weights["token"])

    # A policy that has started keeps the token that it started with.
    token_objective = TokenObjective(data, TokenSettings.within(settings))
    if not hosts.from_first(inspect)["started"] and settings.part != "policy":
        Trainer(token_objective).fit(folder / TOKEN_RUN, init_from=init_from, progress=progress)
    objective.token_weights = model_file.unflatten(hosts.from_first(token_weights))
    if settings.part == "token":
        return token_objective.export(objective.token_weights)
    return Trainer(objective).fit(folder, init_from=init_from, parts=(TOKEN_RUN,), progress=progress)[0]


class PolicyObjective(Objective):
    task = TASK
    features_version = FEATURES_VERSION
    settings: Settings
    token_weights: Tree

    def __init__(self, shards: Shards, settings: Settings) -> None:
        self.shards = shards
        self.settings = settings
        self.data = shards.manifest["sha256"]
        self._items = shards.train + shards.valid
        self._first_episode = np.cumsum([0, *(item.records - 1 for item in shards.train)])
        self._circuit = lru_cache(512)(self._read)
        self._episode = lru_cache(512)(self._padded)
        # Slots and nets cost little beside the masks, so one size serves all circuits.
        self._slots, self._nets = (max(item.sizes[name] for item in self._items) for name in ("slots", "nets"))

    def _read(self, index: int) -> _Circuit:
        netlist = records.read_macros(self.shards, self._items[index])
        network = self.settings.network
        gridded = features.on_grid(netlist, network, grid=network.grid, slots=self._slots, nets=self._nets)
        return _Circuit(netlist, gridded, sampling.circuit_token(self.token_weights, network, netlist, gridded.order))

    def _padded(self, index: int, steps: int) -> features.Episode:
        return features.with_steps(self._circuit(index).gridded.episode, steps)

    def init(self, key: jax.Array) -> Tree:
        network = self.settings.network
        netlist = records.read_macros(self.shards, self._items[0])
        return sampling.init(network, features.on_grid(netlist, network, grid=network.grid).episode, key)

    def plan(self, step: int) -> Plan:
        batch = self.settings.episodes
        total = int(self._first_episode[-1])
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
        (steps,) = plan.bucket
        slots = []
        for index, episode in plan.needed:
            _, gridded, token = self._circuit(index)
            corners = records.read_episode(self.shards, self._items[index], episode)[gridded.order] / gridded.pitch
            padded = padding.pad_rows(corners[:steps].astype(np.float32), steps)
            slots.append((token, self._episode(index, steps), padded))
        return Batch(padding.stack(plan.filled(slots)))

    def loss(self, weights: Tree, batch: Batch, key: jax.Array) -> tuple[jax.Array, Metrics]:
        def of_episode(
            token: jax.Array, episode: features.Episode, corners: jax.Array, key: jax.Array
        ) -> imitation.Imitation:
            policy = sampling.Learned(weights, token, self.settings.precision)
            return imitation.imitate(self.settings.network, policy, episode, corners, 1.0, key)

        tokens, episodes, corners = batch.slots
        sums = jax.vmap(of_episode)(tokens, episodes, corners, jax.random.split(key, len(batch.weight)))
        return imitation.cloning_loss(sums, batch.weight)

    def evaluate(self, weights: Tree, state: Tree) -> Evaluation:
        """The likeliest rollout's wirelength, as a geometric mean. With no validation data, a circuit is shown."""

        def rolled_out(index: int) -> tuple[Macros, Layout]:
            netlist, gridded, token = self._circuit(index)
            policy = sampling.Learned(weights, token, self.settings.precision)
            cells = next(sampling.rollouts(self.settings.network, policy, gridded, 0, range(1)))
            return netlist, from_cells(netlist, gridded, cells)

        valid = range(len(self.shards.train), len(self._items))
        lengths, pictures = imitation.judge(*rolled_out(valid[0] if valid else 0))
        if not valid:
            return Evaluation(None, lengths, pictures)
        each = hosts.each(lambda index: wirelength(*rolled_out(index)), valid)
        cost = float(np.exp(np.mean(np.log(each + 1e-300))))
        return Evaluation(cost, {**lengths, "valid_hpwl": cost}, pictures)

    def export(self, weights: Tree) -> Model:
        return Model(TASK, asdict(self.settings), {"policy": weights, "token": self.token_weights})

    def adopt(self, model: Model) -> Tree:
        return model.weights.get("policy", {})
