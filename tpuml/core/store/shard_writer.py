"""Writing shards: in parts that any core or machine can make, and that outlive an interruption.

Parts gather in a hidden folder: beside a local output, and inside one in a bucket, which may have nothing beside it.
Whoever finds them all there moves them in, and writes the manifest.
"""

import hashlib
import json
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path

from tpuml.core.errors import InputError, listed
from tpuml.core.io import buckets, files, outputs
from tpuml.core.io.urls import StoreError, Url
from tpuml.core.runtime import process
from tpuml.core.settings import Share
from tpuml.core.store import headers
from tpuml.core.store.shard_parts import NOTE, Job, Maker, Part, Recipe, finished, merged
from tpuml.core.store.shards import FORMAT_VERSION, MANIFEST, Shards

PART_BYTES = 2**20
PART_JOBS = 256
"""A part ends once its inputs reach this size or number."""
_DRAFTS = ".partial"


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
    drafts = out / _DRAFTS if isinstance(out, Url) else out.resolve().parent / f".{out.resolve().name}{_DRAFTS}"
    _refuse_foreign_content(out, drafts)
    if isinstance(out, Path):
        replaced = [out / name for name in _contents(out)]
        outputs.refuse_inputs(replaced, (path for job in jobs for path in job.reads))
    folders = [drafts / f"{index:05}-{_key(recipe, group)}" for index, group in enumerate(groups)]
    try:
        Maker(recipe).run(list(zip(folders, groups, strict=True))[share.process_id :: share.processes], progress)
    except StoreError:
        raise
    except BaseException:
        if share.processes == 1 and not any(map(finished, folders)):
            buckets.remove_folder(drafts)
        raise
    parts = {folder: part for folder in folders if (part := finished(folder))}
    if len(parts) < len(groups):
        warnings.warn(f"{len(groups) - len(parts)} parts are left for the other processes", stacklevel=3)
        return out
    try:
        _assemble(out, drafts, recipe, parts)
    except InputError:
        buckets.remove_folder(drafts, NOTE)
        raise
    buckets.remove_folder(drafts, NOTE)
    return out


def _key(recipe: Recipe, jobs: list[Job]) -> str:
    inputs = [(job.split, job.source, [path.stat().st_size for path in job.reads]) for job in jobs]
    return hashlib.sha256(json.dumps([recipe.task, recipe.options, inputs], default=str).encode()).hexdigest()[:16]


def _contents(out: buckets.Location) -> dict[str, int]:
    return {name: size for name, size in buckets.sizes(out).items() if not name.startswith(f"{_DRAFTS}/")}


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
    foreign = _contents(out).keys() - ours
    for folder in drafts.iterdir() if foreign and drafts.exists() else ():  # they may have been half moved in
        if part := finished(folder):
            foreign -= {*part.files, *part.extras}
    if foreign:
        raise InputError(f"{out}: holds {min(foreign)}, which `prepare` did not write; name a new or empty folder")


def _assemble(
    out: buckets.Location, drafts: buckets.Location, recipe: Recipe, made: dict[buckets.Location, Part]
) -> None:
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
        "statistics": merged(recipe, [part.statistics for part in parts]) or {},
        "files": {name: length for part in parts for name, length in part.files.items()},
        "extras": extras,
        "items": items,
    }
    names = {name: folder for folder, part in made.items() for name in (*part.files, *part.extras)}
    waiting = {name.partition("/")[2] for name in buckets.sizes(drafts)}
    earlier = _contents(out).keys()
    if missing := names.keys() - waiting - earlier:
        raise InputError(f"{out}: {min(missing)} was removed while the shards were made; run the command again")
    for name, folder in names.items():
        try:
            buckets.take_over(folder / name, out / name)
        except FileNotFoundError:
            if not (out / name).exists():  # else it was moved before an interruption, or by another machine
                raise
    buckets.write_text(out / MANIFEST, headers.dump("shards", FORMAT_VERSION, manifest))
    for name in earlier - {MANIFEST, *names}:
        (out / name).unlink(missing_ok=True)
    if left_out:
        warnings.warn(f"left out, as {recipe.left_out_because}: {listed(left_out)}", stacklevel=4)
