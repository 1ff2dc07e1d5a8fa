import json
import logging
import os
import resource
import shutil
import signal
from dataclasses import dataclass
from unittest import mock

import filelock
import jax
import numpy as np
import pytest

from tests.core.train.toy import Toy
from tpuml import InputError
from tpuml.core.settings import Training
from tpuml.core.store import model_file
from tpuml.core.train import checkpoints, run
from tpuml.core.train.trainer import Trainer


def logged(folder):
    return [json.loads(line) for line in (folder / "metrics.jsonl").read_text().splitlines()]


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    Trainer(Toy()).fit(folder := tmp_path_factory.mktemp("whole"))
    return folder


def assert_same(folder, whole):
    assert run.describe(folder) == run.describe(whole)
    for name in ("metrics.jsonl", "model.safetensors"):
        assert (folder / name).read_bytes() == (whole / name).read_bytes()


@pytest.mark.parametrize(("number", "raised"), [(signal.SIGTERM, SystemExit), (signal.SIGINT, KeyboardInterrupt)])
def test_a_signal_saves_its_step_and_the_run_continues_to_the_same_bits(tmp_path, whole, number, raised):
    with pytest.raises(raised):
        Trainer(Toy(signal_at=(17, number))).fit(tmp_path)
    assert run.describe(tmp_path)["step"] == len(logged(tmp_path)) == 17
    Trainer(Toy(signal_at=(1, number))).fit(tmp_path)  # it would stop at step 1 if it began again
    assert_same(tmp_path, whole)
    assert checkpoints.steps(tmp_path) == [60, 56, 49]


def test_a_signal_after_the_last_step_is_not_lost(tmp_path):
    with pytest.raises(SystemExit):
        Trainer(Toy(steps=2)).fit(tmp_path, conclude=lambda *_: os.kill(os.getpid(), signal.SIGTERM))
    assert run.describe(tmp_path)["step"] == 2


def test_without_a_progress_bar_the_step_is_logged(monkeypatch):
    monkeypatch.setattr("tpuml.core.train.trainer._NOTICE_SECONDS", 0)
    with mock.patch.object(logging.getLogger("tpuml"), "info") as info:
        Trainer(Toy(steps=2)).fit()
    info.assert_called_with("step %d of %d", 2, 2)


def flip_bytes(folder):
    for path in (folder / "checkpoints/60/state").rglob("d/*"):
        path.write_bytes(bytes(byte ^ 1 for byte in path.read_bytes()))


