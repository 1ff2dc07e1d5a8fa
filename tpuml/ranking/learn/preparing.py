"""Labelled graphs to shards."""

import numpy as np

from tpuml.core.errors import InputError, located, option
from tpuml.core.io import buckets, files
from tpuml.core.runtime.process import cores
from tpuml.core.settings import Share, check_naturals
from tpuml.core.store import shard_parts, shard_writer
from tpuml.ranking import formats
from tpuml.ranking.formats import indices as official
from tpuml.ranking.formats import tpugraphs
from tpuml.ranking.learn import records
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
    processes: int = 1,
    process_id: int = 0,
    progress: bool = False,
) -> buckets.Location:
    """Write labelled graphs as shards, and return their folder.

    Training graphs keep one row of each distinct config. Failed runs are left out.

    Args:
        inputs: TpuGraphs files, or folders. A folder's `valid/` is for validation.
        out: The folder of shards.
        valid: Files or folders for validation.
        collection: Such as `layout:xla:random`. By default it follows from the path.
        indices: The official evaluation indices, a file or their folder. Validation then uses only those configs.
        hold_out: Distinct configs of each graph that go to `out/held_out/STEM.npz`. No copy of them stays.
        seed: Seed of that choice.
        processes: How many machines share the work. Each makes the same call, with a shared `out`.
        process_id: This one's number, from 0.
        progress: Show a progress bar.
    """
    check_naturals(hold_out=hold_out, seed=seed)

    listings = files.find(indices, [".json"]) if indices else []

    def make(job: shard_parts.Job) -> shard_parts.Entry:
        graph = formats.read(job.source, collection)
        with located(job.source):
            runtimes(graph)
            judged = official.read(indices, graph) if indices and job.split == "valid" else np.arange(len(graph.failed))
            graph = graph.with_rows(judged[~graph.failed[judged]])
            distinct, group = graph.configs.groups()
            runtime = runtimes(graph)
            extras = {}
            if len(np.unique(runtime[distinct])) < 2:
                return shard_parts.Entry(str(job.source))
            rows = distinct if job.split == "train" else np.arange(len(group))
            if hold_out:
                if len(distinct) < hold_out + 2:
                    fault = f"has {len(distinct)} distinct configs, too few to hold out {hold_out}"
                    raise InputError(f"{fault}; lower {option('hold_out')}")
                held = np.sort(np.random.default_rng(seed).choice(distinct, hold_out, replace=False))
                extras[f"{HELD_OUT}/{graph.name}.npz"] = tpugraphs.dump(graph.with_rows(held))
                rows = rows[~np.isin(distinct[group[rows]], held)]
        least = runtime[distinct]
        np.minimum.at(least, group, runtime)
        pruned = pruning.prune(graph)
        block = max(1, _BLOCK_BYTES // (graph.configs.choice[0].nbytes + 16))
        sizes = {**pruned.sizes, "configs": len(rows), "block": block}
        sizes |= {"copies": len(pruned.copies.volume)} if pruned.copies else {}
        stored = records.of_graph(pruned, graph.configs.choice[rows], runtime[rows], least[group[rows]], block)
        return shard_parts.Entry(
            graph.name, sizes, stored, statistics(graph, pruned, rows, job.split), extras, listings
        )

    recipe = shard_parts.Recipe(
        task=TASK,
        make=make,
        options={"collection": collection, "indices": indices, "hold_out": hold_out, "seed": seed},
        merge=merged,
        left_out_because="no two distinct configs differ in runtime",
        threads=cores(),
    )
    jobs = shard_writer.path_jobs(files.find_splits(inputs, valid, formats.SUFFIXES))
    return shard_writer.write(out, recipe, jobs, Share(processes=processes, process_id=process_id), progress)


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
