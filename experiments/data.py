"""Where the experiments find real data and leave their files."""

import os
from pathlib import Path

OUT = Path("out")


def data(*parts: str) -> Path:
    """A path under `TPUML_DATA`, which docs/experiments.md lays out."""
    path = Path(os.environ.get("TPUML_DATA", "data"), *parts)
    if not path.exists():
        raise SystemExit(f"{path} is missing; set TPUML_DATA to a folder laid out as in docs/experiments.md")
    return path