DAMAGE = {
    "bytes": flip_bytes,
    "no state": lambda folder: shutil.rmtree(folder / "checkpoints/60/state"),
    "summary": lambda folder: (folder / "checkpoints/60/summary.json").write_text("{"),
    "another step": lambda folder: shutil.copy(folder / "checkpoints/56/summary.json", folder / "checkpoints/60"),
    "short log": lambda folder: os.truncate(folder / "metrics.jsonl", (folder / "metrics.jsonl").stat().st_size - 5),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_checkpoint_falls_back_to_the_one_before(tmp_path, whole, damage):
    DAMAGE[damage](folder := shutil.copytree(whole, tmp_path / "run"))
    with pytest.warns(UserWarning, match="60 or its log is damaged; continuing from 56"):
        Trainer(Toy()).fit(folder)
    assert_same(folder, whole)


def test_a_run_with_no_sound_checkpoint_is_left_alone(tmp_path, whole):
    (shutil.copytree(whole, tmp_path / "run") / "metrics.jsonl").write_text("")
    with pytest.raises(InputError, match="`init_from`"):
        Trainer(Toy()).fit(tmp_path / "run")
    assert checkpoints.steps(tmp_path / "run") == [60, 56, 49]


@pytest.mark.parametrize("limit", [1500, 4000])
def test_a_full_disk_stops_the_run_and_leaves_its_last_checkpoint(tmp_path, whole, limit):
    trainer, before = Trainer(Toy(signal_at=(3, signal.SIGINT))), resource.getrlimit(resource.RLIMIT_FSIZE)
    with pytest.raises(KeyboardInterrupt):
        trainer.fit(tmp_path)
    trainer.objective.signal_at = (0, 0)
    resource.setrlimit(resource.RLIMIT_FSIZE, (limit, before[1]))
    try:
        with pytest.raises(OSError, match=r"could not be written.*free some space"):
            trainer.fit(tmp_path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
    assert 3 <= run.describe(tmp_path)["step"] < 60
    trainer.fit(tmp_path)
    assert_same(tmp_path, whole)


def test_a_profile_is_written(tmp_path):
    Trainer(Toy(steps=5, profile=True)).fit(tmp_path)
    assert list((tmp_path / "profile").rglob("*.xplane.pb"))


def test_more_steps_continue_a_run_on_other_devices(tmp_path):
    Trainer(Toy(steps=10)).fit(tmp_path)
    before = logged(tmp_path)
    Trainer(Toy(steps=15), jax.devices()[:1]).fit(tmp_path)
    assert logged(tmp_path)[:10] == before
    assert [line["step"] for line in logged(tmp_path)] == list(range(1, 16))
    assert any((tmp_path / "events").iterdir())


def test_the_best_weights_are_kept(tmp_path):
    Trainer(Toy()).fit(tmp_path)
    sizes = [line["size"] for line in logged(tmp_path) if "size" in line]
    assert min(sizes) < sizes[-1]
    assert abs(model_file.load(tmp_path).weights["kernel"]).sum() == pytest.approx(min(sizes))


def test_fitting_again_in_memory_compiles_nothing():
    trainer = Trainer(Toy(steps=5))
    first, _ = trainer.fit()
    second, _ = trainer.fit(init_from=first)
    assert len(trainer.stepper.compiled.programs) == 1
    assert not np.array_equal(first.weights["kernel"], second.weights["kernel"])


def test_runs_that_cannot_continue_are_refused(tmp_path, write):
    Trainer(Toy(steps=2)).fit(tmp_path / "run")
    with pytest.raises(InputError, match="seed = 0, not 1"):
        Trainer(Toy(seed=1)).fit(tmp_path / "run")
    with filelock.FileLock(tmp_path / "run" / ".lock"), pytest.raises(InputError, match="another process"):
        Trainer(Toy()).fit(tmp_path / "run")
    write("notes.txt", "mine")
    with pytest.raises(InputError, match="neither empty nor a run"):
        Trainer(Toy()).fit(tmp_path)


def test_a_loss_that_is_not_finite_is_never_saved(tmp_path):
    with pytest.raises(InputError, match="not finite at step 2"):
        Trainer(Toy(learning_rate=1e30, checkpoint_every=1)).fit(tmp_path)
    assert run.describe(tmp_path)["step"] == 1


def test_a_model_and_its_run_say_which_features_they_were_trained_on(tmp_path):
    objective = Toy(steps=1)
    objective.features_version = 3
    Trainer(objective).fit(tmp_path)
    assert model_file.load(tmp_path).features_version == run.describe(tmp_path)["features_version"] == 3


@dataclass(frozen=True)
class OlderNetwork:
    width: int = 8
    dropped: int = 1


@dataclass(frozen=True)
class NewerNetwork:
    width: int = 8
    added: int = 0


@dataclass(frozen=True, kw_only=True)
class WithNetwork(Training):
    network: object


def test_a_run_outlives_changes_to_the_type_of_its_settings(tmp_path):
    def fit(steps, network):
        objective = Toy()
        objective.settings = WithNetwork(steps=steps, learning_rate=0.1, network=network)
        Trainer(objective).fit(tmp_path)

    fit(1, OlderNetwork())
    for network, cause in ((NewerNetwork(added=1), "network.added = 0, not 1"), (NewerNetwork(9), "width = 8, not 9")):
        with pytest.raises(InputError, match=cause):
            fit(2, network)
    fit(2, NewerNetwork())
    assert run.describe(tmp_path)["step"] == 2
