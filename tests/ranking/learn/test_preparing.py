import json
from dataclasses import replace

import numpy as np
import pytest

from tpuml import InputError, ranking
from tpuml.core.store.shards import Shards
from tpuml.ranking import schema
from tpuml.ranking.formats import indices
from tpuml.ranking.learn import preparing, records
from tpuml.ranking.model import pruning


def stored(shards, item):
    return records.read_configs(shards, item, np.arange(item.sizes["configs"]))


def test_statistics_are_those_of_all_training_nodes(tmp_path):
    graphs = list(ranking.generate(size=20, count=3))
    for made, split in zip(graphs, ("train", "train", "valid"), strict=True):
        ranking.write(made, tmp_path / "in" / split / f"{made.name}.npz")
    found = Shards(ranking.prepare([tmp_path / "in"], tmp_path / "shards")).statistics["nodes"]
    values = np.concatenate([pruning.prune(made).features[:, : schema.SCALED] for made in graphs[:2]]).astype(float)
    np.testing.assert_allclose([found["mean"], found["variance"]], [values.mean(0), values.var(0)], atol=1e-9)


def test_held_out_configs_are_not_in_the_shards_and_labels_keep_their_order(graph, tmp_path, monkeypatch):
    monkeypatch.setattr(preparing, "_BLOCK_BYTES", 200)
    runtime = 2**45 - np.arange(len(graph.runtime))
    ranking.write(replace(graph, runtime=runtime), tmp_path / "g.1.npz")
    shards, source = (
        Shards(ranking.prepare([tmp_path / "g.1.npz"], tmp_path / "s", hold_out=50)),
        ranking.read(tmp_path / "g.1.npz"),
    )
    found = stored(shards, shards.train[0])
    kept = {row.tobytes() for row in source.configs._replace(choice=found["choice"]).unpack()}
    held = {row.tobytes() for row in ranking.read(shards.folder / "held_out/g.1.npz").configs.unpack()}
    assert (len(held), len(kept), len(kept & held)) == (50, len(graph.configs.distinct()) - 50, 0)
    assert found["first"].tolist() == list(reversed(range(len(kept))))
    least = [runtime[(source.configs.choice == row).all(axis=1)].min() for row in found["choice"]]
    assert found["minimum"].tolist() == np.argsort(np.argsort(least)).tolist() != found["first"].tolist()


def test_graphs_without_an_order_are_left_out_and_counted(graph, tile, tmp_path):
    ranking.write(replace(graph, runtime=np.ones_like(graph.runtime)), tmp_path / "in/flat.npz")
    ranking.write(graph, tmp_path / "in/fine.npz")
    with pytest.warns(UserWarning, match="flat"):
        counts = Shards(ranking.prepare([tmp_path / "in"], tmp_path / "shards")).manifest["counts"]
    assert (counts["train"], counts["left_out"]) == (1, 1)
    for made, cause in ((tile, "both tile and layout"), (replace(graph, runtime=None), "no runtimes")):
        ranking.write(made, tmp_path / "in/other.npz")
        with pytest.raises(InputError, match=cause):
            ranking.prepare([tmp_path / "in"], tmp_path / "shards")


def test_validation_and_scores_follow_the_official_indices(graph, tmp_path, write):
    for split in ("train", "valid"):
        ranking.write(graph, tmp_path / "layout/nlp/random" / split / "a.b.npz")
    write("nlp_random.json", json.dumps({"a.b": (rows := [5, 9, 9, 2])}))
    shards = Shards(ranking.prepare([tmp_path / "layout"], tmp_path / "shards", indices=tmp_path))
    assert stored(shards, shards.valid[0])["runtime"].tolist() == graph.runtime[rows].tolist()
    valid, order = ranking.read(tmp_path / "layout/nlp/random/valid/a.b.npz"), np.argsort(-graph.runtime)
    order[np.isin(order, rows)] = order[np.isin(order, rows)][::-1]
    assert ranking.score(ranking.Ranking(valid, order), indices.read(tmp_path, valid)).kendall_tau == pytest.approx(1)
    assert ranking.score(ranking.Ranking(valid, order)).kendall_tau < -0.9


def test_failed_runs_are_neither_learned_nor_scored(graph, tmp_path):
    ranking.write(replace(graph.with_rows(np.arange(5)), runtime=np.array([30, 0, 10, 20, -1])), tmp_path / "g.npz")
    shards, read = Shards(ranking.prepare([tmp_path / "g.npz"], tmp_path / "s")), ranking.read(tmp_path / "g.npz")
    assert stored(shards, shards.train[0])["runtime"].tolist() == [30, 10, 20]
    verdict = ranking.score(ranking.Ranking(read, np.array([1, 2, 3, 0, 4])))
    assert (verdict.kendall_tau, verdict.slowdown) == (1, 3)
