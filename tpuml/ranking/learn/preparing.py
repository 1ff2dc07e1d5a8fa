"""Graphs to records: one for the pruned graph, then its configs in small blocks."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from tpuml.core.errors import InputError, located
from tpuml.core.io import files
from tpuml.core.runtime.process import cores
from tpuml.core.settings import Share, check_naturals
from tpuml.core.store import shard_writer, shards
from tpuml.ranking import formats
from tpuml.ranking.formats import indices as official
from tpuml.ranking.formats import tpugraphs
from tpuml.ranking.model import pruning, trained
from tpuml.ranking.model.pruning import Statistics
from tpuml.ranking.scoring import runtimes
from tpuml.ranking.settings import TASK, TILE
from tpuml.ranking.types import Graph

HELD_OUT = "held_out"
_BLOCK_BYTES = 2**14
"""A step reads whole blocks for the configs that it samples. Reading a smaller one would take no less time."""


def prepare(
    inputs: files.Paths,
    out: files.PathLike,
    *,
    valid: files.Paths = (),
    collection: str | None = None,
    indices: files.PathLike | None = None,
    hold_out: int = 0,
    seed: int = 0,
    share: Share | None = None,
    progress: bool = False,
) -> Path:
    """Write labelled graphs as shards. Training graphs keep one row of each distinct config.

    `hold_out` distinct configs of each graph go to `out/held_out/STEM.npz` instead, and no copy of them stays.
    Validation graphs keep only the rows of the official `indices`, if those are given. Failed runs are left out.
    """
    check_naturals(hold_out=hold_out, seed=seed)

    listings = files.find(indices, [".json"]) if indices else []

    def make(job: shard_writer.Job) -> shard_writer.Entry:
        graph = formats.read(job.source, collection)
        with located(job.source):
            runtimes(graph)
            judged = official.read(indices, graph) if indices and job.split == "valid" else np.arange(len(graph.failed))
            graph = graph.with_rows(judged[~graph.failed[judged]])
            (distinct, group), runtime, extras = graph.configs.groups(), runtimes(graph), {}
            if len(np.unique(runtime[distinct])) < 2:
                return shard_writer.Entry(str(job.source))
            rows = distinct if job.split == "train" else np.arange(len(group))
            if hold_out:
                if len(distinct) < hold_out + 2:
                    raise InputError(
                        f"has {len(distinct)} distinct configs, too few to hold out {hold_out}; lower --hold-out"
                    )
                held = np.sort(np.random.default_rng(seed).choice(distinct, hold_out, replace=False))
                extras[f"{HELD_OUT}/{graph.name}.npz"] = tpugraphs.dump(graph.with_rows(held))
                rows = rows[~np.isin(distinct[group[rows]], held)]
        least = runtime[distinct]
        np.minimum.at(least, group, runtime)
        pruned = pruning.prune(graph)
        block = max(1, _BLOCK_BYTES // (graph.configs.choice[0].nbytes + 16))
        sizes = {**pruned.sizes, "configs": len(rows), "block": block}
        records = _records(graph, pruned, rows, least[group[rows]], block)
        return shard_writer.Entry(
            graph.name, sizes, records, statistics(graph, pruned, rows, job.split), extras, listings
        )

    recipe = shard_writer.Recipe(
        task=TASK,
        make=make,
        options={"collection": collection, "indices": indices, "hold_out": hold_out, "seed": seed},
        merge=merged,
        left_out_because="no two distinct configs differ in runtime",
        threads=cores(),
    )
    jobs = shard_writer.path_jobs(files.find_splits(inputs, valid, formats.SUFFIXES))
    return shard_writer.write(out, recipe, jobs, share, progress)


def statistics(graph: Graph, pruned: pruning.Pruned, rows: np.ndarray, split: str = "train") -> Statistics:
    """A validation graph adds only its collection."""
    if split != "train":
        return {"collection": graph.collection, "devices": []}
    found = {"collection": graph.collection, "devices": [graph.device or trained.DATASET_DEVICE]}
    return found | pruning.statistics(pruned, graph.configs.choice[rows])


def merged(first: Statistics, second: Statistics) -> Statistics:
    collections = {first["collection"], second["collection"]}
    if TILE in collections and len(collections) > 1:
        raise InputError("the inputs hold both tile and layout graphs; prepare one collection's folder at a time")
    found = {**first, **second, "collection": first["collection"] if len(collections) == 1 else None}
    found["devices"] = sorted({*first["devices"], *second["devices"]})
    both = first.keys() & second.keys() - {"collection", "devices"}
    return found | {key: pruning.merged_moments(first[key], second[key]) for key in both}


def read_configs(data: shards.Shards, item: shards.Item, rows: np.ndarray) -> shards.Record:
    """These configs' `choice` and `runtime`, and their ranks by `first` and `minimum` runtime."""
    block, place = np.divmod(rows, item.sizes["block"])
    needed, position = np.unique(block, return_inverse=True)
    records = [data.read_small(item, 1 + index) for index in needed.tolist()]
    return {
        key: np.concatenate([record[key] for record in records])[position * item.sizes["block"] + place]
        for key in records[0]
    }


def ranks(runtime: np.ndarray) -> np.ndarray:
    """They keep the order of 64-bit runtimes on devices that have only 32 bits."""
    return np.unique(runtime, return_inverse=True)[1].astype(np.int32)


def _records(
    graph: Graph, pruned: pruning.Pruned, rows: np.ndarray, least: np.ndarray, block: int
) -> Iterator[shards.Record]:
    yield pruned._asdict()
    runtime = runtimes(graph)[rows]
    labels = {"runtime": runtime, "first": ranks(runtime), "minimum": ranks(least)}
    for start in range(0, len(rows), block):
        own = slice(start, start + block)
        yield {"choice": graph.configs.choice[rows[own]], **{key: values[own] for key, values in labels.items()}}
