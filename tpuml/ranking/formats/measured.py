"""Measured configs: a table of parameters and `runtime`, or a cache of Kernel Tuner's."""

import json
import math
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from tpuml.core.errors import InputError, listed, located
from tpuml.core.io import files, outputs, tables
from tpuml.ranking.types import Measured

RUNTIME = "runtime"
KIND = outputs.Kind("a table of measurements", (".csv", ".tsv"), outputs.starting_with(rf"(?i)[^\n]*\b{RUNTIME}\b"))
_FAILED = ("", "inf", "nan", "failed")


def read(path: files.PathLike) -> Measured:
    text = files.read_text(path)
    with located(path):
        measured = _from_cache(text) if files.suffix(Path(path)) == ".json" else _from_table(text)
        if not measured.columns or not np.isfinite(measured.runtime).any():
            raise InputError("has no config with a runtime; check that it was saved whole")
    return measured


def write(measured: Measured, path: files.PathLike) -> None:
    runtimes = [own if math.isfinite(own) else "" for own in measured.runtime.tolist()]
    rows = [[*measured.columns, RUNTIME], *zip(*measured.columns.values(), runtimes, strict=True)]
    outputs.write(path, KIND, tables.to_csv(rows, tables.separator_for(path)))


def _from_table(text: str) -> Measured:
    sheet = tables.from_csv(text, [RUNTIME])
    sheet = sheet._replace(rows=[row for row in sheet.rows if row.cells[0] != "```"])
    names = [name.lower() for name in sheet.header]
    if twice := [name for name, count in Counter(filter(None, names)).items() if count > 1]:
        raise InputError(f"has the column {listed(twice)} twice; remove one")
    columns = {}
    for index, name in enumerate(sheet.header):
        cells = [row.cells[index] for row in sheet.rows]
        if not name and any(cells):
            raise InputError(f"column {index + 1} has no name; name it if it is a parameter, or else remove it")
        if name and names[index] != RUNTIME:
            values = {word: _value(word) for word in set(cells)}
            columns[name] = [values[word] for word in cells]
    where = names.index(RUNTIME)
    return Measured(columns, np.array([_runtime(row.cells[where], row.line) for row in sheet.rows]))


def _value(word: str) -> Any:
    with suppress(InputError):
        return tables.plain(tables.typed_number(word, ""))
    return word


def _runtime(word: str, line: int) -> float:
    if word.lower() in _FAILED:
        return math.inf
    return _positive(tables.typed_number(word, f"line {line}: the runtime"), f"line {line}")


def _positive(runtime: float, where: str) -> float:
    if runtime <= 0:
        raise InputError(f"{where}: the runtime is {runtime:g}; give a time above 0, or none for a failed run")
    return runtime


def _from_cache(text: str) -> Measured:
    """Kernel Tuner leaves the last two braces off until it ends, and writes a failure's name as its time."""
    text = text.rstrip()
    try:
        document = json.loads(text.removesuffix(",") + "}}" if text.endswith(",") else text)
        entries = document["cache"]
        columns = {name: [entry[name] for entry in entries.values()] for name in document["tune_params_keys"]}
        times = {name: entry.get("time") for name, entry in entries.items()}
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
        raise InputError("is not a whole cache of Kernel Tuner's; name one, or a .csv table") from None
    if (objective := document.get("objective", "time")) not in ("time", None):
        raise InputError(f"was tuned for {objective!r}, and tpuml minimises time; set its objective to 'time'")
    timed = {name: time for name, time in times.items() if isinstance(time, int | float) and time < 1e20}
    return Measured(columns, np.array([_positive(timed.get(name, math.inf), f"config {name}") for name in times]))
