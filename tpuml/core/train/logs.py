"""A run's two logs: `metrics.jsonl`, and TensorBoard events.

A bucket cannot append. There, each checkpoint adds a file of events, and a piece of the metrics named by its offset.
"""

import json
import os
import shutil
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count, islice
from pathlib import Path
from typing import Any

import numpy as np

from tpuml.core.io import files

METRICS = "metrics.jsonl"
PIECES = "metrics.pieces"


def join_pieces(folder: Path) -> None:
    """Add to the metrics what only the pieces have, and remove those."""
    pieces = sorted((folder / PIECES).glob("[0-9]*.jsonl"))
    for piece in pieces:
        with (folder / METRICS).open("ab") as metrics:
            if (known := metrics.tell() - int(piece.stem)) >= 0:
                metrics.write(piece.read_bytes()[known:])
    shutil.rmtree(folder / PIECES, ignore_errors=True)


def logged_steps(folder: Path) -> int:
    if not (folder / METRICS).exists():
        return 0
    with (folder / METRICS).open("rb") as lines:
        return sum(line.endswith(b"\n") for line in lines)


class Logs:
    """Both continue after `step`. Events are written on this thread: TensorBoardX's own would hang on a full disk."""

    def __init__(self, folder: Path, step: int) -> None:
        from tensorboardX.proto import event_pb2  # slow, and `info` does without

        self._folder = folder
        self._event = event_pb2.Event
        with self._writing():
            self._metrics = (folder / METRICS).open("a+b")
            self._metrics.seek(0)
            self._cut_at = self._metrics.truncate(sum(map(len, islice(self._metrics, step))))
            (folder / "events").mkdir(exist_ok=True)
            stem = f"events/events.out.tfevents.{int(time.time())}.{uuid.uuid4().hex[:8]}"
            self._names = (f"{stem}.{number:06}" for number in count())
            self._begin_events({"step": step + 1, "session_log": {"status": "START"}})  # TensorBoard drops later steps

    def _begin_events(self, *first: dict[str, Any]) -> None:
        from tensorboardX.record_writer import RecordWriter

        self.open_events = next(self._names)
        self._events = RecordWriter(str(self._folder.resolve() / self.open_events))
        for content in ({"file_version": "brain.Event:2"}, *first):
            self._events.write(self._event(wall_time=time.time(), **content).SerializeToString())

    def cut(self) -> None:
        """Put all that was logged since the last cut into files that will not change."""
        with self._writing():
            self._metrics.seek(self._cut_at)
            piece = self._metrics.read()
            files.write_bytes(self._folder / PIECES / f"{self._cut_at:015}.jsonl", piece)
            self._cut_at += len(piece)
            self._events.close()
            self._begin_events()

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
