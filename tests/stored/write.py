"""Writes fixtures of the current stored formats, in a folder named for the newest. Released ones never change."""

import shutil
import tempfile
from pathlib import Path

from experiments.training import processes
from tpuml.cli.main import main
from tpuml.core.store import model_file, shards
from tpuml.core.train import run

if __name__ == "__main__":
    for task in ("rank", "schedule", "place"):
        folder = (
            Path(__file__).parent / f"version-{max(own.FORMAT_VERSION for own in (model_file, run, shards))}" / task
        )
        with tempfile.TemporaryDirectory() as work:
            assert main([*processes.command(task, Path(work)), "--steps", "2", "--out", f"{work}/run"]) == 0
            shutil.copytree(work, folder, ignore=shutil.ignore_patterns("inputs", "events", ".lock"))
