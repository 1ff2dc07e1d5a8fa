"""Layout graphs to records: one for the pruned graph, then its configs in small blocks."""

import warnings
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from tpuml.core import files, shards
from tpuml.core.errors import InputError, listed, located
from tpuml.core.progress import tracked
from tpuml.core.settings import check_naturals
from tpuml.ranking import features, formats
from tpuml.ranking.scoring import runtimes
from tpuml.ranking.settings import TASK
from tpuml.ranking.types import Graph

HELD_OUT = "held_out"
_BLOCK = 16


def prepare(
    inputs: Iterable[files.PathLike],
    out: files.PathLike,
    *,
    valid: Iterable[files.PathLike] = (),
    collection: str | None = None,
    hold_out: int = 0,
    seed: int = 0,
    progress: bool = False,
) -> Path:
    """Write labelled graphs as shards. Training graphs keep the first row of each distinct config.

    `hold_out` distinct configs of each graph go to `out/held_out/STEM.npz` instead, and no copy of them stays.
    """
    splits, skipped = files.find_splits(inputs, valid, formats.SUFFIXES), []
    check_naturals(hold_out=hold_out, seed=seed)
    with shards.create(out, TASK) as writer:
        for split, path in tracked([(s, path) for s in splits for path in splits[s]], "preparing", progress):
            graph = formats.read(path, collection)
            with located(path):
                distinct = graph.configs.distinct()
                if len(np.unique(runtimes(graph)[distinct])) < 2:
                    skipped.append(str(path))
                    continue
                rows = distinct if split == "train" or hold_out else np.arange(len(graph.configs.choice))
                rows = _hold_out(graph, rows, hold_out, seed, writer.folder / HELD_OUT)
            pruned = features.prune(graph)
            writer.add(graph.name, split, {**pruned.sizes, "configs": len(rows)}, _records(graph, pruned, rows))
            if split == "train":
                writer.statistics = {
                    "collection": graph.collection,
                    **features.merged_statistics(writer.statistics, pruned),
                }
        if not writer.statistics:
            raise InputError(
                f"{listed(skipped)}: no two distinct configs differ in runtime, so there is nothing to learn"
            )
        writer.statistics["skipped"] = len(skipped)
    if skipped:
        warnings.warn(f"left out, as no two distinct configs differ in runtime: {listed(skipped)}", stacklevel=2)
    return Path(out)


def read_configs(data: shards.Shards, item: shards.Item, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The choices and runtime ranks of these configs. Only their blocks are read."""
    blocks = {block: data.read(item, 1 + block) for block in np.unique(rows // _BLOCK).tolist()}
    choice, rank = (np.stack([blocks[row // _BLOCK][key][row % _BLOCK] for row in rows]) for key in ("choice", "rank"))
    return choice, rank


def _hold_out(graph: Graph, rows: np.ndarray, count: int, seed: int, folder: Path) -> np.ndarray:
    if not count:
        return rows
    if len(rows) < count + 2:
        raise InputError(f"has {len(rows)} distinct configs, too few to hold out {count}; lower --hold-out")
    if (target := folder / f"{graph.name}.npz").exists():
        raise InputError("has the name of another graph, so their held-out files would clash; prepare them apart")
    held = np.sort(np.random.default_rng(seed).choice(rows, count, replace=False))
    configs = graph.configs._replace(choice=graph.configs.choice[held])
    formats.write(replace(graph, configs=configs, runtime=runtimes(graph)[held]), target)
    return np.setdiff1d(rows, held)


def _records(graph: Graph, pruned: features.Pruned, rows: np.ndarray) -> Iterator[shards.Record]:
    yield pruned._asdict()
    # Ranks keep the order of 64-bit runtimes on devices that have only 32 bits.
    runtime = runtimes(graph)[rows]
    rank = np.unique(runtime, return_inverse=True)[1].astype(np.int32)
    for first in range(0, len(rows), _BLOCK):
        block = slice(first, first + _BLOCK)
        yield {"choice": graph.configs.choice[rows[block]], "rank": rank[block], "runtime": runtime[block]}
