"""A graph's records in the shards: the pruned graph, then its configs in small blocks.

The keys here are the stored format, whatever `Pruned` calls its fields.
"""

from collections.abc import Iterator

import numpy as np

from tpuml.core.store.shards import Item, Record, Shards
from tpuml.ranking.model.copies import Copies
from tpuml.ranking.model.pruning import Pruned

_COPIES = ("copy_traits", "copy_volume", "copy_node", "copy_holds")
"""Only users' programs have these."""


def of_graph(
    pruned: Pruned, choice: np.ndarray, runtime: np.ndarray, least: np.ndarray, block: int
) -> Iterator[Record]:
    """`least` is each config's shortest runtime among its copies, and `block` the configs in one record."""
    yield {
        "features": pruned.features,
        "opcode": pruned.opcode,
        "edges": pruned.edges,
        "configurable": pruned.configurable,
        "table": pruned.table,
        "first": pruned.first,
        "tensors": pruned.tensors,
        "sources": pruned.sources,
        **(dict(zip(_COPIES, pruned.copies, strict=True)) if pruned.copies else {}),
    }
    columns = {"choice": choice, "runtime": runtime, "first": ranks(runtime), "minimum": ranks(least)}
    for start in range(0, len(choice), block):
        yield {key: values[start : start + block] for key, values in columns.items()}


def read_graph(shards: Shards, item: Item) -> Pruned:
    record = shards.read(item)
    return Pruned(
        features=record["features"],
        opcode=record["opcode"],
        edges=record["edges"],
        configurable=record["configurable"],
        table=record["table"],
        first=record["first"],
        tensors=record["tensors"],
        sources=record["sources"],
        copies=Copies(*map(record.__getitem__, _COPIES)) if _COPIES[0] in record else None,
    )


def read_configs(shards: Shards, item: Item, rows: np.ndarray) -> Record:
    """These configs' `choice` and `runtime`, and their ranks by `first` and `minimum` runtime."""
    block, place = np.divmod(rows, item.sizes["block"])
    needed, position = np.unique(block, return_inverse=True)
    records = [shards.read_small(item, 1 + index) for index in needed.tolist()]
    return {
        key: np.concatenate([record[key] for record in records])[position * item.sizes["block"] + place]
        for key in records[0]
    }


def ranks(runtime: np.ndarray) -> np.ndarray:
    """They keep the order of 64-bit runtimes on devices that have only 32 bits."""
    return np.unique(runtime, return_inverse=True)[1].astype(np.int32)
