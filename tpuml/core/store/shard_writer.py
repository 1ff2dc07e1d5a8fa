"""Writing shards: in parts that any core or machine can make, and that outlive an interruption.

Parts gather in a hidden folder beside the output. Whoever finds them all there moves them in, and writes the manifest.
"""

import hashlib
import json
import threading
import warnings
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

from tpuml.core.errors import InputError, listed
from tpuml.core.io import buckets, files, outputs
from tpuml.core.io.progress import tracked
from tpuml.core.runtime import process
from tpuml.core.settings import Share
from tpuml.core.store import headers
from tpuml.core.store.shards import FORMAT_VERSION, MANIFEST, Item, Record, Shards

PART_BYTES = 2**20
PART_JOBS = 256
"""A part ends once its inputs reach this size or number."""
_NOTE = "part.json"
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
class _Part:
    stamps: list[list[int]]
    sha256: str = ""
    files: dict[str, int] = field(default_factory=dict)
    extras: list[str] = field(default_factory=list)
    items: list[dict[str, Any]] = field(default_factory=list)
    left_out: list[str] = field(default_factory=list)
    statistics: Statistics | None = None
    also_read: dict[str, int | None] = field(default_factory=dict)


def path_jobs(splits: Mapping[str, Sequence[Path]]) -> list[Job]:
    return [
        Job(split, path, [(files.function_in(path) or [path])[0]]) for split, paths in splits.items() for path in paths
    ]


def write(
    out: files.PathLike, recipe: Recipe, jobs: Sequence[Job], share: Share | None = None, progress: bool = False
) -> buckets.Location:
    """Make this machine's parts. Once all are made, the shards take the place of any earlier ones in `out`."""
    out = buckets.locate(out)
    share = (share or Share()).checked()
    groups = _groups(jobs)
    process.claim_records()
    beside = out if buckets.is_remote(out) else out.resolve()
    drafts = beside.parent / f".{beside.name}.partial"
    _refuse_foreign_content(out, drafts)
    if not buckets.is_remote(out):
        replaced = [out / name for name in buckets.contents(out)]
        outputs.refuse_inputs(replaced, (path for job in jobs for path in job.reads))
    folders = [drafts / f"{index:05}-{_key(recipe, group)}" for index, group in enumerate(groups)]
    try:
        _Maker(recipe).run(list(zip(folders, groups, strict=True))[share.process_id :: share.processes], progress)
    except BaseException:
        if share.processes == 1 and not any(map(_finished, folders)):
            buckets.remove_folder(drafts)
        raise
    parts = {folder: part for folder in folders if (part := _finished(folder))}
    if len(parts) < len(groups):
        warnings.warn(f"{len(groups) - len(parts)} parts are left for the other processes", stacklevel=3)
        return out
    try:
        _assemble(out, recipe, parts)
    except InputError:
        buckets.remove_folder(drafts)
        raise
    buckets.remove_folder(drafts)
    return out


def _key(recipe: Recipe, jobs: list[Job]) -> str:
    inputs = [(job.split, job.source, [path.stat().st_size for path in job.reads]) for job in jobs]
    return hashlib.sha256(json.dumps([recipe.task, recipe.options, inputs], default=str).encode()).hexdigest()[:16]


def _stamp(path: Path) -> int | None:
    return path.stat().st_mtime_ns if path.exists() else None


def _finished(folder: buckets.Location) -> _Part | None:
    return _Part(**json.loads((folder / _NOTE).read_text())) if (folder / _NOTE).exists() else None


def _groups(jobs: Sequence[Job]) -> list[list[Job]]:
    groups: list[list[Job]] = []
    size = PART_BYTES
    for job in jobs:
        if size >= PART_BYTES or len(groups[-1]) >= PART_JOBS:
            groups.append([])
            size = 0
        groups[-1].append(job)
        size += sum(path.stat().st_size for path in job.reads)
    return groups


def _refuse_foreign_content(out: buckets.Location, drafts: buckets.Location) -> None:
    if out.exists() and not out.is_dir():
        raise InputError(f"{out}: is a file; name a folder for the shards")
    ours = {MANIFEST}
    if (out / MANIFEST).exists():
        manifest = Shards(out).manifest
        ours |= {*manifest["files"], *manifest["extras"]}
    for name in buckets.contents(drafts):  # they may have been half moved in
        if name.endswith(_NOTE) and (part := _finished((drafts / name).parent)):
            ours |= {*part.files, *part.extras}
    if foreign := [name for name in buckets.contents(out) if name not in ours]:
        raise InputError(f"{out}: holds {foreign[0]}, which `prepare` did not write; name a new or empty folder")


