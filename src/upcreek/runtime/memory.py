"""Memory for native code, and giving memory back to the system."""

from __future__ import annotations

import ctypes
import math
import mmap
import sys
import weakref
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from upcreek.errors import DeviceError
from upcreek.ir import Array, DType

_HUGE_PAGE = 2 << 20
CACHE_LINE = 64
_FIRST_BLOCK = 256 << 10
_LARGE_OUTPUT, _ALWAYS_MAPPED = 8 << 20, 32 << 20
_C_LIBRARY: Any = ctypes.CDLL(None) if sys.platform == "linux" else None

RESERVING_IS_FREE = sys.platform != "win32"
"""Windows charges a whole mapping to the system's commit limit at once, even the pages that are never written."""


def address_of(array: Array) -> int:
    return array.__array_interface__["data"][0]


def reserve(size: int) -> Array:
    """Zeroed bytes, which take up no memory until they are written and go back to the system with the array."""
    # Private, or a forked child would share it. Windows has no fork, and would charge a private view a second time.
    access, alignment = (mmap.ACCESS_COPY, _HUGE_PAGE) if RESERVING_IS_FREE else (mmap.ACCESS_WRITE, mmap.PAGESIZE)
    try:
        mapping = mmap.mmap(-1, size + alignment, access=access)
    except (OSError, OverflowError) as error:
        raise DeviceError(f"there is not enough memory for these inputs: {size >> 20} MB are needed") from error
    with suppress(AttributeError, OSError):
        mapping.madvise(mmap.MADV_HUGEPAGE)
    return _aligned_part(np.frombuffer(mapping, np.uint8), size, alignment)


def new_output(shape: Sequence[int], dtype: DType) -> Array:
    """An array for the caller. A large one goes back to the system when it is freed.

    glibc keeps freed blocks for later, unless they were asked for above a certain size. So this asks for that much.
    """
    if not _LARGE_OUTPUT <= math.prod(shape) * dtype.itemsize < _ALWAYS_MAPPED:
        return np.empty(shape, dtype)
    array = np.empty(_ALWAYS_MAPPED // dtype.itemsize, dtype)
    array.resize(shape, refcheck=False)
    return array


class SequentialAllocator:
    """Lays arrays one after another in huge pages, so that prefetching past one layer's weights finds the next's."""

    def __init__(self) -> None:
        self._free, self._allocated = np.empty(0, np.uint8), 0

    def copy(self, array: Array) -> Array:
        """A read-only copy, which starts on a cache line."""
        size = array.nbytes
        if size > len(self._free):
            # Blocks grow with the model, so that a small one takes no huge page.
            wanted = max(4 * self._allocated if RESERVING_IS_FREE else 0, size, _FIRST_BLOCK)
            self._free = aligned(np.empty(wanted, np.uint8)) if wanted == _FIRST_BLOCK else reserve(wanted)
            self._allocated += wanted
        stored = self._free[:size].view(array.dtype).reshape(array.shape)
        stored[...] = array
        stored.flags.writeable = False
        self._free = self._free[size + -size % CACHE_LINE :]
        return stored


def trim_heap() -> None:
    """Have glibc give freed memory back to the system. Other C libraries do so unasked."""
    if trim := getattr(_C_LIBRARY, "malloc_trim", None):
        trim(0)


class HeapTrimmer:
    """Trims the heap when it is dropped. As an object's last attribute, it does so once the others are freed."""

    def __init__(self) -> None:
        weakref.finalize(self, trim_heap).atexit = False


def page_out_code(library: str) -> None:
    """On Linux, take a shared library's code out of the resident set. It is read back in if it runs again."""
    if not _C_LIBRARY:
        return
    with suppress(OSError), open("/proc/self/maps", "rb") as mappings:
        for line in mappings:
            addresses, access = line.split()[:2]
            if access == b"r-xp" and library.encode() in line:
                start, end = (int(address, 16) for address in addresses.split(b"-"))
                _C_LIBRARY.madvise(ctypes.c_void_p(start), ctypes.c_size_t(end - start), mmap.MADV_DONTNEED)


def aligned(array: Array) -> Array:
    """The array, dense and starting on a cache line."""
    if array.flags.c_contiguous and address_of(array) % CACHE_LINE == 0:
        return array
    space = _aligned_part(np.empty(array.nbytes + CACHE_LINE, np.uint8), array.nbytes, CACHE_LINE)
    copy = space.view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


def _aligned_part(space: Array, size: int, alignment: int) -> Array:
    start = -address_of(space) % alignment
    return space[start : start + size]
