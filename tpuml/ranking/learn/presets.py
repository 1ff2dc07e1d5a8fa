"""The presets that suit prepared shards."""

from tpuml.core.io import files
from tpuml.core.store.shards import Shards
from tpuml.ranking.settings import TASK, Settings, presets


def presets_for(shards: files.PathLike) -> dict[str, Settings]:
    """`default` and `paper`, for the shards' collection and number of graphs."""
    data = Shards(shards, TASK)
    return presets(data.statistics["collection"], len(data.train))
