"""The lanes of a vector: how many there are, and which are true in a vector of bools."""

from __future__ import annotations

from collections.abc import Iterator

from upcreek.backends.cpu.native.code import Code
from upcreek.backends.cpu.native.targets import TARGETS
from upcreek.backends.cpu.native.values import INT64, SimdValue
from upcreek.ir import DType

MAX_LANES = max(target.lanes for target in TARGETS.values())
"""An array that is padded by so many elements can be read and written in whole vectors."""


def register_lanes(k: Code, dtype: DType) -> int:
    """The elements that fill a register, but no more than of float32."""
    return k.target.lanes * 4 // max(dtype.itemsize, 4)


def lane_bits(condition: SimdValue) -> SimdValue:
    """An int64 with a bit for each true lane."""
    packed = condition.code.name(f"bitcast {condition} to i{condition.lanes}")
    return condition.code.value(INT64, 1, f"zext i{condition.lanes} {packed} to i64")


def any_lane(condition: SimdValue) -> SimdValue:
    return lane_bits(condition).differs(0)


def true_lanes(condition: SimdValue) -> Iterator[SimdValue]:
    """A loop over the numbers of the true lanes, in order."""
    k = condition.code
    waiting = k.variable(lane_bits(condition))
    with k.loop() as loop:
        bits = waiting.value
        loop.leave_if(bits.equals(0))
        yield SimdValue(k, INT64, 1, k.call("cttz", "i64", [bits, "i1 true"], bits))
        waiting.value = bits & (bits - 1)
