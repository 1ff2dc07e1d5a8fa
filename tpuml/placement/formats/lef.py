"""LEF: the sites, routing directions and cell types that a DEF file refers to. Lengths are in microns."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from tpuml.core.errors import InputError, located
from tpuml.core.io import files
from tpuml.core.io.tables import number

_NAMED_BLOCKS = ("LAYER", "VIA", "VIARULE", "SITE", "MACRO", "NONDEFAULTRULE")
_PLAIN_BLOCKS = ("UNITS", "PROPERTYDEFINITIONS", "SPACING")


@dataclass
class Master:
    """A cell type."""

    size: tuple[float, float] | None = None
    block: bool = False
    symmetry: tuple[bool, ...] = (False, False, False)
    """Whether it may be mirrored in x, mirrored in y, and turned."""
    pins: dict[str, tuple[float, float]] = field(default_factory=dict)
    """The middle of each pin's shapes, from the lower-left corner."""
    signal_layers: dict[str, str] = field(default_factory=dict)


@dataclass
class Library:
    masters: dict[str, Master] = field(default_factory=dict)
    sites: dict[str, tuple[float, float]] = field(default_factory=dict)
    horizontal: dict[str, bool] = field(default_factory=dict)
    """Each routing layer's preferred direction."""
    grid: float = 0.0


def blanked(text: str) -> str:
    """LEF or DEF text with spaces in place of comments and strings, so that every offset stays as it was."""
    return re.sub(r'"[^"]*"|(?<!\S)#.*', lambda match: re.sub(r"[^\n]", " ", match[0]), text)


class _Words:
    def __init__(self, text: str) -> None:
        lines = blanked(text).replace(";", " ; ").split("\n")
        self._words = ((line, word) for line, content in enumerate(lines, 1) for word in content.split())
        self.line = 0

    def __iter__(self) -> Iterator[str]:
        for self.line, word in self._words:  # noqa: B020
            yield word

    def next(self) -> str:
        for word in self:
            return word
        raise InputError(f"ends at line {self.line}, in the middle of a definition; is it whole?")

    def statement(self) -> list[str]:
        return list(iter(self.next, ";"))

    def numbers(self, words: Sequence[str], least: int) -> list[float]:
        values = [
            number(word, f"a length on line {self.line}") for word in words if word.upper() not in ("BY", "(", ")")
        ]
        if len(values) < least:
            raise InputError(f"line {self.line} has {len(values)} numbers where {least} are needed")
        return values

    def block(self, name: str) -> Iterator[tuple[str, list[str]]]:
        """The statements up to `END name`. Words that open or close an inner block come alone, or with its name."""
        while True:
            word = self.next()
            if word.upper() == "END":
                while (word := self.next()).upper() == "END":
                    pass
                if word.upper() == name.upper():
                    return
                if word.upper() not in ("PORT", "OBS", "PIN", "DENSITY"):
                    continue
            key = word.upper()
            yield (
                key,
                [self.next()] if key == "PIN" else [] if key in ("PORT", "OBS", "DENSITY", ";") else self.statement(),
            )


def read(paths: Sequence[Path]) -> Library:
    library = Library()
    for path in paths:
        with located(path):
            words = _Words(files.read_text(path))
            for word in words:
                _definition(word.upper(), words, library)
    return library


def _definition(key: str, words: _Words, library: Library) -> None:
    if key == "END":
        words.next()
    elif key == "MANUFACTURINGGRID":
        library.grid = words.numbers(words.statement(), 1)[0]
    elif key == "MACRO":
        name = words.next()
        library.masters[name] = _master(name, words)
    elif key in (*_NAMED_BLOCKS, *_PLAIN_BLOCKS):
        name = words.next() if key in _NAMED_BLOCKS else key
        before = ""
        while (word := words.next().upper()) != name.upper() or before != "END":
            if (key, word) == ("SITE", "SIZE"):
                width, height = words.numbers(words.statement(), 2)[:2]
                library.sites[name] = width, height
            elif (key, before) == ("LAYER", "DIRECTION"):
                library.horizontal[name] = word == "HORIZONTAL"
            before = word
    else:
        words.statement()


def _master(name: str, words: _Words) -> Master:
    master = Master()
    origin = [0.0, 0.0]
    pin = None
    layer = ""
    power = set()
    corners: dict[str, list[float]] = {}
    for key, values in words.block(name):
        upper = [value.upper() for value in values]
        if key in ("PIN", "OBS", "DENSITY"):
            pin = values[0] if values else None
            corners.update({value: [] for value in values})
        elif key == "CLASS" and pin is None:
            master.block = upper[:1] == ["BLOCK"]
        elif key == "SIZE":
            width, height = words.numbers(values, 2)[:2]
            master.size = width, height
        elif key == "ORIGIN":
            origin = words.numbers(values, 2)[:2]
        elif key == "SYMMETRY":
            master.symmetry = "Y" in upper, "X" in upper, "R90" in upper
        elif key == "USE" and {"POWER", "GROUND"} & set(upper):
            power.add(pin)
        elif key == "LAYER" and values:
            layer = values[0]
        elif key in ("RECT", "POLYGON") and pin and "ITERATE" not in upper:
            points = words.numbers(values[2 * (upper[:1] == ["MASK"]) :], 4)
            corners[pin] += points[: len(points) // 2 * 2]
            master.signal_layers.setdefault(pin, layer)
    if master.size is None or min(master.size) < 0:
        raise InputError(f"the macro {name!r}, which ends at line {words.line}, has no SIZE; give it one")
    for pin, points in corners.items():
        at = np.reshape(points, (-1, 2)) + origin if points else np.array([master.size]) / 2
        master.pins[pin] = tuple((at.min(axis=0) + at.max(axis=0)) / 2)
    master.signal_layers = {pin: layer for pin, layer in master.signal_layers.items() if pin not in power}
    return master
