"""The ranker on 1,000 held-out configs of one real graph, beside ridge regression on the same split."""

import shutil

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import lsqr

from experiments import tables
from experiments.data import OUT, data
from tpuml import ranking
from tpuml.core.clock import Stopwatch
from tpuml.ranking.scoring import tau


def ridge(whole: ranking.Graph, held: ranking.Graph) -> float:
    """On one-hot choices, with ranks as targets."""
    rows, choice = whole.configs.distinct(), whole.configs.choice
    seen = {row.tobytes() for row in held.configs.unpack()}
    is_held = np.array([row.tobytes() in seen for row in whole.configs._replace(choice=choice[rows]).unpack()])
    nodes, choices, _ = whole.configs.table.shape
    columns = (choice[rows] + choices * np.arange(nodes)).ravel()
    one_hot = sparse.csr_array((np.ones(len(columns)), columns, nodes * np.arange(len(rows) + 1)))
    runtime = whole.runtime[rows]
    weights = lsqr(one_hot[~is_held], runtime[~is_held].argsort().argsort() / len(rows) - 0.5, damp=1)[0]
    return tau(one_hot[is_held] @ weights, runtime[is_held])


if __name__ == "__main__":
    source, work = data("ranking/derived/alexnet_train_batch_32.npz"), OUT / "alexnet"
    shutil.rmtree(work, ignore_errors=True)
    shards = ranking.prepare([source], work / "shards", hold_out=1000)
    held, train = ranking.read(shards / "held_out" / source.name), ranking.train
    watch = Stopwatch()
    model, seconds = train(shards, work / "run"), watch.cpu_seconds
    tables.header("Kendall's tau", "ranker", "ridge", "CPU-s of training")
    tables.row(
        "alexnet",
        ranking.score(ranking.predict(held, model)).kendall_tau,
        ridge(ranking.read(source), held),
        round(seconds),
        digits=3,
    )
