"""Folders that may be in a bucket. Only this module tells `gs://` paths from local ones."""

import re
import tempfile
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import filelock
from etils import epath

from tpuml.core.errors import InputError
from tpuml.core.io import files

Location = Any
"""A `pathlib.Path`, or an `epath.Path` in a bucket."""
LOCK = ".lock"
LEASE_SECONDS = 5.0


def locate(path: files.PathLike) -> Location:
    """`pathlib` turns `gs://` into `gs:/`, so both are taken."""
    in_bucket = re.match(r"gs:/+(.*)", str(path))
    return epath.Path(f"gs://{in_bucket[1]}") if in_bucket else Path(path)


def is_remote(path: Location) -> bool:
    return not isinstance(path, Path)


def contents(folder: Location) -> list[str]:
    """The files anywhere in a folder, by their relative names."""
    root = epath.Path(folder)
    walk = root.walk() if root.is_dir() else ()
    return sorted(
        (epath.Path(parent) / name).relative_to(root).as_posix() for parent, _, names in walk for name in names
    )


def size(path: Location) -> int | None:
    """`epath.stat` would look up a local file's owner, who has no name in many containers."""
    if not path.exists():
        return None
    return path.stat().length if is_remote(path) else path.stat().st_size


def copy(source: Location, target: Location) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    epath.Path(source).copy(target, overwrite=True)


def remove_folder(folder: Location) -> None:
    epath.Path(folder).rmtree(missing_ok=True)


def read_text(path: Location) -> str:
    with fetched(path) as local:
        return files.read_text(local)


def write_text(path: Location, text: str) -> None:
    with staged(path) as local:
        files.write_text(local, text)


@contextmanager
def fetched(path: Location) -> Iterator[Path]:
    """The file itself, or a local copy of it."""
    if not is_remote(path):
        yield path
        return
    if not path.exists():
        raise InputError(f"{path}: no such file; check the path")
    with tempfile.TemporaryDirectory() as folder:
        copy(path, local := Path(folder, path.name))
        yield local


@contextmanager
def staged(path: Location) -> Iterator[Path]:
    """The path itself, or a local one whose file is uploaded if the block succeeds."""
    if not is_remote(path):
        yield path
        return
    with tempfile.TemporaryDirectory() as folder:
        yield (local := Path(folder, path.name))
        copy(local, path)


class Workspace:
    """A local folder that only this process writes to. If it stands for one in a bucket, `push` uploads its changes."""

    def __init__(self, local: Path, remote: Location | None = None) -> None:
        self.local = local
        self._remote = remote
        for name in contents(remote) if remote else ():
            if name != LOCK:
                copy(remote / name, local / name)  # type: ignore[operator]
        self._sent = self._stamps() if remote else {}

    def _stamps(self) -> dict[str, tuple[int, int]]:
        found = {name: (self.local / name).stat() for name in contents(self.local)}
        return {name: (status.st_mtime_ns, status.st_size) for name, status in found.items()}

    def push(self, last: str = "") -> None:
        """Files named `last` go up after all others, and are the first to be removed."""
        if self._remote is None:
            return
        stamps = self._stamps()
        for name in sorted(stamps, key=lambda name: Path(name).name == last):
            if self._sent.get(name) != stamps[name]:
                copy(self.local / name, self._remote / name)
        for name in sorted(self._sent.keys() - stamps, key=lambda name: Path(name).name != last):
            (self._remote / name).unlink(missing_ok=True)
        self._sent = stamps


@contextmanager
def exclusive(folder: Location, busy: str) -> Iterator[Workspace]:
    """Claim a folder, or raise the message `busy`. A claim ends with its process, however that ends."""
    folder.mkdir(parents=True, exist_ok=True)
    if is_remote(folder):
        with _leased(folder / LOCK, busy), tempfile.TemporaryDirectory() as local:
            yield Workspace(Path(local), folder)
        return
    lock = filelock.FileLock(folder / LOCK, blocking=False)
    try:
        lock.acquire()
    except filelock.Timeout:
        raise InputError(busy) from None
    try:
        yield Workspace(folder)
    finally:
        lock.release()


@contextmanager
def _leased(lease: Location, busy: str) -> Iterator[None]:
    """A bucket has no locks. The holder keeps rewriting a file, and one that stops changing is a dead process's."""

    def read() -> str | None:
        return lease.read_text() if lease.exists() else None

    def renew() -> None:
        while not released.wait(LEASE_SECONDS):
            with suppress(OSError):  # a lasting fault shows at the next checkpoint
                lease.write_text(uuid.uuid4().hex)

    if (found := read()) is not None:
        time.sleep(3 * LEASE_SECONDS)
        if read() not in (found, None):
            raise InputError(busy)
    lease.write_text(own := uuid.uuid4().hex)
    time.sleep(LEASE_SECONDS / 5)
    if read() != own:  # two began at once, and the other wrote last
        raise InputError(busy)
    released = threading.Event()
    renewer = threading.Thread(target=renew, daemon=True)
    renewer.start()
    try:
        yield
    finally:
        released.set()
        renewer.join()
        lease.unlink(missing_ok=True)
