"""Cells of predecessors, as MS Project and GanttProject write them: `3`, `3SS+1 day` or `3-SS=P1D`."""

import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from tpuml.core.errors import InputError
from tpuml.scheduling.formats.table.columns import folded, is_blank
from tpuml.scheduling.tasks import LinkKind

_KINDS: dict[str, LinkKind] = {"fs": "end-start", "ss": "start-start", "ff": "end-end", "sf": "start-end"}
_WITH_KIND = re.compile(r"(?i)(.+?)[\s-]*(FS|SS|FF|SF)\s*(?:=?\s*([-+=])\s*(.+))?")
_WITH_LAG = re.compile(r"(.+?)\s*()(\+)\s*(.+)")
_LONGEST = 300
SEVERAL = -1
"""In place of the row of a name that several have."""


class Reference(NamedTuple):
    row: int
    kind: LinkKind = "end-start"
    sign: int = 1
    lag: str = ""
    """As it was typed."""


def references(cell: str, line: int, rows: Mapping[str, int]) -> Iterator[Reference]:
    """`rows` has each row's ids and names, as typed and folded."""

    def row_of(word: str) -> int | None:
        row = rows[word] if word in rows else rows.get(folded(word))
        if row == SEVERAL:
            raise InputError(f"line {line} links to {word!r}, which several rows are called; give them ids that differ")
        return row

    if not cell:
        return
    if cell in rows and (cell.isdecimal() or not re.fullmatch(r"[\d,;\s]+", cell)):
        words = [cell]
    else:
        has_decimals = ";" in cell and re.search(r"[-+]\s*\d+,\d", cell)
        words = re.split(r"[;\n]" if has_decimals else r"[,;\n]", cell)
    for word in map(str.strip, words):
        if (row := row_of(word)) is not None:
            yield Reference(row)
        elif not is_blank(word):
            found = len(word) < _LONGEST and (_WITH_KIND.fullmatch(word) or _WITH_LAG.fullmatch(word))
            if not found or (row := row_of(found[1])) is None:
                raise InputError(f"line {line} links to {word[:60]!r}, which is not a task; add it or fix the id")
            lag = found[4] or ""
            is_negative = found[3] == "-" or "-" in lag[:2]
            yield Reference(row, _KINDS[found[2].lower() or "fs"], -1 if is_negative else 1, lag.replace("-", "", 1))
