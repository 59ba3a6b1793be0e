"""Ways to act on the lanes of a comparison."""

from __future__ import annotations

from collections.abc import Iterator

from upcreek.backends.cpu.native.values import INT64, SimdValue


def lane_bits(mask: SimdValue) -> SimdValue:
    """An int64 with a bit for each true lane."""
    packed = mask.code.name(f"bitcast {mask} to i{mask.lanes}")
    return mask.code.term(INT64, 1, f"zext i{mask.lanes} {packed} to i64")


def any_lane(mask: SimdValue) -> SimdValue:
    return lane_bits(mask).differs(0)


def true_lanes(mask: SimdValue) -> Iterator[SimdValue]:
    """A loop over the numbers of the true lanes, in order."""
    k = mask.code
    waiting = k.variable(lane_bits(mask))
    with k.loop() as loop:
        bits = waiting.value
        loop.leave_if(bits.equals(0))
        yield SimdValue(k, INT64, 1, k.call("cttz", "i64", [bits, "i1 true"], bits))
        waiting.value = bits & (bits - 1)
