"""Runs in a store with a bucket's ways."""

import signal
import warnings

import pytest

from tests.core.train.test_trainer import assert_same, whole  # noqa: F401
from tests.core.train.toy import Toy
from tpuml import InputError
from tpuml.core.io import buckets, urls
from tpuml.core.train import checkpoints, run
from tpuml.core.train.trainer import Trainer

RUN = "fake://b/run"


class Disturbed(Toy):
    """Calls something once a step begins."""

    def __init__(self, at, action, **settings):
        super().__init__(**settings)
        self.at, self.action = at, action

    def make_batch(self, weights, state, loaded, step):
        if step == self.at:
            self.action()
        return super().make_batch(weights, state, loaded, step)


def unless_it_begins_again():
    return Toy(signal_at=(1, signal.SIGTERM))


def test_a_run_continues_after_its_lease_ends_and_refuses_a_second_trainer(bucket, whole, tmp_path):  # noqa: F811
    bucket.put("b/run/")
    with pytest.raises(SystemExit):
        Trainer(Toy(signal_at=(17, signal.SIGTERM))).fit(RUN)
    with buckets.exclusive(buckets.locate(RUN), ""), pytest.raises(InputError, match="another process"):
        Trainer(Toy()).fit(RUN)
    bucket.put("b/run/.lock", b"left by a process that was killed")
    Trainer(unless_it_begins_again()).fit(RUN)
    assert_same(fetched := bucket.copied("b/run", tmp_path / "fetched"), whole)
    assert run.describe(buckets.locate(RUN)) == run.describe(whole)
    assert checkpoints.steps(fetched) == [60, 56, 49]
    assert not (fetched / "metrics.pieces").exists()


@pytest.mark.parametrize("fault", ["all", "list", "write unanswered", "delete unanswered", "all hang"])
def test_a_passing_outage_changes_nothing(bucket, whole, tmp_path, fault):  # noqa: F811
    bucket.fail(fault, 0.3)
    Trainer(Disturbed(30, lambda: bucket.fail(fault, 1))).fit(RUN)
    assert_same(bucket.copied("b/run", tmp_path / "fetched"), whole)


@pytest.mark.parametrize("fault", ["all", "write", "delete"])
def test_a_lasting_outage_stops_the_run_and_it_continues_there_or_from_a_copy(bucket, whole, tmp_path, fault):  # noqa: F811
    def outage():
        urls.OUTAGE_SECONDS = 0.3
        bucket.fail(fault)

    patience = urls.OUTAGE_SECONDS
    with pytest.raises(urls.StoreError, match="out of reach"):
        Trainer(Disturbed(30, outage)).fit(RUN)
    bucket.fail()
    urls.OUTAGE_SECONDS = patience
    assert 21 <= run.describe(buckets.locate(RUN))["step"] <= 35
    copy = bucket.copied("b/run", tmp_path / "copy")
    for folder in (RUN, copy):
        Trainer(unless_it_begins_again()).fit(folder)
    assert_same(copy, whole)
    assert_same(bucket.copied("b/run", tmp_path / "fetched"), whole)


@pytest.mark.parametrize("failing", ["b", "b/run", "b/run/checkpoints", "b/run/checkpoints/14"])
def test_a_failed_listing_is_not_an_empty_run(bucket, monkeypatch, failing):
    Trainer(Toy(steps=14)).fit(RUN)
    before = {key: bucket.get(key) for key in bucket.objects() if ".lock" not in key}
    listed = bucket.FakeBucket._listed

    def unless_failing(store, path):
        if path == failing:
            raise ConnectionResetError
        return listed(store, path)

    monkeypatch.setattr(bucket.FakeBucket, "_listed", unless_failing)
    monkeypatch.setattr(urls, "OUTAGE_SECONDS", 0.5)
    with pytest.raises(urls.StoreError, match="ConnectionResetError"):
        Trainer(Toy()).fit(RUN)
    assert {key: bucket.get(key) for key in before} == before


def test_a_kill_after_any_change_leaves_a_run_that_continues(bucket, tmp_path, monkeypatch):
    trainer, moments = Trainer(Toy(steps=16, checkpoint_every=4)), []
    trainer.fit(expected := tmp_path / "whole")
    change = urls.Url._change

    def then_copied(url, *arguments, **options):
        change(url, *arguments, **options)
        if url.name != buckets.LOCK:
            moments.append(bucket.copied("b/run", tmp_path / str(len(moments))))

    monkeypatch.setattr(urls.Url, "_change", then_copied)
    trainer.objective.signal_at = (6, signal.SIGTERM)
    with pytest.raises(SystemExit):
        trainer.fit(RUN)
    trainer.objective.signal_at = (0, 0)
    trainer.fit(RUN)
    assert len(moments) > 50
    for copy in moments:
        with warnings.catch_warnings(action="error", category=UserWarning):  # of a damaged checkpoint
            trainer.fit(copy)
        assert_same(copy, expected)


def test_a_checkpoints_upload_does_not_grow_and_the_events_are_whole(bucket, tmp_path):
    Trainer(Toy(steps=1200, checkpoint_every=200)).fit(RUN)
    totals = [0]
    for key, size in bucket.uploads():
        totals[-1] += size
        totals += [0] * key.endswith("summary.json")
    assert len(totals) == 7
    assert totals[5] < 1.1 * totals[1]
    events = (bucket.copied("b/run", tmp_path / "fetched") / "events").iterdir()
    assert sum(path.read_bytes().count(b"gradient_norm") for path in events) == 1200
