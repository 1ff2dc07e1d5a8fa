"""Labels for a program: its layout configs, compiled and timed on this device."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from tpuml.core.errors import InputError
from tpuml.core.io import files, npz, outputs
from tpuml.core.io.progress import tracked
from tpuml.core.results import Result
from tpuml.core.runtime.clock import Stopwatch
from tpuml.core.settings import check_naturals
from tpuml.ranking.formats import tpugraphs
from tpuml.ranking.programs import space
from tpuml.ranking.programs.calls import Call
from tpuml.ranking.programs.timing import Timer
from tpuml.ranking.programs.tracing import Traced
from tpuml.ranking.programs.variants import Variant
from tpuml.ranking.types import Graph

AT_ONCE = 12
"""Configs that share their rounds."""
NOISE = "config_runtime_noise"
BYTES = "config_bytes_accessed"


@dataclass(frozen=True, eq=False, repr=False)
class Collected(Result):
    """A program's timed configs. A notebook shows their times."""

    graph: Graph
    """Its first config is the default."""
    noise: np.ndarray
    """The standard error of each runtime, as a share of it."""
    bytes_accessed: np.ndarray
    """XLA's own estimate for each."""

    @property
    def ratios(self) -> np.ndarray:
        """Each config's time over the default's."""
        runtime = np.asarray(self.graph.runtime)
        return runtime / runtime[0]

    @property
    def fastest(self) -> float:
        """The least of `ratios`."""
        return float(self.ratios.min())

    @property
    def slowest(self) -> float:
        """The greatest of `ratios`."""
        return float(self.ratios.max())

    def _headline(self) -> dict[str, Any]:
        return {"name": self.graph.name, "configs": len(self.noise), "fastest": self.fastest, "slowest": self.slowest}

    def _picture(self) -> Any:
        from tpuml.ranking.plotting import plot_timings

        return plot_timings(self.ratios.tolist(), self.fastest, f"{self.graph.name} on {self.graph.device}")


def collect(
    program: files.PathLike | Callable[..., Any],
    *arguments: Any,
    configs: int,
    out: files.PathLike | None = None,
    seed: int = 0,
    progress: bool = False,
) -> Collected:
    """Time a program's layout configs on this device, as labels for training.

    Args:
        program: A function, or `FILE.py:NAME`, where `NAME()` returns one and its example arguments.
        arguments: Examples of the function's arguments.
        configs: How many to time. The first is the default.
        out: An `.npz` file for the labelled graph. With it, the same call continues an interrupted collection.
        seed: Seed of the draw.
        progress: Show a progress bar.
    """
    check_naturals(seed=seed)
    watch = Stopwatch()
    draft = None
    if out is not None:
        outputs.check(out, tpugraphs.TIMED, [] if callable(program) else [program])
        if files.descriptor(out) is None and (Path(out).is_file() or not Path(out).exists()):
            draft = Path(out).with_name(f".{Path(out).name}.partial")
    call = Call(program, arguments)
    call.move_to_device()
    traced = Traced(call, () if call.obstacle else call.donated)
    graph = traced.graph
    choice = space.draw(traced.graph.configs, configs, seed)
    key = f"{traced.fingerprint()} {seed}" if draft else ""
    timer = Timer(call, seed, for_labels=True)
    seconds, found = _resumed(draft, key) or (timer.seconds, np.zeros((0, 3)))
    for first in tracked(range(len(found), len(choice), AT_ONCE), "timing", progress):
        timings = timer.measure([Variant(layouts=traced.layouts(own)) for own in choice[first : first + AT_ONCE]])
        timer.keep_only([])
        found = np.concatenate([found, [(t.ratio, t.noise, t.bytes_accessed) if t else [np.nan] * 3 for t in timings]])
        if draft:
            files.write_bytes(draft, npz.dump({"key": key, "seconds": seconds, "found": found}))
    good = ~np.isnan(found[: len(choice), 0])
    if not good[0]:
        raise InputError(
            f"{traced.name}: gives other outputs on each run, so configs cannot be checked; make it repeatable"
        )
    if not good.all():
        warnings.warn(f"left out {np.sum(~good)} configs that did not compile, or changed the outputs", stacklevel=2)
    ratio, noise, accessed = found[: len(choice)][good].T
    runtime = np.ceil(1e9 * seconds * ratio).astype(np.int64)
    graph = replace(graph, configs=graph.configs._replace(choice=choice[good]), runtime=runtime)
    if out is not None:
        outputs.write(out, tpugraphs.TIMED, tpugraphs.dump(graph, **{NOISE: noise, BYTES: accessed}))
    if draft:
        draft.unlink(missing_ok=True)
    return Collected(graph, noise, accessed).timed(watch)


def _resumed(draft: Path | None, key: str) -> tuple[float, np.ndarray] | None:
    if not draft or not draft.exists():
        return None
    with npz.Archive(draft) as archive:
        if archive.read("key") == key:
            return float(archive.read("seconds")), archive.read("found")
    warnings.warn("the program, the seed or the device has changed, so the timing starts again", stacklevel=3)
    return None
