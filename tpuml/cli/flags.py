"""Flags and commands that the tasks share. A command is a function; its signature and docstring give its flags."""

import argparse
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, make_dataclass
from pathlib import Path
from typing import Annotated, Any, TypeVar

import tyro

from tpuml.cli import output, repeats
from tpuml.core import settings
from tpuml.core.errors import InputError
from tpuml.core.io import outputs
from tpuml.core.runtime.clock import Stopwatch, start_up

T = TypeVar("T")
Inline = Annotated[T, tyro.conf.arg(name="")]
"""A dataclass whose fields are flags of the command itself."""
Json = Annotated[bool, tyro.conf.arg(help="Print one JSON object a line.")]
Output = Annotated[str, tyro.conf.arg(metavar="PATH")]
"""As it was typed: a `Path` would lose the slash that makes `new/` a folder."""
OptionalOutput = Annotated[str | None, tyro.conf.arg(metavar="PATH")]
Stored = Annotated[str, tyro.conf.arg(metavar="PATH|URL")]
"""Shards, a run or a model, as typed: a `Path` would change a URL."""
OptionalStored = Annotated[str | None, tyro.conf.arg(metavar="PATH|URL")]
Repeated = tyro.conf.UseAppendAction[T]
Positional = tyro.conf.Positional[T]

_STYLE = (tyro.conf.FlagCreatePairsOff, tyro.conf.HelptextFromCommentsOff, tyro.conf.DisallowNone)


@dataclass(frozen=True)
class Display:
    json: Json = False
    plot: OptionalOutput = None
    """Draw the result in this .png, .svg or .pdf file."""

    def check(self, inputs: outputs.Inputs, results: int = 1) -> None:
        """Fail before the work, not after it."""
        if self.plot:
            with start_up():
                from tpuml.core.io import figures
            outputs.check(self.plot, figures.kind_of(self.plot), inputs)
            if results > 1:
                raise InputError(f"--plot draws one input, and there are {results}; name one")


@dataclass(frozen=True, kw_only=True)
class Configured:
    """The flags of any command that trains."""

    out: Stored
    """The run's folder. If it holds a run, that run continues."""
    preset: str = "default"
    """The settings to start from: `default` suits a CPU, and `paper` is the published configuration."""
    config: Path | None = None
    """A TOML file of settings, which override the preset's. Flags override both."""
    hosts: Inline[settings.Hosts] = field(default_factory=settings.Hosts)
    json: Json = False


@dataclass(frozen=True, kw_only=True)
class _Train(Configured):
    shards: Positional[str]
    """What `prepare` wrote."""
    init_from: OptionalStored = None
    """Start from this run's or model file's weights."""


@dataclass(frozen=True)
class WithSettings:
    """A command that takes its own flags, and settings: the preset's, then the config file's, then the flags'."""

    function: Callable[[Any, Any], None]
    own_flags: type[Configured]
    presets: Mapping[str, Any]
    suited: Callable[[Any], Mapping[str, Any]] | None = None
    """The presets for the command's own flags, where they depend on those."""

    def run(self, name: str, arguments: Sequence[str]) -> None:
        first_pass = argparse.ArgumentParser(prog=f"tpuml {name}", add_help=False, allow_abbrev=False)
        first_pass.add_argument("--preset", default=Configured.preset)
        first_pass.add_argument("--config")

        def parsed(presets: Mapping[str, Any]) -> Any:
            base = settings.resolve(presets, **vars(first_pass.parse_known_args(arguments)[0]))
            inline: Any = Inline
            both = make_dataclass("Flags", [("own", inline[self.own_flags]), ("settings", inline[type(base)], base)])
            return parse(both, name, arguments, description=self.function.__doc__)

        flags = parsed(self.presets)
        flags = parsed(self.suited(flags.own)) if self.suited else flags
        chosen = settings.checked(flags.settings)
        outputs.check_folder(flags.own.out, may_be_url=True)
        from tpuml.core import hosts

        with hosts.joined(flags.own.hosts):
            self.function(flags.own, chosen)


def write_generated(package: Any, suffix: str, out: Path, family: str, as_json: bool, **options: Any) -> None:
    outputs.check_folder(out)
    generate = package.generate
    write = package.write
    watch = Stopwatch()
    for made in generate(family, **options):
        write(made, out / f"{made.name}{suffix}")
    output.report(family, {"count": options["count"], "out": str(out)}, watch, as_json)


def write_shards(
    package: Any, inputs: Sequence[Path], out: str, as_json: bool, share: settings.Share, **options: Any
) -> None:
    from tpuml.core.store.shards import Shards

    outputs.check_folder(out, may_be_url=True)
    prepare = package.prepare
    watch = Stopwatch()
    prepare(inputs, out, progress=output.show_progress(), **asdict(share), **options)
    source = " ".join(map(str, inputs)) if as_json else out
    output.report(source, Shards(out).manifest["counts"] if share.processes == 1 else asdict(share), watch, as_json)


def train_command(package: Any, suited: Callable[[str], Mapping[str, Any]] | None = None) -> WithSettings:
    def train(chosen: _Train, training: settings.Training) -> None:
        """Train a model on prepared shards, or continue a run."""
        fit = package.train
        watch = Stopwatch()
        fit(chosen.shards, chosen.out, training, init_from=chosen.init_from, progress=output.show_progress())
        output.report(chosen.shards, {"run": str(chosen.out)}, watch, chosen.json)

    return WithSettings(train, _Train, package.PRESETS, (lambda chosen: suited(chosen.shards)) if suited else None)


def parse(command: Callable[..., T], name: str, arguments: Sequence[str], **options: Any) -> T:
    """Call a function with the flags that its signature describes."""
    return tyro.cli(command, prog=f"tpuml {name}", args=repeats.merged(command, arguments), config=_STYLE, **options)


def dispatch(task: str, commands: Mapping[str, Any], arguments: Sequence[str]) -> int | None:
    parser = argparse.ArgumentParser(prog=f"tpuml {task}")
    verbs = parser.add_subparsers(dest="verb", required=True, metavar="COMMAND")
    for verb, command in commands.items():
        verbs.add_parser(verb, help=getattr(command, "function", command).__doc__.split("\n")[0])
    verb = parser.parse_args(arguments[:1]).verb
    if isinstance(commands[verb], WithSettings):
        return commands[verb].run(f"{task} {verb}", arguments[1:])
    return parse(commands[verb], f"{task} {verb}", arguments[1:])
