"""The entry point: finds the command, and turns errors into one line."""

import argparse
import atexit
import gc
import importlib
import logging
import os
import signal
import sys
import warnings
from collections.abc import Sequence

from tpuml.core.errors import InputError, options_as_flags
from tpuml.core.runtime import process, signals

GROUPS = {
    "rank": ("which compiler config makes an XLA graph fastest", "ranking"),
    "place": ("where a chip's macros and cells go", "placement"),
    "schedule": ("when each task of a DAG runs", "scheduling"),
    "info": ("versions and devices, or what shards, a run or a model hold", "info"),
}
BAD_INPUT = 2
INTERRUPTED = 130
_TIMING = (["rank", "tune"], ["rank", "collect"])
"""These time a user's program, which must run as it would in the user's own process."""


def run() -> int:
    """The command. Imports make millions of objects that live to the end, so collecting them is put off."""
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    return main()


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status."""
    arguments = list(sys.argv[1:] if arguments is None else arguments)
    parser = argparse.ArgumentParser(prog="tpuml", description="Learned models for three graph problems.")
    groups = parser.add_subparsers(dest="group", required=True, metavar="COMMAND")
    for name, (summary, _) in GROUPS.items():
        groups.add_parser(name, help=summary)
    group = parser.parse_args(arguments[:1]).group
    logger = logging.getLogger("tpuml")
    logger.handlers = [_Notices()]
    logger.propagate = False
    logger.setLevel(logging.INFO)
    if arguments[:2] not in _TIMING:
        process.configure_without_jax()
    # A trainer may be waiting for other hosts, where no handler of Python's would run. It has its own, for its loop.
    unwinding = () if arguments[1:2] in (["train"], ["finetune"]) else (signal.SIGTERM,)
    with warnings.catch_warnings(), signals.handled(None, *unwinding), options_as_flags():
        warnings.showwarning = _note
        try:
            return importlib.import_module(f"tpuml.cli.{GROUPS[group][1]}").main(arguments[1:]) or 0
        except InputError as error:
            _complain(str(error))
        except BrokenPipeError:  # the reader has seen enough
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            return 0
        except OSError as error:
            _complain(f"{error.filename}: {error.strerror}" if error.filename else str(error))
        except KeyboardInterrupt:
            return INTERRUPTED
    return BAD_INPUT


class _Notices(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        _complain(record.getMessage())


def _note(message: Warning | str, *_: object, **__: object) -> None:
    if not process.drop_damaged_entry(str(message)):
        _complain(f"note: {message}")


def _complain(message: str) -> None:
    from tpuml.cli.output import printable

    print(f"tpuml: {printable(message)}", file=sys.stderr)
