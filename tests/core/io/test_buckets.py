"""URLs and leases, against a store with a bucket's ways."""

import threading
import time
from pathlib import Path

import fsspec
import pytest

from tpuml import InputError
from tpuml.core.io import buckets, leases, urls


def test_the_stand_in_is_no_kinder_than_a_bucket(bucket):
    store = fsspec.filesystem("fake")
    store.makedirs("b/empty", exist_ok=True)
    store.pipe_file("b/run/x", b"1")
    assert store.ls("b", detail=False) == ["b/run"]
    bucket.put("b/other")
    assert not store.exists("b/other")
    bucket.fail("list")
    assert (store.exists("b/run/x"), store.isfile("b/run/x")) == (False, False)
    with pytest.raises(bucket.HttpError):
        store.ls("b/run")
    with pytest.raises(NotImplementedError):
        store.open("b/run/x", "ab")


@pytest.mark.parametrize("spelling", ["fake://b/run", "fake://b/run/", "FAKE://b/run", Path("fake://b/run")])
def test_a_url_may_be_spelt_in_several_ways(spelling):
    assert str(buckets.locate(spelling) / "x") == "fake://b/run/x"


def test_local_paths_stay_local_and_unknown_schemes_are_refused(tmp_path):
    assert (
        buckets.locate(f"file://{tmp_path}/run") == buckets.locate(Path(f"file://{tmp_path}/run")) == tmp_path / "run"
    )
    assert buckets.locate("notes:/run") == Path("notes:/run")
    with pytest.raises(InputError, match="knows no scheme nowhere://"):
        buckets.locate("nowhere://b/run")
    fsspec.register_implementation("uninstalled", "no_such_package.Store", errtxt="install no_such_package")
    with pytest.raises(InputError, match="install no_such_package"):
        buckets.locate("uninstalled://b/run")


def test_other_processes_writes_show_and_markers_are_no_files(bucket):
    folder = buckets.locate("fake://b/run")
    assert not folder.exists()
    for key in ("b/run/", "b/run/inner/", "b/run-2/x"):
        bucket.put(key)
    assert (folder.is_dir(), buckets.sizes(folder)) == (True, {})
    bucket.put("b/run/inner/x", b"abc")
    assert buckets.sizes(folder) == {"inner/x": 3}
    assert [path.name for path in folder.iterdir()] == ["inner"]


REQUESTS = {
    "exists": lambda url: (url / "x").exists(),
    "is_dir": lambda url: url.is_dir(),
    "sizes": lambda url: url.sizes() == {"x": 1},
    "read": lambda url: (url / "x").read_text() == "1",
    "write": lambda url: (url / "x").write_text("1") is None,
}


@pytest.mark.parametrize("fault", ["all", "all hang", "all unanswered"])
@pytest.mark.parametrize("request_", REQUESTS)
def test_a_passing_outage_is_waited_out_and_a_lasting_one_is_an_error(bucket, monkeypatch, request_, fault):
    bucket.put("b/run/x", b"1")
    bucket.fail(fault, 0.1)
    assert REQUESTS[request_](buckets.locate("fake://b/run"))
    monkeypatch.setattr(urls, "OUTAGE_SECONDS", 0.1)
    bucket.fail(fault)
    with pytest.raises(urls.StoreError, match=r"fake://b/run.*out of reach"):
        REQUESTS[request_](buckets.locate("fake://b/run"))


def test_a_slow_transfer_is_no_outage(bucket, monkeypatch):
    monkeypatch.setattr(urls, "OUTAGE_SECONDS", 0.3)
    bucket.fail("write hang", 0.9)
    buckets.locate("fake://b/x").write_text("1")
    assert bucket.get("b/x") == b"1"


def test_a_refusal_and_a_missing_bucket_are_not_tried_again(bucket):
    with pytest.raises(urls.StoreError, match="check that its bucket exists"):
        buckets.locate("fake://misspelt/x").write_text("1")
    bucket.fail("all forbidden")
    with pytest.raises(urls.StoreError, match=r"refuses this.*no access"):
        buckets.locate("fake://b/x").exists()


def test_a_store_that_cannot_copy_gets_the_file_again(bucket, monkeypatch):
    monkeypatch.delattr(bucket.FakeBucket, "cp_file")
    bucket.put("b/x", b"1")
    buckets.take_over(buckets.locate("fake://b/x"), buckets.locate("fake://b/y"))
    assert bucket.get("b/y") == b"1"


def claim():
    return buckets.exclusive(buckets.locate("fake://b/run"), "busy")


def test_a_lease_is_renewed_after_an_outage_and_removed_at_the_end(bucket):
    with claim():
        bucket.fail("all", outage := 5 * leases.LEASE_SECONDS)
        time.sleep(outage)
        with pytest.raises(InputError, match="busy"), claim():
            pass
    while bucket.objects() and threading.active_count() > 1 and (outage := outage - 0.01) > -5:
        time.sleep(0.01)
    assert not bucket.objects()


def test_a_holder_that_was_replaced_during_an_outage_changes_nothing(bucket):
    with claim() as space:
        (space.local / "x").write_text("stale")
        bucket.fail("all", 5 * leases.LEASE_SECONDS)
        time.sleep(leases.LEASE_SECONDS / 2)
        bucket.put("b/run/.lock", b"another 0")
        with pytest.raises(InputError, match="busy"):
            space.push()
    assert (bucket.objects(), bucket.get("b/run/.lock")) == (["b/run/.lock"], b"another 0")
