"""LEF: the sites, routing layers and cell types that a DEF file refers to. Lengths are in microns."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

import numpy as np

from tpuml.core.errors import InputError, located
from tpuml.core.io import files
from tpuml.core.io.tables import number
from tpuml.placement import shapes

_NAMED_BLOCKS = ("LAYER", "VIA", "VIARULE", "NONDEFAULTRULE")
_PLAIN_BLOCKS = ("UNITS", "PROPERTYDEFINITIONS", "SPACING")
_EXTENSION = r"(?i)(?<!\S)BEGINEXT\s(?s:.*?)\bENDEXT\b"
_EDGE_SPACING = re.compile(r'(?i)"\s*CELLEDGESPACINGTABLE\s([^"]*)"')


@dataclass
class Master:
    """A cell type."""

    size: tuple[float, float] | None = None
    kind: str = "CORE"
    """The first word of its class."""
    site: str = ""
    symmetry: tuple[bool, ...] = (False, False, False)
    """Whether it may be mirrored in x, mirrored in y, and turned."""
    pins: dict[str, tuple[float, float]] = field(default_factory=dict)
    """The middle of each pin's shapes, from the lower-left corner, by `pin_key`."""
    signal_layers: dict[str, str] = field(default_factory=dict)
    rails: tuple[str, ...] = ("", "")
    """`POWER` or `GROUND`, along its bottom and its top."""
    obstructed: dict[str, float] = field(default_factory=dict)
    """The area that it obstructs on each layer."""
    has_edge_types: bool = False


@dataclass
class Site:
    size: tuple[float, float] = (0, 0)
    is_for_pads: bool = False
    has_pattern: bool = False


@dataclass
class Layer:
    """A routing layer."""

    axis: int = 0
    """Along which its wires run."""
    pitch: list[float] = field(default_factory=list)
    """In x and in y, or one for both."""


@dataclass
class Library:
    masters: dict[str, Master] = field(default_factory=dict)
    sites: dict[str, Site] = field(default_factory=dict)
    layers: dict[str, Layer] = field(default_factory=dict)
    """From the lowest up."""
    grid: float = 0.0
    edge_spacing: float = 0.0
    """The widest gap that is demanded between the edges of some cell types."""


def blanked(text: str, *patterns: str) -> str:
    """LEF or DEF text with spaces in place of comments, strings, extensions and these, so that every offset stays."""
    for pattern in (r'"[^"]*"|(?<!\S)#.*', _EXTENSION, *patterns):
        text = re.sub(pattern, lambda match: re.sub(r"[^\n]", " ", match[0]), text)
    return text


def pin_key(text: str) -> Callable[[str], str]:
    """What makes a pin's name in this file equal to its name in any other, whatever marks the bits of a bus."""
    marks = re.search(r'(?im)^[ \t]*BUSBITCHARS\s+"(..)"', text)
    table = str.maketrans(marks[1] if marks else "[]", "[]", "\\")
    return cache(lambda name: name.translate(table))


class _Words:
    def __init__(self, text: str) -> None:
        lines = blanked(text).replace(";", " ; ").split("\n")
        self._words = ((line, word) for line, content in enumerate(lines, 1) for word in content.split())
        self.line = 0
        self.pin_key = pin_key(text)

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
        pin = None
        while True:
            word = self.next()
            if word.upper() == "END":
                while (word := self.next()).upper() == "END":
                    pass
                if word.upper() == pin:
                    pin = None
                    continue
                if word.upper() == name.upper():
                    return
                if word.upper() not in ("PORT", "OBS", "PIN", "DENSITY"):
                    continue
            key = word.upper()
            if key == "PIN":
                pin = (word := self.next()).upper()
                yield key, [word]
            else:
                yield key, [] if key in ("PORT", "OBS", "DENSITY", ";") else self.statement()


def read(paths: Sequence[Path]) -> Library:
    library = Library()
    for path in paths:
        with located(path):
            text = files.read_text(path)
            words = _Words(text)
            for word in words:
                _definition(word.upper(), words, library)
            for table in _EDGE_SPACING.findall(text):
                gaps = re.findall(r"(?i)\s(\d*\.?\d+)\s*(?:;|EDGETYPE|$)", table)
                library.edge_spacing = max([library.edge_spacing, *map(float, gaps)])
    return library


