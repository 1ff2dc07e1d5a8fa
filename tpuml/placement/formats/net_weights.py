"""A file of nets' names and weights, for any format of design."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from tpuml.core.errors import InputError, located
from tpuml.core.io import files
from tpuml.core.io.tables import HEADER_LINES, typed_number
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
    """Titles and a header may stand above the first entry."""
    weights: dict[str, float] = {}
    for line, content in enumerate(files.read_text(path).split("\n"), 1):
        content = re.sub(r"(?<!\S)#.*", "", content).replace("\\", "").strip()
        words = re.findall(r"""[^\s,;"']+""", content)
        entry = _ENTRY.fullmatch(content)
        is_title = not (entry or weights) and line <= HEADER_LINES
        if not words or (is_title and (known.find(words[0]) is None or words[-1].lower() == "weight")):
            continue
        if not entry:
            raise InputError(f"line {line} is not a net and its weight; write `NET WEIGHT`")
        if (net := known.find(entry[1])) is None:
            raise InputError(f"line {line} weighs {entry[1]!r}, which is no net of the design; fix the name")
        weight = typed_number(entry[2], f"the weight on line {line}")
        if weight < 0 or weights.setdefault(known.all[net], weight) != weight:
            raise InputError(f"line {line} should give {entry[1]!r} its one weight, from 0 up")
    if not weights:
        raise InputError("weighs no net; write a line `NET WEIGHT` for each")
    return weights
