"""Reading text, finding inputs, and writing outputs that appear whole or not at all."""

import gzip
import io
import os
import re
import stat
import sys
import uuid
import zlib
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from tpuml.core.errors import InputError
from tpuml.core.values import several

PathLike = str | os.PathLike[str]
Paths = PathLike | Iterable[PathLike]
MAX_BYTES = 2**30
_HEAD_BYTES = 2**16
_MOST_LINKS = 40
_BAD_GZIP = (gzip.BadGzipFile, EOFError, zlib.error)


def url(path: PathLike) -> str | None:
    """The URL that a path spells, if any. `pathlib` turns `gs://` into `gs:/`, which is taken for known schemes."""
    found = re.fullmatch(r"((?:\w+::)*([a-zA-Z][\w+.-]+)):(//?)(.*)", os.fspath(path))
    if not found:
        return None
    import fsspec

    is_known = found[2].lower() in (*fsspec.available_protocols(), *fsspec.registry)
    scheme = found[1].lower() if is_known else found[1]
    return f"{scheme}://{found[4]}" if is_known or found[3] == "//" else None


def refuse_url(path: PathLike) -> None:
    if address := url(path):
        raise InputError(f"{address}: only shards, runs and models may be at a URL; name a path on this machine")


def existing(path: PathLike) -> Path:
    """The path of a file that is there."""
    refuse_url(path)
    path = Path(path)
    if path.is_dir():
        raise InputError(f"{path}: is a folder; name a file")
    if not path.exists():
        raise InputError(f"{path}: no such file; check the path")
    return path


def function_in(path: PathLike) -> tuple[Path, str] | None:
    """The file and the name in `FILE.py:NAME`."""
    found = re.fullmatch(r"(.+\.py):(\w+)", str(path))
    return (Path(found[1]), found[2]) if found else None


def suffix(path: Path) -> str:
    """The suffix that tells the format: lower case, and before any `.gz`."""
    name = path.name.lower().removesuffix(".gz")
    return ".pb.txt" if name.endswith(".pb.txt") else Path(name).suffix


def stem(path: Path) -> str:
    """The name without its format's suffix and `.gz`; or the NAME of `FILE.py:NAME`."""
    if named := function_in(path):
        return named[1]
    return Path(path.stem).stem if path.suffix.lower() == ".gz" else path.stem


def read_bytes(path: PathLike) -> bytes:
    """A file's content, unpacked if it is named `.gz`."""
    path = existing(path)
    try:
        data = _read(path, MAX_BYTES + 1)
    except _BAD_GZIP:
        raise InputError(f"{path}: is not a whole gzip file; fetch or pack it again") from None
    if len(data) > MAX_BYTES:
        raise InputError(f"{path}: is past the limit of {MAX_BYTES >> 30} GiB; split it")
    return data


def head(path: Path) -> str:
    """The start of any file as text, to tell its kind by."""
    try:
        return _read(path, _HEAD_BYTES).decode("utf-8-sig", "replace")
    except _BAD_GZIP:
        return ""


def _read(path: Path, most: int) -> bytes:
    with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rb") as file:
        return file.read(most)


def read_text(path: PathLike) -> str:
    """A file's UTF-8 text with plain line ends, unpacked if it is named `.gz`."""
    try:
        text = io.TextIOWrapper(io.BytesIO(read_bytes(path)), "utf-8-sig").read()
    except UnicodeDecodeError:
        raise InputError(f"{path}: is not UTF-8 text; if it is the right file, save it as UTF-8") from None
    if not text.strip():
        raise InputError(f"{path}: is empty; check that it was saved whole")
    return text


def write_text(path: PathLike, text: str) -> None:
    """Write UTF-8 text, packed if the file is named `.gz`."""
    data = text.encode()
    write_bytes(path, gzip.compress(data, mtime=0) if Path(path).suffix.lower() == ".gz" else data)