class _Maker:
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
        part = _Part([[path.stat().st_mtime_ns for path in job.reads] for job in jobs])
        before = _finished(folder)
        unchanged = before and all(_stamp(Path(name)) == stamp for name, stamp in before.also_read.items())
        if self._stopped.is_set() or (before and unchanged and before.stamps == part.stamps and all(part.stamps)):
            return
        buckets.remove_folder(folder)
        folder.mkdir(parents=True, exist_ok=True)
        with buckets.staged(draft := folder / "draft") as local:
            writer = ArrayRecordWriter(str(local), "group_size:1")
            digest = hashlib.sha256()
            try:
                for job in jobs:
                    if self._stopped.is_set():
                        return
                    self._add(folder, part, job, writer, digest)
            finally:
                _writing(writer.close, draft)
        part.sha256 = digest.hexdigest()
        name = f"shard-{folder.name[:5]}-{part.sha256[:12]}.array_record"
        part.files = {name: buckets.size(draft) or 0}
        part.items = [{**item, "file": name} for item in part.items]
        draft.replace(folder / name)
        buckets.write_text(folder / _NOTE, json.dumps(asdict(part)))

    def _add(self, folder: buckets.Location, part: _Part, job: Job, writer: ArrayRecordWriter, digest: Any) -> None:
        entry = self.recipe.make(job)
        count = 0
        part.also_read |= {str(path.absolute()): _stamp(path) for path in entry.also_read}
        for record in entry.records:
            data = safetensors.numpy.save({key: np.asarray(value, order="C") for key, value in record.items()})
            _writing(writer.write, folder, data)
            digest.update(job.split.encode() + data)
            count += 1
        if not count:
            part.left_out.append(entry.name)
            return
        first = sum(item["records"] for item in part.items)
        sizes = {k: int(v) for k, v in entry.sizes.items()}
        part.items.append(asdict(Item(entry.name, job.split, "", first, count, sizes)))
        part.statistics = _merged(self.recipe, [part.statistics, entry.statistics])
        for name, content in entry.extras.items():
            with buckets.staged(folder / name) as local:
                files.write_bytes(local, content)
            part.extras.append(name)


def _writing(call: Callable[..., None], where: buckets.Location, *arguments: bytes) -> None:
    try:
        call(*arguments)
    except RuntimeError as error:
        raise OSError(f"{where}: could not be written ({str(error)[:200]}); free some space and run again") from None


def _merged(recipe: Recipe, statistics: list[Statistics | None]) -> Statistics | None:
    given = [entry for entry in statistics if entry]
    return reduce(recipe.merge, given) if given else None


def _assemble(out: buckets.Location, recipe: Recipe, made: dict[buckets.Location, _Part]) -> None:
    parts = list(made.values())
    items = [item for part in parts for item in part.items]
    left_out = [n for part in parts for n in part.left_out]
    splits = [item["split"] for item in items]
    extras = [name for part in parts for name in part.extras]
    if "train" not in splits:
        raise InputError(f"{listed(left_out)}: {recipe.left_out_because}, so there is nothing to learn")
    if len(set(extras)) < len(extras):
        raise InputError(f"several inputs would write {max(extras, key=extras.count)}; prepare them apart")
    counts = {split: splits.count(split) for split in ("train", "valid")}
    manifest = {
        "task": recipe.task,
        "counts": {**counts, "left_out": len(left_out), "records": sum(item["records"] for item in items)},
        "sha256": hashlib.sha256("".join(part.sha256 for part in parts).encode()).hexdigest(),
        "statistics": _merged(recipe, [part.statistics for part in parts]) or {},
        "files": {name: length for part in parts for name, length in part.files.items()},
        "extras": extras,
        "items": items,
    }
    names = {name: folder for folder, part in made.items() for name in (*part.files, *part.extras)}
    for name, folder in names.items():
        (out / name).parent.mkdir(parents=True, exist_ok=True)
        with suppress(FileNotFoundError):  # moved already, before an interruption or by another machine
            if not buckets.is_remote(out):
                files.copy_permissions(out / name, folder / name)
            (folder / name).replace(out / name)
    buckets.write_text(out / MANIFEST, headers.dump("shards", FORMAT_VERSION, manifest))
    for name in set(buckets.contents(out)) - {MANIFEST, *names}:
        (out / name).unlink(missing_ok=True)
    if left_out:
        warnings.warn(f"left out, as {recipe.left_out_because}: {listed(left_out)}", stacklevel=4)
