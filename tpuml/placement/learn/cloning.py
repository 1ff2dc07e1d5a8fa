"""Training a decision transformer to repeat the episodes in the shards."""

from functools import lru_cache
from typing import NamedTuple

import jax
import numpy as np

from tpuml.core.runtime import padding
from tpuml.core.store.shards import Shards
from tpuml.core.train.objective import Batch, Metrics, Plan
from tpuml.core.values import Tree
from tpuml.placement.learn import imitation, records
from tpuml.placement.learn.pretraining import Pretraining
from tpuml.placement.macros.netlist import Layout, Macros
from tpuml.placement.policy import features, sampling
from tpuml.placement.policy.features import Gridded
from tpuml.placement.policy.layouts import from_cells
from tpuml.placement.settings import Settings


class _Circuit(NamedTuple):
    macros: Macros
    gridded: Gridded
    token: np.ndarray


class CloningObjective(Pretraining):
    def __init__(self, shards: Shards, settings: Settings) -> None:
        super().__init__(shards, settings)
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

    def rolled_out(self, weights: Tree, index: int) -> tuple[Macros, Layout]:
        netlist, gridded, token = self._circuit(index)
        policy = sampling.Learned(weights, token, self.settings.precision)
        cells = next(sampling.rollouts(self.settings.network, policy, gridded, 0, range(1)))
        return netlist, from_cells(netlist, gridded, cells)