def descriptor(path: PathLike) -> int | None:
    """The open stream that a name such as `-`, `/dev/stdout` or `/dev/fd/3` stands for."""
    if os.fspath(path) == "-":
        return 1
    link = Path(path).absolute()
    for _ in range(_MOST_LINKS):
        if link.name.isdecimal() and os.path.realpath(link.parent) == os.path.realpath("/dev/fd"):
            return int(link.name)
        if not os.path.islink(link):  # noqa: PTH114
            break
        link = link.parent / link.readlink()
    return None


def write_bytes(path: PathLike, data: bytes) -> None:
    """Replace a file in one step, so that a reader sees the old content or the new. A stream is only written to."""
    refuse_url(path)
    if os.fspath(path) == "-":
        sys.stdout.flush()
        sys.stdout.buffer.write(data)
        sys.stdout.flush()
    elif (number := descriptor(path)) is not None:  # opening it by name would empty the file behind it
        sys.stdout.flush()
        with os.fdopen(number, "wb", closefd=False) as stream:
            stream.write(data)
    elif Path(path).exists() and not Path(path).is_file():
        Path(path).write_bytes(data)
    else:
        _replace(Path(os.path.realpath(path)), data)


def _replace(path: Path, data: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        with draft.open("wb") as file:
            copy_permissions(path, draft)
            file.write(data)
        draft.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        draft.unlink(missing_ok=True)


def copy_permissions(old: Path, new: Path) -> None:
    """Give a file the mode of the one that it will replace, if any; and its group and owner, where that is allowed."""
    if not old.exists():
        return
    status = old.stat()
    with suppress(OSError):
        os.chown(new, -1, status.st_gid)
        os.chown(new, status.st_uid, -1)
    with suppress(PermissionError):  # some file systems have no modes
        new.chmod(stat.S_IMODE(status.st_mode))


def find(inputs: Paths, suffixes: Collection[str], is_result: Callable[[Path], bool] = lambda _: False) -> list[Path]:
    """The files named, and those with one of the suffixes anywhere in the folders named.

    Inside a folder, earlier results are passed over, and so are tuned configs, shards, runs and hidden names.
    """
    paths = []
    for path in map(Path, several(inputs)):
        if not path.is_dir():
            paths.append(path if function_in(path) else existing(path))
            continue
        fitting = (own for own in _walk(path) if suffix(own) in suffixes and own.is_file())
        inside = sorted(own for own in fitting if not _is_stored(own) and not is_result(own))
        if not inside:
            raise InputError(f"{path}: holds no {' or '.join(sorted(suffixes))} file to read; check the path")
        paths += inside
    return paths


def _walk(folder: Path) -> Iterator[Path]:
    for path in folder.glob("[!.]*"):
        if path.is_symlink() or not path.is_dir():
            yield path
        elif not any(_is_stored(path / header) for header in ("manifest.json", "settings.json")):
            yield from _walk(path)


def _is_stored(path: Path) -> bool:
    """Whether the file is one of tpuml's versioned headers."""
    return path.suffix == ".json" and path.is_file() and re.match(r'\{\s*"format": "tpuml ', head(path)) is not None


def find_splits(
    inputs: Paths, valid: Paths, suffixes: Collection[str], is_result: Callable[[Path], bool] = lambda _: False
) -> dict[str, list[Path]]:
    """Training and validation files. Inside a folder, `valid/` holds the latter, and `test/` is left alone."""
    splits: dict[str, list[Path]] = {"train": [], "valid": find(valid, suffixes, is_result)}
    for root in map(Path, several(inputs)):
        for path in find(root, suffixes, is_result):
            folders = path.relative_to(root).parts[:-1]
            if "test" not in folders:
                splits["valid" if "valid" in folders else "train"].append(path)
    held_back = {path.resolve() for path in splits["valid"]}
    splits["train"] = [path for path in splits["train"] if path.resolve() not in held_back]
    if not splits["train"]:
        raise InputError("every input is for validation or testing; name some files to train on")
    return splits
