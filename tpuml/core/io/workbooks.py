"""Excel workbooks, read as text that a CSV file could hold, and written so that text stays text."""

import io
import warnings
import zipfile
from collections.abc import Callable, Iterable, Sequence
from datetime import date, datetime, time, timedelta
from pathlib import Path
from typing import Any

from tpuml.core.errors import InputError, located
from tpuml.core.io import files
from tpuml.core.io.tables import HEADER_LINES, Row, Sheet

SUFFIX = ".xlsx"
MAX_UNPACKED_BYTES = 2**28
MAX_CELLS = 20_000_000
MAX_ROWS = 2**20
_WIDEST = 50


def read(path: files.PathLike) -> dict[str, list[Row]]:
    """The rows that hold anything, for each sheet that has some. A merged cell's text is in each of its rows."""
    content = files.read_bytes(path)
    with located(path):
        book = _open(content, data_only=False)
        has_formulas = any(cell.data_type == "f" for sheet in book.worksheets for row in _grid(sheet) for cell in row)
        results = _open(content, data_only=True) if has_formulas else book
        return {sheet.title: rows for sheet in book.worksheets if (rows := _rows(sheet, results[sheet.title]))}


def _open(content: bytes, data_only: bool) -> Any:
    import openpyxl

    try:
        if sum(part.file_size for part in zipfile.ZipFile(io.BytesIO(content)).infolist()) > MAX_UNPACKED_BYTES:
            raise InputError(f"unpacks to more than the limit of {MAX_UNPACKED_BYTES >> 20} MiB; save it as CSV")
        with warnings.catch_warnings(action="ignore"):  # of styles and drawings that it does not keep
            return openpyxl.load_workbook(io.BytesIO(content), data_only=data_only, keep_links=False)
    except InputError:
        raise
    except Exception:  # a damaged archive or its XML raises anything
        raise InputError("is not a whole .xlsx workbook; save it as one again, without a password") from None


def _grid(sheet: Any) -> Iterable[Sequence[Any]]:
    if sheet.max_row * sheet.max_column > MAX_CELLS:
        raise InputError(f"the sheet {sheet.title!r} spans {sheet.dimensions}, past {MAX_CELLS:,} cells; trim it")
    return sheet.iter_rows()


def _rows(sheet: Any, results: Any) -> list[Row]:
    grid = []
    for written, computed in zip(_grid(sheet), _grid(results), strict=True):
        for cell, result in zip(written, computed, strict=True):
            is_missing = cell.data_type == "f" and result.value is None and result.data_type != "str"
            if is_missing or result.data_type == "e":
                raise InputError(
                    f"cell {cell.coordinate} of {sheet.title!r} is {result.value or 'a formula without a result'}; "
                    "have a spreadsheet program work it out and save it, or type a value"
                )
        grid.append(list(map(_text, computed)))
    for merged in sheet.merged_cells.ranges:
        for row in grid[merged.min_row : merged.max_row]:
            row[merged.min_col - 1] = grid[merged.min_row - 1][merged.min_col - 1]
    return [Row(line, cells) for line, cells in enumerate(grid, 1) if any(cells)]


def _text(cell: Any) -> str:
    value = cell.value
    if isinstance(value, datetime):
        is_day = value.time() == time() and "h" not in cell.number_format.lower()
        return value.date().isoformat() if is_day else value.isoformat(" ")
    if isinstance(value, time):
        value = datetime.combine(date.min, value) - datetime.min
    if isinstance(value, timedelta):
        return f"{value / timedelta(hours=1)!r} h"
    if isinstance(value, float):
        return f"{value:.15g}"
    return "" if value is None else str(value).strip()


def find(rows: list[Row], is_header: Callable[[list[str]], bool]) -> Sheet | None:
    """The table below the first row that is a header."""
    for index, (_, header) in enumerate(rows[:HEADER_LINES]):
        if is_header(header):
            below = [row for row in rows[index + 1 :] if row.cells != header]
            return Sheet(header, [row for row in below if not row.cells[0].startswith("#") or any(row.cells[1:])])
    return None


def first_row(path: Path) -> list[str]:
    """Of a workbook that has one sheet; otherwise nothing."""
    try:
        [rows] = read(path).values()
    except ValueError:
        return []
    return rows[0].cells


def dump(title: str, header: Sequence[str], rows: Sequence[Sequence[Any]]) -> bytes:
    """One sheet, with a filter on its header."""
    import openpyxl
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE, WriteOnlyCell
    from openpyxl.utils import get_column_letter

    if len(rows) >= MAX_ROWS:
        raise InputError(f"a workbook holds {MAX_ROWS - 1:,} rows at most; write a .csv file")
    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet(title)
    for index, column in enumerate(zip(header, *rows[:HEADER_LINES], strict=True), 1):
        sheet.column_dimensions[get_column_letter(index)].width = min(_WIDEST, 4 + max(len(str(own)) for own in column))
    sheet.freeze_panes = "A2"
    sheet.auto_filter.ref = f"A1:{get_column_letter(len(header))}{len(rows) + 1}"

    def cell(value: Any) -> Any:
        if not isinstance(value, str | datetime) or value == "":
            return None if value == "" else value
        if isinstance(value, datetime):
            made = WriteOnlyCell(sheet, value)
            made.number_format = "ddd yyyy-mm-dd hh:mm" + ":ss" * bool(value.second)
            return made
        if ILLEGAL_CHARACTERS_RE.search(value):
            raise InputError(f"{value[:40]!r} holds a control code, which a workbook cannot; write a .csv file")
        made = WriteOnlyCell(sheet, value)
        made.data_type = "s"
        return made

    for row in (header, *rows):
        sheet.append(list(map(cell, row)))
    book.save(content := io.BytesIO())
    return content.getvalue()
