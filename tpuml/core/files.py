"""Reading text, finding inputs, and writing outputs that appear whole or not at all."""

import gzip
import io
import os
import re
import uuid
import zlib
from collections.abc import Collection, Iterable
from pathlib import Path

from tpuml.core.errors import InputError

PathLike = str | os.PathLike[str]
MAX_BYTES = 2**30


def existing(path: PathLike) -> Path:
    """The path of a file that is there."""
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
        with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rb") as file:
            data = file.read(MAX_BYTES + 1)
    except (gzip.BadGzipFile, EOFError, zlib.error):
        raise InputError(f"{path}: is not a whole gzip file; fetch or pack it again") from None
    if len(data) > MAX_BYTES:
        raise InputError(f"{path}: is past the limit of {MAX_BYTES >> 30} GiB; split it")
    return data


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


def write_bytes(path: PathLike, data: bytes) -> None:
    """Replace a file in one step, so that a reader sees the old content or the new."""
    path = Path(path)
    if path.is_dir():
        raise InputError(f"{path}: is a folder; name a file to write")
    if path.exists() and not path.is_file():  # a device or a pipe cannot be replaced
        path.write_bytes(data)
        return
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        draft.write_bytes(data)
        draft.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        draft.unlink(missing_ok=True)


def find(inputs: Iterable[PathLike], suffixes: Collection[str]) -> list[Path]:
    """The files named, and those with one of the suffixes anywhere in the folders named."""
    paths = []
    for path in map(Path, inputs):
        if not path.is_dir():
            paths.append(path if function_in(path) else existing(path))
            continue
        inside = sorted(p for p in path.rglob("[!.]*") if suffix(p) in suffixes and p.is_file())
        if not inside:
            raise InputError(f"{path}: holds no {' or '.join(sorted(suffixes))} file; check the path")
        paths += inside
    return paths


def find_splits(
    inputs: Iterable[PathLike], valid: Iterable[PathLike], suffixes: Collection[str]
) -> dict[str, list[Path]]:
    """Training and validation files. Inside a folder, `valid/` holds the latter, and `test/` is left alone."""
    splits: dict[str, list[Path]] = {"train": [], "valid": find(valid, suffixes)}
    for root in map(Path, inputs):
        for path in find([root], suffixes):
            folders = path.relative_to(root).parts[:-1]
            if "test" not in folders:
                splits["valid" if "valid" in folders else "train"].append(path)
    held_back = {path.resolve() for path in splits["valid"]}
    splits["train"] = [path for path in splits["train"] if path.resolve() not in held_back]
    if not splits["train"]:
        raise InputError("every input is for validation or testing; name some files to train on")
    return splits


def refuse_overwriting(outputs: Iterable[Path | None], inputs: Iterable[Path | None]) -> None:
    """Stop before an output would take the place of an input."""
    protected = {(function_in(path) or [path])[0].resolve() for path in inputs if path}
    for path in outputs:
        if path and path.resolve() in protected:
            raise InputError(f"{path}: is also an input; write to another file")
