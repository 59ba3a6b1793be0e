"""Prefetching that is splat over a loop of arithmetic, so that memory works while the multipliers do."""

from __future__ import annotations

import math

from upcreek.backends.cpu.native.values import UINT8, Index, Pointer

LINE = 64
"""The bytes in a line of the cache."""
_MOST_PACE = 4 * LINE


class Prefetcher:
    """Asks for the memory from `start` on, `pace` bytes for each step of a loop, or `slower` where that is less."""

    def __init__(self, start: Pointer, pace: float, slower: Index | None = None) -> None:
        self._code, self._pace = start.code, min(pace, _MOST_PACE)
        self._slower = None if slower is None else self._code.minimum(slower, math.ceil(self._pace))
        self._cursor = self._code.variable(start.address())

    def advance(self, steps: int) -> None:
        cursor, distance = self._cursor.value, math.ceil(self._pace * steps)
        for offset in range(0, distance, LINE):
            (self._code.at(cursor, UINT8) + offset).prefetch()
        self._cursor.value = cursor + (distance if self._slower is None else self._slower * steps)
