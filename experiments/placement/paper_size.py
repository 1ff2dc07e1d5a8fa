"""The published network: its cost on a CPU (`speed`), and link prediction of its autoencoder (`token`)."""

import sys
from dataclasses import replace

import jax
import numpy as np

from experiments import tables
from experiments.data import OUT
from experiments.placement import circuits
from tpuml import configure_process, placement
from tpuml.core.runtime.clock import Stopwatch
from tpuml.core.runtime.jit import Compiled
from tpuml.core.store.shards import Shards
from tpuml.core.train.trainer import Trainer
from tpuml.placement.learn import imitation
from tpuml.placement.learn.token_training import TokenObjective, TokenSettings
from tpuml.placement.macros.netlist import extract
from tpuml.placement.policy import autoencoder, features, sampling

PAPER = placement.PRESETS["paper"]


def speed() -> None:
    network = PAPER.network
    key = jax.random.key(0)
    gridded = features.on_grid(extract(circuits.paper_nodes("ibm01")), network)
    token = np.zeros(autoencoder.CHANNELS, np.float32)
    weights = jax.jit(lambda: sampling.init(network, gridded.episode, key))()

    def loss(weights: object, episode: features.Episode, cells: jax.Array) -> jax.Array:
        return imitation.imitate(network, sampling.Learned(weights, token), episode, cells, 1, key).cross_entropy

    gradient = Compiled(jax.grad(loss))
    for _ in range(2):  # the second time is warm
        watch = Stopwatch()
        drawn = list(sampling.rollouts(network, sampling.Learned(weights, token), gridded, 0, range(sampling.BATCH)))
        rollout = watch.cpu_seconds / sampling.BATCH
        watch = Stopwatch()
        jax.block_until_ready(gradient(weights, gridded.episode, drawn[0][:, :2].astype(np.float32)))
    tables.header("parameters", "CPU-s per rollout", "CPU-s forward and backward")
    tables.row(f"{sum(array.size for array in jax.tree.leaves(weights)):,}", rollout, watch.cpu_seconds)


def token() -> None:
    names = circuits.REPORTED + circuits.LISTED
    shards = Shards(
        placement.prepare(map(circuits.paper_nodes, names), OUT / "token-shards", episodes=1, expert="greedy")
    )
    columns = ("test_auc", "test_precision", "test_auc_within", "test_precision_within")
    tables.header("", *columns)
    for name, variational in (("GAE", False), ("VGAE", True)):
        objective = TokenObjective(shards, replace(TokenSettings.within(PAPER), variational=variational, circuits=3))
        metrics = objective.evaluate(Trainer(objective).fit()[0].weights["token"], {}).metrics
        tables.row(name, *(metrics[column] for column in columns), digits=3)


if __name__ == "__main__":
    configure_process()
    {"speed": speed, "token": token}[sys.argv[1]]()
