"""A run's folder: its settings, checkpoints, logs and best model. Only the first process opens it."""

import json
import os
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import asdict
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from tpuml.core import checkpoints, describing, files, model_file, storage, stored
from tpuml.core.errors import InputError
from tpuml.core.model_file import Model
from tpuml.core.objective import Objective, Tree

FORMAT_VERSION = 1
SETTINGS = "settings.json"
METRICS = "metrics.jsonl"


class Run:
    """An open run. `step` and `state` are those of its newest sound checkpoint, and its logs end there too."""

    def __init__(self, space: storage.Workspace, fresh: Tree, resources: ExitStack) -> None:
        from tensorboardX import SummaryWriter  # slow, and `info` does without

        self.folder, self._space = space.local, space
        self._metrics = resources.enter_context((self.folder / METRICS).open("a+b", buffering=0))
        with (self.folder / METRICS).open("rb") as lines:
            self.step, self.state = checkpoints.restore(self.folder, fresh, sum(x.endswith(b"\n") for x in lines))
            lines.seek(0)
            self._metrics.truncate(sum(map(len, islice(lines, self.step))))
        self._board = resources.enter_context(SummaryWriter(str(self.folder / "events"), purge_step=self.step + 1))
        self._saver = resources.enter_context(ThreadPoolExecutor(1))
        self._saving: Future[None] | None = None
        space.push(checkpoints.SUMMARY)

    def save(self, step: int, state: Tree, model: Model) -> None:
        """Start saving a checkpoint and the best model in the background. The arrays must not change afterwards."""
        self.wait()
        self._saving = self._saver.submit(self._save, step, state, model)

    def _save(self, step: int, state: Tree, model: Model) -> None:
        os.fsync(self._metrics.fileno())
        checkpoints.save(self.folder, step, state)
        self.keep(model)

    def keep(self, model: Model) -> None:
        model_file.save(model, self.folder / model_file.NAME_IN_RUN)
        self._board.flush()
        self._space.push(checkpoints.SUMMARY)

    def wait(self) -> None:
        """Until the last save is done. Its error, if any, is raised here."""
        saving, self._saving = self._saving, None
        if saving:
            saving.result()

    def log(self, step: int, metrics: dict[str, float], pictures: dict[str, np.ndarray]) -> None:
        if self._saving and self._saving.done():
            self.wait()
        line = json.dumps({"step": step, **metrics}).encode() + b"\n"
        try:
            while line:
                line = line[self._metrics.write(line) :]
        except OSError as error:
            remedy = "free some space, and run the command again"
            raise OSError(f"{self.folder / METRICS}: could not be written ({error.strerror}); {remedy}") from None
        for name, value in metrics.items():
            self._board.add_scalar(name, value, step)
        for name, picture in pictures.items():
            self._board.add_image(name, picture, step, dataformats="HWC")


@contextmanager
def open_run(folder: files.PathLike, objective: Objective, fresh: Tree, parts: tuple[str, ...] = ()) -> Iterator[Run]:
    """Start or continue a run. `fresh` is the state before step 1; `parts` names sub-runs that may be in the folder."""
    folder = storage.locate(folder)
    check_folder(folder, objective, parts)
    with ExitStack() as resources:
        busy = f"{folder}: another process is training this run; wait for it or stop it"
        space = resources.enter_context(storage.exclusive(folder, busy))
        content = {
            "task": objective.task,
            "data": objective.data,
            "settings": asdict(objective.settings),
            "versions": describing.versions(),
        }
        files.write_text(space.local / SETTINGS, stored.dump_header("run", FORMAT_VERSION, content, indent=2))
        yield Run(space, fresh, resources)


def check_folder(folder: storage.Location, objective: Objective, parts: tuple[str, ...] = ()) -> None:
    """Refuse a folder that holds anything but a run of this objective."""
    if not folder.exists():
        return
    if not folder.is_dir():
        raise InputError(f"{folder}: is a file; name a folder for the run")
    if not (folder / SETTINGS).exists():
        if any(path.name not in parts and not path.name.startswith(".") for path in folder.iterdir()):
            raise InputError(f"{folder}: is neither empty nor a run; name a new folder")
        return
    header = _header(folder, objective.task)
    if header["data"] != objective.data:
        raise InputError(f"{folder}: was trained on other data; name a new folder, and start from this run's weights")
    for name, value in json.loads(json.dumps(asdict(objective.settings))).items():
        before = header["settings"].get(name, value)
        if name not in objective.may_change and before != value:
            raise InputError(f"{folder}: was started with {name} = {before}, not {value}; repeat it or name a new run")


def describe(folder: storage.Location) -> dict[str, Any]:
    """A run's settings, and the step and fingerprint of its newest checkpoint."""
    steps = checkpoints.steps(folder)
    newest = checkpoints.summary(folder, steps[0]) if steps else {"step": 0, "weights_sha256": None}
    return {**_header(folder), "step": newest["step"], "weights_sha256": newest["weights_sha256"]}


def _header(folder: Path, task: str | None = None) -> dict[str, Any]:
    return stored.load_header(storage.read_text(folder / SETTINGS), folder / SETTINGS, "run", FORMAT_VERSION, task)
