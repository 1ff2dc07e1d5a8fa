import json
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
import safetensors.numpy

from tpuml import InputError, placement, ranking, scheduling
from tpuml.core.settings import override
from tpuml.core.store import model_file

ROOT = Path(__file__).parents[1]
STORED = ROOT / "tests/stored/version-1"
USES = {
    "schedule": lambda model: scheduling.solve(next(scheduling.generate("jobshop", 9)), model=model, refine=False),
    "place": lambda model: placement.solve(next(placement.generate("floorplan", 9)), model=model, refine=False),
    "rank": lambda model: ranking.predict(replace(next(ranking.generate(size=12)), device="cpu"), model),
}


def with_header(source, target, change):
    with safetensors.safe_open(source, "numpy") as file:
        header = json.loads(file.metadata()["tpuml"])
    change(header)
    safetensors.numpy.save_file(safetensors.numpy.load_file(source), target, {"tpuml": json.dumps(header)})
    return target


@pytest.mark.filterwarnings("ignore:the ranker was trained")
@pytest.mark.parametrize("task", USES)
@pytest.mark.parametrize(
    "change",
    [
        lambda header: header.update(settings=[]),
        lambda header: header.update(statistics=None),
        lambda header: header["settings"].update(network=3),
        lambda header: header["settings"]["network"].update(width=96),
    ],
    ids=["settings", "statistics", "network", "width"],
)
def test_a_damaged_header_without_a_checksum_gets_a_clear_error(tmp_path, task, change):
    with pytest.raises(InputError, match=r"header.*copy it again"):
        USES[task](with_header(STORED / task / "run/model.safetensors", tmp_path / "m", change))


@pytest.mark.parametrize("key", ["collection", "devices", "nodes"])
def test_a_ranker_without_its_statistics_gets_a_clear_error(tmp_path, key):
    damaged = with_header(STORED / "rank/run/model.safetensors", tmp_path / "m", lambda own: own["statistics"].pop(key))
    with pytest.raises(InputError, match="m: its header is damaged"):
        USES["rank"](damaged)


def test_a_header_that_still_makes_sense_is_caught_by_its_checksum(tmp_path):
    [shipped] = ROOT.glob("tpuml/scheduling/weights/*")
    damaged = with_header(shipped, tmp_path / "m", lambda header: header["settings"]["network"].update(layers=3))
    with pytest.raises(InputError, match="m: its header is damaged"):
        USES["schedule"](damaged)


@pytest.mark.parametrize(("task", "other"), [("schedule", "place"), ("place", "rank"), ("rank", "schedule")])
def test_a_model_object_of_another_task_is_refused(task, other):
    with pytest.raises(InputError, match=f"made for `tpuml {other}`"):
        USES[task](model_file.load(STORED / other / "run"))


@pytest.mark.parametrize(("task", "package"), [("schedule", scheduling), ("place", placement), ("rank", ranking)])
def test_weights_for_other_feature_columns_are_neither_used_nor_trained(tmp_path, task, package):
    model = with_header(
        STORED / task / "run/model.safetensors", tmp_path / "m", lambda own: own.update(features_version=99)
    )
    run = shutil.copytree(STORED / task / "run", tmp_path / "run")
    header = json.loads((run / "settings.json").read_text())
    (run / "settings.json").write_text(json.dumps({**header, "features_version": 99}))
    settings = override(package.PRESETS["default"], header["settings"])
    for use in (
        lambda: USES[task](model),
        lambda: package.train(STORED / task / "shards", tmp_path / "new", settings, init_from=model),
        lambda: package.train(STORED / task / "shards", run, settings),
    ):
        with pytest.raises(InputError, match="version 99 of the features"):
            use()
