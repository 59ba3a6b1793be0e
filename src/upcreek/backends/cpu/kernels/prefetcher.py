"""Software prefetches, spread over the steps of an arithmetic loop so that memory traffic overlaps with it."""

from __future__ import annotations

import math

from upcreek.backends.cpu.native.values import UINT8, Index, Pointer

CACHE_LINE = 64
"""In bytes."""
_MAX_BYTES_PER_STEP = 4 * CACHE_LINE


class Prefetcher:
    """Prefetches the memory from `start` on, `bytes_per_step` for each step of a loop.

    `limit` is a second rate, which may be known only at run time. The address advances at the lower of the two.
    """

    def __init__(self, start: Pointer, bytes_per_step: float, limit: Index | None = None) -> None:
        self._code = start.code
        self._rate = min(bytes_per_step, _MAX_BYTES_PER_STEP)
        self._limit = None if limit is None else self._code.minimum(limit, math.ceil(self._rate))
        self._address = self._code.variable(start.address())

    def advance(self, steps: int) -> None:
        address = self._address.value
        distance = math.ceil(self._rate * steps)
        for offset in range(0, distance, CACHE_LINE):
            (self._code.at(address, UINT8) + offset).prefetch()
        self._address.value = address + (distance if self._limit is None else self._limit * steps)
