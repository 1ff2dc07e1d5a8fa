"""Flags and commands that the tasks share. A command is a function; its signature and docstring give its flags."""

import argparse
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, make_dataclass
from pathlib import Path
from typing import Annotated, Any, TypeVar

import tyro

from tpuml.cli import output
from tpuml.core import settings
from tpuml.core.clock import start_up
from tpuml.core.errors import InputError

T = TypeVar("T")
Inline = Annotated[T, tyro.conf.arg(name="")]
"""A dataclass whose fields are flags of the command itself."""
Repeated = tyro.conf.UseAppendAction
Positional = tyro.conf.Positional

_STYLE = (tyro.conf.FlagCreatePairsOff, tyro.conf.HelptextFromCommentsOff, tyro.conf.DisallowNone)


@dataclass(frozen=True)
class Display:
    json: bool = False
    """Print one JSON object a line."""
    plot: Path | None = None
    """Draw the result in this .png, .svg or .pdf file."""

    def check(self, inputs: int = 1) -> None:
        """Fail before the work, not after it."""
        if self.plot:
            with start_up():
                from tpuml.core import figures
            figures.check_name(self.plot)
            if inputs > 1:
                raise InputError(f"--plot draws one input, and there are {inputs}; name one")


@dataclass(frozen=True, kw_only=True)
class _Train:
    shards: Positional[Path]
    """What `prepare` wrote."""
    out: Path
    """The run's folder. If it holds a run, that run continues."""
    preset: str = "default"
    """The settings to start from: `default` suits a CPU, and `paper` is the published configuration."""
    config: Path | None = None
    """A TOML file of settings, which override the preset's. Flags override both."""
    init_from: Path | None = None
    """Start from this run's or model file's weights."""
    json: bool = False
    """Print one JSON object."""


def parse(command: Callable[..., T], name: str, arguments: Sequence[str], **options: Any) -> T:
    """Call a function with the flags that its signature describes."""
    return tyro.cli(command, prog=f"tpuml {name}", args=arguments, config=_STYLE, **options)


def dispatch(task: str, commands: Mapping[str, Any], arguments: Sequence[str]) -> int | None:
    parser = argparse.ArgumentParser(prog=f"tpuml {task}")
    verbs = parser.add_subparsers(dest="verb", required=True, metavar="COMMAND")
    for verb, command in commands.items():
        verbs.add_parser(verb, help=command.__doc__.split("\n")[0])
    verb = parser.parse_args(arguments[:1]).verb
    if isinstance(commands[verb], TrainCommand):
        return commands[verb].run(f"{task} {verb}", arguments[1:])
    return parse(commands[verb], f"{task} {verb}", arguments[1:])


def with_settings(
    kind: type[T], presets: Mapping[str, Any], name: str, arguments: Sequence[str], description: str | None
) -> tuple[T, Any]:
    """A command's own flags, and its settings: the preset's, then the config file's, then the flags'."""
    first_pass = argparse.ArgumentParser(prog=f"tpuml {name}", add_help=False, allow_abbrev=False)
    first_pass.add_argument("--preset", default=_Train.preset)
    first_pass.add_argument("--config")
    base = settings.resolve(presets, **vars(first_pass.parse_known_args(arguments)[0]))
    both = make_dataclass("Flags", [("own", Inline[kind]), ("settings", Inline[type(base)], base)])  # type: ignore[valid-type,misc]
    flags = parse(both, name, arguments, description=description)
    return flags.own, settings.override(flags.settings, {})


class TrainCommand:
    """Train a model on prepared shards, or continue a run."""

    def __init__(self, task: Any) -> None:
        self._task = task

    def run(self, name: str, arguments: Sequence[str]) -> None:
        flags, chosen = with_settings(_Train, self._task.PRESETS, name, arguments, self.__doc__)
        from tpuml.core.clock import Stopwatch
        from tpuml.core.shards import Shards

        Shards(flags.shards, name.split()[0])  # a wrong path is named before JAX loads
        train = self._task.train
        watch = Stopwatch()
        train(flags.shards, flags.out, chosen, init_from=flags.init_from, progress=output.show_progress())
        output.report(flags.shards, {"run": str(flags.out)}, watch, flags.json)
