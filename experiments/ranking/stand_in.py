"""A generated tree with the folders and test names of TpuGraphs: `write FOLDER`; then `check SUBMISSION.csv`."""

import json
import sys
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

from experiments.data import data
from tpuml import ranking
from tpuml.core.io import files
from tpuml.ranking.formats import indices
from tpuml.ranking.formats.downloading import INDEX_FOLDER
from tpuml.ranking.settings import TILE


def ids(submission: Path) -> list[str]:
    return [line.partition(",")[0] for line in submission.read_text().splitlines()[1:]]


def write(root: Path) -> None:
    tests = defaultdict(list)
    for row in ids(data("ranking/sample_submission.csv")):
        collection, _, name = row.rpartition(":")
        tests[collection].append(name)
    for collection, names in tests.items():
        splits = {"train": ["first.2x2.fp32", "second"], "valid": ["third.4x4.bf16"], "test": names}
        graphs = ranking.generate(collection.split(":")[0], size=12, count=3 + len(names), configs=60)
        for split, own in splits.items():
            for name, graph in zip(own, graphs, strict=False):
                graph = replace(graph, runtime=None, normaliser=None) if split == "test" else graph
                ranking.write(graph, root.joinpath("npz", *collection.split(":"), split, f"{name}.npz"))
        if collection != TILE:
            files.write_text(
                root / INDEX_FOLDER / indices.file_name(collection),
                json.dumps({splits["valid"][0]: [*range(0, 60, 2)]}),
            )


def check(submission: Path) -> None:
    ours = ids(submission)
    sample = ids(data("ranking/sample_submission.csv"))
    if sorted(ours) != sorted(sample):
        raise SystemExit(f"{submission}: its ids are not those of the sample")
    print(f"{submission}: {len(ours)} rows, with the ids of the sample")


if __name__ == "__main__":
    {"write": write, "check": check}[sys.argv[1]](Path(sys.argv[2]))
