"""The ways in which Paddle's operators hand an input's offsets, its LoD, on to a result."""

from __future__ import annotations

from upcreek.frontends.common.values import Sequences, Tensor
from upcreek.frontends.paddle.lowering import Lowering
from upcreek.ir import Shape


def with_offsets_of(x: Sequences, result: Tensor, *, when: bool = True) -> Sequences:
    """The result with the offsets of `x` whether or not they still fit its rows, as Paddle hands them on."""
    return Sequences(result, x.offsets if when and result.rank else ())


def early_offsets(g: Lowering, result: Tensor, x: Sequences) -> Sequences:
    """The result with the offsets of `x`, for operators that had stopped passing them on by Paddle 2.6."""
    return Sequences(result, x.offsets if g.written_before(2, 6) or g.program.format == "Lite" else ())


def keep_offsets(g: Lowering, x: Sequences, result: Tensor) -> Sequences:
    """The result with the offsets of `x`, if it has as many rows."""
    same_rows = bool(x.offsets and result.rank) and result.shape[0] == x.data.shape[0]
    # No guard can follow a number of rows that depends on data: there, only plainly equal ones count.
    return Sequences(result, x.offsets if g.can_guard(same_rows) and g.decide(same_rows) else ())


def reshape_rows(g: Lowering, x: Sequences, shape: Shape) -> Sequences:
    """Reshape, keeping the offsets where the number of rows stays the same."""
    return keep_offsets(g, x, g.reshape(x.data, shape))
