"""A problem's records in the shards: itself, and perhaps a Topoformer's Laplacian encodings.

The keys here are the stored format, whatever `Problem` calls its fields.
"""

from tpuml.core.store.shards import Item, Record, Shards
from tpuml.scheduling.engine.instance import build
from tpuml.scheduling.policy.base import Stored
from tpuml.scheduling.policy.topoformer import features
from tpuml.scheduling.settings import FEATURES_VERSION
from tpuml.scheduling.types import Problem

_BUCKET = ("padded", "child", "shortcut_child", "descendant", "parent", "shortcut_parent", "ancestor", "unrelated")
"""Among an item's sizes: a Topoformer's padded nodes, and its masks' widths."""


def of_problem(problem: Problem) -> Record:
    return {
        "duration": problem.duration,
        "edges": problem.edges,
        "capacity": problem.capacity,
        "needs": problem.needs,
        "amount": problem.amount,
    }


def read_problem(shards: Shards, item: Item) -> Problem:
    """Its tasks and resources have no names."""
    record = shards.read(item)
    return Problem(
        name=item.name,
        ids=(),
        duration=record["duration"],
        edges=record["edges"],
        resources=(),
        capacity=record["capacity"],
        needs=record["needs"],
        amount=record["amount"],
    )


def for_topoformer(problem: Problem) -> tuple[dict[str, int], list[Record]]:
    """Further sizes and records, unless the problem is too large for one."""
    if len(problem.duration) > features.MAX_TASKS:
        return {}, []
    sizes = dict(zip(_BUCKET, features.bucket(build(problem)), strict=True))
    return {**sizes, "features_version": FEATURES_VERSION}, [{"encodings": features.laplacian_encodings(problem)}]


def stored(shards: Shards, item: Item) -> Stored | None:
    """What `for_topoformer` gave, if the shards have it for the present features."""
    if item.sizes.get("features_version") != FEATURES_VERSION:
        return None
    return Stored(tuple(item.sizes[name] for name in _BUCKET), lambda: shards.read(item, 1)["encodings"])
