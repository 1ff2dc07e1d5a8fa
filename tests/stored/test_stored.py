import json
import shutil
from pathlib import Path

import pytest

from tpuml import placement, ranking, scheduling
from tpuml.core.settings import override
from tpuml.core.store import model_file
from tpuml.core.store.shards import FORMAT_VERSION, Shards

PACKAGES = {"rank": ranking, "schedule": scheduling, "place": placement}


@pytest.mark.parametrize(
    "stored", sorted(Path(__file__).parent.glob("version-*/*")), ids=lambda path: f"{path.parent.name}-{path.name}"
)
def test_stored_shards_runs_and_models_open_whole(tpuml, stored, tmp_path):
    folder, package = shutil.copytree(stored, tmp_path / "copy"), PACKAGES[stored.name]
    shards, run, model = (
        tpuml("info", folder / own, "--json")[0] for own in ("shards", "run", "run/model.safetensors")
    )
    assert (shards["counts"]["train"], shards["counts"]["valid"], run["step"], model["task"]) == (3, 2, 2, stored.name)
    before, logged = model_file.load(folder / "run"), (folder / "run/metrics.jsonl").read_text()
    settings = override(package.PRESETS["default"], run["settings"])
    assert (
        model_file.fingerprint(package.train(folder / "shards", folder / "run", settings).weights)
        == model["weights_sha256"]
    )
    after = package.train(folder / "shards", folder / "run", override(settings, {"steps": 3}))
    assert model_file.flatten(after.weights).keys() == model_file.flatten(before.weights).keys()
    *same, new = (folder / "run/metrics.jsonl").read_text().splitlines(keepends=True)
    assert ("".join(same), json.loads(new)["step"]) == (logged, 3)


@pytest.mark.parametrize(
    ("task", "family", "suffix"),
    [("schedule", "jobshop", "json"), ("place", "floorplan", "aux"), ("rank", "layout", "npz")],
)
def test_new_records_are_like_those_of_their_version(tmp_path, task, family, suffix):
    def layout(folder):
        data = Shards(folder)
        item = data.train[0]
        records = [data.read(item, record) for record in range(min(2, item.records))]
        return set(item.sizes), [{key: (array.dtype, array.ndim) for key, array in own.items()} for own in records]

    package = PACKAGES[task]
    package.write(next(package.generate(family, 12)), tmp_path / f"one.{suffix}")
    stored = Path(__file__).parent / f"version-{FORMAT_VERSION}" / task / "shards"
    assert layout(package.prepare(tmp_path / f"one.{suffix}", tmp_path / "shards")) == layout(stored)
