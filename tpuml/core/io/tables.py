"""Numbers and CSV cells as people type them and as spreadsheets read them."""

import csv
import io
import math
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from tpuml.core.errors import InputError
from tpuml.core.io import files

_ESCAPED = ("=", "+", "-", "@", "\t", "\r", "# ")
"""How formulas and comments start."""
_TITLE_LINES = 20
HEADER_LINES = 100
"""A table's header is among so many first lines."""


class Row(NamedTuple):
    line: int
    cells: list[str]
    """As many as the header has."""


class Sheet(NamedTuple):
    header: list[str]
    rows: list[Row]
    """Without empty ones and comments."""
    separator: str = ","
    is_ragged: bool = False
    """Whether some line had fewer cells than the header."""


def number(word: str, what: str) -> float:
    """A finite number."""
    try:
        value = float(word)
    except ValueError:
        value = math.nan
    if not math.isfinite(value):
        raise InputError(f"{what} is {word[:40]!r}; write a finite number")
    return value


def typed_number(word: str, what: str) -> float:
    """A spreadsheet's number, whose decimal mark may be a comma."""
    if re.fullmatch(r"[1-9]\d{0,2},\d{3}", word):
        raise InputError(
            f"{what} is {word!r}, where the comma could mark decimals or thousands; remove it or use a point"
        )
    return number(word.replace(",", ".") if re.fullmatch(r"-?\d*,\d+", word) else word, what)


def plain(value: float) -> float | int:
    """A whole number as an integer, so that it prints without `.0`."""
    return int(value) if float(value).is_integer() and abs(value) < 2**53 else float(value)


def without_title(text: str, start: str) -> str:
    """The text with its first few lines emptied, if the pattern `start` begins the line below them."""
    lines = text.split("\n", _TITLE_LINES)
    for first, line in enumerate(lines[:_TITLE_LINES]):
        if re.match(start, line.lstrip()):
            return "\n" * first + "\n".join(lines[first:]) if first else text
        if re.match(r"\s*[^#\s]+\s+[-+.\d]+\s+[-+.\d]+(\s|$)", line):  # a record, so there is no title
            break
    return text


def separator_for(path: files.PathLike) -> str:
    return "\t" if files.suffix(Path(path)) == ".tsv" else ","


def to_csv(rows: Iterable[Sequence[object]], separator: str = ",") -> str:
    """CSV text in which no cell is taken for a formula or a comment."""
    text = io.StringIO()
    csv.writer(text, delimiter=separator, lineterminator="\n").writerows(
        [f"'{cell}" if isinstance(cell, str) and cell.lstrip("'").startswith(_ESCAPED) else cell for cell in row]
        for row in rows
    )
    return text.getvalue()


@contextmanager
def _long_cells() -> Iterator[None]:
    """The `csv` module has one limit for the whole process."""
    before = csv.field_size_limit(files.MAX_BYTES)
    try:
        yield
    finally:
        csv.field_size_limit(before)


def from_csv(text: str, required: Collection[str]) -> Sheet:
    """The table below the first line that has the required columns, in any letter case."""
    if sheet := find_in_csv(text, lambda header: set(required) <= set(map(str.lower, header))):
        return sheet
    raise InputError(f"has no header with the columns {', '.join(required)}; add one, or check the path")


@_long_cells()
def find_in_csv(text: str, is_header: Callable[[list[str]], bool]) -> Sheet | None:
    """The table below the first line that can be split into a header."""
    lines = text.split("\n")
    for first, line in enumerate(lines[:HEADER_LINES]):
        splits = {mark: next(csv.reader([line], delimiter=mark, skipinitialspace=True), []) for mark in ",;\t|"}
        for separator in sorted(splits, key=lambda mark: -len(splits[mark])):
            if is_header(header := list(map(_cell, splits[separator]))):
                return _sheet(header, _records(lines, first + 1, separator, len(header)), separator)
    return None


def _records(lines: list[str], first: int, separator: str, width: int) -> Iterator[Row]:
    reader = csv.reader(
        (line + "\n" for line in lines[first:]), delimiter=separator, skipinitialspace=True, strict=True
    )
    line = first + 1
    try:
        for record in reader:
            last = first + reader.line_num
            if last > line and width > 2 and any(own.count(separator) >= width - 1 for own in _inner_lines(record)):
                raise csv.Error
            yield Row(line, record)
            line = last + 1
    except csv.Error:
        raise InputError(
            f'line {line} has a quote that does not end with its cell; close it, and write a quote inside a cell as ""'
        ) from None


def _inner_lines(record: list[str]) -> list[str]:
    return [line for cell in record for line in cell.split("\n")[1:]]


def _sheet(header: list[str], records: Iterable[Row], separator: str) -> Sheet:
    width = len(header)
    rows = []
    is_ragged = False
    for line, record in records:
        cells = list(map(_cell, record))
        if not any(cells) or cells == header:
            continue
        is_marked = record[0].lstrip().startswith("#")
        if is_marked and cells[0].startswith("# ") and len(cells) == width and any(cells[1:]):
            raise InputError(f"line {line} could be a row or a comment; remove the line, or the space after its #")
        if is_marked and (cells[0].startswith("# ") or not any(cells[1:])):  # `#7` can be an id
            continue
        if any(cells[width:]):
            raise InputError(f"line {line} has more cells than the header; quote cells that contain {separator!r}")
        is_ragged |= len(cells) < width
        rows.append(Row(line, (cells + [""] * width)[:width]))
    return Sheet(header, rows, separator, is_ragged)


def _cell(word: str) -> str:
    word = word.strip()
    return word.removeprefix("'") if word.lstrip("'").startswith(_ESCAPED) else word
