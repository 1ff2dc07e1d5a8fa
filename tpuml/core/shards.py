"""Prepared data: ArrayRecord files and a manifest.

An item is one graph. Its first record holds the graph, and any further ones its configs or episodes. A record is a set
of named arrays in safetensors encoding.
"""

import hashlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
from array_record.python.array_record_module import ArrayRecordWriter

from tpuml.core import files, stored
from tpuml.core.errors import InputError

FORMAT_VERSION = 1
MANIFEST = "manifest.json"
SHARD_BYTES = 2**28

Record = dict[str, np.ndarray]


@dataclass(frozen=True)
class Item:
    """What the manifest knows of one graph: enough to plan a step without reading it."""

    name: str
    split: str
    first: int
    """Position of its first record among all the shards' records."""
    records: int
    sizes: dict[str, int]


class Writer:
    """Appends items to the shards in a folder."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.statistics: dict[str, Any] = {}
        self.items: list[Item] = []
        self.files: list[str] = []
        self.digest = hashlib.sha256()
        self._file: ArrayRecordWriter | None = None
        self._bytes = self._records = 0

    def add(self, name: str, split: str, sizes: Mapping[str, int], records: Iterable[Record]) -> None:
        if self._file is None or self._bytes > SHARD_BYTES:
            self.close()
            self.files.append(f"shard-{len(self.files):05}.array_record")
            self._file = ArrayRecordWriter(str(self.folder / self.files[-1]), "group_size:1")
        first = self._records
        for record in records:
            data = safetensors.numpy.save({key: np.asarray(value, order="C") for key, value in record.items()})
            self._file.write(data)
            self.digest.update(data)
            self._bytes += len(data)
            self._records += 1
        self.items.append(Item(name, split, first, self._records - first, {k: int(v) for k, v in sizes.items()}))

    def close(self) -> None:
        if self._file is not None:
            self._file.close()
        self._file, self._bytes = None, 0


@contextmanager
def create(folder: files.PathLike, task: str) -> Iterator[Writer]:
    """Write shards that appear, in place of any earlier ones, when the block succeeds."""
    folder = Path(folder)
    _refuse_foreign_content(folder)
    with files.replacing_folder(folder) as draft:
        writer = Writer(draft)
        try:
            yield writer
        finally:
            writer.close()
        splits = [item.split for item in writer.items]
        manifest = {
            "task": task,
            "counts": {
                "train": splits.count("train"),
                "valid": splits.count("valid"),
                "records": sum(item.records for item in writer.items),
            },
            "sha256": writer.digest.hexdigest(),
            "statistics": writer.statistics,
            "contents": _contents(draft),
            "files": writer.files,
            "items": [asdict(item) for item in writer.items],
        }
        files.write_text(draft / MANIFEST, stored.dump_header("shards", FORMAT_VERSION, manifest))


def _contents(folder: Path) -> list[str]:
    return sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*"))


def _refuse_foreign_content(folder: Path) -> None:
    if folder.is_file():
        raise InputError(f"{folder}: is a file; name a folder for the shards")
    ours = {MANIFEST, *Shards(folder).manifest["contents"]} if (folder / MANIFEST).exists() else set()
    if foreign := [name for name in _contents(folder) if name not in ours]:
        raise InputError(f"{folder}: holds {foreign[0]}, which `prepare` did not write; name a new or empty folder")


class Shards:
    """Random access to prepared records."""

    def __init__(self, folder: files.PathLike, task: str | None = None) -> None:
        self.folder = Path(folder)
        path = self.folder / MANIFEST
        if not path.is_file():
            raise InputError(f"{folder}: is not a folder of shards; make one with `tpuml {task or 'TASK'} prepare`")
        self.manifest = stored.load_header(files.read_text(path), path, "shards", FORMAT_VERSION, task)
        self.statistics: dict[str, Any] = self.manifest["statistics"]
        items = [Item(**item) for item in self.manifest["items"]]
        self.train = [item for item in items if item.split == "train"]
        self.valid = [item for item in items if item.split == "valid"]

    @cached_property
    def _source(self) -> Any:
        import grain  # takes a second, which `prepare` and `info` need not pay

        paths = [str(files.existing(self.folder / name)) for name in self.manifest["files"]]
        return grain.sources.ArrayRecordDataSource(paths)

    def read(self, item: Item, record: int = 0) -> Record:
        try:
            return safetensors.numpy.load(self._source[item.first + record])
        except InputError:
            raise
        except (RuntimeError, IndexError, ValueError, safetensors.SafetensorError):
            raise InputError(f"{self.folder}: the records of {item.name} are damaged; run `prepare` again") from None
