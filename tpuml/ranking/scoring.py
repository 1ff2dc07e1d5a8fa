"""How well an order of configs agrees with their measured runtimes."""

import os
from dataclasses import dataclass

import numpy as np

from tpuml.core.errors import InputError
from tpuml.core.io import files
from tpuml.ranking.checking import find_faults
from tpuml.ranking.formats import indices as official
from tpuml.ranking.settings import TILE_PICKS
from tpuml.ranking.types import Graph, Ranking


@dataclass(frozen=True)
class Score:
    """The verdict on a ranking."""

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


def score(ranking: Ranking, indices: files.PathLike | np.ndarray | None = None) -> Score:
    """Judge anyone's ranking by the measured runtimes.

    Args:
        ranking: From `predict` or `read_rankings`, of a labelled graph.
        indices: The official evaluation indices: a file, their folder, or this graph's as an array. Kendall's tau is
            then over those configs.
    """
    runtime = runtimes(ranking.graph)
    order = ranking.order
    tile = ranking.graph.is_tile
    known = order[order < len(runtime)]
    times_listed = np.bincount(known, minlength=len(runtime))
    faults = find_faults(ranking)
    slowdown = float((runtime[known[0]] if len(known) else runtime.max()) / runtime.min())
    if tile:
        return Score(None, tile_score(known, runtime), slowdown, faults)
    place = np.zeros(len(runtime), int)
    place[known[::-1]] = np.arange(len(known))[::-1]
    rows = official.read(indices, ranking.graph) if isinstance(indices, str | os.PathLike) else indices
    judged = np.flatnonzero(times_listed) if rows is None else rows[times_listed[rows] > 0]
    judged = judged[~ranking.graph.failed[judged]]
    return Score(tau(place[judged], runtime[judged]), None, slowdown, faults)
