"""A run's checkpoints. Each is an Orbax tree and a summary, which is written last and holds its files' checksum."""

import hashlib
import json
import shutil
import warnings
from pathlib import Path
from typing import Any

from tpuml.core.errors import InputError, option
from tpuml.core.io import buckets, files
from tpuml.core.runtime import process
from tpuml.core.store import model_file
from tpuml.core.values import Tree

with process.root_logger_kept():
    import orbax.checkpoint as ocp

FOLDER = "checkpoints"
SUMMARY = "summary.json"
KEPT = 3


def steps(run: buckets.Location) -> list[int]:
    """Of the checkpoints that were saved to the end, newest first."""
    found = (run / FOLDER).iterdir() if (run / FOLDER).exists() else ()
    return sorted(
        (int(path.name) for path in found if path.name.isdecimal() and (path / SUMMARY).exists()), reverse=True
    )


def summary(run: buckets.Location, step: int) -> dict[str, Any]:
    path = run / FOLDER / str(step) / SUMMARY
    try:
        return json.loads(path.read_text())
    except ValueError:
        raise InputError(f"{path}: is damaged; continue the run, which falls back to the checkpoint before") from None


@process.root_logger_kept()
def save(run: Path, step: int, state: Tree) -> None:
    """Save a tree of host arrays, and drop old checkpoints."""
    folder = run.resolve() / FOLDER / str(step)
    folder.mkdir(parents=True)
    try:
        with _checkpointer() as checkpointer:
            checkpointer.save(folder / "state", state)
        content = {
            "step": step,
            "weights_sha256": model_file.fingerprint(state["weights"]),
            "sha256": _checksum(folder / "state"),
        }
        files.write_text(folder / SUMMARY, json.dumps(content))
    except (OSError, ValueError) as error:  # TensorStore reports the system's errors as the second
        shutil.rmtree(folder, ignore_errors=True)
        cause = getattr(error, "strerror", None) or str(error).split(" [")[0][:200]
        raise OSError(f"{folder}: could not be written ({cause}); free some space, and run the command again") from None
    _keep(run, steps(run)[:KEPT])


@process.root_logger_kept()
def restore(run: Path, like: Tree, logged: int) -> tuple[int, Tree]:
    """The step and state of the newest sound checkpoint that the log reaches. Later ones are dropped."""
    saved = steps(run)
    for step in saved:
        if step <= logged and _is_sound(run, step):
            if step != saved[0]:
                warnings.warn(
                    f"{run}: checkpoint {saved[0]} or its log is damaged; continuing from {step}", stacklevel=2
                )
            _keep(run, [kept for kept in saved if kept <= step])
            with _checkpointer() as checkpointer:
                return step, checkpointer.restore(run.resolve() / FOLDER / str(step) / "state", like)
    if saved:
        raise InputError(
            f"{run}: every checkpoint, or the log, is damaged; name a new run, with {option('init_from')} this one"
        )
    _keep(run, [])
    return 0, like


def _is_sound(run: Path, step: int) -> bool:
    try:
        return summary(run, step)["sha256"] == _checksum(run / FOLDER / str(step) / "state")
    except (InputError, KeyError, TypeError):
        return False


def _checkpointer() -> ocp.Checkpointer:
    """The state is replicated, so the first process saves it without the others."""
    alone = ocp.options.MultiprocessingOptions(primary_host=0, active_processes={0})
    return ocp.Checkpointer(ocp.StandardCheckpointHandler(multiprocessing_options=alone), multiprocessing_options=alone)


def _checksum(folder: Path) -> str:
    digest = hashlib.sha256()
    for name in buckets.sizes(folder):
        digest.update(name.encode() + (folder / name).read_bytes())
    return digest.hexdigest()


def _keep(run: Path, kept: list[int]) -> None:
    for path in (run / FOLDER).glob("[0-9]*"):
        if path.name not in map(str, kept):
            (path / SUMMARY).unlink(missing_ok=True)
            shutil.rmtree(path)
