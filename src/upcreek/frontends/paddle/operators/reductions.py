"""Sums, means, extremes and the like, along axes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Literal

import numpy as np

from upcreek.errors import ModelError
from upcreek.frontends.common import formulas
from upcreek.frontends.common.values import Sequences, Tensor
from upcreek.frontends.paddle.lod import early_offsets
from upcreek.frontends.paddle.lowering import Lowering
from upcreek.frontends.paddle.operators.complex_numbers import convert
from upcreek.frontends.paddle.registry import operator
from upcreek.ir import DType, prod, same
from upcreek.ir.sizes import choose
from upcreek.ops import ArgReduce
from upcreek.ops.indexing import INT64

Combine = Callable[[Lowering, Tensor, Sequence[int]], Tensor]
"""Reduces along axes counted from the front, and keeps them with size 1."""


def at_least_vector(g: Lowering, x: Tensor) -> Tensor:
    """Before 2.5 Paddle had no scalars, and gave a vector of one in their place."""
    return g.with_rank(x, 1) if g.written_before(2, 5) else x


def chosen_axes(g: Lowering, x: Tensor, axes: Sequence[int]) -> list[int]:
    """Rising axes counted from the front. An empty list stands for all, and a scalar accepts 0 and -1."""
    chosen = {g.axis(axis, max(x.rank, 1)) for axis in axes}
    return [axis for axis in range(x.rank) if axis in chosen or not chosen]


def drop_axes(g: Lowering, x: Tensor, axes: Sequence[int], keep: bool) -> Tensor:
    return at_least_vector(g, x if keep else g.squeeze(x, *axes))


def reduction(names: str, pir: str) -> Callable[[Combine], Combine]:
    """Register a way of combining elements under the attributes that all reductions share, and leave it as it is."""

    def register(combine: Combine) -> Combine:
        def definition(
            g: Lowering,
            x: Sequences,
            *,
            axis: list[int] | None,
            keepdim: bool = False,
            reduce_all: bool = False,
            dtype: DType | None,
        ) -> Sequences:
            named = axis if axis is not None else [] if g.is_pir else [0]
            axes = chosen_axes(g, x.data, [] if reduce_all else named)
            data = x.data if dtype is None else convert(g, x.data, dtype)
            result = drop_axes(g, combine(g, data, axes), axes, keepdim)
            result = result if dtype is None else g.cast(result, dtype)
            return Sequences(result) if 0 in axes else early_offsets(g, result, x)

        definition.__name__ = combine.__name__
        definition.__doc__ = (
            f"{combine.__doc__}\n\n`reduce_all`, or no axes, stands for every axis. `keepdim` keeps the reduced axes, "
            "with size 1.\nThe elements are first converted to `dtype`, if that is given."
        )
        aliases = {"axis": "AxisTensor AxisTensorList dim", "keepdim": "keep_dim", "dtype": "out_dtype"}
        spellings = [f"{name}(x, axis)" for name in pir.split()]
        operator(*names.split(), pir=spellings, aliases=aliases, ignores="in_dtype")(definition)
        return combine

    return register


@reduction("reduce_sum", "sum")
def total(g: Lowering, x: Tensor, axes: Sequence[int]) -> Tensor:
    """The sum along `axis`. Booleans, and from Paddle 2.3 on int32, are summed as int64."""
    widens = x.dtype == bool or (x.dtype == np.int32 and not g.written_before(2, 3))
    return g.reduce("sum", g.cast(x, INT64) if widens else x, axes, keep=True)


@reduction("", "nansum")
def total_of_numbers(g: Lowering, x: Tensor, axes: Sequence[int]) -> Tensor:
    """The sum along `axis`, in which NaN counts as 0."""
    return total(g, g.where(formulas.is_nan(g, x), 0, x) if x.dtype.kind in "fc" else x, axes)


@reduction("reduce_mean", "mean")
def mean(g: Lowering, x: Tensor, axes: Sequence[int]) -> Tensor:
    """The mean along `axis`. That of integers is rounded towards zero."""
    if x.dtype.kind in "fc":
        return g.reduce("mean", x, axes, keep=True)
    return g.cast(g.reduce("mean", g.cast(x, np.float64), axes, keep=True), x.dtype)


@reduction("reduce_prod", "prod")
def product(g: Lowering, x: Tensor, axes: Sequence[int]) -> Tensor:
    """The product along `axis`."""
    return g.reduce("prod", x, axes, keep=True)


@reduction("reduce_max reduce_amax", "max amax")
def largest(g: Lowering, x: Tensor, axes: Sequence[int]) -> Tensor:
    """The largest element along `axis`."""
    return g.reduce("max", x, axes, keep=True)


@reduction("reduce_min reduce_amin", "min amin")
def smallest(g: Lowering, x: Tensor, axes: Sequence[int]) -> Tensor:
    """The smallest element along `axis`."""
    return g.reduce("min", x, axes, keep=True)


@reduction("reduce_all", "all")
def all_true(g: Lowering, x: Tensor, axes: Sequence[int]) -> Tensor:
    """Whether every element along `axis` is true."""
    return smallest(g, g.cast(x, bool), axes)


@reduction("reduce_any", "any")
def any_true(g: Lowering, x: Tensor, axes: Sequence[int]) -> Tensor:
    """Whether any element along `axis` is true."""
    return largest(g, g.cast(x, bool), axes)


@reduction("logsumexp", "logsumexp")
def log_sum_exp(g: Lowering, x: Tensor, axes: Sequence[int]) -> Tensor:
    """`log(sum(exp(x)))` along `axis`, without overflow."""
    return formulas.log_sum_exp(g, x, axes)


@operator("mean", pir="mean_all")
def mean_all(g: Lowering, x: Tensor) -> Tensor:
    """The mean of all elements."""
    return at_least_vector(g, g.reduce("mean", x))


@operator(pir=["var", "std"], ignores="unbiased")
def spread(g: Lowering, x: Tensor, *, axis: list[int], keepdim: bool = False, correction: float = 1.0) -> Tensor:
    """The variance along `axis`, or for `std` its square root. `correction` is taken off the count in the divisor."""
    axes = chosen_axes(g, x, axis)
    centred = x - mean(g, x, axes)
    count = g.tensor(prod(x.shape[axis] for axis in axes), x.dtype)
    variance = total(g, centred * centred, axes) / g.maximum(count - correction, 0)
    return drop_axes(g, g.apply("sqrt", variance) if g.spelling == "std" else variance, axes, keepdim)


def _define_arg(kind: Literal["max", "min"], extreme: str) -> None:
    def definition(
        g: Lowering, x: Tensor, *, axis: int = -1, keepdims: bool = False, flatten: bool = False, dtype: DType | None
    ) -> Tensor:
        if dtype not in (None, np.int32, np.int64):
            raise ModelError(f"dtype must be int32 or int64, not {dtype}")
        line = g.flatten(x) if flatten or x.rank == 0 else x
        axis = 0 if flatten else g.axis(axis, line.rank)
        found = g.emit(ArgReduce(axis, kind), line)
        if line is not x:
            found = g.reshape(found, (1,) * x.rank if keepdims else ())
        elif not keepdims:
            found = g.squeeze(found, axis)
        return at_least_vector(g, g.cast(found, INT64 if dtype is None else dtype))

    definition.__name__ = f"arg_{kind}"
    definition.__doc__ = (
        f"The position of the first {extreme} element along `axis`, or with `flatten` among all elements.\n\n"
        "`keepdims` keeps the reduced axes, with size 1. The result is int64 unless `dtype` says int32."
    )
    operator(f"arg_{kind}", pir=f"arg{kind}(x, axis)")(definition)


_define_arg("max", "largest")
_define_arg("min", "smallest")


@operator(outputs=["Min", "Max"], pir="aminmax(x, axis)")
def extremes(g: Lowering, x: Tensor, *, axis: list[int] | None, keepdim: bool = False) -> tuple[Tensor, ...]:
    """The smallest and the largest element along `axis`."""
    axes = chosen_axes(g, x, axis or [])
    return tuple(drop_axes(g, extreme(g, x, axes), axes, keepdim) for extreme in (smallest, largest))


@operator(outputs=["Out", "Indices"], pir=["max_with_index(x, dim)", "min_with_index(x, dim)"])
def extreme_with_position(g: Lowering, x: Tensor, *, dim: int, keepdim: bool = False) -> tuple[Tensor, Tensor]:
    """The largest element along the axis `dim`, or for `min_with_index` the smallest, and its first position."""
    kind: Literal["max", "min"] = "max" if g.spelling == "max_with_index" else "min"
    axis = g.axis(dim, x.rank)
    values, positions = g.reduce(kind, x, [axis], keep=True), g.emit(ArgReduce(axis, kind), x)
    return drop_axes(g, values, [axis], keepdim), drop_axes(g, positions, [axis], keepdim)


@operator(inputs=["X", "Target"], pir="reduce_as")
def reduce_as(g: Lowering, x: Tensor, target: Tensor) -> Tensor:
    """Sum over the axes along which `target` would be repeated to broadcast with `x`. int32 and bool give int64."""
    g.require(target.rank <= x.rank, "cannot reduce {} to {}", x.shape, target.shape)
    y = g.cast(x, "int64") if x.dtype in ("bool", "int32") else x
    for axis, size in enumerate(g.with_rank(target, x.rank).shape):
        if same(size, 1):
            y = g.reduce("sum", y, [axis], keep=True)
        elif not same(size, x.shape[axis]):  # only the run knows whether it is 1
            g.require(
                choose(size == 1, x.shape[axis], size) == x.shape[axis], "cannot reduce {} to {}", x.shape, target.shape
            )
            total = g.reduce("sum", y, [axis], keep=True)
            y = g.part(g.concat([total, y], axis), axis, choose(size == 1, 0, 1), size)
    return g.reshape(y, target.shape)
