"""Settings and presets of the placer."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from tpuml.core.settings import Count, Fraction, Natural, NonNegative, Positive, Search, Training

TASK = "place"
FEATURES_VERSION = 1
"""Of the networks' input columns and masks. Models and runs store it."""
PolicyName = Literal["learned", "greedy"]
Kind = Literal["auto", "planner", "gated", "paper"]
Expert = Literal["anneal", "greedy", "wire-mask"]
EPISODES = 4
"""Of the expert, per design."""
ORDER_BONUS = (1000.0, 1e-8)
"""ChiPFormer's, on all its circuits but one."""


@dataclass(frozen=True, kw_only=True)
class Reading:
    """What is to be placed, and where."""

    lef: tuple[Path, ...] = ()
    """The LEF files of a DEF design. By default, those beside it."""
    plc: Path | None = None
    """The .plc of a Circuit Training netlist. By default, initial.plc or the only one beside it."""
    macros_only: bool = False
    """Move only macros, and count only their pins."""
    nodes: Path | None = None
    """Like --macros-only, for the nodes named in this file, one a line."""
    count_fixed: bool = False
    """Also count the pins of fixed nodes in the macro wirelength."""
    free_macros: bool = False
    """Make the fixed macros inside the core movable."""
    halo: tuple[NonNegative, NonNegative] | None = None
    """The least gap around a macro, in x and in y. By default, LEF/DEF macros get channels for their pins."""
    outline: tuple[Positive, Positive] | None = None
    """Width and height of the area to place in."""
    density: Fraction | None = None
    """The share of the free area that cells should fill at most, anywhere. It is raised if they would not fit.
    By default 1; for LEF/DEF, it follows from how full the design is."""
    padding: Natural = 0
    """Sites to leave free on each side of a standard cell."""
    net_weights: Path | None = None
    """A file of lines `NET WEIGHT`, such as a timing tool writes. They replace the design's own weights."""
    turn: bool = False
    """Let macros turn by 90 degrees, as far as their symmetry allows."""


@dataclass(frozen=True, kw_only=True)
class Solving(Search):
    """How a design is placed."""

    policy: PolicyName = "learned"
    """The learned policy, or the greedy wire-mask rule."""
    keep_start: bool = False
    """Refine the placement in the design's files, in place of starting afresh. Among cells, legal macros stay."""
    objective: Literal["hpwl", "proxy"] = "hpwl"
    """Wirelength, or Circuit Training's proxy cost."""
    start: Literal["none", "policy", "anneal"] | None = None
    """Where the macros begin when there are cells too. By default none; but policy
    with --model, --samples, --policy greedy or --no-refine."""
    max_congestion: Positive | None = None
    """Keep the peak of the RUDY estimate, which `score` prints as congestion, below this."""


@dataclass(frozen=True, kw_only=True)
class Network:
    """The policy's network, and the grid that it acts on."""

    kind: Kind = "auto"
    """`planner` is a graph network, trained on wirelength. The others are transformers that imitate episodes: `gated`
    weighs masks on any grid, and `paper` has the published layers, order of macros and rounding. `auto` is the kind
    of the run that is continued or started from; or else `gated` with demonstrations, heads or dropout, and
    `planner` without."""
    grid: Count = 84
    """Cells along each side. All kinds but `paper` take a finer grid for many macros."""
    context: Count = 256
    """Macros that the circuit token is made of, and that a transformer learns and sees at once."""
    layers: Count = 2
    """Transformer blocks, or the planner's rounds of messages."""
    heads: Count = 2
    """A transformer's attention heads."""
    width: Count = 48
    """Channels per token or macro."""
    dropout: Fraction = 0.0
    """A transformer's dropout in training."""
    circuit_token: bool = True
    """Whether the network sees the token of the circuit's autoencoder."""
    constant_gates: bool = False
    """Give all macros of all designs the same gates: the planner without its graph network."""
    temperature: Positive = 0.2
    """Of rollouts other than the likeliest."""


@dataclass(frozen=True, kw_only=True)
class Token:
    """The autoencoder that gives the circuit token."""

    variational: bool = True
    """VGAE, not GAE."""
    steps: Count = 800
    """Updates; never more than the policy's."""
    circuits: Count = 4
    """Circuits joined in each step."""
    learning_rate: Positive = 0.01
    """Adam's rate."""


@dataclass(frozen=True, kw_only=True)
class Settings(Training):
    """How the circuit token and the policy are trained."""

    part: Literal["both", "token", "policy"] = "both"
    """Train the token and then the policy, or only one of them."""
    episodes: Count = 1
    """Episodes per step; for the planner, circuits."""
    pairs: Count = 4
    """The planner's rollouts of each circuit in a step, in pairs whose noise is opposite."""
    exploration: Positive = 0.4
    """The deviation of that noise, in the logarithms of the gates."""
    network: Network = Network()
    token: Token = Token()


@dataclass(frozen=True, kw_only=True)
class Finetuning(Training):
    """How a policy is tuned to one design."""

    rollouts: Count = 300
    """Rollouts in all, kept or not."""
    buffer: Count = 16
    """The best episodes so far that are kept. As many rollouts come before the first update."""
    round: Count = 16
    """Rollouts between rounds of updates."""
    updates: Count = 2
    """Updates in a round, all on one batch."""
    episodes: Count = 2
    """Episodes in that batch."""
    sharpness: NonNegative = 100.0
    """An episode is drawn with odds exp(sharpness * score), its score being minus its wirelength over the best's."""
    entropy_floor: NonNegative = 0.5
    """Mean entropy, in nats, below which a transformer is penalised."""
    entropy_weight: NonNegative = 0.5
    """Weight of that penalty."""
    horizon: Natural = 0
    """A transformer learns only so many first macros of an episode, which decide most of it. 0 for its context."""
    wire_factor: NonNegative = 0.0
    """For the published network, with few updates: first multiply its wire head by this, so that what is learned only
    breaks ties, and give the transformer's head a weight of 1, so that it learns at the full rate. 0 for neither."""


_PAPER_EPOCH = 140
"""Steps for 500 episodes on each of nine circuits."""
PRESETS = {
    "default": Settings(steps=3000, learning_rate=2e-3, weight_decay=0.01, validate_every=250, checkpoint_every=250),
    "paper": Settings(
        steps=294 * _PAPER_EPOCH,  # ends where the rate is lowest
        decay_steps=6 * _PAPER_EPOCH,
        learning_rate=6e-4,
        warmup=0.002,
        final_rate=0.1,
        weight_decay=0.1,
        beta2=0.95,
        validate_every=500,
        checkpoint_every=250,
        episodes=32,
        network=Network(kind="paper", layers=6, heads=8, width=128, dropout=0.1, temperature=1),
        token=Token(circuits=12),
    ),
}

_UNTIL_DONE = {"steps": 10**6, "warmup": 0, "final_rate": 1, "clip": 0.25, "validate_every": 20, "checkpoint_every": 20}
FINETUNING_PRESETS = {
    "default": Finetuning(**_UNTIL_DONE, learning_rate=3e-4),  # type: ignore[arg-type]
    "paper": Finetuning(**_UNTIL_DONE, learning_rate=1e-4, buffer=64, round=8, updates=10, episodes=32),  # type: ignore[arg-type]
}
