"""Timing whole commands."""

import json
import os
import subprocess
import sys
import tempfile
import time
from typing import Any, NamedTuple


class Measured(NamedTuple):
    seconds: float
    cpu_seconds: float
    gibibytes: float
    output: str

    @property
    def result(self) -> dict[str, Any]:
        """The last line that `--json` printed."""
        return json.loads(self.output.splitlines()[-1])


def python(*arguments: object, environment: dict[str, str] | None = None) -> Measured:
    with tempfile.TemporaryFile("w+") as output:
        began = time.perf_counter()
        process = subprocess.Popen(
            [sys.executable, *map(str, arguments)], stdout=output, env={**os.environ, **(environment or {})}
        )
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode:
            raise SystemExit(f"{' '.join(map(str, arguments))} exited with {process.returncode}")
        output.seek(0)
        return Measured(
            time.perf_counter() - began, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 2**20, output.read()
        )


def tpuml(*arguments: object, environment: dict[str, str] | None = None) -> Measured:
    return python("-m", "tpuml", *arguments, environment=environment)
