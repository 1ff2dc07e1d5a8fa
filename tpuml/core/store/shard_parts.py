"""Making one part of the shards: a file of records, and a note of what it holds."""

import hashlib
import json
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from functools import reduce
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import safetensors.numpy
from array_record.python.array_record_module import ArrayRecordWriter

from tpuml.core.io import buckets, files
from tpuml.core.io.progress import tracked
from tpuml.core.store.shards import Item, Record

NOTE = "part.json"
"""Written last in a part's folder."""

Statistics = dict[str, Any]


class Job(NamedTuple):
    split: str
    source: Any
    reads: Sequence[Path]
    """A part is made again if one of its files has changed since. A job that names none is always made again."""


class Entry(NamedTuple):
    """What a job adds. One without records is left out, and counted."""

    name: str
    sizes: Mapping[str, int] = {}
    records: Iterable[Record] = ()
    statistics: Statistics | None = None
    extras: Mapping[str, bytes] = {}
    """Further files for the folder, by their relative names."""
    also_read: Sequence[Path] = ()
    """Files that the job turned out to need, besides its `reads`. A change to one also makes the part again."""
    derived: Sequence[Record] = ()
    """Records after the others, which only save computing. They are neither counted nor part of the data's checksum."""


@dataclass(frozen=True, kw_only=True)
class Recipe:
    task: str
    make: Callable[[Job], Entry]
    options: Mapping[str, Any]
    """All else that the entries depend on."""
    merge: Callable[[Statistics, Statistics], Statistics] = lambda first, _: first
    left_out_because: str = ""
    threads: int = 1


@dataclass
class Part:
    stamps: list[list[int]]
    sha256: str = ""
    files: dict[str, int] = field(default_factory=dict)
    extras: list[str] = field(default_factory=list)
    items: list[dict[str, Any]] = field(default_factory=list)
    left_out: list[str] = field(default_factory=list)
    statistics: Statistics | None = None
    also_read: dict[str, int | None] = field(default_factory=dict)


class _Digests(NamedTuple):
    data: Any
    file: Any
    """With the derived records."""


def _stamp(path: Path) -> int | None:
    return path.stat().st_mtime_ns if path.exists() else None


def finished(folder: buckets.Location) -> Part | None:
    with suppress(FileNotFoundError):
        return Part(**json.loads((folder / NOTE).read_text()))
    return None


class Maker:
    def __init__(self, recipe: Recipe) -> None:
        self.recipe = recipe
        self._stopped = threading.Event()

    def run(self, groups: list[tuple[buckets.Location, list[Job]]], progress: bool) -> None:
        with ThreadPoolExecutor(self.recipe.threads) as pool:
            try:
                futures = [pool.submit(self._make, *group) for group in groups]
                for future in tracked(as_completed(futures), "preparing", progress, len(futures)):
                    future.result()
            finally:
                self._stopped.set()

    def _make(self, folder: buckets.Location, jobs: list[Job]) -> None:
        part = Part([[path.stat().st_mtime_ns for path in job.reads] for job in jobs])
        before = finished(folder)
        unchanged = before and all(_stamp(Path(name)) == stamp for name, stamp in before.also_read.items())
        if self._stopped.is_set() or (before and unchanged and before.stamps == part.stamps and all(part.stamps)):
            return
        buckets.remove_folder(folder, NOTE)
        with buckets.workspace(folder) as space:
            writer = ArrayRecordWriter(str(draft := space.local / "draft"), "group_size:1")
            digests = _Digests(hashlib.sha256(), hashlib.sha256())
            try:
                first = 0
                for job in jobs:
                    if self._stopped.is_set():
                        return
                    first += self._add(space.local, part, job, writer, first, digests)
            finally:
                _writing(writer.close, draft)
            part.sha256 = digests.data.hexdigest()
            name = f"shard-{folder.name[:5]}-{digests.file.hexdigest()[:12]}.array_record"
            part.files = {name: draft.stat().st_size}
            part.items = [{**item, "file": name} for item in part.items]
            draft.replace(space.local / name)
            files.write_text(space.local / NOTE, json.dumps(asdict(part)))
            space.push(NOTE)

    def _add(self, folder: Path, part: Part, job: Job, writer: ArrayRecordWriter, first: int, digests: _Digests) -> int:
        """Returns how many records it wrote."""

        def add(record: Record) -> bytes:
            data = safetensors.numpy.save({key: np.asarray(value, order="C") for key, value in record.items()})
            _writing(writer.write, folder, data)
            digests.file.update(job.split.encode() + data)
            return data

        entry = self.recipe.make(job)
        count = 0
        part.also_read |= {str(path.absolute()): _stamp(path) for path in entry.also_read}
        for record in entry.records:
            digests.data.update(job.split.encode() + add(record))
            count += 1
        if not count:
            part.left_out.append(entry.name)
            return 0
        for record in entry.derived:
            add(record)
        sizes = {k: int(v) for k, v in entry.sizes.items()}
        part.items.append(asdict(Item(entry.name, job.split, "", first, count, sizes)))
        part.statistics = merged(self.recipe, [part.statistics, entry.statistics])
        for name, content in entry.extras.items():
            files.write_bytes(folder / name, content)
            part.extras.append(name)
        return count + len(entry.derived)


def _writing(call: Callable[..., None], where: buckets.Location, *arguments: bytes) -> None:
    try:
        call(*arguments)
    except RuntimeError as error:
        raise OSError(f"{where}: could not be written ({str(error)[:200]}); free some space and run again") from None


def merged(recipe: Recipe, statistics: list[Statistics | None]) -> Statistics | None:
    given = [entry for entry in statistics if entry]
    return reduce(recipe.merge, given) if given else None
