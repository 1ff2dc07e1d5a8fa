"""How well an order of configs agrees with their measured runtimes."""

from dataclasses import dataclass

import numpy as np
from scipy.stats import kendalltau

from tpuml.core.errors import InputError, listed
from tpuml.ranking.types import Graph, Ranking


@dataclass(frozen=True)
class Score:
    kendall_tau: float
    """Over the configs that are listed."""
    slowdown: float
    """The runtime of the config that is ranked first, over the fastest's."""
    faults: list[str]
    """Why the order is not one of all the graph's configs."""

    @property
    def legal(self) -> bool:
        return not self.faults


def runtimes(graph: Graph) -> np.ndarray:
    if graph.runtime is None:
        raise InputError("has no runtimes, as in the dataset's test files; it can only be predicted")
    return graph.runtime


def tau(predicted: np.ndarray, measured: np.ndarray) -> float:
    """Kendall's tau-b, or 0 where either side has no order."""
    ordered = len(measured) > 1 and np.ptp(predicted) > 0 and np.ptp(measured) > 0
    return float(kendalltau(predicted, measured).statistic) if ordered else 0.0


def score(ranking: Ranking) -> Score:
    runtime, order = runtimes(ranking.graph), ranking.order
    known = order[order < len(runtime)]
    times_listed = np.bincount(known, minlength=len(runtime))
    found = {
        "not configs of this graph": order[order >= len(runtime)],
        "listed twice": np.flatnonzero(times_listed > 1),
        "not listed": np.flatnonzero(times_listed == 0),
    }
    faults = [f"{fault}: {listed(configs.tolist())}" for fault, configs in found.items() if len(configs)]
    first = runtime[known[0]] if len(known) else runtime.max()
    return Score(tau(np.arange(len(known)), runtime[known]), float(first / runtime[runtime != 0].min()), faults)
