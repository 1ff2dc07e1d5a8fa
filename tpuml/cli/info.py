"""`tpuml info`."""

import json as json_module
from collections.abc import Sequence
from pathlib import Path

from tpuml.cli import flags, output
from tpuml.core import describing


def info(path: flags.Positional[Path | None] = None, json: bool = False) -> None:
    """Show versions and devices, or what shards, a run or a model hold.

    Args:
        path: A folder of shards, a run's folder or a model file.
        json: Print one JSON object.
    """
    facts = describing.describe(path) if path else describing.installation()
    if json:
        print(json_module.dumps(facts))
        return
    for name, value in facts.items():
        print(output.printable(f"{name}: {value if isinstance(value, str) else json_module.dumps(value)}"))


def main(arguments: Sequence[str]) -> None:
    flags.parse(info, "info", arguments)
