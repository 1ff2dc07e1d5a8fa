"""The parts of the experiments that read other people's layouts, and the published configs."""

import collections
from pathlib import Path

import numpy as np
import pytest

from experiments.placement import ispd2005
from experiments.scheduling import sets, tpch
from tpuml import placement, ranking, scheduling
from tpuml.core.settings import resolve
from tpuml.ranking.settings import presets


def test_tpch_is_read_from_its_sources_layout_without_unpickling(tmp_path, monkeypatch):
    (folder := tmp_path / "PPO-BiHyb/dag_data/tpch/2g").mkdir(parents=True)
    waves = {"first_wave": {5: [4, 4, 9], 2: [1, 7], 9: [3]}, "rest_wave": {5: [6], 2: [], 9: []}}
    stage = {**waves, "fresh_durations": collections.defaultdict(list, {5: [4], 2: [], 9: [3]})}
    np.save(folder / "task_duration_3.npy", {0: stage, 1: stage})
    np.save(folder / "adj_mat_3.npy", [[0, 1], [0, 0]])
    (folder.parents[1] / "dag_dict.py").write_text("dag_data_dict = {50: {0: [], 1: [[('2g', 3), ('2g', 3)]]}}")
    monkeypatch.setenv("TPUML_DATA", str(tmp_path))
    [problem] = tpch.instances("tpch-50", "test")
    assert problem.duration.tolist() == pytest.approx([np.mean([1, 7, 4, 9, 4, 9, 6, 4, 3])] * 4)
    assert (problem.amount.tolist(), problem.edges.tolist()) == ([4] * 4, [[0, 1], [2, 3]])
    with pytest.raises(SystemExit, match="ScheduleOpt/benchmarks"):
        next(sets.job_shops("ta"))


def test_the_papers_shops_are_generated_exactly(data):
    first = sorted((data / "scheduling/jobshop/paper_random/25x20").glob("*.txt"))[0]
    made, stored = next(sets.paper_shops("25x20")).problem, scheduling.read(first)
    assert (made.duration.tolist(), made.needs.tolist()) == (stored.duration.tolist(), stored.needs.tolist())


@pytest.mark.parametrize(
    "path", sorted((Path(__file__).parents[1] / "experiments/published").glob("*.toml")), ids=lambda path: path.stem
)
def test_each_published_config_is_valid(path):
    package = (
        ranking if path.stem.startswith(("layout", "tile")) else placement if "chipformer" in path.stem else scheduling
    )
    settings = resolve(package.PRESETS, "paper", path)
    if path.stem.startswith("layout"):
        preset = presets(path.stem.replace("-", ":"))["paper"]
        assert (settings.network, settings.configs, settings.chunk) == (preset.network, preset.configs, preset.chunk)
    if path.stem == "chipformer-cpu":
        assert settings.network == package.PRESETS["paper"].network
    else:
        assert settings.learning_rate == package.PRESETS["paper"].learning_rate


def test_the_papers_nodes_and_canvas_of_adaptec1(data, tmp_path, write):
    for path in (data / "placement/ispd2005_no_nets/adaptec1").iterdir():
        (tmp_path / path.name).symlink_to(path)
    write("adaptec1.nets", "NetDegree : 2\no0\no1\n")
    design = ispd2005.as_in_paper(tmp_path / "adaptec1.aux")
    assert (design.macro.sum(), design.anchors.sum(), design.core.tolist()) == (63, 480, [459, 459, 10459, 10459])
