"""Rollouts of the learned and the greedy policy, a batch on each device."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from tpuml.core.runtime import platforms
from tpuml.core.runtime.clock import Stopwatch
from tpuml.core.runtime.jit import Compiled, own_settings
from tpuml.core.runtime.mesh import DataParallel
from tpuml.core.runtime.padding import AnyArray
from tpuml.core.runtime.supervisor import Supervisor
from tpuml.core.settings import Precision
from tpuml.placement.macros.netlist import Macros
from tpuml.placement.policy import autoencoder, environment, features, rollout, transformer
from tpuml.placement.policy.environment import Observation
from tpuml.placement.policy.features import Episode, Gridded, Steps
from tpuml.placement.policy.network import DecisionTransformer
from tpuml.placement.settings import Network

BATCH = 8
_BATCH_CELLS = 2**17
_STRETCH_CELLS = 2**21
"""Over all steps and rollouts of a device, between two looks at the clock."""


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Learned:
    weights: Any
    token: AnyArray
    precision: Precision = field(default="auto", metadata={"static": True})

    def apply(self, network: Network, *arguments: Any, **options: Any) -> Any:
        with platforms.computing_in(self.precision):
            return DecisionTransformer(network).apply({"params": self.weights}, *arguments, **options)


def init(network: Network, episode: Episode, key: Array) -> Any:
    episode = jax.tree.map(jnp.asarray, episode)
    step = jax.tree.map(lambda column: column[0], episode.steps)
    seen = environment.observe(episode, environment.reset(episode), step)
    return DecisionTransformer(network).init(key, jnp.zeros(autoencoder.CHANNELS), seen, step, method="touch")["params"]


def circuit_token(token_weights: Any, network: Network, macros: Macros, order: np.ndarray) -> np.ndarray:
    graph = features.circuit_graph(macros, order[: network.context])
    return np.asarray(autoencoder.token(token_weights, graph, network.context))


def _learned(network: Network, policy: Learned, grid: int, key: Array, noise: Array) -> rollout.Chooser:
    apply = partial(policy.apply, network)

    def draw(memory: tuple[Any, Any], seen: Observation, step: Steps, index: Array) -> tuple[Any, Array]:
        logits, cache = apply(*memory, seen, step, index, method="step")
        likeliest = environment.choose_cell(seen, logits)
        # A column, then a cell in it: the same draw as over all cells, from far fewer random numbers.
        odds = jnp.exp((logits - logits[*likeliest]) / network.temperature)
        gumbel = jax.random.gumbel(jax.random.fold_in(key, index), (2, grid))
        x = jnp.argmax(jnp.log(odds.sum(axis=1)) + gumbel[0])
        cell = jnp.where(noise > 0, jnp.stack([x, jnp.argmax(jnp.log(odds[x]) + gumbel[1])]), likeliest)
        return (cache, apply(cell, grid, method="action")), cell

    return draw


def _begin(network: Network, policy: Learned | None, episode: Episode, samples: Array) -> rollout.Progress:
    """Of each rollout, before its first step."""
    memory = None
    if policy is not None:
        cache = transformer.empty_cache(network, 2 * min(network.context, len(episode.steps.real)))
        memory = cache, policy.apply(network, policy.token, method="circuit")
    return jax.vmap(lambda _: rollout.Progress(environment.reset(episode), memory))(samples)


def _go_on(
    network: Network,
    policy: Learned | None,
    episode: Episode,
    seed: Array,
    samples: Array,
    progress: rollout.Progress,
    indices: Array,
) -> rollout.Progress:
    """Take these steps of the rollouts with these numbers. Rollout 0 is the likeliest."""

    def one(sample: Array, progress: rollout.Progress) -> rollout.Progress:
        key = jax.random.fold_in(jax.random.key(seed), sample)
        grid = len(episode.blocked)
        chooser = rollout.greedy(key, sample) if policy is None else _learned(network, policy, grid, key, sample)
        return rollout.resume(episode, chooser, progress, indices)[0]

    return jax.vmap(one)(samples, progress)


begin = Compiled(_begin, static=1)
go_on = Compiled(_go_on, static=1)


def rollouts(
    network: Network,
    policy: Learned | None,
    gridded: Gridded,
    seed: int,
    samples: range,
    supervisor: Supervisor | None = None,
) -> Iterator[np.ndarray]:
    """Each sample's cells, from the greedy rule if there is no learned policy. They are computed a batch a device.

    Each step has four numbers: the cell's x and y, and whether the macro is mirrored along each.
    They end at a signal, or once the supervisor's time would not suffice for the batch.
    """
    cells = gridded.episode.blocked.size
    steps = len(gridded.order)
    each = 1 if len(samples) == 1 else int(np.clip(_BATCH_CELLS // cells, 1, BATCH))
    stretch = 2 ** int(np.clip(np.log2(_STRETCH_CELLS / (each * cells)), 0, 6))  # divides the padded steps
    with own_settings():
        parallel = DataParallel(jax.local_devices()[: -(-len(samples) // each)])
    policy, episode = parallel.replicate((policy, gridded.episode))
    batch = each * parallel.mesh.size
    for first in samples[::batch]:
        numbers = parallel.split(np.arange(first, first + batch, dtype=np.int32))
        progress = begin(network, policy, episode, numbers)
        watch = Stopwatch()
        for step in range(0, steps, stretch):
            needed = watch.seconds * (steps - step) / step if step else 0
            if supervisor and (supervisor.interrupted or needed > max(0, supervisor.remaining)):
                return
            indices = np.arange(step, step + stretch, dtype=np.int32)
            progress = go_on(network, policy, episode, np.uint32(seed), numbers, parallel.split(progress), indices)
            if supervisor:
                jax.block_until_ready(progress)
        yield from np.concatenate([progress.state.cells, progress.state.mirrored], axis=2)[: samples.stop - first]
