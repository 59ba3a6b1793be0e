"""Memory on a GPU, and pinned memory on the host, which the GPU copies at full speed."""

from __future__ import annotations

import ctypes
import math
import weakref
from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

from upcreek.backends.nvidia.driver import Gpu, OutOfMemory
from upcreek.ir import Array, DType

ALIGNMENT = 256
"""What the driver aligns its allocations to."""

_MOST_POOLED = 8
"""How many free allocations of each size the pool keeps."""


def aligned(size: int) -> int:
    return -(-size // ALIGNMENT) * ALIGNMENT


def size_class(size: int) -> int:
    """The size rounded up by at most a quarter, so that similar sizes can reuse one allocation."""
    step = max(ALIGNMENT, 1 << max(size.bit_length() - 3, 0))
    return -(-max(size, 1) // step) * step


class DeviceMemory:
    def __init__(self, gpu: Gpu, size: int) -> None:
        self.gpu, self.size = gpu, size
        self.shared = False
        """Whether another library has seen it, whose kernels may still be using it."""
        try:
            self.address = int(gpu.call("cuMemAlloc", max(size, 1)))
        except OutOfMemory:
            _pool(gpu).clear()
            self.address = int(gpu.call("cuMemAlloc", max(size, 1)))
        gpu.release_with(self, "cuMemFree", self.address)


class PinnedMemory:
    """Kernels can read and write it too, at the same address."""

    def __init__(self, gpu: Gpu, size: int) -> None:
        self.size = size
        self.address = int(gpu.call("cuMemHostAlloc", max(size, 1), gpu.api.CU_MEMHOSTALLOC_DEVICEMAP))
        self._bytes: Any = (ctypes.c_uint8 * max(size, 1)).from_address(self.address)
        gpu.release_with(self._bytes, "cuMemFreeHost", self.address)

    def view(self, offset: int, dtype: DType, shape: Sequence[int]) -> Array:
        """An array from the byte `offset` on, which keeps the memory alive."""
        return np.frombuffer(self._bytes, dtype, math.prod(shape), offset).reshape(shape)


class PooledMemory:
    """Device memory that returns to a pool afterwards, since an allocation in the driver can take longer than a run."""

    def __init__(self, gpu: Gpu, size: int) -> None:
        size = size_class(size)
        try:
            self.memory = _pool(gpu)[size].pop()
        except IndexError:
            self.memory = DeviceMemory(gpu, size)
        if self.memory.shared:
            gpu.call("cuCtxSynchronize")
            self.memory.shared = False
        weakref.finalize(self, _return_to_pool, self.memory).atexit = False


@cache
def _pool(gpu: Gpu) -> dict[int, list[DeviceMemory]]:
    return defaultdict(list)


def _return_to_pool(memory: DeviceMemory) -> None:
    if len(free := _pool(memory.gpu)[memory.size]) < _MOST_POOLED:
        free.append(memory)
