"""What pretraining and fine-tuning share: the loss on a replayed episode, and a layout's entry in the logs."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from tpuml.core.train.objective import Metrics
from tpuml.placement import plotting
from tpuml.placement.macros.netlist import Layout, Macros, as_design, to_placement, wirelength
from tpuml.placement.metrics.wirelength import spanning_tree_length
from tpuml.placement.policy import rollout
from tpuml.placement.policy.features import Episode
from tpuml.placement.policy.sampling import Learned
from tpuml.placement.settings import Network


class Imitation(NamedTuple):
    """Weighted sums over the real steps of an episode."""

    cross_entropy: Array
    entropy: Array
    hits: Array
    steps: Array


def imitate(
    network: Network, policy: Learned, episode: Episode, corners: Array, temperature: float, key: Array
) -> Imitation:
    """Replay a demonstration on the device, and score its cells under the policy. A NaN corner is not scored."""
    known = episode.steps.real & ~jnp.isnan(corners[:, 0])
    cells, _, seen, _ = rollout.replay(episode, jnp.nan_to_num(corners))
    logits = policy.apply(network, policy.token, seen, episode.steps, cells, True, rngs={"dropout": key})
    logits = logits.reshape(len(cells), -1) / temperature
    target = cells[:, 0] * len(episode.blocked) + cells[:, 1]
    log_odds = jax.nn.log_softmax(logits)
    chosen = jnp.sum(log_odds, axis=1, where=jnp.arange(logits.shape[1]) == target[:, None])
    entropy = -jnp.sum(jnp.exp(log_odds) * log_odds, axis=1)
    # A heavily connected macro decides more of the wirelength. The paper counts all steps alike.
    stake = known * (episode.steps.pull + episode.steps.pending if network.kind != "paper" else 1.0)
    stake *= known.sum() / jnp.maximum(stake.sum(), 1e-30)
    return Imitation(
        *(jnp.sum(x * stake, where=known) for x in (-chosen, entropy, chosen >= log_odds.max(axis=1), known))
    )


def cloning_loss(sums: Imitation, weight: jax.Array) -> tuple[jax.Array, Metrics]:
    """Cross-entropy, entropy and accuracy per step, over a batch of episodes."""
    cross_entropy, entropy, hits, steps = (jnp.sum(part * weight) for part in sums)
    steps = jnp.maximum(steps, 1)
    return cross_entropy / steps, {"entropy": entropy / steps, "accuracy": hits / steps}


def judge(netlist: Macros, layout: Layout) -> tuple[dict[str, float], dict[str, np.ndarray]]:
    """A layout's wirelengths and its picture, for the logs."""
    placement = to_placement(as_design(netlist), layout)
    lengths = {"hpwl": wirelength(netlist, layout), "spanning_tree": spanning_tree_length(placement)}
    return lengths, {"layout": plotting.thumbnail(placement)}
