"""Real training processes that are killed, or spread over loopback hosts. Run it for `kills` or `hosts`."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from experiments import tables
from experiments.data import OUT
from tpuml import placement, ranking, scheduling
from tpuml.cli.info import describe

STEPS = 30
_FLAGS = {
    "schedule": "--graphs 3 --samples 8 --network.layers 1 --network.width 16",
    "place": "--episodes 3 --pairs 1 --network.grid 24 --network.context 16 --network.layers 1 --network.width 8",
    "finetune": "--rollouts 1000 --buffer 4 --round 3 --updates 5 --episodes 3",
    "rank": "--preset paper --configs 14 --chunk 64 --shuffles 1 --network.width 16 --network.blocks 1",
    "tile": "--preset paper --chunk 64 --network.width 16 --network.blocks 1",
}
MODELS = tuple(_FLAGS)


def command(model: str, folder: Path) -> list[str]:
    """Makes small data in the folder, and returns the arguments that train on it, less `--out`."""
    package, family, size, suffix = {
        "schedule": (scheduling, "staged", 25, ".json"),
        "rank": (ranking, "layout", 12, ".npz"),
        "tile": (ranking, "tile", 12, ".npz"),
    }.get(model, (placement, "floorplan", 14, ".aux"))
    for index, made in enumerate(package.generate(family, size, count=5)):
        package.write(made, path := folder / "inputs" / ("valid" if index > 2 else "train") / f"{made.name}{suffix}")
    rhythm = f"--steps {STEPS} --checkpoint-every 2 --validate-every 20 {_FLAGS[model]}".split()
    if model == "finetune":
        return ["place", "finetune", str(path), *rhythm]
    shards = package.prepare([folder / "inputs"], folder / "shards")
    return [{"tile": "rank"}.get(model, model), "train", str(shards), *rhythm]


def start(
    arguments: Sequence[object], devices: int, module: str = "tpuml", platform: str = "cpu"
) -> subprocess.Popen[str]:
    return subprocess.Popen(
        [sys.executable, "-m", module, *map(str, arguments)],
        env={**os.environ, "JAX_PLATFORMS": platform, "JAX_NUM_CPU_DEVICES": str(devices)},
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
    )


def start_hosts(arguments: Sequence[object], devices: int, module: str = "tpuml") -> list[subprocess.Popen[str]]:
    """Two processes that meet on the loopback interface."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    return [
        start([*arguments, "--coordinator", address, "--processes", 2, "--process-id", i], devices, module)
        for i in range(2)
    ]


def finish(process: subprocess.Popen[str], status: int = 0) -> str:
    try:
        errors = process.communicate(timeout=240)[1]
    finally:
        process.kill()
    if process.returncode != status:
        raise RuntimeError(f"exited with {process.returncode}, not {status}: {errors}")
    return errors


def logs(run: Path) -> dict[str, bytes]:
    """With the circuit token's, if there is one."""
    return {str(path.relative_to(run)): path.read_bytes() for path in run.glob("**/metrics.jsonl")}


def results(run: Path) -> dict[str, bytes]:
    """All that must not depend on interruptions: the logs, the best models and the last weights."""
    best = {
        str(path.relative_to(run)): path.read_bytes()
        for path in (*run.glob("**/model.safetensors"), *run.glob("best.*"))
    }
    return logs(run) | best | {"last": describe(run)["weights_sha256"].encode()}


def losses(run: Path) -> list[float]:
    return [json.loads(line)["loss"] for _, text in sorted(logs(run).items()) for line in text.splitlines()]


def logged_steps(run: Path) -> int:
    return sum(
        path.read_bytes().count(b"\n") for path in (run / "metrics.jsonl", run / "token/metrics.jsonl") if path.exists()
    )


def signal_at(process: subprocess.Popen[str], run: Path, steps: int, number: int, delay: float = 0) -> None:
    """Send a signal a moment after the run has logged so many steps."""
    while process.poll() is None and logged_steps(run) < steps:
        time.sleep(0.002)
    time.sleep(delay)
    process.send_signal(number)


def kill_at_random(arguments: Sequence[str], run: Path, steps: int, devices: int, random: np.random.Generator) -> bool:
    """Whether a checkpoint was being written."""
    process = start([*arguments, "--out", run], devices)
    signal_at(process, run, random.integers(1, steps - 5), signal.SIGKILL, random.uniform(0, 0.03))
    finish(process, -signal.SIGKILL)
    return any(not (path / "summary.json").exists() for path in run.glob("**/checkpoints/*"))


def kills(times: int = 20) -> None:
    tables.header("", "kills", "during a save", "with the unbroken run's bits")
    for model in ("rank", "schedule", "place"):
        shutil.rmtree(folder := OUT / "kills" / model, ignore_errors=True)
        arguments = command(model, folder)
        random = np.random.default_rng(0)
        saving = 0
        equal = 0
        finish(start([*arguments, "--out", whole := folder / "whole"], 1))
        for index in range(times):
            saving += kill_at_random(arguments, run := folder / str(index), logged_steps(whole), 1, random)
            finish(start([*arguments, "--out", run], 1))
            equal += results(run) == results(whole)
        tables.row(model, times, saving, equal)


def hosts() -> None:
    tables.header("largest difference from one device's losses", "two processes of two devices", "resumed on one")
    for model in MODELS:
        shutil.rmtree(folder := OUT / "hosts" / model, ignore_errors=True)
        arguments = command(model, folder)
        one, two, resumed = (folder / name for name in ("one", "two", "resumed"))
        finish(start([*arguments, "--out", one], 1))
        for process in start_hosts([*arguments, "--out", two], 2):
            finish(process)
        pair = start_hosts([*arguments, "--out", resumed], 2)
        signal_at(pair[1], resumed, logged_steps(one) - STEPS // 2, signal.SIGTERM)
        for process in pair:
            finish(process, 128 + signal.SIGTERM)
        finish(start([*arguments, "--out", resumed], 1))
        tables.row(model, *(f"{abs(np.subtract(losses(run), losses(one))).max():.0e}" for run in (two, resumed)))


if __name__ == "__main__":
    {"kills": kills, "hosts": hosts}[sys.argv[1]]()
