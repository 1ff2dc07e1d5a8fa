"""Prepared data: ArrayRecord files and a manifest.

An item is one graph. Its first record holds the graph, and any further ones its configs or episodes. A record is a set
of named arrays in safetensors encoding.
"""

import tempfile
import threading
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import safetensors.numpy
from array_record.python.array_record_module import ArrayRecordReader

from tpuml.core.errors import InputError
from tpuml.core.io import buckets, files
from tpuml.core.io.urls import StoreError, Url
from tpuml.core.runtime import process
from tpuml.core.store import headers

FORMAT_VERSION = 2
"""Version 2 lets a scheduling problem have modes, dates and the other optional parts."""
MANIFEST = "manifest.json"
_OPEN_FILES = 256
_KEPT_RECORDS = 256

Record = dict[str, np.ndarray]


@dataclass(frozen=True)
class Item:
    """What the manifest knows of one graph: enough to plan a step without reading it."""

    name: str
    split: str
    file: str
    first: int
    """Position of its first record in that file."""
    records: int
    sizes: dict[str, int] = field(hash=False)


class Shards:
    """Random access to prepared records. A file in a bucket is copied to a temporary folder when first read."""

    def __init__(self, folder: files.PathLike, task: str | None = None) -> None:
        self.folder = buckets.locate(folder)
        path = self.folder / MANIFEST
        if not path.exists():
            raise InputError(
                f"{self.folder}: is not a folder of shards; make one with `tpuml {task or 'TASK'} prepare`"
            )
        self.manifest = headers.load(buckets.read_text(path), path, "shards", FORMAT_VERSION, task)
        self.statistics: dict[str, Any] = self.manifest["statistics"]
        try:
            items = msgspec.convert(self.manifest["items"], list[Item])
        except msgspec.ValidationError as error:
            raise InputError(f"{path}: is damaged ({error}); copy it again, or run `prepare` again") from None
        self.train = [item for item in items if item.split == "train"]
        self.valid = [item for item in items if item.split == "valid"]
        self._locks = {item.file: threading.Lock() for item in items}
        self._copies = tempfile.TemporaryDirectory() if isinstance(self.folder, Url) else None
        self._outage: StoreError | None = None
        self._reader = lru_cache(_OPEN_FILES)(self._open)
        self.read_small = lru_cache(_KEPT_RECORDS)(self.read)
        """`read` for records of a few kilobytes, of which the latest are kept. They must not be changed."""

    def checked(self) -> "Shards":
        """These shards, if every file is there at its full length. Other damage shows when a record is read."""
        sizes = buckets.sizes(self.folder)
        for name, length in self.manifest["files"].items():
            if (found := sizes.get(name)) != length:
                fault = "is missing" if found is None else "is damaged"
                raise InputError(f"{self.folder / name}: {fault}; copy it again, or run `prepare` again")
        return self

    def _local(self, name: str) -> Path:
        path = self.folder / name
        if isinstance(path, Path):
            return path
        assert self._copies
        local = Path(self._copies.name, name)
        if not local.exists():
            if self._outage:  # each waiting thread would sit it out again
                raise self._outage
            try:
                path.download(local)
            except StoreError as error:
                self._outage = error
                raise
        return local

    def _open(self, name: str) -> ArrayRecordReader:
        process.claim_records()
        return ArrayRecordReader(str(files.existing(self._local(name))), "readahead_buffer_size:0,max_parallelism:0")

    def read(self, item: Item, record: int = 0) -> Record:
        try:
            with self._locks[item.file]:
                [data] = self._reader(item.file).read([item.first + record])
            return safetensors.numpy.load(data)
        except InputError:
            raise
        except (RuntimeError, IndexError, ValueError, safetensors.SafetensorError):
            raise InputError(
                f"{self.folder / item.file}: the records of {item.name} are damaged; run `prepare` again"
            ) from None
