"""Each task's real training command, killed or spread over two processes."""

import os
import re
import signal
import time

import numpy as np
import pytest

from experiments.training import buckets, processes
from experiments.training.processes import STEPS, finish, logged_steps, losses, signal_at, start_hosts
from tpuml.cli.main import main


@pytest.fixture(scope="module", params=["rank", "schedule", "place"])
def trained(request, tmp_path_factory):
    """A task's arguments, and their unbroken run on this process's four devices."""
    folder = tmp_path_factory.mktemp(request.param)
    arguments = processes.command(request.param, folder)
    assert main([*arguments, "--out", str(folder / "whole")]) == 0
    return arguments, folder / "whole"


@pytest.fixture(autouse=True)
def shared_cache(monkeypatch):
    """Several processes use JAX's cache only if it is given to JAX."""
    monkeypatch.setenv("JAX_COMPILATION_CACHE_DIR", os.environ["TPUML_CACHE"])
    monkeypatch.setenv("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")


def test_a_run_killed_at_a_random_moment_continues_to_the_same_bits(tpuml, trained, tmp_path):
    arguments, whole = trained
    processes.kill_at_random(arguments, tmp_path, logged_steps(whole), 4, np.random.default_rng(len(arguments)))
    assert logged_steps(tmp_path) < logged_steps(whole)
    tpuml(*arguments, "--out", tmp_path)
    assert processes.results(tmp_path) == processes.results(whole)
    assert len(processes.results(whole)) >= 3


def test_two_processes_match_one_stop_together_and_continue_on_one(tpuml, trained, tmp_path):
    arguments, whole = trained
    pair = start_hosts([*arguments, "--out", tmp_path], 2)
    signal_at(pair[1], tmp_path, logged_steps(whole) - STEPS + 20, signal.SIGTERM)
    assert ["Traceback" in finish(process, 128 + signal.SIGTERM) for process in pair] == [False, False]
    assert 20 <= tpuml("info", tmp_path, "--json")[0]["step"] < STEPS
    tpuml(*arguments, "--out", tmp_path)
    np.testing.assert_allclose(losses(tmp_path), losses(whole), rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("trained", ["rank"], indirect=True)
def test_if_one_process_dies_the_other_exits(trained, tmp_path):
    first, second = start_hosts([*trained[0], "--out", tmp_path], 2)
    signal_at(second, tmp_path, 3, signal.SIGKILL)
    finish(second, -signal.SIGKILL)
    errors = first.communicate(timeout=120)[1]
    assert (first.returncode, "Traceback" in errors) in ((2, False), (-signal.SIGABRT, False))
    assert "another process has stopped" in errors or "another task died" in errors


@pytest.mark.parametrize("trained", ["rank"], indirect=True)
def test_several_processes_keep_no_cache_and_obey_sigterm_before_their_first_step(
    trained, bucket, tmp_path, monkeypatch
):
    monkeypatch.delenv("JAX_COMPILATION_CACHE_DIR")
    monkeypatch.setenv("TPUML_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("FAKE_BUCKET_PACE", "2")
    bucket.fail("read hang")
    bucket.put("b/run/.lock", b"a dead trainer's")
    pair = start_hosts([*trained[0], "--out", "fake://b/run"], 1, bucket.__name__)
    while not bucket.is_waited_for() and pair[0].poll() is None:
        time.sleep(0.05)
    for process in pair:
        process.terminate()
    for process in pair:
        finish(process, -signal.SIGTERM)
    assert not list(tmp_path.glob("cache/*"))


def test_shards_and_runs_may_be_in_a_bucket(tpuml, trained, bucket, tmp_path):
    (task, _, _, *flags), whole = trained
    tpuml(task, "prepare", whole.parent / "inputs", "--out", "fake://b/shards")
    [said] = tpuml(task, "train", "fake://b/shards", "--out", "fake://b/run", *flags, "--json")
    assert (said["input"], said["run"]) == ("fake://b/shards", "fake://b/run")
    assert processes.results(bucket.copied("b/run", tmp_path / "fetched")) == processes.results(whole)
    [remote], [local] = (
        tpuml("info", path, "--json") for path in ("fake://b/run/model.safetensors", whole / "model.safetensors")
    )
    assert remote["weights_sha256"] == local["weights_sha256"]
    assert tpuml("info", "fake://b/run", "--json")[0]["step"] == STEPS


@pytest.mark.parametrize("trained", ["rank"], indirect=True)
def test_two_processes_outlast_one_outage_and_both_name_a_lasting_one(tpuml, trained, bucket, tmp_path):
    """`make train-buckets` does more, for all tasks and at the real pace."""
    arguments, whole = trained
    pair = start_hosts([*arguments, "--out", "fake://b/run"], 2, bucket.__name__)
    buckets.until_saved(pair, 4)
    bucket.fail("all", 1.5)
    buckets.until_saved(pair, buckets.saved_step() + 4)
    bucket.fail("all")
    for process in pair:
        assert re.fullmatch(r"tpuml: fake://b/run/\S+: has been out of reach .*", finish(process, 2).splitlines()[-1])
    bucket.fail()
    tpuml(*arguments, "--out", "fake://b/run")
    np.testing.assert_allclose(losses(bucket.copied("b/run", tmp_path / "copy")), losses(whole), rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize(
    "arguments",
    [
        ("schedule", "generate", "--out", "fake://b/x"),
        ("schedule", "solve", "fake://b/x.json"),
        ("schedule", "solve", "tests/golden/inputs/shop.json", "--out", "fake://b/x.json"),
        ("rank", "predict", "tests/golden/inputs/program.npz", "--out", "fake://b/x.csv"),
        ("place", "solve", "tests/golden/inputs/chip.aux", "--plot", "fake://b/x.png"),
    ],
)
def test_other_files_at_a_url_are_refused_and_not_made_here(tpuml, bucket, arguments):
    assert "only shards, runs and models may be at a URL" in tpuml(*arguments, status=2)
