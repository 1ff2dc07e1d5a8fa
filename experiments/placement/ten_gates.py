"""A baseline: the gated transformer's ten masks with constant weights, searched for on wirelength."""

from dataclasses import asdict
from pathlib import Path

import jax
import numpy as np

from tpuml.core.store import model_file
from tpuml.core.store.model_file import Model
from tpuml.core.store.shards import Shards
from tpuml.placement.learn import records
from tpuml.placement.macros.netlist import wirelength
from tpuml.placement.policy import features, sampling, trained
from tpuml.placement.policy.layouts import from_cells
from tpuml.placement.policy.network import Masks
from tpuml.placement.settings import TASK, Network

NETWORK = Network(kind="gated", context=2, layers=1, heads=1, width=2, circuit_token=False)
"""Its last layers stay at zero, so the transformer says nothing."""
ROUNDS = 60
PAIRS = 8
DEVIATION = 0.4


def searched(shards: Shards) -> Model:
    """By an evolution strategy, on training circuits of one padded size."""
    items = [own for own in shards.train if 192 < own.sizes["macros"] <= 256 and own.sizes["slots"] <= 128]
    token = trained.load()[0].weights["token"]
    random = np.random.default_rng(0)
    first = features.on_grid(records.read_macros(shards, items[0]), NETWORK)
    blank = jax.device_get(jax.jit(lambda: sampling.init(NETWORK, first.episode, jax.random.key(0)))())

    def with_gates(gates: np.ndarray) -> dict:
        layers = blank["layers"]
        return {**blank, "layers": {**layers, "gates": {**layers["gates"], "bias": gates.astype(np.float32)}}}

    def slope(gates: np.ndarray) -> np.ndarray:
        netlist = records.read_macros(shards, items[random.integers(len(items))])
        gridded = features.on_grid(netlist, NETWORK, slots=128, nets=2047, mirrors=True)
        noise = random.normal(0, DEVIATION, len(gates))
        lengths = []
        for own in (gates + noise, gates - noise):
            policy = sampling.Learned(with_gates(own), np.zeros(32, np.float32))
            [cells] = sampling.rollouts(NETWORK, policy, gridded, 0, range(1))
            lengths.append(wirelength(netlist, from_cells(netlist, gridded, cells)))
        return noise / DEVIATION * np.tanh(np.log(lengths[0] / lengths[1]) / 0.1)

    gates = np.zeros(len(Masks._fields))
    for done in range(ROUNDS):
        gates -= 0.6 * (1 - done / ROUNDS) * np.mean([slope(gates) for _ in range(PAIRS)], axis=0)
    return Model(TASK, {"network": asdict(NETWORK)}, {"policy": with_gates(gates), "token": token})


def stored(shards: Shards, path: Path) -> Model:
    if not path.exists():
        model_file.save(searched(shards), path)
    return model_file.load(path)
