"""A table of each node's choices beside the winners' base 7, and `prepare` on a large graph."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np

from experiments import measuring, tables
from experiments.data import OUT, data
from tpuml import ranking
from tpuml.ranking.configs import pack

PLACES = 7 ** np.arange(6, dtype=np.int32)


def to_base_7(values: np.ndarray) -> np.ndarray:
    return ((values.reshape(*values.shape[:2], 3, 6) + 1) @ PLACES.astype(np.float32)).astype(np.int32)


def from_base_7(packed: np.ndarray) -> np.ndarray:
    return (packed[..., None] // PLACES % 7 - 1).reshape(*packed.shape[:2], 18).astype(np.float32)


def milliseconds(call: Callable[..., Any], *arguments: Any) -> float:
    times = []
    for _ in range(5):
        began = time.process_time()
        call(*arguments)
        times.append(1000 * (time.process_time() - began))
    return min(times)


if __name__ == "__main__":
    packed = ranking.read(data("ranking/npz/layout/nlp/default/test/3a0c5517a87df8d82fd637b83298a3ba.npz")).configs
    values = packed.unpack()
    digits = to_base_7(values)
    count = packed.choice.size
    assert np.array_equal(from_base_7(digits), values)
    tables.header("1,001 configs of 848 nodes", "bytes per node and config", "ms to pack", "ms to unpack 64")
    ours = (
        milliseconds(lambda: pack(np.array_split(values, 4), values.shape[1])),
        milliseconds(packed.unpack, slice(64)),
    )
    tables.row("table", (packed.choice.nbytes + packed.table.nbytes) / count, *ours)
    tables.row("base 7", digits.nbytes / count, milliseconds(to_base_7, values), milliseconds(from_base_7, digits[:64]))

    measuring.tpuml("rank", "generate", "--size", 3 * 848, "--configs", 100_000, "--out", OUT / "packing/graph")
    run = measuring.tpuml("rank", "prepare", OUT / "packing/graph", "--out", OUT / "packing/shards")
    print(f"\nPreparing 100,000 configs of 848 nodes: {run.seconds:.0f} s, {run.gibibytes:.2f} GiB")
