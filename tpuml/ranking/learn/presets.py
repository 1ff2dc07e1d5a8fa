"""The presets that suit prepared shards."""

from tpuml.core.io import files
from tpuml.core.store.shards import Shards
from tpuml.ranking.settings import TASK, Settings, presets


def presets_for(shards: files.PathLike) -> dict[str, Settings]:
    """The presets `default` and `paper`, for a collection and a number of graphs.

    Args:
        shards: What `prepare` wrote.
    """
    data = Shards(shards, TASK)
    return presets(data.statistics["collection"], len(data.train))
