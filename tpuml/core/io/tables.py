"""Numbers and CSV cells as people type them and as spreadsheets read them."""

import csv
import io
import math
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from tpuml.core.errors import InputError
from tpuml.core.io import files

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
_TITLE_LINES = 20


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
    """CSV text in which no cell is taken for a formula."""
    text = io.StringIO()
    csv.writer(text, delimiter=separator, lineterminator="\n").writerows(
        [f"'{cell}" if isinstance(cell, str) and cell.lstrip("'").startswith(_FORMULA_STARTS) else cell for cell in row]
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


@_long_cells()
def from_csv(text: str, required: Collection[str]) -> tuple[list[str], list[tuple[int, list[str]]]]:
    """A table's header, and its rows with their line numbers.

    The header is the first line that has the required columns, in any letter case. Empty rows and comments are skipped.
    """
    lines = text.split("\n")
    for first, line in enumerate(lines[:100]):
        for separator in ",;\t|":
            header = [_cell(word) for word in next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])]
            if set(required) <= {word.lower() for word in header}:
                return header, _rows(lines, first + 1, separator, len(header))
    raise InputError(f"has no header with the columns {', '.join(required)}; add one, or check the path")


def _rows(lines: list[str], first: int, separator: str, width: int) -> list[tuple[int, list[str]]]:
    reader = csv.reader((line + "\n" for line in lines[first:]), delimiter=separator, skipinitialspace=True)
    rows = []
    for row in reader:
        cells = [_cell(word) for word in row]
        line = first + reader.line_num
        # `#7` can be an id, but `# ` or a `#` cell alone on its row starts a comment.
        if not any(cells) or cells[0].startswith("# ") or (cells[0].startswith("#") and not any(cells[1:])):
            continue
        if any(cells[width:]):
            raise InputError(f"line {line} has more cells than the header; quote cells that contain {separator!r}")
        rows.append((line, (cells + [""] * width)[:width]))
    return rows


def _cell(word: str) -> str:
    word = word.strip()
    return word.removeprefix("'") if word.lstrip("'").startswith(_FORMULA_STARTS) else word
