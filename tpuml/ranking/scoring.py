"""How well an order of configs agrees with their measured runtimes."""

from dataclasses import dataclass

import numpy as np

from tpuml.core.errors import InputError, listed
from tpuml.ranking.settings import TILE_PICKS
from tpuml.ranking.types import Graph, Ranking


@dataclass(frozen=True)
class Score:
    kendall_tau: float | None
    """Of a layout graph, over the configs that are listed."""
    tile_score: float | None
    """Of a tile graph: 2 minus the best runtime among the first five over the best of all."""
    slowdown: float
    """The runtime of the config that is ranked first, over the fastest's."""
    faults: list[str]
    """Why the order is not one of all the graph's configs, or of five for a tile graph."""

    @property
    def legal(self) -> bool:
        return not self.faults


def runtimes(graph: Graph) -> np.ndarray:
    """Nanoseconds, or for tiles their ratio to the default's. A failed run counts as the slowest."""
    if graph.runtime is None or graph.failed.all():
        raise InputError("has no runtimes, as in the dataset's test files; it can only be predicted")
    runtime = graph.runtime if graph.normaliser is None else graph.runtime / np.where(graph.failed, 1, graph.normaliser)
    return np.where(graph.failed, runtime[~graph.failed].max(), runtime)


def tau(predicted: np.ndarray, measured: np.ndarray) -> float:
    """Kendall's tau-b, or 0 where either side has no order."""
    from scipy.stats import kendalltau  # takes half a second

    ordered = len(measured) > 1 and np.ptp(predicted) > 0 and np.ptp(measured) > 0
    return float(kendalltau(predicted, measured).statistic) if ordered else 0.0


def tile_score(order: np.ndarray, runtime: np.ndarray) -> float:
    return float(2 - runtime[order[:TILE_PICKS]].min(initial=runtime.max()) / runtime.min())


def score(ranking: Ranking, rows: np.ndarray | None = None) -> Score:
    """With `rows`, such as the official evaluation indices, Kendall's tau is over those configs."""
    runtime, order, tile = runtimes(ranking.graph), ranking.order, ranking.graph.is_tile
    known = order[order < len(runtime)]
    times_listed = np.bincount(known, minlength=len(runtime))
    found = {
        "not configs of this graph": order[order >= len(runtime)],
        "listed twice": np.flatnonzero(times_listed > 1),
    }
    if not tile or not len(known):
        found["not listed"] = np.flatnonzero(times_listed == 0)
    faults = [f"{fault}: {listed(configs.tolist())}" for fault, configs in found.items() if len(configs)]
    slowdown = float((runtime[known[0]] if len(known) else runtime.max()) / runtime.min())
    if tile:
        return Score(None, tile_score(known, runtime), slowdown, faults)
    place = np.zeros(len(runtime), int)
    place[known[::-1]] = np.arange(len(known))[::-1]
    judged = np.flatnonzero(times_listed) if rows is None else rows[times_listed[rows] > 0]
    judged = judged[~ranking.graph.failed[judged]]
    return Score(tau(place[judged], runtime[judged]), None, slowdown, faults)
