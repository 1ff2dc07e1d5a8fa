"""The make targets for Cloud TPU, against a fake `gcloud`. The installers and the trainer are scripts."""

import os
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import pytest

from tpuml.cli.main import main

pytestmark = pytest.mark.skipif(not shutil.which("flock"), reason="the workers run Linux")
ROOT = Path(__file__).parents[2]
TRAINER = """#!/bin/sh
printf '%s|' "$@" >> ~/starts; echo >> ~/starts
trap 'echo saved; exit 143' TERM
echo step 1
until [ -e "$FAKE_CLOUD/end" ]; do sleep 0.05; done
mkdir -p "$FAKE_CLOUD/mine/schedule/run" && touch "$FAKE_CLOUD/mine/schedule/run/model.safetensors"
exit $(cat "$FAKE_CLOUD/end")
"""
INSTALLER = """#!/bin/sh
[ "$3" = venv ] || exit 0
mkdir -p .venv/bin && cp "$FAKE_CLOUD/trainer" .venv/bin/tpuml
for name in python pip; do ln -sf /bin/true .venv/bin/$name; done
"""


class Cloud:
    def __init__(self, folder):
        self.folder, self.clone = folder, folder / "clone"
        for name in (
            "Makefile",
            "pyproject.toml",
            *(f"experiments/{n}" for n in ("Makefile", "tpu.mk", "tpu_worker.sh")),
        ):
            (self.clone / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, self.clone / name)
        commit = "git init -q && git add . && git -c user.name=test -c user.email=test@invalid commit -qm all"
        subprocess.run(commit, shell=True, cwd=self.clone, check=True)
        gcloud = f'#!/bin/sh\nexec "{sys.executable}" -S "{Path(__file__).with_name("fake_gcloud.py")}" "$@"\n'
        for name, script in {"gcloud": gcloud, "python3": INSTALLER, "trainer": TRAINER}.items():
            (folder / name).write_text(script)
            (folder / name).chmod(0o755)

    def make(self, *words, fails=False):
        settings = {"PATH": f"{self.folder}:{os.defpath}", "FAKE_CLOUD": str(self.folder)}
        command = [shutil.which("make"), "BUCKET=made-up://mine/", "POLL_SECONDS=0", *words]
        done = subprocess.run(command, cwd=self.clone, env=settings, capture_output=True, text=True, timeout=60)
        assert bool(done.returncode) == fails, done.stdout + done.stderr
        return done.stdout + done.stderr

    def calls(self):
        """Since the last look."""
        (path := self.folder / "calls").touch()
        calls = path.read_text().split()
        path.unlink()
        return calls

    def starts(self):
        paths = [self.folder / f"workers/{index}/starts" for index in range(2)]
        for _ in range(500):
            time.sleep(0.01 * (not all(path.exists() for path in paths)))
        return [path.read_text().splitlines() for path in paths]

    def kill(self):
        for path in self.folder.glob("workers/*/tpuml-job/group"):
            with suppress(ProcessLookupError):
                os.killpg(int(path.read_text()), signal.SIGKILL)


@pytest.fixture
def cloud(tmp_path):
    (made := Cloud(tmp_path)).make("tpu-create", "tpu-install")
    made.calls()
    yield made
    made.kill()


def test_training_is_detached_and_starts_once_and_can_be_watched_and_stopped(cloud):
    (cloud.folder / "workers/1/drop the next connection").touch()
    flags = "FLAGS=--preset paper --config 'my, file.toml'"
    assert cloud.make("tpu-train", flags).count(": started") == 2
    assert cloud.make("tpu-train", flags).count(": already running") == 2
    assert "make tpu-stop" in cloud.make("tpu-train", "NAME=other", fails=True)
    paths = "made-up://mine/schedule/shards|--out|made-up://mine/schedule/run"
    assert cloud.starts() == [[f"schedule|train|{paths}|--distributed|--preset|paper|--config|my, file.toml|"]] * 2
    assert cloud.make("tpu-status").count(": running; step 1") == cloud.make("tpu-logs").count(": step 1") == 2
    assert cloud.make("tpu-stop").count(": stopped; saved") == 2
    cloud.make("tpu-wait", fails=True)


def test_the_trainer_knows_the_flags_that_it_is_started_with(cloud, capsys):
    cloud.make("tpu-train")
    with pytest.raises(SystemExit):
        main(["schedule", "train", "--help"])
    known = capsys.readouterr().out
    assert [word in known for word in cloud.starts()[0][0].split("|") if word.startswith("--")] == [True, True]


def test_a_repeated_connection_does_not_start_a_job_that_has_ended(cloud):
    (cloud.folder / "end").write_text("2")
    (cloud.folder / "workers/0/drop the next connection").touch()
    assert cloud.make("tpu-train", "tpu-fetch", fails=True).count(": failed with status 2") >= 2
    assert [*map(len, cloud.starts())] == [1, 1]
    assert "cp" not in cloud.calls()


def test_fetching_in_the_same_command_waits_for_the_end(cloud):
    with subprocess.Popen(
        f"sleep 3; echo 0 > {cloud.folder}/next; mv {cloud.folder}/next {cloud.folder}/end", shell=True
    ):
        cloud.make("tpu-train", "tpu-fetch")
    assert (cloud.clone / "out/schedule/run/model.safetensors").exists()


def test_one_command_brings_a_preempted_job_back(cloud):
    cloud.make("tpu-train")
    cloud.calls()
    assert "running" in cloud.make("tpu-resume")
    assert cloud.calls() == ["list", "ssh"]
    cloud.kill()
    (cloud.folder / "state").write_text("PREEMPTED")
    cloud.make("tpu-wait", fails=True)
    cloud.calls()
    cloud.make("tpu-resume")
    assert cloud.calls() == ["list", "delete", "create", "scp", "ssh", "ssh"]
    assert [*map(len, cloud.starts())] == [1, 1]


@pytest.mark.parametrize(
    ("before", "calls"),
    [("tpu-delete", ["list", "create", "scp", "ssh", "ssh"]), ("help", ["list", "ssh", "scp", "ssh", "ssh"])],
)
def test_resuming_also_goes_on_from_half_way(cloud, before, calls):
    cloud.make(before)
    cloud.calls()
    cloud.make("tpu-resume")
    assert cloud.calls() == calls


def test_resuming_deletes_nothing_in_doubt(cloud):
    (cloud.folder / "state").write_text("REPAIRING")
    assert "is REPAIRING" in cloud.make("tpu-resume", fails=True)
    (cloud.folder / "state").write_text("PREEMPTED")
    assert "BUCKET=gs://mine" in cloud.make("tpu-resume", "BUCKET=", fails=True)
    assert "gcloud" in cloud.make("--dry-run", "tpu-resume", "tpu-corpus", "tpu-stop")
    (cloud.folder / "offline").touch()
    cloud.make("tpu-resume", fails=True)
    assert cloud.calls() == ["list", "list"]
