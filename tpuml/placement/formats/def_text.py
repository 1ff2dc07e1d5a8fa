"""DEF's statements, with the place of each in the text."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tpuml.core.errors import InputError
from tpuml.core.io import files
from tpuml.core.io.tables import number
from tpuml.placement import orientations, shapes
from tpuml.placement.formats.lef import blanked

PLACEMENT = re.compile(
    r"(?i)\+\s*(?:(PLACED|FIXED|COVER)\s*\(\s*(\S+)\s+([^\s)]+)\s*\)\s*(\w+)|UNPLACED(?:\s*\([^)]*\)\s*\w+)?)"
)
_POINT = re.compile(r"\(\s*(\S+)\s+([^\s)]+)\s*\)")
_PROSE = r"(?ims)^[ \t]*(?:PROPERTYDEFINITIONS\s.*?END\s+PROPERTYDEFINITIONS|HISTORY\s[^;]*;)"
"""Parts whose lines may begin like any statement."""


class Statement(NamedTuple):
    text: str
    start: int
    """Its offset in the file's text. Its closing semicolon is not part of it."""

    @property
    def name(self) -> str:
        return "".join(self.text.split(None, 1)[:1])

    def clause(self, keyword: str) -> str | None:
        """What follows `+ KEYWORD`, up to the next clause."""
        match = re.search(rf"(?i)\+\s*{keyword}\b([^+]*)", self.text)
        return match[1].strip() if match else None


class Where(NamedTuple):
    """A statement's placement clause, in database units."""

    x: float
    y: float
    orientation: int
    fixed: bool


class Text:
    def __init__(self, path: Path) -> None:
        self.original = files.read_text(path)
        self._text = blanked(self.original, _PROSE)
        if not re.search(r"(?im)^\s*DESIGN\s", self._text):
            raise InputError("is not a DEF file: it has no DESIGN statement; check the path")
        if not re.search(r"(?i)\bEND\s+DESIGN\b", self._text):
            raise InputError(f"ends at line {self._text.count(chr(10)) + 1}, before END DESIGN; is it whole?")
        units = next(self.statements("UNITS"), None)
        self.units = self.number(units, units.text.split()[-1]) if units else 0
        if self.units <= 0:
            raise InputError("does not give its unit of length; add `UNITS DISTANCE MICRONS N ;`")

    def statements(self, keyword: str) -> Iterator[Statement]:
        """Those outside any section."""
        for match in re.finditer(rf"(?im)^[ \t]*({keyword}\s[^;]*);", self._text):
            yield Statement(match[1], match.start(1))

    def section(self, name: str) -> Iterator[Statement]:
        """A section's entries, each without its dash."""
        if opening := re.search(rf"(?im)^[ \t]*{name}\s+\d+\s*;", self._text):
            closing = re.compile(rf"(?i)END\s+{name}\b").search(self._text, opening.end())
            if not closing:
                raise self.error(Statement("", opening.start()), f"opens {name}, which is never closed with END {name}")
            for match in re.compile(r"\s*-\s*([^;]*);").finditer(self._text, opening.end(), closing.start()):
                yield Statement(match[1], match.start(1))

    def error(self, statement: Statement, message: str) -> InputError:
        return InputError(f"line {self._text.count(chr(10), 0, statement.start) + 1} {message}")

    def number(self, statement: Statement, word: str) -> float:
        try:
            return number(word, "a value")
        except InputError as error:
            raise self.error(statement, f"is malformed: {error}") from None

    def points(self, statement: Statement, text: str) -> np.ndarray:
        """In microns."""
        return self.raw_points(statement, text) / self.units

    def raw_points(self, statement: Statement, text: str) -> np.ndarray:
        """In database units. A `*` repeats the point before."""
        points: list[list[float]] = []
        for words in _POINT.findall(text):
            points.append(
                [
                    points[-1][axis] if word == "*" and points else self.number(statement, word)
                    for axis, word in enumerate(words)
                ]
            )
        return np.reshape(points, (-1, 2))

    def shape(self, statement: Statement) -> np.ndarray:
        """The boxes of its `RECT`s and `POLYGON`s."""
        parts = [self.points(statement, part) for part in re.split(r"(?i)\s(?:RECT|POLYGON)\b", statement.text)[1:]]
        if min(map(len, parts), default=0) < 2:
            raise self.error(statement, "has no shape; write `RECT ( X Y ) ( X Y )`")
        return np.concatenate([shapes.of_polygon(corners) for corners in parts])

    def orientation(self, statement: Statement, word: str) -> int:
        if word.upper() not in orientations.NAMES:
            raise self.error(statement, f"has the orientation {word!r}; write one of {', '.join(orientations.NAMES)}")
        return orientations.NAMES.index(word.upper())

    def where(self, statement: Statement) -> Where | None:
        match = PLACEMENT.search(statement.text)
        if not match or not match[1]:
            return None
        x = self.number(statement, match[2])
        y = self.number(statement, match[3])
        return Where(x, y, self.orientation(statement, match[4]), match[1].upper() != "PLACED")
