"""Prefetching that is spread over a loop of arithmetic, so that memory works while the multipliers do."""

from __future__ import annotations

import math

from upcreek.backends.cpu.native.terms import UINT8, Index, Pointer, Term

LINE = 64
"""The bytes in a line of the cache."""
_MOST_LINES_AT_ONCE = 4


class Stream:
    """Asks for the memory from `start` on, `pace` bytes for each step of a loop. A pace in a term is at most a line."""

    def __init__(self, start: Pointer, pace: float | Term) -> None:
        self._code, self._pace = start.code, pace
        self._cursor = self._code.variable(start.address())

    def advance(self, steps: int) -> None:
        if isinstance(self._pace, Term):
            distance: Index = self._pace * steps
            lines = steps
        else:
            distance = min(math.ceil(self._pace * steps), _MOST_LINES_AT_ONCE * LINE)
            lines = -(-distance // LINE)
        cursor = self._cursor.value
        for line in range(lines):
            (self._code.at(cursor, UINT8) + line * LINE).prefetch()
        self._cursor.value = cursor + distance
