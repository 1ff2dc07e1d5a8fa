import gzip
import json
import zipfile

import numpy as np
import pytest

from tpuml import InputError
from tpuml.core import arrays, files, model_file, shards, tables


def make_shards(folder, value=1):
    with shards.create(folder, "toy") as writer:
        writer.add("a", "train", {"nodes": 2}, [{"x": np.full((2, 3), value).T}, {"y": np.arange(2**40, 2**40 + 2)}])
        writer.add("b", "valid", {"nodes": 1}, [{"x": np.zeros(0)}])


def test_shards_round_trip_across_files(tmp_path, monkeypatch):
    monkeypatch.setattr(shards, "SHARD_BYTES", 1)
    make_shards(tmp_path / "s")
    data = shards.Shards(tmp_path / "s", "toy")
    assert len(data.manifest["files"]) == 2
    assert data.read(data.train[0], 1)["y"].tolist() == [2**40, 2**40 + 1]
    assert data.read(data.valid[0])["x"].shape == (0,)
    with pytest.raises(InputError, match="made for `tpuml toy`"):
        shards.Shards(tmp_path / "s", "other")


def test_shards_are_replaced_whole_or_not_at_all(tmp_path):
    make_shards(tmp_path / "s")
    make_shards(tmp_path / "s", value=2)
    with pytest.raises(ZeroDivisionError), shards.create(tmp_path / "s", "toy") as writer:
        writer.add("c", "train", {}, ({"x": np.array(1 / x)} for x in (1, 0)))
    data = shards.Shards(tmp_path / "s")
    assert data.read(data.train[0])["x"].max() == 2
    assert [path.name for path in tmp_path.iterdir()] == ["s"]
    (tmp_path / "s" / "notes.txt").write_text("mine")
    with pytest.raises(InputError, match=r"notes\.txt"):
        make_shards(tmp_path / "s")


def test_newer_formats_are_refused(tmp_path):
    make_shards(tmp_path)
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
    with arrays.Archive(tmp_path / "a.npz") as archive:
        for name, cause in (("x", "pickled"), ("y", "limit"), ("z", "no array")):
            with pytest.raises(InputError, match=cause):
                archive.read(name)
