"""Several processes that train one model: joining them, and what they tell each other outside the compiled step."""

import atexit
import os
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import TypeVar

import jax
import numpy as np
import safetensors.numpy
from jax.experimental import multihost_utils

from tpuml.core.errors import InputError, option
from tpuml.core.runtime import kernels, process
from tpuml.core.runtime.clock import start_up
from tpuml.core.settings import Hosts

T = TypeVar("T")
Arrays = dict[str, np.ndarray]
_HEARTBEAT_SECONDS = 20
"""JAX ends a process once another has been silent for so long."""
_ERRORS = {"input error!": InputError, "system error!": OSError}


@contextmanager
def joined(hosts: Hosts) -> Iterator[None]:
    """Inside, training spans all the processes. Enter it before JAX is used, and end the program after it."""
    if not hosts.checked().distributed and not hosts.coordinator:
        yield
        return
    by_hand = {
        "coordinator_address": hosts.coordinator,
        "coordinator_bind_address": _bind_address(hosts.coordinator or ""),
        "num_processes": hosts.processes,
        "process_id": hosts.process_id,
        "cluster_detection_method": "deactivate",
    }
    # That service would swallow SIGTERM outside the training loop, which has a handler of its own.
    jax.config.update("jax_enable_preemption_service", False)
    with start_up():
        try:
            jax.distributed.initialize(
                **by_hand if hosts.coordinator else {},  # type: ignore[arg-type]
                heartbeat_timeout_seconds=_HEARTBEAT_SECONDS,
            )
        except (ValueError, RuntimeError) as error:
            raise InputError(f"could not join the other processes ({error}); check {option('coordinator')}") from None
    try:
        if jax.process_count() > 1:
            process.leave_disk_cache()
            with start_up():
                from_first(dict)  # the first exchange waits only 30 s, and the first process may soon wait for a bucket
        yield
    except Exception as error:
        lost = "Gloo" in str(error) or "UNAVAILABLE" in str(error)
        # JAX's own exit would wait for the others, which are waiting for this process's part of a step.
        atexit.register(_leave, 2 if lost or isinstance(error, InputError | OSError) else 1)
        if lost:
            raise InputError("another process has stopped; run the same command on every host to continue") from None
        raise


def _bind_address(coordinator: str) -> str | None:
    """None for all interfaces: on its own host, a name often stands for 127.0.1.1, which no other host reaches."""
    is_loopback = re.fullmatch(r"(localhost|127(\.\d+){3}|\[::1\]):\d+", coordinator, re.IGNORECASE)
    return coordinator if is_loopback else None


def _leave(status: int) -> None:
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(status)


def is_first() -> bool:
    return jax.process_index() == 0


def own(count: int) -> range:
    """This process's stretch of `count` things."""
    index = jax.process_index()
    processes = jax.process_count()
    return range(count * index // processes, count * (index + 1) // processes)


def from_first(produce: Callable[[], Arrays]) -> Arrays:
    """What the first process produces, on every process. So is any `InputError` or `OSError` that it raises."""
    process.refuse_if_forked()
    if jax.process_count() == 1:
        return produce()
    own_error = None
    try:
        data = _packed(produce() if is_first() else {})
    except (InputError, OSError) as error:
        own_error = error
        name = next(name for name, kind in _ERRORS.items() if isinstance(error, kind))
        data = _packed({name: np.frombuffer(str(error).encode(errors="replace"), np.uint8)})
    length = int(multihost_utils.broadcast_one_to_all(np.int32(len(data))))
    arrays = _unpacked(multihost_utils.broadcast_one_to_all(np.resize(data, length)))
    for name in arrays.keys() & _ERRORS:
        raise own_error or _ERRORS[name](arrays[name].tobytes().decode())
    return arrays


def largest(number: int) -> int:
    """Of all processes' numbers."""
    return int(multihost_utils.process_allgather(np.int32(number)).max()) if jax.process_count() > 1 else number


def shared_work(function: Callable[[Sequence[T]], Sequence[object]], things: Sequence[T]) -> np.ndarray:
    """Each process maps its own stretch of the things to equal arrays. All get every result, bit for bit, in order."""
    stretch = own(len(things))
    results = np.array(function(things[stretch.start : stretch.stop]) if stretch else [])
    if jax.process_count() == 1:
        return results
    data = _packed({"results": results})
    lengths = multihost_utils.process_allgather(np.int32(len(data)))
    gathered = multihost_utils.process_allgather(np.resize(data, lengths.max()))
    parts = [_unpacked(row[:length])["results"] for row, length in zip(gathered, lengths, strict=True)]
    return np.concatenate([part for part in parts if len(part)])


def each(function: Callable[[T], object], things: Sequence[T]) -> np.ndarray:
    """`shared_work` for a function of one thing, on all cores."""
    return shared_work(partial(kernels.side_by_side, function), things)


def _packed(arrays: Arrays) -> np.ndarray:
    """As bytes, since JAX would narrow 64-bit numbers."""
    return np.frombuffer(safetensors.numpy.save({k: np.asarray(v, order="C") for k, v in arrays.items()}), np.uint8)


def _unpacked(data: np.ndarray) -> Arrays:
    return safetensors.numpy.load(np.asarray(data, np.uint8).tobytes())
