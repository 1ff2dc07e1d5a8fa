"""Folders that may be in a bucket, or at any other URL. Here they are told from local ones."""

import os
import re
import shutil
import tempfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

import filelock

from tpuml.core.errors import InputError
from tpuml.core.io import files, leases
from tpuml.core.io.urls import Url

Location = Path | Url
LOCK = ".lock"


def locate(path: files.PathLike) -> Location:
    """A local path, also for `file://`, or else a URL. No request is made."""
    if (address := files.url(path)) is None:
        return Path(path)
    import fsspec

    if address.startswith(("file:", "local:")):
        return Path(fsspec.core.strip_protocol(os.fspath(path)))
    for scheme in address.partition("://")[0].split("::"):
        try:
            fsspec.get_filesystem_class(scheme)
        except ValueError:
            raise InputError(f"{address}: fsspec knows no scheme {scheme}://; check the URL") from None
        except ImportError as error:
            raise InputError(f"{address}: needs a package that is missing ({error}); install it") from None
    return Url(re.sub(r"(?<=[^/:])/+$", "", address))


def sizes(folder: Location) -> dict[str, int]:
    """Of the files anywhere in a folder, by their relative names, sorted."""
    if isinstance(folder, Url):
        return dict(sorted(folder.sizes().items()))
    found = {}
    for parent, _, names in os.walk(folder):
        for path in (Path(parent, name) for name in names):
            with suppress(FileNotFoundError):  # another machine may be moving it
                found[path.relative_to(folder).as_posix()] = path.stat().st_size
    return dict(sorted(found.items()))


def remove_folder(folder: Location, first: str = "") -> None:
    """Files named `first` go before all others."""
    for name in sorted(sizes(folder), key=lambda name: Path(name).name != first):
        (folder / name).unlink(missing_ok=True)
    if isinstance(folder, Path):
        shutil.rmtree(folder, ignore_errors=True)


def take_over(source: Location, target: Location) -> None:
    """Give the target a file's content in one step. A local source is gone afterwards."""
    if isinstance(source, Url) and isinstance(target, Url):
        source.copy(target)
        return
    Path(target).parent.mkdir(parents=True, exist_ok=True)
    files.copy_permissions(Path(target), Path(source))
    Path(source).replace(target)


def read_text(path: Location) -> str:
    with fetched(path) as local:
        return files.read_text(local)


def write_text(path: Location, text: str) -> None:
    if isinstance(path, Url):
        path.write_text(text)
    else:
        files.write_text(path, text)


@contextmanager
def fetched(path: Location) -> Iterator[Path]:
    """The file itself, or a local copy of it."""
    if isinstance(path, Path):
        yield path
        return
    with tempfile.TemporaryDirectory() as folder:
        try:
            path.download(local := Path(folder, path.name))
        except FileNotFoundError:
            raise InputError(f"{path}: no such file; check the path") from None
        try:
            yield local
        except InputError as error:
            raise InputError(str(error).replace(str(local), str(path))) from None


class Workspace:
    """A local folder that only this process writes to. If it stands for one in a bucket, `push` uploads its changes."""

    def __init__(self, local: Path, remote: Url | None = None) -> None:
        self.local = local
        self.remote = remote
        self._sent: dict[str, tuple[int, int]] = {}

    def pull(self, tops: Collection[str]) -> None:
        """Fetch these files and folders of the bucket's. Any others there are left alone."""
        if self.remote is None:
            return
        for top in self.remote.iterdir():
            if top.name in tops:
                for name in [f"{top.name}/{inner}" for inner in top.sizes()] if top.is_dir() else [top.name]:
                    (self.remote / name).download(self.local / name)
                    self._sent[name] = self._stamp(name)

    def push(self, last: str = "", without: Collection[str] = ()) -> None:
        """Files named `last` go up after all others, and are the first to be removed. Those in `without` stay as is."""
        if self.remote is None:
            return
        names = sizes(self.local).keys()
        for name in sorted(names - set(without), key=lambda name: (Path(name).name == last, name)):
            if self._sent.get(name) != (stamp := self._stamp(name)):
                (self.remote / name).upload(self.local / name)
                self._sent[name] = stamp
        for name in sorted(self._sent.keys() - names, key=lambda name: (Path(name).name != last, name)):
            (self.remote / name).unlink(missing_ok=True)
            del self._sent[name]

    def _stamp(self, name: str) -> tuple[int, int]:
        status = (self.local / name).stat()
        return status.st_mtime_ns, status.st_size


@contextmanager
def workspace(folder: Location) -> Iterator[Workspace]:
    """The folder itself, or an empty one that stands for it."""
    if isinstance(folder, Path):
        folder.mkdir(parents=True, exist_ok=True)
        yield Workspace(folder)
        return
    with tempfile.TemporaryDirectory() as local:
        yield Workspace(Path(local), folder)


@contextmanager
def exclusive(folder: Location, busy: str) -> Iterator[Workspace]:
    """Claim a folder, or raise the message `busy`. A claim ends with its process, however that ends."""
    if isinstance(folder, Url):
        with leases.held(folder / LOCK, busy) as guard, workspace(replace(folder, guard=guard)) as space:
            yield space
        return
    with workspace(folder) as space:
        lock = filelock.FileLock(folder / LOCK, blocking=False)
        try:
            lock.acquire()
        except filelock.Timeout:
            raise InputError(busy) from None
        try:
            yield space
        finally:
            lock.release()
