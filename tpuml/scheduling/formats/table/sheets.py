"""Finding the tasks and the set-ups in text files and workbooks."""

import re
from collections.abc import Callable, Collection
from pathlib import Path

from tpuml.core.errors import InputError, listed, located, option
from tpuml.core.io import files, tables, workbooks
from tpuml.core.io.tables import Sheet
from tpuml.scheduling.formats.table import setups
from tpuml.scheduling.formats.table.columns import folded

_LABELS = re.compile(r"(?i)notes?|read ?me|about|info|instructions|help")


def recognises(text: str) -> bool:
    return bool(re.search(r"(?im)^(?=.*\b(id|job|name|task)\b)(?=.*\bduration\b)[^#\n]*[,;\t]", text[:2000]))


def tasks_and_setups(
    path: Path, text: str, is_header: Callable[[list[str]], bool], ignored: Collection[str]
) -> tuple[Sheet, Sheet | None]:
    """`text` is empty for a workbook. Its other sheets are refused, unless they are ignored."""
    sheets = {} if text else workbooks.read(path)
    used = {name: rows for name, rows in sheets.items() if folded(name) not in ignored and not _LABELS.fullmatch(name)}
    of_setups = next((name for name in used if setups.SHEET.fullmatch(name.strip())), None)
    changes = _setups(workbooks.find(used.pop(of_setups), setups.is_header)) if of_setups else None
    found = (
        {"": tables.find_in_csv(text, is_header)}
        if text
        else {name: workbooks.find(rows, is_header) for name, rows in used.items()}
    )
    name, sheet = next(((name, sheet) for name, sheet in found.items() if sheet), ("", None))
    if sheet is None:
        raise InputError(
            f"has no header with a column of durations; add one, or say {option('column', 'duration=HEADER')}"
        )
    if others := [other for other in used if other != name]:
        raise InputError(
            f"has the sheet {listed(others)} beside {name!r}; call it Setups if it holds set-up times, or leave it out "
            f"with {option('ignore', others[0])}"
        )
    if unknown := sorted(set(ignored) - set(map(folded, [*sheet.header, *sheets]))):
        raise InputError(f"has no column {listed(unknown)} for {option('ignore')}; it has {listed(sheet.header, 20)}")
    return sheet, changes


def setups_in(path: files.PathLike) -> Sheet:
    if files.suffix(Path(path)) != workbooks.SUFFIX:
        text = files.read_text(path)
        with located(path):
            return _setups(tables.find_in_csv(text, setups.is_header))
    sheets = list(workbooks.read(path).values())
    with located(path):
        if len(sheets) != 1:
            raise InputError("should have one sheet, of set-up times")
        return _setups(workbooks.find(sheets[0], setups.is_header))


def _setups(sheet: Sheet | None) -> Sheet:
    if sheet is None:
        raise InputError("the set-ups have no header; begin with `from`, and then the families that follow")
    return sheet
