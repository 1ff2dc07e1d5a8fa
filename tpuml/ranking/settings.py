"""Settings and presets of the ranker."""

from dataclasses import dataclass
from typing import Annotated

import msgspec

from tpuml.core.settings import Count, Fraction, Training

TASK = "rank"
COLLECTIONS = ("layout:xla:default", "layout:xla:random", "layout:nlp:default", "layout:nlp:random")


@dataclass(frozen=True, kw_only=True)
class Network:
    """The winners' layout network."""

    width: Annotated[int, msgspec.Meta(ge=16, multiple_of=16)] = 96
    """Channels per node and config."""
    blocks: Count = 2
    """Graph blocks."""
    cross_config: bool = True
    """Attention across the configs of a chunk. The winners turn it off for the random collections."""
    dropout: Fraction = 0.0
    """Dropout after each graph block."""


@dataclass(frozen=True, kw_only=True)
class Settings(Training):
    """How the ranker is trained, and how it predicts."""

    network: Network = Network()
    configs: Count = 64
    """Configs of one graph per step."""
    chunk: Count = 64
    """The most configs that are scored together."""
    shuffles: Count = 1
    """Predictions averaged, each with the configs dealt into other chunks."""


PRESETS = {
    "default": Settings(steps=1000, learning_rate=2e-3, warmup=0.05, validate_every=250, checkpoint_every=250),
    "paper": Settings(
        steps=45_750,  # 750 epochs of the 61 graphs in layout:xla:default
        learning_rate=1e-3,
        warmup=0.05,
        weight_decay=1e-5,
        decay_all=True,
        validate_every=2000,
        network=Network(width=256, dropout=0.2),
        chunk=128,
        shuffles=10,
    ),
}
