"""A file or folder at any URL that fsspec opens, with failures waited out, and never taken for absence.

fsspec's `exists`, `isdir`, `walk` and `find` answer "no" or "nothing" when a request fails, and so do the path classes
built on them. Here everything rests on `info` and `ls`, which raise. Nothing relies on folders, appending or renaming.
"""

import errno
import posixpath
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypeVar

from tpuml.core.errors import InputError

T = TypeVar("T")
OUTAGE_SECONDS = 40.0
"""How long a store may fail, or be silent, before it is given up."""
_TRIES = 45
"""In that time."""
_ABSENT = (FileNotFoundError, NotADirectoryError)
_FULL_DISK = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class StoreError(OSError):
    """A store is out of reach, or refuses a request."""


@dataclass(frozen=True)
class Url:
    """What tpuml needs of `pathlib.Path`, and whole files up and down."""

    address: str
    guard: Callable[[], None] = field(default=lambda: None, compare=False, repr=False)
    """Called before each try of a change, here or further down. It raises if the change may no longer be made."""

    def __str__(self) -> str:
        return self.address

    __fspath__ = __str__

    def __truediv__(self, name: str) -> "Url":
        return replace(self, address=posixpath.join(self.address, name))

    @property
    def name(self) -> str:
        return posixpath.basename(self.address)

    def exists(self) -> bool:
        return self._info() is not None

    def is_dir(self) -> bool:
        return (found := self._info()) is not None and _is_folder(found)

    def iterdir(self) -> Iterator["Url"]:
        return (self / name for name in self._entries())

    def sizes(self) -> dict[str, int]:
        """Of the files anywhere in this folder, by their relative names."""
        found: dict[str, int] = {}
        for name, entry in self._entries().items():
            if _is_folder(entry):
                found |= {f"{name}/{inner}": size for inner, size in (self / name).sizes().items()}
            else:
                found[name] = entry["size"]
        return found

    def read_text(self) -> str:
        return self._ask(lambda store, key: store.cat_file(key)).decode()

    def write_text(self, text: str) -> None:
        with tempfile.TemporaryDirectory() as folder:
            (local := Path(folder, "text")).write_text(text, "utf-8")
            self.upload(local)

    def upload(self, local: Path) -> None:
        try:
            self._change(lambda store, key: store.put_file(str(local), key), lengthy=True)
        except FileNotFoundError:
            raise StoreError(f"{self}: cannot be written; check that its bucket exists") from None

    def download(self, local: Path) -> None:
        """The local file appears whole or not at all."""
        local.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=local.parent, ignore_cleanup_errors=True) as folder:
            draft = Path(folder, "draft")
            self._ask(lambda store, key: store.get_file(key, str(draft)), lengthy=True)
            draft.replace(local)

    def copy(self, target: "Url") -> None:
        """Within one store, and without a download if it can."""

        def inside(store: Any, key: str) -> bool:
            with suppress(NotImplementedError):
                store.cp_file(self._open()[1], key)
                return True
            return False

        if not target._change(inside, lengthy=True):
            with tempfile.TemporaryDirectory() as folder:
                self.download(local := Path(folder, "copy"))
                target.upload(local)

    def unlink(self, missing_ok: bool = False) -> None:
        with suppress(*[FileNotFoundError] * missing_ok):
            self._change(lambda store, key: store.rm_file(key))

    def _info(self) -> dict[str, Any] | None:
        with suppress(FileNotFoundError):
            return self._ask(lambda store, key: store.info(key))
        return None

    def _entries(self) -> dict[str, dict[str, Any]]:
        """By name. A store may list the folder itself too, as the marker that a console makes."""

        def inner(store: Any, key: str) -> dict[str, dict[str, Any]]:
            named = {entry["name"].strip("/"): entry for entry in store.ls(key, detail=True)}
            return {posixpath.basename(name): entry for name, entry in named.items() if name != key.strip("/")}

        with suppress(FileNotFoundError):
            return self._ask(inner)
        return {}

    def _open(self) -> tuple[Any, str]:
        """The store, and this file's key in it."""
        import fsspec

        return fsspec.core.url_to_fs(self.address)

    def _change(self, request: Callable[[Any, str], T], lengthy: bool = False) -> T:
        def guarded(store: Any, key: str) -> T:
            self.guard()
            return request(store, key)

        return self._ask(guarded, lengthy)

    def _ask(self, request: Callable[[Any, str], T], lengthy: bool = False) -> T:
        """Try until the store answers. A lengthy request may take any time, while the store answers short ones."""

        def afresh() -> T:
            store, key = self._open()
            store.invalidate_cache()  # or another process's writes would never show
            store.dircache.clear()
            return request(store, key)

        pause = OUTAGE_SECONDS / _TRIES
        give_up = None if lengthy else time.monotonic() + OUTAGE_SECONDS
        cause = "no answer"
        while give_up is None or time.monotonic() < give_up:
            attempt = _begun(afresh)
            while lengthy and not wait([attempt], 5 * pause).done:
                self._info()
            if give_up is not None and not wait([attempt], give_up - time.monotonic()).done:
                break
            if (error := attempt.exception()) is None:
                return attempt.result()
            self._raise_if_final(error)
            cause = _summary(error)
            give_up = give_up or time.monotonic() + OUTAGE_SECONDS
            time.sleep(pause)
        remedy = "check the network and your credentials, and run the command again"
        raise StoreError(f"{self}: has been out of reach for {OUTAGE_SECONDS:g} s ({cause}); {remedy}")

    def _raise_if_final(self, error: BaseException) -> None:
        """Clients have errors of their own, so all that are not known to be final count as passing."""
        if isinstance(error, InputError | StoreError):
            raise error
        if isinstance(error, _ABSENT):
            raise FileNotFoundError(errno.ENOENT, "no such file; check the path", str(self)) from None
        if isinstance(error, OSError) and error.errno in _FULL_DISK:
            raise StoreError(f"{self}: could not be copied ({error.strerror}); free some space") from None
        if isinstance(error, PermissionError | NotImplementedError) or str(error).startswith("Forbidden"):  # gcsfs
            raise StoreError(f"{self}: the store refuses this ({_summary(error)}); check your access to it") from None


def _is_folder(entry: dict[str, Any]) -> bool:
    return entry["type"] == "directory" or entry["name"].endswith("/")


def _summary(error: BaseException) -> str:
    return f"{type(error).__name__}: {' '.join(str(error).split())}"[:200].rstrip(": ")


def _begun(function: Callable[[], T]) -> Future[T]:
    """On a thread that does not keep the program alive, as an executor's would: a request may never return."""
    future: Future[T] = Future()

    def run() -> None:
        try:
            future.set_result(function())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future
