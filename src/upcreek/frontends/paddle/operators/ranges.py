"""Evenly spaced numbers, and grids of them."""

from __future__ import annotations

import numpy as np

from upcreek.frontends.common.shapes import stepped_range
from upcreek.frontends.common.values import Tensor
from upcreek.frontends.paddle.lowering import Lowering
from upcreek.frontends.paddle.registry import operator
from upcreek.ir import DType, Size
from upcreek.ir.sizes import maximum
from upcreek.ops.movement import with_size


@operator("range", inputs=["Start", "End", "Step"], pir="arange")
def arange(g: Lowering, start: Tensor, end: Tensor, step: Tensor, *, dtype: DType | None) -> Tensor:
    """The numbers from `start`, `step` apart, that come before `end`.

    The three are first converted to `dtype` or, without it, to the type of `start`.
    """
    dtype = start.dtype if dtype is None else dtype
    bounds = [g.cast(g.reshape(bound, ()), dtype) for bound in (start, end, step)]
    return stepped_range(g, *bounds)


@operator(inputs=["Start", "End", "Step"], pir="range_v2")
def closed_range(g: Lowering, start: Tensor, end: Tensor, step: Tensor, *, dtype: DType) -> Tensor:
    """The numbers from `start`, `step` apart, that do not pass `end`. The three are first converted to `dtype`."""
    start, end, step = (g.cast(g.reshape(bound, ()), dtype) for bound in (start, end, step))
    step = g.ensure(step, ~g.equal(step, 0), "the step of a range is zero")
    (steps,) = g.sizes_of(g.apply("floor", (end - start) / step) if dtype.kind == "f" else (end - start) // step)
    return start + g.cast(g.iota(maximum(steps + 1, 0)), dtype) * step


@operator("linspace", inputs=["Start", "Stop"], pir="linspace(start, stop, count)", aliases={"count": "Num"})
def linspace(g: Lowering, start: Tensor, stop: Tensor, *, count: Size, dtype: DType | None) -> Tensor:
    """`count` evenly spaced numbers from `start` to `stop`, both included. An integer `dtype` truncates them."""
    dtype = start.dtype if dtype is None else dtype
    exact = dtype if dtype == np.float32 else np.float64
    start, stop = (g.cast(g.cast(g.reshape(bound, ()), dtype), exact) for bound in (start, stop))
    step = (stop - start) / maximum(count - 1, 1)
    position = g.cast(g.iota(count), exact)
    # Counting each half from its own end makes both ends exact.
    numbers = g.where(position < maximum(count // 2, 1), start + step * position, stop - step * (count - 1 - position))
    return g.cast(numbers, dtype)


@operator(
    "logspace", inputs=["Start", "Stop", "Base"], pir="logspace(start, stop, count, base)", aliases={"count": "Num"}
)
def logspace(g: Lowering, start: Tensor, stop: Tensor, base: Tensor, *, count: Size, dtype: DType) -> Tensor:
    """`base` raised to `count` evenly spaced powers from `start` to `stop`, both included."""
    start, stop, base = (g.cast(g.cast(g.reshape(number, ()), dtype), np.float64) for number in (start, stop, base))
    return g.cast(base ** linspace(g, start, stop, count=count, dtype=None), dtype)


@operator("meshgrid", pir="meshgrid")
def meshgrid(g: Lowering, lines: list[Tensor]) -> list[Tensor]:
    """A grid for each input vector, in which it runs along its own axis and repeats along the others."""
    g.require(all(line.rank <= 1 for line in lines), "it takes vectors, not {}", lines)
    shape, ones = [line.size for line in lines], (1,) * len(lines)
    return [g.expand(g.reshape(line, with_size(ones, axis, line.size)), shape) for axis, line in enumerate(lines)]
