"""NumPy archives, read without pickles and, where they are large, in slices."""

import io
import math
import tokenize
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import IO, Any, NamedTuple, Self

import numpy as np

from tpuml.core.errors import InputError
from tpuml.core.io import files

MAX_WHOLE_BYTES = 2**31
MAX_SLICED_BYTES = 2**38
_SLICE_BYTES = 2**24
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, ValueError, NotImplementedError, RuntimeError, SyntaxError)


class Archive:
    """An open `.npz` file."""

    def __init__(self, path: files.PathLike) -> None:
        self.path = files.existing(path)
        try:
            self._zip = zipfile.ZipFile(self.path)
        except _DAMAGE:
            raise InputError(f"{path}: is not a whole .npz file; check the path, or fetch it again") from None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._zip.close()

    def __contains__(self, name: str) -> bool:
        return f"{name}.npy" in self._zip.namelist()

    def shape(self, name: str) -> tuple[int, ...]:
        with self._member(name, MAX_SLICED_BYTES) as (_, shape, _, _):
            return shape

    def read(self, name: str) -> np.ndarray:
        with self._member(name, MAX_WHOLE_BYTES) as (member, shape, by_column, dtype):
            flat = np.frombuffer(member.read(math.prod(shape) * dtype.itemsize), dtype)
            return flat.reshape(shape, order="F" if by_column else "C").copy()

    def slices(self, name: str) -> Iterator[np.ndarray]:
        """The array a few rows at a time."""
        with self._member(name, MAX_SLICED_BYTES) as (member, shape, by_column, dtype):
            row_bytes = math.prod(shape[1:]) * dtype.itemsize
            if by_column or not row_bytes:
                yield self.read(name)
                return
            step = max(1, _SLICE_BYTES // row_bytes)
            for first in range(0, shape[0], step):
                rows = min(step, shape[0] - first)
                yield np.frombuffer(member.read(rows * row_bytes), dtype).reshape(rows, *shape[1:])

    @contextmanager
    def _member(self, name: str, limit: int) -> Iterator[tuple[IO[bytes], tuple[int, ...], bool, np.dtype]]:
        if name not in self:
            raise InputError(f"{self.path}: has no array `{name}`; is it the right kind of .npz file?")
        try:
            with self._zip.open(f"{name}.npy") as member:
                old = np.lib.format.read_magic(member) == (1, 0)
                header = np.lib.format.read_array_header_1_0 if old else np.lib.format.read_array_header_2_0
                shape, by_column, dtype = header(member)
                if dtype.kind not in "biufU":
                    raise InputError(f"{self.path}: `{name}` holds pickled or compound objects; save plain numbers")
                if math.prod(shape) * dtype.itemsize > limit:
                    raise InputError(
                        f"{self.path}: `{name}` unpacks to more than the limit of {limit >> 30} GiB; split it"
                    )
                yield member, shape, by_column, dtype
        except InputError:
            raise
        except (*_DAMAGE, OSError, tokenize.TokenError):
            raise InputError(f"{self.path}: `{name}` is damaged; fetch or save the file again") from None


class Sliced(NamedTuple):
    """An array that is written a few rows at a time."""

    shape: tuple[int, ...]
    dtype: Any
    slices: Iterable[np.ndarray]


def dump(named: Mapping[str, Any]) -> bytes:
    """A compressed `.npz` file."""
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w", zipfile.ZIP_DEFLATED, compresslevel=3) as archive:
        for name, value in named.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                if not isinstance(value, Sliced):
                    np.lib.format.write_array(member, np.asarray(value), allow_pickle=False)
                    continue
                header = {"descr": np.dtype(value.dtype).str, "fortran_order": False, "shape": value.shape}
                np.lib.format.write_array_header_1_0(member, header)
                for rows in value.slices:
                    member.write(rows.astype(value.dtype, copy=False).tobytes())
    return data.getvalue()
