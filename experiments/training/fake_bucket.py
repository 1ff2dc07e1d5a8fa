"""A store under the scheme `fake://` that has a bucket's ways, as gcsfs shows them. Several processes can share it.

Keys are flat, and objects appear whole. There are no folders, no appending and no renaming. A listing is cached until
this process writes below it. Failures are no `OSError`s. Run as a module, this is the `tpuml` command with that scheme.
"""

import io
import os
import sys
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, ClassVar
from urllib.parse import quote, unquote

import fsspec

BUCKET = "b"
"""The only one that exists."""
ROOT = "FAKE_BUCKET_ROOT"
"""The environment variable that names the folder behind it."""


class HttpError(Exception):
    pass


def _root() -> Path:
    return Path(os.environ[ROOT])


def _file(key: str) -> Path:
    return _root() / "objects" / quote(key, safe="")


def create(root: Path) -> None:
    (root / "objects").mkdir(parents=True)
    FakeBucket.listings.clear()


def objects() -> list[str]:
    return sorted(unquote(path.name) for path in (_root() / "objects").iterdir())


def put(key: str, content: bytes = b"") -> None:
    """As someone else would, unseen by this process's cache. A key that ends in `/` is a console's folder."""
    (draft := _root() / uuid.uuid4().hex).write_bytes(content)
    draft.replace(_file(key))


def get(key: str) -> bytes:
    """What is really there; nothing for a missing key."""
    with suppress(FileNotFoundError):
        return _file(key).read_bytes()
    return b""


def copied(prefix: str, folder: Path) -> Path:
    """What a recursive copy of a folder gives."""
    for key in objects():
        if key.startswith(f"{prefix}/") and not key.endswith("/"):
            (path := folder / key.removeprefix(f"{prefix}/")).parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(get(key))
    return folder


def uploads() -> list[tuple[str, int]]:
    """Each key and size, in order."""
    lines = (_root() / "uploads").read_text().splitlines()
    return [(key, int(size)) for key, _, size in (line.rpartition(" ") for line in lines)]


def fail(how: str = "", seconds: float = 1e9) -> None:
    """From now on, for all processes. `how` names the requests that fail: list, read, write, delete, or `all`.

    With `hang` they get no answer, with `forbidden` they are refused, and with `unanswered` they take effect and fail.
    """
    (draft := _root() / uuid.uuid4().hex).write_text(f"{time.time() + seconds} {how}")
    draft.replace(_root() / "fault")


def is_waited_for() -> bool:
    """Whether a request has hung."""
    return (_root() / "waited for").exists()


def _fault(kind: str) -> list[str]:
    with suppress(FileNotFoundError):
        until, *words = (_root() / "fault").read_text().split()
        if time.time() < float(until) and {kind, "all"} & {*words}:
            return words
    return []


@contextmanager
def _request(kind: str, key: str) -> Iterator[None]:
    fault = _fault(kind)
    while "hang" in _fault(kind):
        (_root() / "waited for").touch()
        time.sleep(0.01)
    if "forbidden" in fault:
        raise OSError(f"Forbidden: {key}\nThe caller has no access.")
    if fault and "unanswered" not in fault:
        raise HttpError("Service Unavailable, 503")
    if key.partition("/")[0] != BUCKET:
        raise FileNotFoundError(key)
    yield
    if fault:
        raise HttpError("Gateway Timeout, 504")


class FakeBucket(fsspec.AbstractFileSystem):
    """`info`, `exists`, `walk` and the transfers are fsspec's own."""

    protocol = "fake"
    listings: ClassVar[dict[str, list[dict[str, Any]]]] = {}
    """Shared by all threads."""

    def invalidate_cache(self, path: str | None = None) -> None:
        for folder in list(self.listings):
            if path is None or path.startswith(folder):
                self.listings.pop(folder, None)

    def ls(self, path: str, detail: bool = True, **_: Any) -> list[Any]:
        path = self._strip_protocol(path)
        siblings = self.listings.get(self._parent(path)) if path else None
        if siblings and all(entry["name"] != path for entry in siblings):
            raise FileNotFoundError(path)
        entries = self.listings.get(path) or self._listed(path)
        self.listings[path] = entries
        return entries if detail else [entry["name"] for entry in entries]

    def _listed(self, path: str) -> list[dict[str, Any]]:
        if not path:
            return [{"name": BUCKET, "size": 0, "type": "directory"}]
        entries = {}
        with _request("list", path):
            for key in (key for key in objects() if key.startswith(f"{path}/")):
                inner, slash, _ = key.removeprefix(f"{path}/").partition("/")
                entries[inner] = {
                    "name": f"{path}/{inner}",
                    "size": 0 if slash else len(get(key)),
                    "type": "directory" if slash else "file",
                }
            if not entries and path != BUCKET:
                return [{"name": path, "size": _file(path).stat().st_size, "type": "file"}]
        return list(entries.values())

    def _open(self, path: str, mode: str = "rb", **_: Any) -> io.BytesIO:
        if mode == "rb":
            self.info(path)
            with _request("read", path):
                file: Any = io.BytesIO(_file(path).read_bytes())
            file.size = len(file.getvalue())
            return file
        if mode != "wb":
            raise NotImplementedError(mode)
        return _Upload(self, path)

    def cp_file(self, path1: str, path2: str, **_: Any) -> None:
        with _request("write", path2):
            put(path2, _file(path1).read_bytes())
            self.invalidate_cache(path2)

    def mv(self, *_: Any, **__: Any) -> None:
        raise NotImplementedError("renaming")

    def _rm(self, path: str) -> None:
        with _request("delete", path):
            _file(path).unlink()
            self.invalidate_cache(path)


class _Upload(io.BytesIO):
    def __init__(self, store: FakeBucket, key: str) -> None:
        super().__init__()
        self._store = store
        self._key = key

    def __exit__(self, *_: object) -> None:
        with _request("write", self._key):
            put(self._key, self.getvalue())
            self._store.invalidate_cache(self._key)
            with (_root() / "uploads").open("a") as log:
                log.write(f"{self._key} {len(self.getvalue())}\n")


fsspec.register_implementation("fake", FakeBucket, clobber=True)

if __name__ == "__main__":
    from tpuml.cli.main import run
    from tpuml.core.io import leases, urls

    pace = float(os.environ.get("FAKE_BUCKET_PACE", 1))  # tests wait less
    leases.LEASE_SECONDS *= pace
    urls.OUTAGE_SECONDS *= pace
    sys.exit(run())
