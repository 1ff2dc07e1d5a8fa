import gzip
import json
import zipfile
from pathlib import Path

import numpy as np
import pytest

from tpuml import InputError
from tpuml.core.io import buckets, files, npz, tables
from tpuml.core.settings import Share
from tpuml.core.store import model_file, shard_writer, shards


def make_shards(folder, value=1, made=None, fail_at=None, **options):
    def make(job):
        if job.source == fail_at:
            raise KeyboardInterrupt
        (made if made is not None else []).append(job.source)
        records = [{"x": np.full((2, 3), value).T}, {"y": np.arange(2**40, 2**40 + 2) + job.source}]
        return shard_writer.Entry(
            str(job.source), {"nodes": 2}, records, {"sum": job.source}, {f"x/{job.source}": b"x"}
        )

    recipe = shard_writer.Recipe(
        task="toy", make=make, options={"value": value}, merge=lambda a, b: {"sum": a["sum"] + b["sum"]}
    )
    jobs = [shard_writer.Job("valid" if index == 4 else "train", index, [Path(__file__)]) for index in range(5)]
    return shard_writer.write(folder, recipe, jobs, **options)


@pytest.fixture(autouse=True)
def small_parts(monkeypatch):
    monkeypatch.setattr(shard_writer, "PART_JOBS", 2)


@pytest.mark.parametrize("folder", ["s", "gs://b/s"])
def test_shards_round_trip_across_files(bucket, folder):
    make_shards(folder, value=3)
    data = shards.Shards(make_shards(folder), "toy").checked()
    assert (len(data.manifest["files"]), len(buckets.contents(data.folder)), data.statistics) == (3, 9, {"sum": 10})
    assert [data.read(item, 1)["y"][0] - 2**40 for item in data.train + data.valid] == [0, 1, 2, 3, 4]
    with pytest.raises(InputError, match="made for `tpuml toy`"):
        shards.Shards(folder, "other")


def test_an_interruption_leaves_the_old_shards_and_only_the_rest_is_made_later(tmp_path):
    def value():
        data = shards.Shards(tmp_path / "s")
        return data.read(data.train[0])["x"].max()

    make_shards(tmp_path / "s")
    with pytest.raises(KeyboardInterrupt):
        make_shards(tmp_path / "s", value=2, fail_at=3)
    assert value() == 1
    make_shards(tmp_path / "s", value=2, made=(made := []))
    assert (value(), made[:2]) == (2, [2, 3])
    assert [path.name for path in tmp_path.iterdir()] == ["s"]
    (tmp_path / "s" / "notes.txt").write_text("mine")
    with pytest.raises(InputError, match=r"notes\.txt"):
        make_shards(tmp_path / "s")


def test_two_machines_make_the_shards_of_one(tmp_path):
    with pytest.warns(UserWarning, match="1 parts are left"):
        make_shards(tmp_path / "two", made=(first := []), share=Share(processes=2))
    assert not (tmp_path / "two").exists()
    make_shards(tmp_path / "two", made=(second := []), share=Share(processes=2, process_id=1))
    assert (first, second) == ([0, 1, 4], [2, 3])
    assert shards.Shards(tmp_path / "two").manifest == shards.Shards(make_shards(tmp_path / "one")).manifest


def test_a_missing_or_damaged_shard_is_named(tmp_path):
    data = shards.Shards(make_shards(tmp_path / "s"))
    path = data.folder / data.train[0].file
    content = path.read_bytes()
    path.write_bytes(content[:110] + bytes(20) + content[130:])
    with pytest.raises(InputError, match=f"{path.name}: the records of 0 are damaged"):
        data.checked().read(data.train[0])
    path.unlink()
    with pytest.raises(InputError, match=f"{path.name}: is missing"):
        data.checked()


def test_newer_formats_are_refused(tmp_path):
    tmp_path = make_shards(tmp_path / "s")
    manifest = tmp_path / "manifest.json"
    manifest.write_text(json.dumps({**json.loads(manifest.read_text()), "format_version": 99}))
    with pytest.raises(InputError, match="upgrade tpuml"):
        shards.Shards(tmp_path)


def test_model_files_round_trip_and_notice_damage(tmp_path):
    path = tmp_path / "m.safetensors"
    model_file.save(
        model_file.Model("toy", {"width": 2}, {"a": {"b": np.arange(6.0).reshape(2, 3).T}}, {"mean": [1]}), path
    )
    model = model_file.load(path, "toy")
    assert (model.settings, model.statistics, model.weights["a"]["b"][0, 1]) == ({"width": 2}, {"mean": [1]}, 3)
    path.write_bytes(path.read_bytes()[:-1] + b"\x01")
    with pytest.raises(InputError, match="damaged"):
        model_file.load(path)


def test_text_is_read_as_it_is_really_saved(write):
    assert files.read_text(write("a.txt.gz", gzip.compress("\ufeffé\r\nb\r".encode()))) == "é\nb\n"
    for name, content, cause in (("b.txt", b"\xff\xfe", "UTF-8"), ("c.gz", b"plain", "gzip"), ("d", " \n", "empty")):
        with pytest.raises(InputError, match=f"{name}.*{cause}"):
            files.read_text(write(name, content))


def test_folders_are_split_by_name(tmp_path):
    for name in ("train/a.x", "valid/b.x", "test/c.x", "d.x", "e.other"):
        files.write_text(tmp_path / name, "1")
    splits = files.find_splits([tmp_path], [tmp_path / "d.x"], [".x"])
    assert {split: [path.name for path in paths] for split, paths in splits.items()} == {
        "train": ["a.x"],
        "valid": ["d.x", "b.x"],
    }


def test_formulas_stay_text_and_come_back():
    names = ["=1+1", "'=1", "@a", "plain"]
    text = tables.to_csv([["id", "n"], *([name, -1] for name in names)])
    assert text.splitlines()[1] == "'=1+1,-1"
    assert [cells[0] for _, cells in tables.from_csv(text, ["id", "n"])[1]] == names


def test_archives_refuse_pickles_and_vast_claims(tmp_path):
    np.savez(tmp_path / "a.npz", x=np.array([{}], object))
    with zipfile.ZipFile(tmp_path / "a.npz", "a") as archive, archive.open("y.npy", "w") as member:
        np.lib.format.write_array_header_1_0(member, {"descr": "<f8", "fortran_order": False, "shape": (2**50,)})
    with npz.Archive(tmp_path / "a.npz") as archive:
        for name, cause in (("x", "pickled"), ("y", "limit"), ("z", "no array")):
            with pytest.raises(InputError, match=cause):
                archive.read(name)


@pytest.mark.parametrize("damage", [{"files": None}, {"items": [{"name": "a"}]}])
def test_a_damaged_manifest_is_named(tmp_path, damage):
    manifest = make_shards(tmp_path / "s") / "manifest.json"
    manifest.write_text(json.dumps({**json.loads(manifest.read_text()), **damage}))
    with pytest.raises(InputError, match=r"manifest\.json.*damaged"):
        shards.Shards(tmp_path / "s").checked()
