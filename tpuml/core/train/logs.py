"""A run's two logs: `metrics.jsonl`, and TensorBoard events."""

import json
import os
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path

import numpy as np

METRICS = "metrics.jsonl"


def logged_steps(folder: Path) -> int:
    if not (folder / METRICS).exists():
        return 0
    with (folder / METRICS).open("rb") as lines:
        return sum(line.endswith(b"\n") for line in lines)


class Logs:
    """Both continue after `step`. Events are written on this thread: TensorBoardX's own would hang on a full disk."""

    def __init__(self, folder: Path, step: int) -> None:
        from tensorboardX.proto import event_pb2  # slow, and `info` does without
        from tensorboardX.record_writer import RecordWriter

        self._folder = folder
        self._event = event_pb2.Event
        with self._writing():
            self._metrics = (folder / METRICS).open("a+b")
            self._metrics.seek(0)
            self._metrics.truncate(sum(map(len, islice(self._metrics, step))))
            (folder / "events").mkdir(exist_ok=True)
            name = f"events.out.tfevents.{int(time.time())}.{uuid.uuid4().hex[:8]}"
            self._events = RecordWriter(str(folder.resolve() / "events" / name))
            restart = {"step": step + 1, "session_log": {"status": "START"}}  # TensorBoard then drops later steps
            for content in ({"file_version": "brain.Event:2"}, restart):
                self._events.write(self._event(wall_time=time.time(), **content).SerializeToString())

    def write(self, step: int, metrics: dict[str, float], pictures: dict[str, np.ndarray]) -> None:
        from tensorboardX.summary import image

        values = [{"tag": name, "simple_value": value} for name, value in metrics.items()]
        values += [image(name, picture, dataformats="HWC").value[0] for name, picture in pictures.items()]
        with self._writing():
            self._metrics.write(json.dumps({"step": step, **metrics}).encode() + b"\n")
            self._metrics.flush()
            self._events.write(
                self._event(wall_time=time.time(), step=step, summary={"value": values}).SerializeToString()
            )

    def sync(self) -> None:
        """So that no checkpoint is ahead of the log after a loss of power."""
        with self._writing():
            os.fsync(self._metrics.fileno())
            self._events.flush()

    def close(self) -> None:
        for file in (self._metrics, self._events):
            with suppress(OSError):  # `write` has raised it already
                file.close()

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            remedy = "free some space, and run the command again"
            raise OSError(f"{self._folder}: its logs could not be written ({error.strerror}); {remedy}") from None
