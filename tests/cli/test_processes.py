"""Each task's real training command, killed or spread over two processes."""

import signal

import numpy as np
import pytest

from experiments.training import processes
from experiments.training.processes import STEPS, finish, logged_steps, losses, signal_at, start_hosts
from tpuml.cli.main import main


@pytest.fixture(scope="module", params=["rank", "schedule", "place"])
def trained(request, tmp_path_factory):
    """A task's arguments, and their unbroken run on this process's four devices."""
    folder = tmp_path_factory.mktemp(request.param)
    arguments = processes.command(request.param, folder)
    assert main([*arguments, "--out", str(folder / "whole")]) == 0
    return arguments, folder / "whole"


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


def test_shards_and_runs_may_be_in_a_bucket(tpuml, trained, bucket):
    (task, _, _, *flags), whole = trained
    tpuml(task, "prepare", whole.parent / "inputs", "--out", "gs://b/shards")
    tpuml(task, "train", "gs://b/shards", "--out", "gs://b/run", *flags)
    assert processes.results(bucket / "b/run") == processes.results(whole)
    [remote], [local] = (
        tpuml("info", path, "--json") for path in ("gs://b/run/model.safetensors", whole / "model.safetensors")
    )
    assert remote["weights_sha256"] == local["weights_sha256"]
    assert tpuml("info", "gs://b/run", "--json")[0]["step"] == STEPS
