"""Generates code that reads the processor's clock, by which the interpreter pauses and a profile counts."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from upcreek.backends.cpu.native.code import Code
from upcreek.backends.cpu.native.targets import Target
from upcreek.backends.cpu.native.values import INT64, Index, SimdValue

_CYCLES_BETWEEN_READINGS = 20_000
"""A reading takes some 30 cycles. Work that is 1,000 times slower than estimated still gets one every 10 ms."""


def generate_clock(target: Target, name: str) -> Code:
    """`clock()` returns the ticks."""
    k = Code(target, name, {})
    k.leave(ticks(k))
    return k


def ticks(k: Code) -> SimdValue:
    """The time stamp counter on x86-64, and the virtual counter on ARM. Each counts at a constant rate."""
    return SimdValue(k, INT64, 1, k.call("readcyclecounter", "i64", []))


def has_elapsed(k: Code, duration: SimdValue, since: SimdValue) -> SimdValue:
    """Also true if the clock went backwards, as it may when a thread moves to another core."""
    return ~(ticks(k) - since).within(duration)


class PauseTimer:
    """Expires after `duration` ticks. Estimates of work decide only how often the clock is read."""

    def __init__(self, k: Code, duration: SimdValue) -> None:
        self._k, self._start, self._duration = k, ticks(k), duration
        self._cycles_until_reading = k.variable(_CYCLES_BETWEEN_READINGS)

    def charge(self, estimated_cycles: Index) -> None:
        self._cycles_until_reading.value -= estimated_cycles

    @contextmanager
    def when_expired(self) -> Iterator[None]:
        k = self._k
        with k.when(self._cycles_until_reading.value < 0):
            for expired in k.either(has_elapsed(k, self._duration, since=self._start)):
                if expired:
                    yield
                else:
                    self._cycles_until_reading.value = _CYCLES_BETWEEN_READINGS
