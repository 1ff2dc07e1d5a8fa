import json
from dataclasses import replace

import pytest

from tests.contracts import check_step
from tests.test_shipped import TIMED
from tpuml import ranking
from tpuml.core.settings import override
from tpuml.core.store.shards import Shards
from tpuml.ranking.learn.objective import RankingObjective
from tpuml.ranking.learn.programs import ProgramObjective
from tpuml.ranking.settings import TILE, presets


@pytest.mark.parametrize(("collection", "preset"), [(None, "paper"), (TILE, "paper"), (None, "default")])
def test_the_step_is_the_same_on_four_devices_and_lowers_for_tpu(graph, tile, tmp_path, collection, preset):
    ranking.write(tile if collection else graph, tmp_path / "g.npz")
    settings = override(presets(collection)[preset], {"configs": 6, "network": {"width": 16, "blocks": 1}})
    check_step(RankingObjective(Shards(ranking.prepare([tmp_path / "g.npz"], tmp_path / "shards")), settings))


def test_the_step_on_programs_is_the_same_on_four_devices_and_lowers_for_tpu(graph, tmp_path):
    ranking.write(replace(graph, device="cpu"), tmp_path / "g.npz")
    settings = override(presets()["default"], {"configs": 6, "network": {"width": 16}})
    check_step(ProgramObjective(Shards(ranking.prepare([tmp_path / "g.npz", TIMED], tmp_path / "shards")), settings))


def test_the_time_of_copies_is_learned_and_other_shards_leave_it_out(graph, tmp_path):
    settings = override(presets()["default"], {"steps": 100, "network": {"width": 16}})
    model = ranking.train(ranking.prepare(TIMED, tmp_path / "shards"), tmp_path / "run", settings)
    losses = [json.loads(line)["copies_loss"] for line in (tmp_path / "run/metrics.jsonl").read_text().splitlines()]
    assert losses[-1] < losses[0] / 2
    ranking.write(graph, tmp_path / "g.npz")
    others = ranking.prepare(tmp_path / "g.npz", tmp_path / "others")
    plain = ranking.train(others, tmp_path / "plain", replace(settings, steps=1), init_from=model)
    back = ranking.train(tmp_path / "shards", tmp_path / "back", replace(settings, steps=1), init_from=plain)
    assert ["copies" in own.weights for own in (model, plain, back)] == [True, False, False]


def test_from_files_to_a_scored_submission(tpuml, graph, tile, tmp_path, write):
    source, tiles, table = tmp_path / "npz/layout/nlp/random", tmp_path / "npz/tile/xla", tmp_path / "r.csv"
    ranking.write(graph, source / "train/=a.b.npz")
    ranking.write(next(ranking.generate(size=12, seed=1)), source / "valid/other.npz")
    ranking.write(replace(graph, runtime=None), source / "test/unlabelled.npz")
    for split in ("train", "valid"):
        ranking.write(tile, tiles / split / "kernel.npz")
    tpuml("rank", "prepare", source, "--hold-out", 60, "--out", tmp_path / "shards")
    tpuml("rank", "train", tmp_path / "shards", "--out", run := tmp_path / "run", "--steps", 150)
    tpuml("rank", "prepare", tiles, "--out", tmp_path / "tile-shards")
    small = "--steps", 150, "--network.width", 32, "--network.blocks", 0, "--learning-rate", 0.01
    tpuml("rank", "train", tmp_path / "tile-shards", "--out", tile_run := tmp_path / "tile-run", *small)
    held, models = tmp_path / "shards/held_out/=a.b.npz", ("--model", run, "--model", tile_run, "--model", run)
    tpuml("rank", "predict", held, source / "test", tiles / "valid", *models, "--out", table)
    rows = dict(line.split(",") for line in table.read_text().splitlines())
    assert list(rows) == ["ID", "layout:nlp:random:=a.b", "layout:nlp:random:unlabelled", "tile:xla:kernel"]
    assert [row.count(";") + 1 for row in rows.values()] == [1, 60, 600, 5]
    layout, kernel = tpuml(
        "rank", "score", held, tiles / "valid", "--ranking", table, "--plot", tmp_path / "p.png", "--json"
    )
    assert layout["kendall_tau"] > 0.6
    assert kernel["tile_score"] > 0.95
    assert (tmp_path / "p.png").exists()

    [explained] = tpuml("rank", "predict", held, "--model", run, "--explain", "--out", table, "--json")
    assert explained["choices"][0]["effect"] > 0
    assert explained["choices"][0]["layouts"] != explained["choices"][0]["usual"]
    assert "is a tile graph" in tpuml("rank", "predict", tiles / "valid", "--model", run, "--out", table, status=2)
    assert "no runtimes" in tpuml("rank", "score", source / "test", "--ranking", table, status=2)
    short = write("short.csv", "ID,TopConfigs\nlayout:nlp:random:=a.b,0;0;1\n")
    assert len(tpuml("rank", "score", held, "--ranking", short, "--json", status=1)[0]["faults"]) == 2


def test_the_papers_preset_follows_the_collection():
    settings = presets("layout:nlp:random", 207)["paper"]
    assert (settings.steps, settings.configs, settings.chunk, settings.network.cross_config) == (
        207_000,
        128,
        512,
        False,
    )