def _definition(key: str, words: _Words, library: Library) -> None:
    if key == "END":
        words.next()
    elif key == "MANUFACTURINGGRID":
        library.grid = words.numbers(words.statement(), 1)[0]
    elif key == "MACRO":
        name = words.next()
        library.masters[name] = _master(name, words)
    elif key == "SITE":
        name = words.next()
        library.sites[name] = _site(name, words)
    elif key in (*_NAMED_BLOCKS, *_PLAIN_BLOCKS):
        name = words.next() if key in _NAMED_BLOCKS else key
        layer = Layer()
        before = ""
        while (word := words.next().upper()) != name.upper() or before != "END":
            if (key, before) == ("LAYER", "DIRECTION") and word in ("HORIZONTAL", "VERTICAL"):
                layer.axis = int(word == "VERTICAL")
                library.layers[name] = layer
            elif (key, word) == ("LAYER", "PITCH") and before in ("", ";"):
                layer.pitch = words.numbers(words.statement(), 1)
                word = ";"
            before = word
    else:
        words.statement()


def _site(name: str, words: _Words) -> Site:
    site = Site()
    for key, values in words.block(name):
        if key == "SIZE":
            width, height = words.numbers(values, 2)[:2]
            site.size = width, height
        site.is_for_pads |= key == "CLASS" and "PAD" in map(str.upper, values)
        site.has_pattern |= key == "ROWPATTERN"
    return site


def _master(name: str, words: _Words) -> Master:
    master = Master()
    origin = [0.0, 0.0]
    pin = None
    is_obstruction = False
    layer = ""
    use = {}
    boxes: dict[str, list[tuple[float, ...]]] = {}
    for key, values in words.block(name):
        upper = [value.upper() for value in values]
        if key in ("PIN", "OBS", "DENSITY"):
            pin = words.pin_key(values[0]) if values else None
            is_obstruction = key == "OBS"
            boxes.update({pin: []} if pin else {})
        elif key == "CLASS" and values and pin is None:
            master.kind = upper[0]
        elif key == "SITE" and values:
            master.site = values[0]
        elif key == "SIZE":
            width, height = words.numbers(values, 2)[:2]
            master.size = width, height
        elif key == "ORIGIN":
            origin = words.numbers(values, 2)[:2]
        elif key == "SYMMETRY":
            master.symmetry = "Y" in upper, "X" in upper, "R90" in upper
        elif key == "PROPERTY":
            master.has_edge_types |= "LEF58_EDGETYPE" in upper
        elif key == "USE" and pin and upper[:1] in (["POWER"], ["GROUND"]):
            use[pin] = upper[0]
        elif key == "LAYER" and values:
            layer = values[0]
        elif key in ("RECT", "POLYGON") and (pin or is_obstruction) and "ITERATE" not in upper:
            points = words.numbers(values[2 * (upper[:1] == ["MASK"]) :], 4)
            left, bottom, right, top = (end(points[axis::2]) for end in (min, max) for axis in range(2))
            if pin:
                boxes[pin].append((left, bottom, right, top))
                master.signal_layers.setdefault(pin, layer)
            else:
                master.obstructed[layer] = master.obstructed.get(layer, 0) + (right - left) * (top - bottom)
    if master.size is None or min(master.size) < 0:
        raise InputError(f"the macro {name!r}, which ends at line {words.line}, has no SIZE; give it one")
    pins = {pin: np.reshape(own, (-1, 4)) + origin * 2 for pin, own in boxes.items()}
    for pin, own in pins.items():
        middle = shapes.around(own).reshape(2, 2).mean(axis=0) if len(own) else np.divide(master.size, 2)
        master.pins[pin] = tuple(middle.tolist())
    master.signal_layers = {pin: layer for pin, layer in master.signal_layers.items() if pin not in use}
    master.rails = tuple(_rail(pins, use, level) for level in (0, master.size[1]))
    return master


def _rail(pins: dict[str, np.ndarray], use: dict[str, str], level: float) -> str:
    """The use of the widest supply shape that reaches this height."""
    reaching = [
        (right - left, use[pin])
        for pin in use
        for left, bottom, right, top in pins[pin].tolist()
        if bottom - 1e-9 <= level <= top + 1e-9
    ]
    return max(reaching, default=(0, ""))[1]
