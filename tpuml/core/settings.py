"""Settings that every trained model has, and how presets, TOML files and overrides combine."""

import numbers
import re
import tomllib
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Annotated, Any, Literal, Self, TypeVar

import msgspec

from tpuml.core.errors import InputError, located, option
from tpuml.core.io import files
from tpuml.core.values import builtin

Count = Annotated[int, msgspec.Meta(ge=1, le=10**9)]
Natural = Annotated[int, msgspec.Meta(ge=0, lt=2**32)]
Positive = Annotated[float, msgspec.Meta(gt=0, le=1e30)]
NonNegative = Annotated[float, msgspec.Meta(ge=0, le=1e30)]
Fraction = Annotated[float, msgspec.Meta(ge=0, le=1)]

Precision = Literal["auto", "float32", "bfloat16"]

S = TypeVar("S")


@dataclass(frozen=True, kw_only=True)
class Training:
    """The optimiser and the rhythm of a run."""

    steps: Count
    """Updates in all. Raise it to continue a finished run."""
    learning_rate: Positive
    """AdamW's rate after the warm-up."""
    decay_steps: Natural = 0
    """Steps until the rate is lowest; 0 for all of them. After that it goes on rising and falling."""
    warmup: Fraction = 0.03
    """Share of those steps over which the rate rises at first."""
    final_rate: Fraction = 0.0
    """Share of the rate that the cosine decay ends at."""
    weight_decay: NonNegative = 0.0
    """AdamW's decay."""
    decay_all: bool = False
    """Decay every parameter, not just those of linear and convolution layers."""
    beta2: Fraction = 0.999
    """Adam's memory of squared gradients."""
    clip: NonNegative = 1.0
    """Largest gradient norm; 0 for no limit."""
    checkpoint_every: Count = 500
    """Steps between checkpoints."""
    validate_every: Count = 500
    """Steps between validations."""
    seed: Natural = 0
    """Seed of the weights, the order of the data and all sampling."""
    precision: Precision = "auto"
    """Of the operands of matrix products: by default bfloat16, on a TPU or a GPU that has it. A CPU takes float32."""
    profile: bool = False
    """Write a JAX trace of a few steps to RUN/profile."""


@dataclass(frozen=True, kw_only=True)
class Share:
    """Which of several processes this is."""

    processes: int = 1
    """How many processes share the work, one on each machine."""
    process_id: int = 0
    """This one's number, from 0."""

    def checked(self) -> Self:
        if not 0 <= self.process_id < self.processes:
            remedy = f"count from 0, below {option('processes')} ({self.processes})"
            raise InputError(f"{option('process_id')} is {self.process_id}; {remedy}")
        return self


@dataclass(frozen=True, kw_only=True)
class Hosts(Share):
    """How the processes that train one model find each other."""

    distributed: bool = False
    """On Cloud TPU: train on all hosts of the slice. Run the same command on each."""
    coordinator: str | None = None
    """Anywhere else: HOST:PORT of process 0, with --processes and --process-id."""

    def checked(self) -> Self:
        if self.processes > 1 and not self.coordinator:
            raise InputError(f"{option('processes')} needs {option('coordinator')}, the HOST:PORT of process 0")
        if self.coordinator and not re.fullmatch(r".+:\d{1,5}", self.coordinator):
            raise InputError(f"{option('coordinator')} is {self.coordinator!r}; write HOST:PORT")
        return super().checked()


@dataclass(frozen=True, kw_only=True)
class Search:
    """How much work goes into one answer."""

    samples: Count | None = None
    """Solutions drawn from the policy; 1 is the most likely one. By default, fewer for larger inputs."""
    refine: bool = True
    """Search on from the policy's best solutions."""
    time_limit: Positive | None = None
    """Wall-clock seconds per input, start-up aside. Without it, a fixed, repeatable amount of work."""
    seed: Natural = 0
    """Seed of sampling and search."""


def parse(kind: type[S], values: Mapping[str, Any]) -> S:
    """Settings from plain values, with their types and ranges checked."""
    try:
        return msgspec.convert(builtin(values), kind, dec_hook=lambda kind, value: kind(value))  # paths
    except msgspec.ValidationError as error:
        problem, _, where = str(error).partition(" - at `$.")
        raise InputError(f"setting {where.rstrip('`') or kind.__name__}: {problem}".replace("`", "")) from None


def check_naturals(**values: int) -> None:
    """For seeds and counts that are plain arguments."""
    for name, value in values.items():
        if not isinstance(value, numbers.Integral) or not 0 <= value < 2**32:
            raise InputError(f"{option(name)} is {value}; give a whole number from 0 to {2**32 - 1}")


def override(settings: S, changes: Mapping[str, Any]) -> S:
    """A checked copy with some values changed. A nested table changes only the keys that it has."""
    values = asdict(settings)  # type: ignore[call-overload]
    return parse(type(settings), _merge(values, changes))


def checked(settings: S) -> S:
    """A copy with its types and ranges checked."""
    return override(settings, {})


def resolve(presets: Mapping[str, S], preset: str = "default", config: files.PathLike | None = None) -> S:
    """A preset, changed by a TOML file."""
    if preset not in presets:
        raise InputError(f"there is no preset {preset!r}; choose from {', '.join(presets)}")
    if config is None:
        return presets[preset]
    with located(config):
        try:
            return override(presets[preset], tomllib.loads(files.read_text(config)))
        except tomllib.TOMLDecodeError as error:
            raise InputError(f"is not TOML: {error}") from None


def _merge(values: dict[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    for spelling, change in changes.items():
        key = spelling.lower().replace("-", "_")
        if key not in values:
            raise InputError(f"there is no setting {spelling!r}; choose from {', '.join(values)}")
        nested = isinstance(values[key], dict) and isinstance(change, Mapping)
        values[key] = _merge(values[key], change) if nested else change
    return values
