"""Results on standard output: a readable line, or a JSON object, for each input."""

import json
import sys
from contextlib import AbstractContextManager, nullcontext, redirect_stdout
from pathlib import Path
from typing import Any

from tpuml.core.io import files
from tpuml.core.runtime.clock import Stopwatch

ILLEGAL = 1
"""The exit status for a solution that breaks a rule or a limit."""


def printable(text: str) -> str:
    """Text without line breaks or terminal control codes."""
    return "".join(character if character.isprintable() else repr(character)[1:-1] for character in text)


def report(source: Path | str, figures: dict[str, Any], watch: Stopwatch, as_json: bool) -> None:
    """Print one input's figures. In the readable form, each entry of a list gets a line."""
    if as_json:
        timing = {"seconds": round(watch.seconds, 4), "cpu_seconds": round(watch.cpu_seconds, 4)}
        print(json.dumps({"input": str(source), **figures, **timing}), flush=True)
        return
    shown = [f"{key} {_short(value)}" for key, value in figures.items() if not isinstance(value, list | None)]
    print(printable(f"{source}: {', '.join(shown)} ({watch.seconds:.2f} s)"), flush=True)
    for entry in (entry for value in figures.values() if isinstance(value, list) for entry in value):
        print(printable(f"  {entry}"))


def beside(out: str | None) -> AbstractContextManager[object]:
    """Inside, reports go to standard error if the result itself goes to standard output."""
    return redirect_stdout(sys.stderr) if out and files.descriptor(out) == 1 else nullcontext()


def show_progress() -> bool:
    return sys.stderr.isatty()


def _short(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if not isinstance(value, float):
        return str(value)
    return f"{value:.{4 if abs(value) < 100 else 10 if abs(value) < 1e8 else 16}g}"
