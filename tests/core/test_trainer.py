import json
import signal
import subprocess
import sys

import filelock
import jax
import numpy as np
import pytest

from tests.contracts import check_step
from tests.core import toy
from tests.core.toy import Toy
from tpuml import InputError
from tpuml.core import model_file, run
from tpuml.core.trainer import Trainer, learning_rate


def logged(folder):
    return [json.loads(line) for line in (folder / "metrics.jsonl").read_text().splitlines()]


def test_spare_slots_weigh_nothing():
    check_step(Toy())


def test_a_killed_run_resumes_to_the_same_bits(tmp_path):
    def train(name, die_at):
        return subprocess.run([sys.executable, toy.__file__, tmp_path / name, str(die_at)], check=False).returncode

    assert train("whole", 0) == 0
    assert train("broken", 40) == -signal.SIGKILL
    assert 0 < run.describe(tmp_path / "broken")["step"] < 40
    assert train("broken", 1) == 0  # it would die at step 1 if it began again
    assert run.describe(tmp_path / "broken") == run.describe(tmp_path / "whole")
    for name in ("metrics.jsonl", "model.safetensors"):
        assert (tmp_path / "broken" / name).read_bytes() == (tmp_path / "whole" / name).read_bytes()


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
    second, _ = trainer.fit(start_from=first)
    assert len(trainer.update.programs) == 1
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


def test_the_rate_warms_up_and_decays():
    settings = Toy(steps=110, warmup=1 / 11 + 1e-9, final_rate=0.1).settings
    assert [learning_rate(settings, step) for step in (5, 10, 11, 61)] == pytest.approx([0.05, 0.1, 0.1, 0.055])
