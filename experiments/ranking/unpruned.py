"""What pruning saves the winners' network: the time and memory of a training step, on three real graphs."""

import json
import sys
from contextlib import nullcontext
from unittest import mock

from experiments import measuring, tables
from experiments.data import OUT
from experiments.ranking import against_twin
from tpuml import configure_process, ranking
from tpuml.core.store.shards import Shards
from tpuml.ranking import schema
from tpuml.ranking.model import pruning
from tpuml.ranking.model.pruning import prune

CONFIGS = 16


def whole(graph: ranking.Graph) -> pruning.Pruned:
    features = schema.recover_padding(graph.features, graph.opcode, graph.edges)
    return prune(graph)._replace(
        features=features, opcode=graph.opcode, edges=graph.edges, configurable=graph.configurable
    )


def time_one(nodes: str, kept: str) -> float:
    configure_process()
    graph = against_twin.labelled(int(nodes))
    folder = OUT / "pruning" / f"{nodes}-{kept}"
    with mock.patch.object(pruning, "prune", whole) if kept == "all" else nullcontext():
        ranking.write(graph, folder / "graph.npz")
        ranking.prepare([folder / "graph.npz"], folder / "shards")
        [item] = Shards(folder / "shards").train
        assert item.sizes["nodes"] == (len(graph.opcode) if kept == "all" else int(nodes))
        return against_twin.median_seconds(against_twin.tpuml_call(folder, CONFIGS, "step"), 3)


def measured(nodes: int, kept: str) -> measuring.Measured:
    """Of a second process, so that compiling adds nothing to the peak memory."""
    measuring.python("-m", __spec__.name, nodes, kept)
    return measuring.python("-m", __spec__.name, nodes, kept)


def savings() -> None:
    tables.header("nodes", "pruned", "CPU-s", "pruned", "GiB", "pruned")
    for nodes in against_twin.CASES:
        count = len(against_twin.labelled(nodes).opcode)
        before, after = (measured(nodes, kept) for kept in ("all", "pruned"))
        tables.row(count, nodes, before.result, after.result, before.gibibytes, after.gibibytes)


if __name__ == "__main__":
    if sys.argv[1:]:
        print(json.dumps(time_one(*sys.argv[1:])))
    else:
        savings()
