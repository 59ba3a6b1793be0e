"""Blocks of memory for native code."""

from __future__ import annotations

import mmap
from contextlib import suppress

import numpy as np

from upcreek.errors import DeviceError
from upcreek.ir import Array

_HUGE_PAGE = 2 << 20
_CACHE_LINE = 64


def address_of(array: Array) -> int:
    return array.__array_interface__["data"][0]


def reserve(size: int) -> Array:
    """Zeroed bytes, which take up no memory until they are written and go back to the system with the array."""
    try:
        # Private, or a forked child would share it.
        mapping = mmap.mmap(-1, size + _HUGE_PAGE, access=mmap.ACCESS_COPY)
    except (OSError, OverflowError) as error:
        raise DeviceError(f"there is not enough memory for these inputs: {size >> 20} MB are needed") from error
    with suppress(AttributeError, OSError):
        mapping.madvise(mmap.MADV_HUGEPAGE)
    return _aligned_part(np.frombuffer(mapping, np.uint8), size, _HUGE_PAGE)


def aligned(array: Array) -> Array:
    """The array, dense and starting on a cache line."""
    if array.flags.c_contiguous and address_of(array) % _CACHE_LINE == 0:
        return array
    space = _aligned_part(np.empty(array.nbytes + _CACHE_LINE, np.uint8), array.nbytes, _CACHE_LINE)
    copy = space.view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


def _aligned_part(space: Array, size: int, alignment: int) -> Array:
    start = -address_of(space) % alignment
    return space[start : start + size]
