"""Fetching TpuGraphs: its archives and its evaluation indices."""

import shutil
import tarfile
from collections.abc import Sequence
from http import HTTPStatus
from http.client import HTTPException
from pathlib import Path
from urllib.error import HTTPError
from urllib.parse import urlsplit
from urllib.request import Request, urlopen

from tpuml.core.errors import InputError, option
from tpuml.core.io import files
from tpuml.core.io.progress import tracked
from tpuml.core.values import several
from tpuml.ranking.formats import indices
from tpuml.ranking.settings import COLLECTIONS, TILE

ARCHIVES = "https://storage.googleapis.com/download.tensorflow.org/data/tpu_graphs/v0"
INDICES = (
    "https://raw.githubusercontent.com/google-research-datasets/tpu_graphs/"
    "ddd187c583cd3b0c72fb5adada905ad7b7532794/tpu_graphs/baselines/layout/eval_indices"
)
INDEX_FOLDER = "eval_indices"
SPLITS = ("train", "valid", "test")
_CHUNK = 2**20
_TIMEOUT_SECONDS = 60
_ATTEMPTS = 4


def download(
    out: files.PathLike, url: str | None = None, collection: str | Sequence[str] = (), progress: bool = False
) -> Path:
    """Fetch TpuGraphs and its evaluation indices, or what is still missing, and return the folder.

    Args:
        out: The folder that gets `npz/` and `eval_indices/`.
        url: A mirror that holds the `.tar` archives, and the indices in `eval_indices/`.
        collection: One or several, such as `tile:xla`. By default, all five.
        progress: Show a progress bar.
    """
    files.refuse_url(out)
    out = Path(out)
    wanted = [name.lower() for name in several(collection)] or COLLECTIONS
    if unknown := [name for name in wanted if name not in COLLECTIONS]:
        raise InputError(f"there is no collection {unknown[0]!r}; choose from {', '.join(COLLECTIONS)}")
    if url is not None and urlsplit(url).scheme not in ("http", "https"):
        raise InputError(f"{option('url')} is {url!r}; give an address that starts with http:// or https://")
    archives, listings = (url.rstrip("/"), f"{url.rstrip('/')}/{INDEX_FOLDER}") if url else (ARCHIVES, INDICES)
    for name in wanted:
        for split in SPLITS:
            folder = Path("npz", *name.split(":"), split)
            if not (out / folder).exists():
                archive = out / f".{'_'.join(folder.parts)}.tar"
                _fetch(f"{archives}/{archive.name[1:]}", archive, progress)
                _unpack(archive, out / folder)
    for name in (indices.file_name(own) for own in wanted if own != TILE):
        _fetch(f"{listings}/{name}", out / INDEX_FOLDER / name, progress)
    return out


def _fetch(url: str, target: Path, progress: bool) -> None:
    """Continue any earlier attempt. The target appears when it is whole."""
    partial = target.with_name(f".{target.name.lstrip('.')}.partial")
    failures = 0
    while not target.exists():
        have = partial.stat().st_size if partial.exists() else 0
        try:
            _fetch_rest(url, partial, have, progress)
            partial.replace(target)
        except HTTPError as error:
            if error.code != HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE or not have:
                raise InputError(
                    f"{url}: the server answered {error.code}; check {option('url')}, or try again later"
                ) from None
            partial.unlink()
        except (HTTPException, ConnectionError, TimeoutError) as error:
            failures += not partial.exists() or partial.stat().st_size <= have
            if failures == _ATTEMPTS:
                raise InputError(
                    f"{url}: the transfer broke off ({error}); run the command again to continue"
                ) from None


def _fetch_rest(url: str, partial: Path, have: int, progress: bool) -> None:
    try:
        response = urlopen(Request(url, headers={"Range": f"bytes={have}-"} if have else {}), timeout=_TIMEOUT_SECONDS)
    except OSError as error:
        if isinstance(error, HTTPError):
            raise
        raise ConnectionError(getattr(error, "reason", error)) from None
    partial.parent.mkdir(parents=True, exist_ok=True)
    with response, partial.open("ab" if response.status == HTTPStatus.PARTIAL_CONTENT else "wb") as file:
        chunks = iter(lambda: response.read(_CHUNK), b"")
        for chunk in tracked(chunks, url.rpartition("/")[2], progress, -(-(response.length or 0) // _CHUNK) or None):
            file.write(chunk)
        if response.length:
            raise ConnectionError(f"{response.length:,} bytes are missing")


def _unpack(archive: Path, folder: Path) -> None:
    """Only the content and the last name of plain `.npz` members are used, so nothing can land outside the folder."""
    draft = folder.with_name(f".{folder.name}.partial")
    shutil.rmtree(draft, ignore_errors=True)
    draft.mkdir(parents=True)
    try:
        with tarfile.open(archive, "r:") as tar:
            for member in tar:
                name = Path(member.name.replace("\\", "/")).name
                if member.isreg() and not member.issparse() and name.endswith(".npz") and not name.startswith("."):
                    with (draft / name).open("wb") as file:
                        shutil.copyfileobj(tar.extractfile(member), file)  # type: ignore[arg-type]
        if not any(draft.iterdir()):
            raise tarfile.ReadError
        draft.rename(folder)
    except tarfile.TarError:
        archive.unlink()
        raise InputError(
            f"{archive.name[1:]}: is not a whole tar file of graphs; check {option('url')}, and run again"
        ) from None
    finally:
        shutil.rmtree(draft, ignore_errors=True)
    archive.unlink()
