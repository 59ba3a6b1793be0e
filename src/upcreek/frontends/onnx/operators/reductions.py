"""Operators along axes."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from upcreek.errors import UnsupportedError
from upcreek.frontends.common import formulas
from upcreek.frontends.common.values import Tensor
from upcreek.frontends.onnx.lowering import Lowering
from upcreek.frontends.onnx.registry import operator
from upcreek.ir import Array, prod
from upcreek.ops import ArgReduce, Cumsum, Softmax, Sort
from upcreek.ops.movement import with_size


def _mean(g: Lowering, x: Tensor, axes: Sequence[int]) -> Tensor:
    if x.dtype.kind == "f":
        return g.reduce("mean", x, axes, keep=True)
    count = g.tensor(prod(x.shape[axis] for axis in axes), x.dtype)
    return formulas.truncated_quotient(g, g.reduce("sum", x, axes, keep=True), count)


_REDUCTIONS: dict[str, Callable[[Lowering, Tensor, Sequence[int]], Tensor]] = {
    "ReduceSum": lambda g, x, axes: g.reduce("sum", x, axes, keep=True),
    "ReduceProd": lambda g, x, axes: g.reduce("prod", x, axes, keep=True),
    "ReduceMax": lambda g, x, axes: g.reduce("max", x, axes, keep=True),
    "ReduceMin": lambda g, x, axes: g.reduce("min", x, axes, keep=True),
    "ReduceMean": _mean,
    "ReduceL1": lambda g, x, axes: g.reduce("sum", g.apply("abs", x), axes, keep=True),
    "ReduceL2": lambda g, x, axes: g.apply("sqrt", g.reduce("sum", x * x, axes, keep=True)),
    "ReduceSumSquare": lambda g, x, axes: g.reduce("sum", x * x, axes, keep=True),
    "ReduceLogSum": lambda g, x, axes: g.apply("log", g.reduce("sum", x, axes, keep=True)),
    "ReduceLogSumExp": formulas.log_sum_exp,
}


@operator(*_REDUCTIONS)
def reduction(
    g: Lowering, x: Tensor, axes: Tensor | None = None, *, keepdims: int, noop_with_empty_axes: int = 0
) -> Tensor:
    named = sorted({g.axis(axis, x.rank) for axis in g.integers(axes)})
    reduced = named or range(0 if noop_with_empty_axes else x.rank)
    result = _REDUCTIONS[g.node.type](g, x, reduced)
    return result if keepdims else g.squeeze(result, *reduced)


@operator("GlobalAveragePool", "GlobalMaxPool")
def global_pool(g: Lowering, x: Tensor) -> Tensor:
    return g.reduce("max" if g.node.type == "GlobalMaxPool" else "mean", x, range(2, x.rank), keep=True)


@operator("ArgMax", "ArgMin")
def arg_reduce(g: Lowering, x: Tensor, *, axis: int, keepdims: int, select_last_index: int = 0) -> Tensor:
    op = ArgReduce(g.axis(axis, x.rank), "max" if g.node.type == "ArgMax" else "min")
    places = x.shape[axis] - 1 - g.emit(op, g.flip(x, axis)) if select_last_index else g.emit(op, x)
    return places if keepdims else g.squeeze(places, axis)


@operator("TopK", ignores="sorted")
def top_k(g: Lowering, x: Tensor, k: Tensor, *, axis: int, largest: int = 1) -> tuple[Tensor, ...]:
    return g.emit_all(Sort(g.axis(axis, x.rank), g.sizes_of(g.scalar(k))[0], descending=bool(largest)), x)


@operator("CumSum")
def cumsum(g: Lowering, x: Tensor, axis: Tensor, *, exclusive: int, reverse: int) -> Tensor:
    return g.emit(Cumsum(g.axis(g.number(g.indices(axis)), x.rank), bool(exclusive), bool(reverse)), x)


@operator("Softmax", "LogSoftmax")
def softmax(g: Lowering, x: Tensor, *, axis: int) -> Tensor:
    """Before opset 13, it takes all the axes from `axis` on as one."""
    axis = g.axis(axis, x.rank)
    lines = g.reshape(x, (*x.shape[:axis], prod(x.shape[axis:]))) if g.is_before(13) else x
    return g.reshape(g.emit(Softmax(axis, log=g.node.type == "LogSoftmax"), lines), x.shape)


@operator("DFT")
def fourier_transform(
    g: Lowering, x: Tensor, length: Tensor | None = None, axis: Tensor | None = None, *, inverse: int, onesided: int
) -> Tensor:
    """The last axis holds a real number, or a real and an imaginary part. NumPy computes it."""
    along = g.axis(-2 if axis is None else g.number(g.indices(axis)), x.rank)
    if inverse and onesided:
        raise UnsupportedError("a one-sided inverse transform is not supported")
    count = x.shape[along] if length is None else g.sizes_of(g.scalar(length))[0]
    for fits in (x.dtype.kind == "f", along < x.rank - 1, x.shape[-1] >= 1, x.shape[-1] <= 2, count > 0):
        g.require(fits, "it cannot transform axis {} of {} with the length {}", along, x.shape, count)
    kept = count // 2 + 1 if onesided else count
    return g.opaque(
        _transform, [x], [(x.dtype, (*with_size(x.shape[:-1], along, kept), 2))], along, count, kept, inverse
    )[0]


def _transform(x: Array, axis: int, count: int, kept: int, inverse: int) -> Array:
    numbers = x[..., 0] + 1j * x[..., 1:].sum(-1)
    spectrum = (np.fft.ifft if inverse else np.fft.fft)(numbers, count, axis).take(np.arange(kept), axis)
    return np.stack([spectrum.real, spectrum.imag], -1)
