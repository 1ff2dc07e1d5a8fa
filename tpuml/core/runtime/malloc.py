"""Keeping XLA's work space from one call to the next, on a CPU with glibc."""

import ctypes
import platform
import time
from functools import cache

_GLIBC = platform.libc_ver()[0] == "glibc"
LARGE_BYTES = 2**26


@cache
def reuse_freed_memory() -> None:
    """Have glibc keep freed blocks for the next step, in this whole process.

    XLA allocates its work space on every call. By default large blocks go back to the system each time, and on a CPU
    the page faults that follow cost as much as the arithmetic.
    """
    if _GLIBC:
        trim_threshold = -1
        mmap_max = -4
        arena_max = -8
        for option, value in ((trim_threshold, 2**31 - 1), (mmap_max, 0), (arena_max, 1)):
            ctypes.CDLL(None).mallopt(option, value)


def make_room(size: int) -> None:
    """Before a call that needs so much work space: if no freed block can hold it, give those back to the system.

    An aligned block that has been freed is sometimes a few bytes too short to be used again, and would stay resident.
    """
    if _GLIBC:
        time.sleep(0.001)  # the last call frees its block just after its results are ready
        libc = ctypes.CDLL(None)
        libc.malloc.restype = libc.sbrk.restype = ctypes.c_void_p
        end = libc.sbrk(0)
        probe = libc.malloc(ctypes.c_size_t(size + 96))
        grown = libc.sbrk(0) - end
        libc.free(ctypes.c_void_p(probe))
        if grown > size // 2:
            libc.malloc_trim(0)
