"""Each task's whole way through the stand-in bucket, on two processes, with a kill and two outages."""

import json
import os
import shutil
import signal
import subprocess
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from experiments import tables
from experiments.data import OUT
from experiments.training import fake_bucket, processes
from experiments.training.processes import STEPS, finish, start, start_hosts
from tpuml.core.io import leases, urls

_COMMAND = fake_bucket.__name__
_RUN = "b/run"
_VERBS = {
    "rank": ("predict", ".npz", ".csv"),
    "schedule": ("solve", ".json", ".csv"),
    "place": ("solve", ".aux", ".pl"),
}


class Journey(NamedTuple):
    killed_at: int
    """The newest checkpoint in the bucket after the kill."""
    errors: list[str]
    """What each process said of the lasting outage."""
    seconds_to_error: float
    same_run: bool
    """As an unbroken one of two processes in a local folder: logs, best models and last weights."""
    same_answer: bool


def saved_step() -> int:
    summaries = (key.split("/") for key in fake_bucket.objects() if key.endswith("/summary.json"))
    return max((int(parts[3]) for parts in summaries if parts[2] == "checkpoints"), default=0)


def until_saved(pair: Sequence[subprocess.Popen[str]], step: int) -> None:
    while saved_step() < step:
        if pair[0].poll() is not None:
            raise RuntimeError(f"ended before step {step}: {pair[0].communicate()[1]}")
        time.sleep(0.002)


def _answer(task: str, folder: Path, model: object, out: Path) -> bytes:
    verb, suffix, written = _VERBS[task]
    source = min((folder / "inputs/valid").glob(f"*{suffix}"))
    alone = ["--no-refine"] * (verb == "solve")
    finish(start([task, verb, source, "--model", model, *alone, "--out", out := out.with_suffix(written)], 1, _COMMAND))
    return out.read_bytes()


def journey(task: str, folder: Path, passing_seconds: float) -> Journey:
    """The bucket must be empty."""
    _, _, shards, *flags = processes.command(task, folder)
    for process in start_hosts([task, "train", shards, *flags, "--out", folder / "local"], 1):
        finish(process)
    for key in ("b/shards/", f"{_RUN}/"):
        fake_bucket.put(key)
    for index in range(2):
        share = ["--processes", 2, "--process-id", index]
        finish(start([task, "prepare", folder / "inputs", "--out", "fake://b/shards", *share], 1, _COMMAND))
    training = [task, "train", "fake://b/shards", *flags, "--out", f"fake://{_RUN}"]

    until_saved(pair := start_hosts(training, 1, _COMMAND), 4)
    for process in pair:
        process.kill()
    for process in pair:
        finish(process, -signal.SIGKILL)
    killed_at = saved_step()

    until_saved(pair := start_hosts(training, 1, _COMMAND), killed_at + 2)
    fake_bucket.fail("all")
    began = time.monotonic()
    errors = [finish(process, 2).splitlines()[-1] for process in pair]
    seconds = time.monotonic() - began
    fake_bucket.fail()

    until_saved(pair := start_hosts(training, 1, _COMMAND), saved_step() + 2)
    fake_bucket.fail("all", passing_seconds)
    if saved_step() == STEPS:
        raise RuntimeError("the run ended before the passing outage")
    for process in pair:
        finish(process)

    fetched = fake_bucket.copied(_RUN, folder / "fetched")
    models = {"near": folder / "local", "far": f"fake://{_RUN}"}
    near, far = (_answer(task, folder, model, folder / name) for name, model in models.items())
    return Journey(
        killed_at, errors, seconds, processes.results(fetched) == processes.results(folder / "local"), near == far
    )


def main() -> None:
    passing = urls.OUTAGE_SECONDS - leases.LEASE_SECONDS
    tables.header("", "killed at step", "seconds to a lasting outage's error", "a local run's bits", "its answer")
    for task in _VERBS:
        shutil.rmtree(folder := OUT / "buckets" / task, ignore_errors=True)
        os.environ[fake_bucket.ROOT] = str(folder / "cloud")
        fake_bucket.create(folder / "cloud")
        found = journey(task, folder, passing)
        tables.row(task, found.killed_at, f"{found.seconds_to_error:.0f}", str(found.same_run), str(found.same_answer))
    print(json.dumps(found.errors, indent=2))


if __name__ == "__main__":
    main()
