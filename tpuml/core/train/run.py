"""A run's folder: its settings, checkpoints, logs and best model. Only the first process opens it."""

import json
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from dataclasses import MISSING, asdict, fields, is_dataclass
from pathlib import Path
from typing import Any

import numpy as np

from tpuml.core.errors import InputError
from tpuml.core.io import buckets, files
from tpuml.core.store import headers, model_file
from tpuml.core.store.model_file import Model
from tpuml.core.train import checkpoints, logs
from tpuml.core.train.objective import Objective
from tpuml.core.values import Tree

FORMAT_VERSION = 1
SETTINGS = "settings.json"


class Run:
    """An open run. `step` and `state` are those of its newest sound checkpoint, and its logs end there too.

    After a fault, `save` and `log` do nothing, and `end` raises it. So the other processes can be stopped in step.
    """

    def __init__(self, space: buckets.Workspace, fresh: Tree, resources: ExitStack) -> None:
        self.folder = space.local
        self.failure: Exception | None = None
        self._space = space
        logs.join_pieces(self.folder)
        self.step, self.state = checkpoints.restore(self.folder, fresh, logs.logged_steps(self.folder))
        self._logs = resources.enter_context(closing(logs.Logs(self.folder, self.step)))
        self._saver = resources.enter_context(ThreadPoolExecutor(1))
        self._saving: Future[None] | None = None
        space.push(checkpoints.SUMMARY, without=[self._logs.open_events])

    def save(self, step: int, state: Tree, model: Model) -> None:
        """Start saving a checkpoint and the best model in the background. The arrays must not change afterwards."""
        self._wait()
        with self._failure_noted():
            if not self.failure:
                if self._space.remote:
                    self._logs.cut()
                self._saving = self._saver.submit(self._save, step, state, model)

    def _save(self, step: int, state: Tree, model: Model) -> None:
        self._logs.sync()
        checkpoints.save(self.folder, step, state)
        model_file.save(model, self.folder / model_file.NAME_IN_RUN)
        self._space.push(checkpoints.SUMMARY, without=[logs.METRICS, self._logs.open_events])

    def end(self, model: Model, conclude: Callable[[Path], None]) -> None:
        """Leave whole logs, the model, and what `conclude` writes in the folder."""
        self._wait()
        if self.failure:
            raise self.failure
        logs.join_pieces(self.folder)
        # The last process may have died between the last checkpoint and its model.
        model_file.save(model, self.folder / model_file.NAME_IN_RUN)
        conclude(self.folder)
        self._space.push(checkpoints.SUMMARY, without=[self._logs.open_events])

    def log(self, step: int, metrics: dict[str, float], pictures: dict[str, np.ndarray]) -> None:
        if self._saving and self._saving.done():
            self._wait()
        with self._failure_noted():
            if not self.failure:
                self._logs.write(step, metrics, pictures)

    def _wait(self) -> None:
        """Until the last save is done."""
        saving = self._saving
        self._saving = None
        with self._failure_noted():
            if saving:
                saving.result()

    @contextmanager
    def _failure_noted(self) -> Iterator[None]:
        try:
            yield
        except (OSError, InputError) as error:
            self.failure = error


@contextmanager
def open_run(folder: files.PathLike, objective: Objective, fresh: Tree, parts: tuple[str, ...] = ()) -> Iterator[Run]:
    """Start or continue a run. `fresh` is the state before step 1; `parts` names sub-runs that may be in the folder."""
    folder = buckets.locate(folder)
    check_folder(folder, objective, parts)
    with ExitStack() as resources:
        busy = f"{folder}: another process is training this run; wait for it or stop it"
        space = resources.enter_context(buckets.exclusive(folder, busy))
        space.pull((logs.METRICS, logs.PIECES, checkpoints.FOLDER))
        content = {
            "task": objective.task,
            "data": objective.data,
            "features_version": objective.features_version,
            "settings": asdict(objective.settings),
            "versions": headers.versions(),
        }
        files.write_text(space.local / SETTINGS, headers.dump("run", FORMAT_VERSION, content, indent=2))
        space.push()  # before all else, or the folder would not be known as a run
        yield Run(space, fresh, resources)


def check_folder(folder: buckets.Location, objective: Objective, parts: tuple[str, ...] = ()) -> None:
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
        raise InputError(f"{folder}: was trained on other data, or from another model; repeat those, or name a new run")
    headers.check_features(folder, header["features_version"], objective.features_version)
    for name, before, now in _changes(header["settings"], objective.settings):
        if name not in objective.may_change:
            raise InputError(f"{folder}: was started with {name} = {before}, not {now}; repeat it or name a new run")


def features_version(folder: files.PathLike, task: str) -> int | None:
    """With which a run was started; None for a new one."""
    return _started(folder, task).get("features_version")


def data(folder: files.PathLike, task: str) -> str | None:
    """The fingerprint of what a run was started on; None for a new one."""
    return _started(folder, task).get("data")


def settings(folder: files.PathLike, task: str) -> Mapping[str, Any]:
    """With which a run was started; empty for a new one."""
    return _started(folder, task).get("settings", {})


def _started(folder: files.PathLike, task: str) -> Mapping[str, Any]:
    folder = buckets.locate(folder)
    return _header(folder, task) if folder.is_dir() and (folder / SETTINGS).exists() else {}


def _changes(stored: Mapping[str, Any], present: Any, prefix: str = "") -> Iterator[tuple[str, Any, Any]]:
    """The name, stored value and present value of each setting that differs.

    A setting that is newer than the run counts as stored at its default, which must do what earlier releases did.
    """
    for field in fields(present):
        now = getattr(present, field.name)
        before = stored.get(field.name, field.default)
        if is_dataclass(now):
            yield from _changes(before if isinstance(before, Mapping) else {}, now, f"{prefix}{field.name}.")
        elif before is not MISSING and json.loads(json.dumps(before)) != json.loads(json.dumps(now)):
            yield prefix + field.name, before, now


def describe(folder: buckets.Location) -> dict[str, Any]:
    """A run's settings, and the step and fingerprint of its newest checkpoint."""
    steps = checkpoints.steps(folder)
    newest = checkpoints.summary(folder, steps[0]) if steps else {"step": 0, "weights_sha256": None}
    return {**_header(folder), "step": newest["step"], "weights_sha256": newest["weights_sha256"]}


def _header(folder: buckets.Location, task: str | None = None) -> dict[str, Any]:
    return headers.load(buckets.read_text(folder / SETTINGS), folder / SETTINGS, "run", FORMAT_VERSION, task)
