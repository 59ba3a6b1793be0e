"""The three flattens. None of them moves an element."""

from __future__ import annotations

from upcreek.frontends.common.values import Sequences, Tensor
from upcreek.frontends.paddle.lowering import Lowering
from upcreek.frontends.paddle.registry import operator
from upcreek.ir import Shape, prod


@operator("flatten", "flatten2", outputs=["Out", "XShape"])
def flatten(g: Lowering, x: Sequences, *, axis: int = 1) -> Sequences:
    """Collapse a tensor into a matrix, splitting its dimensions at `axis`. Offsets survive if the rows do."""
    shape = x.data.shape
    g.require(0 <= axis <= len(shape), "axis {} is outside [0, {}]", axis, len(shape))
    return reshape_rows(g, x, (prod(shape[:axis]), prod(shape[axis:])))


@operator("flatten_contiguous_range", outputs=["Out", "XShape"], pir="flatten")
def flatten_range(g: Lowering, x: Sequences, *, start_axis: int = 1, stop_axis: int = 1) -> Sequences:
    """Merge the axes from `start_axis` to `stop_axis`, both included. A scalar becomes a vector of one."""
    shape = x.data.shape or (1,)
    start, stop = g.axis(start_axis, len(shape)), g.axis(stop_axis, len(shape))
    g.require(start <= stop, "start_axis {} comes after stop_axis {}", start_axis, stop_axis)
    return reshape_rows(g, x, (*shape[:start], prod(shape[start : stop + 1]), *shape[stop + 1 :]))


def reshape_rows(g: Lowering, x: Sequences, shape: Shape) -> Sequences:
    """Reshape, keeping the offsets where the number of rows stays the same."""
    return keep_offsets(g, x, g.reshape(x.data, shape))


def keep_offsets(g: Lowering, x: Sequences, result: Tensor) -> Sequences:
    """The result with the offsets of `x`, if it has as many rows."""
    same_rows = bool(x.offsets and result.rank) and result.shape[0] == x.data.shape[0]
    # No guard can follow a number of rows that depends on data: there, only plainly equal ones count.
    return Sequences(result, x.offsets if g.can_guard(same_rows) and g.decide(same_rows) else ())


def with_offsets_of(x: Sequences, result: Tensor, *, when: bool = True) -> Sequences:
    """The result with the offsets of `x` whether or not they still fit its rows, as Paddle hands them on."""
    return Sequences(result, x.offsets if when and result.rank else ())
