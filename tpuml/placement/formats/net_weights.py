"""A file of nets' names and weights, for any format of design."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from tpuml.core.errors import InputError, located
from tpuml.core.io import files
from tpuml.core.io.tables import find_in_csv, typed_number
from tpuml.placement.formats.names import Names
from tpuml.placement.types import Nets

_ENTRY = re.compile(r"""["']?([^\s,;"']+)["']?[\s,;]+["']?([-+.\d][^\s;"']*?)["']?[\s,;]*""")


def applied(nets: Nets, names: Sequence[str], path: Path | None) -> Nets:
    """The nets, with the file's weights in place of their own, and without those that weigh nothing."""
    if path:
        plain = [name.replace("\\", "") for name in names]  # timing tools write names without DEF's escapes
        with located(path):
            weights = _read(path, Names(list(dict.fromkeys(plain))))
        nets = nets._replace(weight=np.array([*map(weights.get, plain, nets.weight)], float))
    return nets.without_weightless()


def _read(path: Path, known: Names) -> dict[str, float]:
    weights: dict[str, float] = {}
    for line, name, word in _entries(files.read_text(path).replace("\\", ""), known):
        if (net := known.find(name)) is None:
            raise InputError(f"line {line} weighs {name!r}, which is no net of the design; fix the name")
        weight = typed_number(word, f"the weight on line {line}")
        if weight < 0 or weights.setdefault(known.all[net], weight) != weight:
            raise InputError(f"line {line} should give {name!r} its one weight, from 0 up")
    if not weights:
        raise InputError("weighs no net; write a line `NET WEIGHT` for each")
    return weights


def _entries(text: str, known: Names) -> Iterator[tuple[int, str, str]]:
    """From a table with the columns `net` and `weight`; or from bare pairs, which may stand below a title."""
    if sheet := find_in_csv(text, lambda header: {"net", "weight"} <= set(map(str.lower, header))):
        net, weight = map([title.lower() for title in sheet.header].index, ("net", "weight"))
        yield from ((row.line, row.cells[net], row.cells[weight]) for row in sheet.rows)
        return
    may_be_title = True
    for line, content in enumerate(text.split("\n"), 1):
        content = re.sub(r"(?<!\S)#.*", "", content).strip()
        words = re.findall(r"""[^\s,;"']+""", content)
        if entry := _ENTRY.fullmatch(content):
            may_be_title = False
            yield line, entry[1], entry[2]
        elif words and not (may_be_title and known.find(words[0]) is None):
            raise InputError(f"line {line} is not a net and its weight; write `NET WEIGHT`")
