from dataclasses import replace

import jax
import numpy as np
import pytest

from tests.contracts import check_step
from tpuml import InputError, ranking
from tpuml.core.settings import override
from tpuml.core.shards import Shards
from tpuml.ranking import configs, features, schema
from tpuml.ranking.model import LayoutRanker, pairwise_hinge
from tpuml.ranking.predicting import score_chunk
from tpuml.ranking.preparing import read_configs
from tpuml.ranking.settings import Network
from tpuml.ranking.training import RankingObjective


@pytest.fixture(scope="module")
def graph():
    return next(ranking.generate(size=12))


def prepared(graph, folder, **options):
    ranking.write(graph, folder / "g.1.npz")
    return Shards(ranking.prepare([folder / "g.1.npz"], folder / "shards", **options))


def test_packing_loses_nothing():
    values = np.random.default_rng(0).integers(-1, 6, (400, 3, 18)).astype(np.float32)
    values[300:] = values[:100]
    packed = configs.pack(np.array_split(values, 3), 3)
    assert np.array_equal(packed.unpack(), values)
    assert packed.distinct().tolist() == list(range(300))
    with pytest.raises(InputError, match="whole numbers"):
        configs.pack([values + 0.5], 3)


def test_pruning_keeps_only_edges_that_touch_a_configurable_node(graph):
    edges = np.array([[1, 0], [2, 1], [2, 0], [5, 2]])
    pruned = features.prune(replace(graph, edges=edges, configurable=np.array([1, 7])))
    assert pruned.edges.tolist() == [[1, 0], [2, 1]]
    assert pruned.configurable.tolist() == [1, 3]
    assert pruned.features[0, schema.SCALED :].tolist() == [2, 1, 0, -1, -1, -1]


def test_statistics_merge_exactly():
    parts = [features.prune(graph) for graph in ranking.generate(size=20, count=2)]
    merged = features.merged_statistics(features.merged_statistics({}, parts[0]), parts[1])
    values = np.concatenate([part.features[:, : schema.SCALED] for part in parts]).astype(float)
    np.testing.assert_allclose([merged["mean"], merged["variance"]], [values.mean(0), values.var(0)], atol=1e-9)


def test_held_out_configs_are_not_in_the_shards_and_labels_keep_their_order(graph, tmp_path):
    shards = prepared(replace(graph, runtime=2**45 + np.arange(len(graph.runtime))), tmp_path, hold_out=50)
    choice, rank = read_configs(shards, shards.train[0], np.arange(shards.train[0].sizes["configs"]))
    kept = {row.tobytes() for row in graph.configs._replace(choice=choice).unpack()}
    held = {row.tobytes() for row in ranking.read(shards.folder / "held_out/g.1.npz").configs.unpack()}
    assert (len(held), len(kept), len(kept & held)) == (50, len(graph.configs.distinct()) - 50, 0)
    assert rank.tolist() == list(range(len(kept)))


def test_the_hinge_loss_by_hand():
    arguments = np.array([0.0, 0.5, 3, 9]), np.array([0, 1, 1, 0]), np.arange(4) < 3
    assert pairwise_hinge(*jax.device_put(arguments)) == pytest.approx(0.5 / 9)


@pytest.mark.parametrize(("cross", "parameters"), [(True, 215_013), (False, 460_577)])
def test_the_network_is_the_winners_and_ignores_padding(graph, cross, parameters):
    network, pruned = Network(width=256, cross_config=cross), features.prune(graph)
    statistics, random = features.merged_statistics({}, pruned), np.random.default_rng(0)

    def inputs(shape, slots):
        return features.graph(pruned, statistics, shape), *features.choices(
            pruned, graph.configs.choice[:6], slots, shape[0]
        )

    shapes = jax.eval_shape(LayoutRanker(network).init, jax.random.key(0), *inputs((13, 11, 5), 6))["params"]
    weights = jax.tree.map(
        lambda leaf: (random.normal(0, 0.1, leaf.shape) + 0.5 * (leaf.shape == ())).astype(np.float32), shapes
    )
    assert sum(leaf.size for leaf in jax.tree.leaves(weights)) == parameters + 16  # theirs has no row for `tan`
    tight, loose = (
        score_chunk(network, weights, *inputs(*padding)) for padding in (((13, 11, 5), 6), ((32, 64, 16), 9))
    )
    assert np.ptp(tight) > 1e-3
    np.testing.assert_allclose(loose[:6], tight, atol=1e-4)


def test_the_step_is_the_same_on_four_devices_and_lowers_for_tpu(graph, tmp_path):
    settings = override(ranking.PRESETS["paper"], {"configs": 6, "network": {"width": 16, "blocks": 1}})
    check_step(RankingObjective(prepared(graph, tmp_path), settings))


def test_from_files_to_a_scored_ranking(tpuml, graph, tmp_path, write):
    source = tmp_path / "layout/nlp/random"
    ranking.write(graph, source / "train/=a.b.npz")
    ranking.write(next(ranking.generate(size=12, seed=1)), source / "valid/other.npz")
    ranking.write(replace(graph, runtime=None), source / "test/unlabelled.npz")
    tpuml("rank", "prepare", source, "--hold-out", 60, "--out", tmp_path / "shards")
    tpuml(
        "rank",
        "train",
        tmp_path / "shards",
        "--out",
        tmp_path / "run",
        "--steps",
        150,
        "--network.width",
        32,
        "--network.blocks",
        1,
    )
    held, table = tmp_path / "shards/held_out/=a.b.npz", tmp_path / "r.csv"
    tpuml(
        "rank",
        "predict",
        held,
        source / "test",
        "--model",
        tmp_path / "run",
        "--model",
        tmp_path / "run",
        "--out",
        table,
    )
    assert [line.split(",")[0] for line in table.read_text().splitlines()] == [
        "ID",
        "layout:nlp:random:=a.b",
        "layout:nlp:random:unlabelled",
    ]
    assert (
        tpuml("rank", "score", held, "--ranking", table, "--plot", tmp_path / "p.png", "--json")[0]["kendall_tau"] > 0.6
    )
    assert (tmp_path / "p.png").exists()
    assert "no runtimes" in tpuml("rank", "score", source / "test", "--ranking", table, status=2)
    short = write("short.csv", "ID,TopConfigs\nlayout:nlp:random:=a.b,0;0;1\n")
    assert len(tpuml("rank", "score", held, "--ranking", short, "--json", status=1)[0]["faults"]) == 2


def test_graphs_without_an_order_are_left_out(graph, tmp_path):
    ranking.write(replace(graph, runtime=np.ones_like(graph.runtime)), tmp_path / "flat.npz")
    ranking.write(graph, tmp_path / "fine.npz")
    with pytest.warns(UserWarning, match="flat"):
        assert len(Shards(ranking.prepare([tmp_path], tmp_path / "shards")).train) == 1


def test_real_graphs_prune_to_their_known_sizes(data):
    known = {"derived/alexnet_train_batch_32.npz": (73, 29_905), "npz/layout/xla/default/train/unet3d.npz": (168, 681)}
    for path, sizes in known.items():
        graph = ranking.read(data / "ranking" / path)
        assert (len(features.prune(graph).opcode), len(graph.configs.distinct())) == sizes
    assert graph.collection == "layout:xla:default"
