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
from tpuml.core.settings import check_naturals
from tpuml.ranking.formats import tpugraphs
from tpuml.ranking.programs import space
from tpuml.ranking.programs.timing import Timer
from tpuml.ranking.programs.tracing import Traced
from tpuml.ranking.types import Graph

AT_ONCE = 12
"""Configs that share their rounds."""
NOISE, BYTES = "config_runtime_noise", "config_bytes_accessed"


@dataclass(frozen=True)
class Collected:
    graph: Graph
    """Its first config is the default."""
    noise: np.ndarray
    """The standard error of each runtime, as a share of it."""
    bytes_accessed: np.ndarray


def collect(
    program: files.PathLike | Callable[..., Any],
    *arguments: Any,
    configs: int,
    out: files.PathLike | None = None,
    seed: int = 0,
    progress: bool = False,
) -> Collected:
    """Time configs of `FILE.py:NAME`, or of a function with its example arguments.

    With `out`, the graph is written there, and the same call continues an interrupted collection.
    """
    check_naturals(seed=seed)
    draft = None
    if out is not None:
        outputs.check(out, tpugraphs.TIMED, [] if callable(program) else [program])
        if files.descriptor(out) is None and (Path(out).is_file() or not Path(out).exists()):
            draft = Path(out).with_name(f".{Path(out).name}.partial")
    traced = Traced(program, arguments) if callable(program) else Traced.load(program)
    graph, choice = traced.graph, space.draw(traced.graph.configs, configs, seed)
    key = f"{traced.fingerprint()} {seed}" if draft else ""
    timer = Timer(traced, seed)
    seconds, found = _resumed(draft, key) or (timer.seconds, np.zeros((0, 3)))
    for first in tracked(range(len(found), len(choice), AT_ONCE), "timing", progress):
        timings = timer.measure([traced.layouts(own) for own in choice[first : first + AT_ONCE]])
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
    return Collected(graph, noise, accessed)


def _resumed(draft: Path | None, key: str) -> tuple[float, np.ndarray] | None:
    if not draft or not draft.exists():
        return None
    with npz.Archive(draft) as archive:
        if archive.read("key") == key:
            return float(archive.read("seconds")), archive.read("found")
    warnings.warn("the program, the seed or the device has changed, so the timing starts again", stacklevel=3)
    return None
