"""Classical rankers: ridge regression and LightGBM, with ranks as targets."""

from collections.abc import Callable, Sequence

import lightgbm
import numpy as np
from scipy.stats import rankdata

from tpuml.ranking import Graph
from tpuml.ranking.model import linear, pruning
from tpuml.ranking.scoring import runtimes, tau

Table = Callable[[Graph], np.ndarray]


def one_hot_of(whole: Graph) -> Table:
    """A column for each choice of each node of one graph."""
    nodes = np.repeat(np.arange(len(whole.configurable)), np.diff(whole.configs.first))
    return lambda graph: np.all(graph.configs.unpack()[:, nodes] == whole.configs.table, axis=2).astype(np.float32)


def summed_traits(graph: Graph) -> np.ndarray:
    """For other graphs: the traits of a config's choices, averaged over the nodes plainly and by size, and centred."""
    return linear.columns(pruning.prune(graph), graph.configs.choice)


def taus(train: Sequence[Graph], tests: Sequence[Graph], table: Table, most: int = 10**6) -> list[list[float]]:
    """Ridge's tau on each test graph, and untuned LightGBM's. Each training graph gives `most` configs at most."""
    train = [graph.with_rows(np.random.default_rng(0).permutation(graph.configs.distinct())[:most]) for graph in train]
    x = np.concatenate([table(graph) for graph in train]).astype(float)
    y = np.concatenate([rankdata(runtimes(graph)) / len(runtimes(graph)) - 0.5 for graph in train])
    weights = _ridge(x, y)
    trees = lightgbm.train({"verbose": -1, "num_threads": 1}, lightgbm.Dataset(x, y))
    tables = [table(graph) for graph in tests]
    return [
        [tau(predict(x), runtimes(graph)) for x, graph in zip(tables, tests, strict=True)]
        for predict in (lambda x: x @ weights, trees.predict)
    ]


def tile_ridge(train: Sequence[Graph], test: Graph) -> np.ndarray:
    """Ridge regression's score for each config of a kernel, from the logarithms of its tile sizes."""
    *seen, unseen = (np.log1p(graph.configs.unpack()[:, 0]) for graph in (*train, test))
    y = np.concatenate([np.log(runtimes(graph)) for graph in train])
    return unseen @ _ridge(np.concatenate(seen), y)


def _ridge(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    return np.linalg.solve(x.T @ x + np.eye(x.shape[1]), x.T @ y)
