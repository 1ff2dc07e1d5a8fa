"""Results on standard output: a readable line, or a JSON object, for each input."""

import json
import sys
from pathlib import Path
from typing import Any

from tpuml.core.clock import Stopwatch

ILLEGAL = 1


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


def show_progress() -> bool:
    return sys.stderr.isatty()


def _short(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return f"{value:.{4 if abs(value) < 100 else 10}g}" if isinstance(value, float) else str(value)
