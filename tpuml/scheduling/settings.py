"""Settings and presets of the scheduler."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from typing import Literal

from tpuml.core.io.files import PathLike
from tpuml.core.settings import Count, NonNegative, Positive, Search, Training

TASK = "schedule"
FEATURES_VERSION = 2
"""Of the networks' input columns and the simulator's signals. Models and runs store it, and keep to their own."""
PolicyName = Literal["learned", "critical-path", "shortest-first", "most-operations"]
ObjectiveName = Literal["makespan", "tardiness", "completion"]
Format = Literal[
    "jobshop", "taillard", "flexible", "open", "flow", "json", "table", "stg", "psplib", "patterson", "hlo"
]
Unit = Literal["seconds", "minutes", "hours", "days", "weeks"]
DateOrder = Literal["day-first", "month-first"]


@dataclass(frozen=True, kw_only=True)
class Table:
    """How a task table is read. `read` explains each field."""

    column: Mapping[str, str | Sequence[str]] = field(default_factory=dict)
    ignore: str | Sequence[str] = ()
    unit: Unit | None = None
    begin: str | date | None = None
    work: str | None = None
    holidays: PathLike | None = None
    date_order: DateOrder | None = None
    setups: PathLike | None = None


@dataclass(frozen=True, kw_only=True)
class Solving(Search):
    """How a problem is scheduled."""

    policy: PolicyName = "learned"
    """The learned policy, or a classical rule."""


@dataclass(frozen=True, kw_only=True)
class Roofline:
    """For XLA programs: an operation takes the overhead, plus the longer of its arithmetic and its memory traffic."""

    matrix_tflops: Positive = 60.0
    """The speed of dots and convolutions."""
    vector_tflops: Positive = 2.0
    """The speed of all other arithmetic."""
    bandwidth: Positive = 450.0
    """Of memory, in GB/s."""
    overhead: NonNegative = 0.1
    """Microseconds per operation."""


@dataclass(frozen=True, kw_only=True)
class Network:
    """The encoder."""

    kind: Literal["local", "topoformer"] = "local"
    """`local` takes memory linear in the graph and draws wherever tasks compete; `topoformer` is the paper's."""
    layers: Count = 4
    """Encoder layers."""
    width: Count = 64
    """Channels per task."""
    heads: Count = 2
    """Attention heads (for the Topoformer, under each of its masks)."""
    head_size: Count = 16
    """Channels per head."""
    standardise_logits: bool = False
    """Topoformer only: bound the logits by standardising them, as the paper's ablation does."""


@dataclass(frozen=True, kw_only=True)
class Settings(Training):
    """How the scheduler is trained."""

    network: Network = Network()
    graphs: Count = 1
    """Graphs per step."""
    samples: Count = 64
    """Schedules drawn per graph."""
    sampled_tasks: Count = 20_000
    """Graphs so large that their samples would hold more tasks than this get fewer, down to a quarter."""
    loss: Literal["reinforce", "greedy-baseline", "self-labelling", "preference"] = "reinforce"
    """How samples are weighed: by standardised cost; against the best model's greedy makespan; the best alone; or the
    best against the rest."""
    explore: Literal["choices", "leanings"] = "choices"
    """Where the local network's noise goes: to single choices, which trains the encoder, or to the graph's leanings,
    which trains only their head. The second is a short stage after the first."""
    norm_penalty: NonNegative = 0.02
    """Weight of the mean squared logit."""


PRESETS = {
    "default": Settings(steps=10_000, learning_rate=4e-4, validate_every=1000, checkpoint_every=1000),
    "leanings": Settings(steps=3000, learning_rate=2e-3, explore="leanings", norm_penalty=0, samples=32),
    "paper": Settings(
        steps=2000,  # 20 epochs of 100 job shops
        learning_rate=1e-4,
        warmup=0,
        final_rate=1,
        clip=0,
        validate_every=100,
        checkpoint_every=100,
        network=Network(kind="topoformer", layers=4, width=256, heads=10, head_size=64),
        samples=1000,
        sampled_tasks=10**9,
        norm_penalty=0.001,
    ),
}
