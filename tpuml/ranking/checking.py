"""The check that a ranking is an order of its graph's configs."""

import numpy as np

from tpuml.core.errors import listed
from tpuml.ranking.types import Ranking


def find_faults(ranking: Ranking) -> list[str]:
    """Why it is not an order of all the graph's configs, or of some for a tile graph; one kind of fault an entry."""
    order = ranking.order
    count = len(ranking.graph.configs.choice)
    times_listed = np.bincount(order[order < count], minlength=count)
    found = {"not configs of this graph": order[order >= count], "listed twice": np.flatnonzero(times_listed > 1)}
    if not ranking.graph.is_tile or not times_listed.any():
        found["not listed"] = np.flatnonzero(times_listed == 0)
    return [f"{fault}: {listed(configs.tolist())}" for fault, configs in found.items() if len(configs)]
