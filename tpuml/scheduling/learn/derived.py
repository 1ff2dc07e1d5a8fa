"""What the shards hold for a Topoformer: its padded shape among an item's sizes, and a second record of encodings."""

from tpuml.core.store.shards import Item, Record, Shards
from tpuml.scheduling.engine.instance import build
from tpuml.scheduling.policy.base import Stored
from tpuml.scheduling.policy.topoformer import features
from tpuml.scheduling.types import Problem

_VERSION = 1
"""The version of the features in which these last changed."""
_BUCKET = ("padded", "child", "shortcut_child", "descendant", "parent", "shortcut_parent", "ancestor", "unrelated")
"""The stored names of the padded nodes, and of the masks' widths."""


def of_problem(problem: Problem) -> tuple[dict[str, int], list[Record]]:
    """Further sizes and records, unless the problem is too large for a Topoformer."""
    if problem.size > features.MAX_TASKS:
        return {}, []
    sizes = dict(zip(_BUCKET, features.bucket(build(problem)), strict=True))
    return {**sizes, "features_version": _VERSION}, [{"encodings": features.laplacian_encodings(problem)}]


def stored(shards: Shards, item: Item) -> Stored | None:
    """If the shards have it, for the present features."""
    if item.sizes.get("features_version") != _VERSION:
        return None
    return Stored(tuple(item.sizes[name] for name in _BUCKET), lambda: shards.read(item, 1)["encodings"])
