"""Running sums, products and extremes."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from upcreek.frontends.common.formulas import finite_or_zero, is_nan
from upcreek.frontends.common.values import Sequences, Tensor
from upcreek.frontends.paddle.lod import with_offsets_of
from upcreek.frontends.paddle.lowering import Lowering
from upcreek.frontends.paddle.operators.elements import require_float
from upcreek.frontends.paddle.registry import operator
from upcreek.ir import DType, Size
from upcreek.ir.sizes import minimum
from upcreek.ops import Cumsum
from upcreek.ops.indexing import INT64
from upcreek.ops.reduction import extreme

_MOST_DOUBLINGS = 31
"""Enough for a length that depends on data, which no guard can bound."""


@operator("cumsum", pir="cumsum(x, axis)", offsets="x")
def cumsum(
    g: Lowering, x: Tensor, *, axis: int = -1, flatten: bool = False, exclusive: bool = False, reverse: bool = False
) -> Tensor:
    """Running sums along `axis`, in the input's type and straight across the borders of sequences.

    `flatten` sums over all elements as one vector, `exclusive` leaves each element out of its own sum, and
    `reverse` starts from the end.
    """
    line = g.flatten(x) if flatten or x.rank == 0 else x
    sums = g.emit(Cumsum(g.axis(axis, line.rank), exclusive, reverse), line)
    return sums if flatten else g.reshape(sums, x.shape)


@operator("cumprod", pir="cumprod", offsets="x")
def cumprod(g: Lowering, x: Tensor, *, dim: int, exclusive: bool = False, reverse: bool = False) -> Tensor:
    """Running products along the axis `dim`. `exclusive` and `reverse` are as in `cumsum`."""
    return _scan(g, x, lambda a, b: a * b, 1, dim, exclusive=exclusive, reverse=reverse)


@operator("logcumsumexp", pir="logcumsumexp", offsets="x")
def log_cumsum_exp(
    g: Lowering, x: Tensor, *, axis: int = -1, flatten: bool = False, exclusive: bool = False, reverse: bool = False
) -> Tensor:
    """`log(cumsum(exp(x)))`, without overflow. The attributes are those of `cumsum`."""

    def log_add_exp(a: Tensor, b: Tensor) -> Tensor:
        # A maximum and a minimum would both pick `b` from equal terms, and leave `a` no gradient.
        peak, other = g.where(a > b, a, b), g.where(a > b, b, a)
        return peak + g.apply("log1p", g.apply("exp", other - finite_or_zero(g, peak)))

    require_float(g, x)
    # As in Paddle, the sum of no terms is the lowest finite number.
    nothing = float(np.finfo(x.dtype).min) if exclusive else -np.inf
    return _scan(g, g.flatten(x) if flatten else x, log_add_exp, nothing, axis, exclusive=exclusive, reverse=reverse)


@operator("cummax", "cummin", inputs=["x"], outputs=["out", "indices"], pir=["cummax", "cummin"])
def running_extreme(g: Lowering, x: Sequences, *, axis: int = -1, dtype: DType = INT64) -> tuple[Sequences, ...]:
    """The largest element so far along `axis`, or for `cummin` the smallest, and the last position that held it."""
    kind = g.spelling.removeprefix("cum")
    line = g.with_rank(x.data, 1)
    values = _scan(g, line, g.maximum if kind == "max" else g.minimum, extreme(kind, line.dtype), axis)
    positions = g.iota(line.shape[axis], axis=axis, rank=line.rank)
    records = g.where(g.equal(line, values) | is_nan(g, line), positions, 0)
    latest = g.cast(_scan(g, records, g.maximum, 0, axis), dtype)
    return tuple(with_offsets_of(x, g.reshape(result, x.data.shape)) for result in (values, latest))


def _scan(
    g: Lowering,
    x: Tensor,
    combine: Callable[[Tensor, Tensor], Tensor],
    neutral: float,
    axis: int,
    *,
    exclusive: bool = False,
    reverse: bool = False,
) -> Tensor:
    """Each round doubles the span that every element covers, so only a doubled length needs a new plan."""
    line = g.with_rank(x, 1)
    axis = g.axis(axis, line.rank)
    length = line.shape[axis]

    def shifted(values: Tensor, distance: Size) -> Tensor:
        ends = (0, distance) if reverse else (distance, 0)
        padded = g.pad(values, [ends if i == axis else (0, 0) for i in range(line.rank)], neutral)
        return g.part(padded, axis, ends[1], length)

    line = shifted(line, 1) if exclusive else line
    for span in (2**power for power in range(_MOST_DOUBLINGS)):
        if g.should_guard(length) and g.decide(length <= span, likely=True):
            break
        line = combine(line, shifted(line, minimum(span, length)))
    return g.reshape(line, x.shape)
