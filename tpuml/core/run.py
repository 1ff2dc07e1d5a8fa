"""A run's folder: its settings, checkpoints and logs."""

import json
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import asdict
from itertools import islice
from pathlib import Path
from typing import Any

import filelock
import numpy as np
import orbax.checkpoint as ocp
from etils import epath
from tensorboardX import SummaryWriter

from tpuml.core import describing, files, model_file, stored
from tpuml.core.errors import InputError
from tpuml.core.objective import Objective, Tree

FORMAT_VERSION = 1
SETTINGS = "settings.json"
METRICS = "metrics.jsonl"
_LOCK = ".lock"
_CHECKPOINTS_KEPT = 3


class Run:
    """An open run. `step` is that of its newest checkpoint, and its logs end there too."""

    def __init__(self, folder: Path, resources: ExitStack) -> None:
        self.folder = folder
        options = ocp.CheckpointManagerOptions(max_to_keep=_CHECKPOINTS_KEPT, cleanup_tmp_directories=True)
        self._checkpoints = resources.enter_context(
            ocp.CheckpointManager(folder.resolve() / "checkpoints", options=options)
        )
        self.step: int = self._checkpoints.latest_step() or 0
        self._metrics = resources.enter_context((folder / METRICS).open("a+b"))
        self._metrics.seek(0)
        self._metrics.truncate(sum(map(len, islice(self._metrics, self.step))))
        self._board = resources.enter_context(SummaryWriter(str(folder / "events"), purge_step=self.step + 1))

    def restore(self, like: Tree) -> Tree:
        """The newest checkpoint, with the types and devices of `like`."""
        return self._checkpoints.restore(self.step, args=ocp.args.Composite(state=ocp.args.StandardRestore(like))).state

    def save(self, step: int, state: Tree, weights: Tree) -> None:
        """Start saving a checkpoint in the background."""
        self._metrics.flush()
        summary = {"step": step, "weights_sha256": model_file.fingerprint(weights)}
        parts = ocp.args.Composite(state=ocp.args.StandardSave(state), summary=ocp.args.JsonSave(summary))
        self._checkpoints.save(step, args=parts, force=True)

    def log(self, step: int, metrics: dict[str, float], pictures: dict[str, np.ndarray]) -> None:
        self._metrics.write(json.dumps({"step": step, **metrics}).encode() + b"\n")
        for name, value in metrics.items():
            self._board.add_scalar(name, value, step)
        for name, picture in pictures.items():
            self._board.add_image(name, picture, step, dataformats="HWC")


@contextmanager
def open_run(folder: files.PathLike, objective: Objective, parts: tuple[str, ...] = ()) -> Iterator[Run]:
    """Start or continue a run. `parts` names sub-runs that may already be in a new run's folder."""
    folder = Path(folder)
    check_folder(folder, objective, parts)
    folder.mkdir(parents=True, exist_ok=True)
    with ExitStack() as resources:
        try:
            resources.enter_context(filelock.FileLock(folder / _LOCK, blocking=False))
        except filelock.Timeout:
            raise InputError(f"{folder}: another process is training this run; wait for it or stop it") from None
        content = {
            "task": objective.task,
            "data": objective.data,
            "settings": asdict(objective.settings),
            "versions": describing.versions(),
        }
        files.write_text(folder / SETTINGS, stored.dump_header("run", FORMAT_VERSION, content, indent=2))
        yield Run(folder, resources)


def check_folder(folder: Path, objective: Objective, parts: tuple[str, ...] = ()) -> None:
    """Refuse a folder that holds anything but a run of this objective."""
    if folder.is_file():
        raise InputError(f"{folder}: is a file; name a folder for the run")
    if not (folder / SETTINGS).exists():
        if any(path.name not in parts for path in folder.glob("[!.]*")):
            raise InputError(f"{folder}: is neither empty nor a run; name a new folder")
        return
    header = _header(folder, objective.task)
    if header["data"] != objective.data:
        raise InputError(f"{folder}: was trained on other data; name a new folder, and start from this run's weights")
    for name, value in json.loads(json.dumps(asdict(objective.settings))).items():
        before = header["settings"].get(name, value)
        if name not in objective.may_change and before != value:
            raise InputError(f"{folder}: was started with {name} = {before}, not {value}; repeat it or name a new run")


def describe(folder: Path) -> dict[str, Any]:
    """A run's settings, and the step and fingerprint of its newest checkpoint."""
    checkpoints = folder.resolve() / "checkpoints"
    steps = ocp.utils.checkpoint_steps(checkpoints) if checkpoints.exists() else []
    summary = {"step": 0, "weights_sha256": None}
    if steps:
        summary = ocp.JsonCheckpointHandler().restore(epath.Path(checkpoints) / str(max(steps)) / "summary")
    return {**_header(folder), **summary}


def _header(folder: Path, task: str | None = None) -> dict[str, Any]:
    return stored.load_header(files.read_text(folder / SETTINGS), folder / SETTINGS, "run", FORMAT_VERSION, task)
