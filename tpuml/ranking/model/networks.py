"""The networks, and their loss. A lower score is faster."""

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Integer

from tpuml.core.errors import InputError, option
from tpuml.ranking.model.summed import SummedRanker
from tpuml.ranking.model.winners import LayoutRanker, TileRanker
from tpuml.ranking.settings import Network


def ranker(network: Network, tile: bool) -> nn.Module:
    """A module that takes `Inputs`, configs, which of them are real, and a key for dropout or None."""
    if tile and network.kind != "winners":
        raise InputError(f"only the winners' network ranks tiles; use {option('network.kind', 'winners')}")
    return (TileRanker if tile else LayoutRanker if network.kind == "winners" else SummedRanker)(network)


def pairwise_hinge(
    scores: Float[Array, " configs"], rank: Integer[Array, " configs"], real: Bool[Array, " configs"]
) -> Float[Array, ""]:
    """Each slower config should score at least 1 above each faster one. Ties add nothing."""
    slower = (rank[:, None] > rank) & real[:, None] & real
    lead = scores[:, None] - scores
    return jnp.sum(nn.relu(1 - lead), where=slower) / real.sum() ** 2
