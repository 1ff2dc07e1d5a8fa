"""What concerns the whole process: the settings that only its owner may change, and whether it was forked."""

import logging
import math
import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path


@dataclass
class _State:
    configured: bool = False
    own_cache: str | None = None
    """The folder that tpuml, and not the user, has given to JAX."""
    is_one_of_several: bool = False
    forked_from_jax: bool = False
    records_owner: int | None = None
    """The process in which ArrayRecord started its threads."""


STATE = _State()


def configure_process() -> None:
    """Make tpuml faster by changing two settings of this whole process, as its command does.

    JAX keeps compiled programs on disk: in `TPUML_CACHE` or the user's cache folder, unless it has been given another.
    glibc keeps freed memory for reuse. Both affect other code in the process, and so the timings of `ranking.tune`
    and `ranking.collect`. Call this before JAX compiles anything. It cannot be undone.
    """
    configure_without_jax()
    use_disk_cache()


def configure_without_jax() -> None:
    """The same, but the disk cache waits for the first compilation, so that JAX need not be imported."""
    from tpuml.core.runtime import malloc

    STATE.configured = True
    malloc.reuse_freed_memory()


def use_disk_cache() -> None:
    import jax
    import platformdirs

    if not STATE.configured or STATE.is_one_of_several or jax.config.values["jax_compilation_cache_dir"] is not None:
        return
    with suppress(OSError, RuntimeError):  # the second if the user has no home
        folder = Path(os.environ.get("TPUML_CACHE") or platformdirs.user_cache_dir("tpuml")).expanduser()
        folder.mkdir(parents=True, exist_ok=True)
        STATE.own_cache = str(folder)
        jax.config.update("jax_compilation_cache_dir", STATE.own_cache)
        # From a folder that cannot be written, programs are only read.
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0 if os.access(folder, os.W_OK) else math.inf)


def leave_disk_cache() -> None:
    """For one of several processes. A cache that the user has given to JAX stays, as all hosts may share it.

    Only process 0 writes to a cache. On its own disk, it alone would find programs there after a restart. On GPUs
    the others would then wait for it to take its share of their tuning, forever.
    """
    import jax

    STATE.is_one_of_several = True
    if jax.config.values["jax_compilation_cache_dir"] == STATE.own_cache:
        jax.config.update("jax_compilation_cache_dir", None)


def drop_damaged_entry(warning: str) -> bool:
    """If JAX warns of a damaged program in its disk cache, remove that: JAX itself would never replace it."""
    found = re.match(r"Error reading persistent compilation cache entry for '(\w+)'", warning)
    if not found:
        return False
    import jax

    with suppress(OSError):
        for path in Path(jax.config.values["jax_compilation_cache_dir"]).glob(f"{found[1]}-*-cache"):
            path.unlink()
        return True
    return False


@contextmanager
def root_logger_kept() -> Iterator[None]:
    """For Orbax, which would give the root logger a lasting handler, and so disable the user's `basicConfig`."""
    stand_in = logging.NullHandler() if logging.root.handlers else logging.StreamHandler()
    logging.root.addHandler(stand_in)
    try:
        yield
    finally:
        logging.root.removeHandler(stand_in)


def refuse_if_forked() -> None:
    """Call before using JAX, which would wait forever for threads that a fork does not copy."""
    if STATE.forked_from_jax:
        raise _forked("JAX")


def claim_records() -> None:
    """Call before opening an ArrayRecord file. In a fork of a process that has opened one, it would crash."""
    STATE.records_owner = STATE.records_owner or os.getpid()
    if STATE.records_owner != os.getpid():
        raise _forked("ArrayRecord")


def _forked(library: str) -> RuntimeError:
    return RuntimeError(
        f"this call needs {library}, which cannot run in a process that was forked after {library} had started; "
        'start the process with "spawn", as in multiprocessing.get_context("spawn")'
    )


def _note_fork() -> None:
    # JAX's own `backends_are_initialized` takes a lock, which may have been held at the fork.
    bridge = sys.modules.get("jax._src.xla_bridge")
    STATE.forked_from_jax = bridge is not None and bool(bridge._backends)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_note_fork)


def cores() -> int:
    """The cores that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
