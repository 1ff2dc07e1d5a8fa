"""Where a user's result may go. Every check comes before the work, and again before the write."""

import os
import re
import tempfile
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

from tpuml.core.errors import InputError
from tpuml.core.io import files

Inputs = Iterable[files.PathLike | None]


@dataclass(frozen=True)
class Kind:
    """What a file holds. An output replaces only a file of its own kind, or an empty one."""

    name: str
    """With its article, for messages."""
    suffixes: tuple[str, ...]
    """A name may also have none."""
    recognises: Callable[[Path], bool]
    is_text: bool = True
    """Only text may be named `.gz`."""


def starting_with(pattern: str) -> Callable[[Path], bool]:
    """Recognises the files whose first lines match, comments and blank lines aside."""
    return lambda path: re.match(pattern, re.sub(r"(?m)^[ \t]*#.*", "", files.head(path)).lstrip()) is not None


def names_folder(path: files.PathLike) -> bool:
    return os.fspath(path).endswith(("/", "/.")) or Path(path).is_dir()


def check(path: files.PathLike, kind: Kind, inputs: Inputs = ()) -> None:
    """Refuse a name that promises another format, a file that would be lost, or a place that cannot be written."""
    files.refuse_url(path)
    if (number := files.descriptor(path)) is not None:
        try:
            os.fstat(number)
        except OSError:
            raise InputError(f"{path}: is not open; name a file") from None
        return
    if names_folder(path):
        raise InputError(f"{path}: is a folder; name a file to write")
    path = Path(path)
    refuse_inputs([path], inputs)
    if (files.suffix(path) if kind.is_text else path.suffix.lower()) not in ("", *kind.suffixes):
        raise InputError(f"{path}: is not a name for {kind.name}; end it in {' or '.join(kind.suffixes)}")
    if path.is_file() and path.stat().st_size and not kind.recognises(path):
        raise InputError(f"{path}: exists, and is not {kind.name}; name another file, or remove this one")
    if path.exists() and not os.access(path, os.W_OK):
        raise InputError(f"{path}: may not be written; name another file, or change its permissions")
    if path.is_file() or not path.exists():
        _try_folder(Path(os.path.realpath(path)).parent, path)


def write(path: files.PathLike, kind: Kind, content: str | bytes) -> None:
    check(path, kind)
    if isinstance(content, str):
        files.write_text(path, content)
    else:
        files.write_bytes(path, content)


def check_folder(path: files.PathLike, may_be_url: bool = False) -> None:
    """For a command that writes several files."""
    if not may_be_url:
        files.refuse_url(path)
    if files.descriptor(path) is not None:
        raise InputError(f"{path}: is a stream, and several files are to be written; name a folder")


def refuse_inputs(outputs: Iterable[files.PathLike], inputs: Inputs) -> None:
    """Stop before an output would take the place of an input, under whichever name."""
    existing = [Path(path) for path in outputs if Path(path).exists()]
    sources = ((files.function_in(path) or [Path(path)])[0] for path in inputs if path and existing)
    protected = {_identity(path) for path in sources if path.exists()}
    for path in existing:
        if _identity(path) in protected:
            raise InputError(f"{path}: is also an input; write somewhere else")


def _identity(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_dev, status.st_ino


def _try_folder(folder: Path, path: Path) -> None:
    """Make a file where the first missing folder, or else the draft, will be made."""
    nearest = next(parent for parent in (folder, *folder.parents) if os.path.lexists(parent))
    try:
        tempfile.TemporaryFile(dir=nearest).close()
    except OSError as error:
        raise InputError(f"{path}: cannot be written ({nearest}: {error.strerror}); name another place") from None
