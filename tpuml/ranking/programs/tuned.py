"""A function under its tuned layouts, and the file that keeps those."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jax
import msgspec

from tpuml.core.errors import InputError
from tpuml.core.io import files, outputs
from tpuml.core.results import Result
from tpuml.core.runtime.clock import Stopwatch
from tpuml.core.store import headers
from tpuml.ranking import schema
from tpuml.ranking.programs.tracing import Layouts, Traced
from tpuml.ranking.settings import TASK

FORMAT_VERSION = 1
KIND = outputs.Kind("a tuned config", (".json",), outputs.starting_with(r'\{\s*"format":\s*"tpuml config"'))


@dataclass(frozen=True)
class Config:
    device: str
    shapes: dict[str, list[int]]
    """Of the program's inputs and products, by which it is known again."""
    layouts: dict[str, dict[str, list[int]]]
    """Minor to major. Empty if the default is kept."""
    speedup: float
    """Over the default, measured afresh; 1 if that is kept."""


@dataclass(frozen=True, eq=False, repr=False)
class Tuned(Result):
    """Call it like the function, with arguments of the same shapes. A notebook shows the search's measurements."""

    config: Config
    call: Callable[..., Any]
    trials: Sequence[tuple[Layouts, float]] = ()
    """Each config that the search measured, in order, with its time over the default's."""
    interrupted: bool = False
    """Whether a signal ended the search."""

    def __call__(self, *arguments: Any) -> Any:
        return self.call(*arguments)

    @property
    def speedup(self) -> float:
        """Over the default; 1 if that is kept."""
        return self.config.speedup

    @property
    def measurements(self) -> int:
        """How many configs the search timed."""
        return len(self.trials)

    def _headline(self) -> dict[str, Any]:
        return {"speedup": self.speedup, "measurements": self.measurements}

    def _picture(self) -> Any:
        from tpuml.ranking.plotting import plot_timings

        title = f"{self.speedup:.3g} times as fast" if self.config.layouts else "the default is kept"
        return plot_timings([ratio for _, ratio in self.trials], 1 / self.speedup, title)

    def save(self, path: files.PathLike) -> None:
        """Write the config, for `apply`.

        Args:
            path: A `.json` file.
        """
        content = {"task": TASK, **msgspec.to_builtins(self.config)}
        outputs.write(path, KIND, headers.dump("config", FORMAT_VERSION, content, indent=1))


def tuned_by(traced: Traced, config: Config, trials: Sequence[tuple[Layouts, float]] = ()) -> Tuned:
    return Tuned(config, traced.compile(config.layouts) if config.layouts else jax.jit(traced.function), trials)


def apply(config: files.PathLike, function: Callable[..., Any], *arguments: Any) -> Tuned:
    """A function under the layouts that were tuned for it. Nothing is measured.

    Args:
        config: The file that `Tuned.save` wrote.
        function: The function that was tuned.
        arguments: Examples of its arguments, of the shapes that it was tuned for.
    """
    watch = Stopwatch()
    header = headers.load(files.read_text(config), Path(config), "config", FORMAT_VERSION, TASK)
    try:
        saved = msgspec.convert(header, Config)
    except msgspec.ValidationError as error:
        raise InputError(f"{config}: is damaged ({error}); tune again") from None
    traced = Traced(function, arguments)
    if not all(traced.shapes.get(site) == saved.shapes.get(site, ()) for site in {*saved.shapes, *saved.layouts}):
        raise InputError(f"{config}: was tuned for another function, or other shapes; tune this one")
    for site, layouts in saved.layouts.items():
        table, first, _ = traced.graph.configs
        rows = table[slice(*first[traced.sites.index(site) :][:2])] if site in traced.sites else ()
        if layouts not in map(schema.layouts, rows):
            raise InputError(f"{config}: sets {site} to a layout that it cannot have; tune again")
    if saved.device != traced.device:
        warnings.warn(f"{config}: was tuned on {saved.device}, and may be slower on {traced.device}", stacklevel=2)
    return tuned_by(traced, saved).timed(watch)
