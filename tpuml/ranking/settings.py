"""Settings and presets of the rankers."""

from dataclasses import dataclass, replace
from typing import Annotated, Literal, get_args

import msgspec

from tpuml.core.errors import InputError, option
from tpuml.core.io import outputs
from tpuml.core.settings import Count, Natural, Training, check_naturals

TASK = "rank"
FEATURES_VERSION = 1
"""Of the networks' input columns. Models and runs store it."""
TILE = "tile:xla"
COLLECTIONS = ("layout:xla:default", "layout:xla:random", "layout:nlp:default", "layout:nlp:random", TILE)
TILE_PICKS = 5
"""The configs of a tile graph that a submission lists."""
PolicyName = Literal["learned", "random"]
CONFIG_VERSION = 2
CONFIG = outputs.Kind("a tuned config", (".json",), outputs.starting_with(r'\{\s*"format":\s*"tpuml config"'))
BUDGET = 32
MEASUREMENTS = 50
"""Configs that `tune` measures by default, and that `minimise` does."""


def check_search(budget: int | None, time_limit: float | None, policy: str, seed: int) -> None:
    check_naturals(budget=budget or 0, seed=seed)
    if time_limit is not None and not 0 < time_limit < float("inf"):
        raise InputError(f"{option('time_limit')} is {time_limit}; give a number of seconds above 0")
    if policy not in get_args(PolicyName):
        raise InputError(f"there is no policy {policy!r}; choose from {', '.join(get_args(PolicyName))}")


@dataclass(frozen=True, kw_only=True)
class Network:
    """The network."""

    kind: Literal["summed", "winners"] = "summed"
    """`summed` adds up what each node's choice costs. `winners` is the published one, and the only one for tiles."""
    width: Annotated[int, msgspec.Meta(ge=16, multiple_of=16)] = 64
    """Channels per node."""
    blocks: Natural = 0
    """Graph blocks. Those of `summed` see the graph, and not the config."""
    cross_config: bool = False
    """`winners` only: attention across the configs of a chunk."""
    channel_attention: bool = True
    """`winners` only: a gate on each node's channels."""
    dropout: Annotated[float, msgspec.Meta(ge=0, lt=1)] = 0.0
    """`winners` only: dropout after each graph block."""
    logarithms: bool = True
    """Take the signed logarithm of features before they are standardised."""
    both_directions: bool = True
    """Send messages from operands to their consumers too."""


@dataclass(frozen=True, kw_only=True)
class Settings(Training):
    """How the ranker is trained, and how it predicts."""

    network: Network = Network()
    configs: Count = 256
    """Configs of one graph per step."""
    label: Literal["first", "minimum"] = "minimum"
    """Of a config that was measured more than once."""
    chunk: Count = 256
    """The most configs that are scored together."""
    shuffles: Count = 1
    """Predictions averaged, each with the configs dealt into other chunks."""
    linear: bool = False
    """On a new graph, start from a ridge regression's scores. Validation graphs decide how far the network may move
    them; without any, the number of training graphs does."""


_WINNERS = Network(kind="winners", width=256, blocks=2, cross_config=True, dropout=0.2)
_DEFAULT = Settings(steps=3000, learning_rate=5e-3, warmup=0.05, weight_decay=0.01, linear=True)
_PAPER = Settings(
    steps=100_000,
    learning_rate=1e-3,
    warmup=0.05,
    weight_decay=1e-5,
    decay_all=True,
    validate_every=5000,
    network=replace(_WINNERS, logarithms=False, both_directions=False),
    configs=16_384,
    label="first",
    chunk=16_384,
)
_STEPS_PER_GRAPH = 200


def presets(collection: str | None = None, graphs: int | None = None) -> dict[str, Settings]:
    """The presets for training on so many graphs of a collection. By default, the 61 of layout:xla:default."""
    if collection == TILE:
        network = replace(_WINNERS, width=128, dropout=0)
        steps = max(_DEFAULT.steps, 10 * (graphs or 0))
        default = replace(_DEFAULT, steps=steps, learning_rate=1e-3, network=network, configs=512, chunk=512)
        return {"default": replace(default, validate_every=max(500, steps // 10)), "paper": _PAPER}
    nlp, random = (word in (collection or "") for word in ("nlp", "random"))
    paper = replace(
        _PAPER,
        steps=(1000 if nlp else 750) * (graphs or 61),
        validate_every=6000 if nlp else 2000,
        network=replace(_PAPER.network, cross_config=not random),
        configs=128 if random else 64,
        chunk=512 if random else 256 if nlp else 128,
        shuffles=10,
    )
    return {"default": replace(_DEFAULT, steps=max(_DEFAULT.steps, _STEPS_PER_GRAPH * (graphs or 0))), "paper": paper}


PRESETS = presets()
