import json
from pathlib import Path

import numpy as np
import pytest

from tpuml import InputError
from tpuml.core.io import buckets
from tpuml.core.settings import Share
from tpuml.core.store import shard_parts, shard_writer, shards


def make_shards(folder, value=1, made=None, fail_at=None, **options):
    def make(job):
        if job.source == fail_at:
            raise KeyboardInterrupt
        (made if made is not None else []).append(job.source)
        records = [{"x": np.full((2, 3), value).T}, {"y": np.arange(2**40, 2**40 + 2) + job.source}]
        return shard_parts.Entry(str(job.source), {"nodes": 2}, records, {"sum": job.source}, {f"x/{job.source}": b"x"})

    recipe = shard_parts.Recipe(
        task="toy", make=make, options={"value": value}, merge=lambda a, b: {"sum": a["sum"] + b["sum"]}
    )
    jobs = [shard_parts.Job("valid" if index == 4 else "train", index, [Path(__file__)]) for index in range(5)]
    return shard_writer.write(folder, recipe, jobs, **options)


@pytest.fixture(autouse=True)
def small_parts(monkeypatch):
    monkeypatch.setattr(shard_writer, "PART_JOBS", 2)


@pytest.mark.parametrize("folder", ["s", "fake://b/s", "fake://b", "memory://b/s"])
def test_shards_round_trip_across_files(bucket, tmp_path, monkeypatch, folder):
    monkeypatch.chdir(tmp_path)
    bucket.put("b/s/")
    make_shards(folder, value=3)
    data = shards.Shards(make_shards(folder), "toy").checked()
    assert (len(data.manifest["files"]), len(buckets.sizes(data.folder)), data.statistics) == (3, 9, {"sum": 10})
    assert [data.read(item, 1)["y"][0] - 2**40 for item in data.train + data.valid] == [0, 1, 2, 3, 4]
    with pytest.raises(InputError, match="made for `tpuml toy`"):
        shards.Shards(folder, "other")


@pytest.mark.parametrize("request_", ["cp_file", "_rm", "_open"])
def test_a_bucket_that_fails_at_any_stage_keeps_whole_shards(bucket, monkeypatch, request_):
    def values():
        data = shards.Shards("fake://b/s").checked()
        return {data.read(item)["x"].max() for item in data.train}

    make_shards("fake://b/s")
    calls, original = [], getattr(bucket.FakeBucket, request_)

    def then_refused(*arguments, **options):
        if len(calls) == 4:
            bucket.fail("write delete forbidden")
        calls.append(arguments)
        return original(*arguments, **options)

    monkeypatch.setattr(bucket.FakeBucket, request_, then_refused)
    with pytest.raises(OSError, match="the store refuses"):
        make_shards("fake://b/s", value=2)
    bucket.fail()
    assert values() == {2 if request_ == "_rm" else 1}
    make_shards("fake://b/s", value=2)
    assert (values(), len(bucket.objects())) == ({2}, 9)


def test_a_part_whose_file_has_gone_is_not_reported_as_written(tmp_path):
    with pytest.raises(KeyboardInterrupt):
        make_shards(tmp_path / "s", fail_at=3)
    next(tmp_path.glob(".s.partial/*/shard-*")).unlink()
    with pytest.raises(InputError, match="was removed"):
        make_shards(tmp_path / "s")
    shards.Shards(make_shards(tmp_path / "s")).checked()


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


@pytest.mark.parametrize("damage", [{"files": None}, {"items": [{"name": "a"}]}])
def test_a_damaged_manifest_is_named(tmp_path, damage):
    manifest = make_shards(tmp_path / "s") / "manifest.json"
    manifest.write_text(json.dumps({**json.loads(manifest.read_text()), **damage}))
    with pytest.raises(InputError, match=r"manifest\.json.*damaged"):
        shards.Shards(tmp_path / "s").checked()
