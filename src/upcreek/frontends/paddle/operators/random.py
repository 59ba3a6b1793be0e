"""Tensors of random numbers. An operator whose `seed` is not 0 gives the same ones every time, as in Paddle."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from upcreek.errors import UnsupportedError
from upcreek.frontends.common import distributions
from upcreek.frontends.common.values import FLOAT32, FLOAT64, Tensor
from upcreek.frontends.paddle.lowering import Lowering
from upcreek.frontends.paddle.registry import operator
from upcreek.ir import DType, Size, prod
from upcreek.ops import Softmax, Sort
from upcreek.ops.builder import Operand
from upcreek.ops.indexing import INT64
from upcreek.ops.movement import with_size

_SHAPE = {"shape": "ShapeTensor ShapeTensorList"}
_MOST_INTEGERS = 2**53
"""What one float64 draw can tell apart."""


@operator(
    "uniform_random",
    inputs=[],
    pir="uniform(shape, min, max)",
    aliases={**_SHAPE, "min_": "MinTensor", "max_": "MaxTensor"},
)
def uniform(
    g: Lowering,
    *,
    shape: list[Size] | None,
    min_: Operand = -1.0,
    max_: Operand = 1.0,
    seed: int = 0,
    diag_num: int = 0,
    diag_step: int = 0,
    diag_val: float = 1.0,
    dtype: DType = FLOAT32,
) -> Tensor:
    """Uniform random numbers from `min` up to, but without, `max`.

    The first `diag_num` elements that lie `diag_step + 1` apart hold `diag_val` instead.
    """
    _require_floats(dtype)
    draws = distributions.uniform(g, shape or [], dtype, seed=seed or None)
    low, high = g.tensor(min_, draws.dtype), g.tensor(max_, draws.dtype)
    y = g.cast(draws * (high - low) + low, dtype)
    y = g.where(y < g.cast(high, dtype), y, g.cast(low, dtype))  # rounding may have reached `max`
    if diag_num <= 0:
        return y
    last = (diag_num - 1) * (diag_step + 1)
    g.require(diag_step >= 0, "diag_step is negative")
    g.require(y.size > last, "{} diagonal elements do not fit in {}", diag_num, y.shape)
    positions = g.reshape(g.iota(y.size), y.shape)
    return g.where((positions <= last) & g.equal(positions % (diag_step + 1), 0), diag_val, y)


@operator("uniform_random_inplace", pir="uniform_inplace", ignores="diag_num diag_step diag_val")
def uniform_like(g: Lowering, x: Tensor, *, min_: float = -1.0, max_: float = 1.0, seed: int = 0) -> Tensor:
    """Uniform random numbers in the input's shape and type."""
    return uniform(g, shape=list(x.shape), min_=min_, max_=max_, seed=seed, dtype=x.dtype)


@operator("uniform_random_batch_size_like", inputs=["Input"], pir="uniform_random_batch_size_like")
def uniform_batch_size_like(
    g: Lowering,
    x: Tensor,
    *,
    shape: list[Size],
    input_dim_idx: int = 0,
    output_dim_idx: int = 0,
    min_: float = -1.0,
    max_: float = 1.0,
    seed: int = 0,
    diag_num: int = 0,
    diag_step: int = 0,
    diag_val: float = 1.0,
    dtype: DType = FLOAT32,
) -> Tensor:
    """Uniform random numbers whose size on axis `output_dim_idx` is the input's on axis `input_dim_idx`."""
    sizes = _with_batch(g, shape, x, input_dim_idx, output_dim_idx)
    return uniform(
        g,
        shape=sizes,
        min_=min_,
        max_=max_,
        seed=seed,
        diag_num=diag_num,
        diag_step=diag_step,
        diag_val=diag_val,
        dtype=dtype,
    )


@operator("gaussian_random", inputs=[], pir="gaussian(shape)", aliases=_SHAPE)
def gaussian(
    g: Lowering, *, shape: list[Size] | None, mean: float = 0.0, std: float = 1.0, seed: int = 0, dtype: DType = FLOAT32
) -> Tensor:
    """Normally distributed random numbers."""
    _require_floats(dtype)
    return g.cast(distributions.normal(g, shape or [], dtype, seed=seed or None) * std + mean, dtype)


@operator("gaussian_inplace", pir="gaussian_inplace")
def gaussian_like(g: Lowering, x: Tensor, *, mean: float = 0.0, std: float = 1.0, seed: int = 0) -> Tensor:
    """Normally distributed random numbers in the input's shape and type."""
    return gaussian(g, shape=list(x.shape), mean=mean, std=std, seed=seed, dtype=x.dtype)


@operator("gaussian_random_batch_size_like", inputs=["Input"])
def gaussian_batch_size_like(
    g: Lowering,
    x: Tensor,
    *,
    shape: list[Size],
    input_dim_idx: int = 0,
    output_dim_idx: int = 0,
    mean: float = 0.0,
    std: float = 1.0,
    seed: int = 0,
    dtype: DType = FLOAT32,
) -> Tensor:
    """Normal random numbers whose size on axis `output_dim_idx` is the input's on axis `input_dim_idx`."""
    sizes = _with_batch(g, shape, x, input_dim_idx, output_dim_idx)
    return gaussian(g, shape=sizes, mean=mean, std=std, seed=seed, dtype=dtype)


@operator("truncated_gaussian_random", inputs=[], pir="truncated_gaussian_random")
def truncated_gaussian(
    g: Lowering,
    *,
    shape: list[Size] | None,
    mean: float = 0.0,
    std: float = 1.0,
    a: float | None,
    b: float | None,
    seed: int = 0,
    dtype: DType = FLOAT32,
) -> Tensor:
    """Normal random numbers between `a` and `b` or, in files without those, within two `std` of the mean."""
    _require_floats(dtype)
    low, high = mean - 2 * std if a is None else a, mean + 2 * std if b is None else b
    g.require(std >= 0 and low <= high, "std is {}, and the bounds are {} and {}", std, low, high)
    bounds = [(bound - mean) / std if std else 0.0 for bound in (low, high)]
    standard = distributions.truncated_normal(g, shape or [], *bounds, seed=seed or None)
    return g.clip(g.cast(standard * std + mean, dtype), low, high)


@operator("randint", inputs=[], pir="randint(shape)", aliases=_SHAPE)
def randint(
    g: Lowering, *, shape: list[Size] | None, low: int = 0, high: int = 0, seed: int = 0, dtype: DType = INT64
) -> Tensor:
    """Uniform random integers from `low` up to, but without, `high`."""
    g.require(low < high, "low ({}) must be less than high ({})", low, high)
    if high - low > _MOST_INTEGERS:
        raise UnsupportedError("it draws from more than 2**53 integers")
    return g.cast(distributions.integers(g, shape or [], high - low, seed=seed or None) + low, dtype)


@operator(pir="random")
def randint_like(g: Lowering, x: Tensor, *, from_: int, to: int) -> Tensor:
    """Uniform random integers from `from` up to, but without, `to`, in the input's shape and type."""
    return randint(g, shape=list(x.shape), low=from_, high=to, dtype=x.dtype)


@operator("randperm", inputs=[], pir="randperm")
def randperm(g: Lowering, *, n: int, seed: int = 0, dtype: DType = INT64) -> Tensor:
    """The integers below `n`, in random order."""
    return g.cast(distributions.permutation(g, n, seed=seed or None), dtype)


@operator("bernoulli", pir="bernoulli")
def bernoulli(g: Lowering, x: Tensor) -> Tensor:
    """1 with the probability `x`, and else 0."""
    _require_floats(x.dtype)
    draws = distributions.uniform(g, x.shape, x.dtype)
    probabilities = g.ensure(x, (x >= 0) & (x <= 1), "a probability is outside [0, 1]")
    return g.cast(draws < g.cast(probabilities, draws.dtype), x.dtype)


@operator("exponential", pir="exponential", aliases={"lam": "lambda"})
def exponential(g: Lowering, x: Tensor, *, lam: float = 1.0) -> Tensor:
    """Exponentially distributed random numbers with the rate `lam`, in the input's shape and type."""
    _require_floats(x.dtype)
    g.require(lam > 0, "the rate must be positive, not {}", lam)
    return g.cast(distributions.exponential(g, x.shape, x.dtype) / lam, x.dtype)


@operator("poisson", pir="poisson")
def poisson(g: Lowering, x: Tensor) -> Tensor:
    """Poisson random numbers with the means `x`."""
    return g.cast(distributions.poisson(g, _finite_parameter(g, x, "a mean")), x.dtype)


@operator("binomial", inputs=["count", "prob"], outputs=["out"], pir="binomial")
def binomial(g: Lowering, count: Tensor, prob: Tensor) -> Tensor:
    """The number of successes in `count` trials that each succeed with the probability `prob`, as int64."""
    trials = g.apply("floor", _finite_parameter(g, count, "a count"))
    return g.cast(distributions.binomial(g, *g.broadcast(trials, g.cast(prob, FLOAT64))), INT64)


@operator("standard_gamma", inputs=["x"], outputs=["out"], pir="standard_gamma")
def standard_gamma(g: Lowering, x: Tensor) -> Tensor:
    """Gamma-distributed random numbers with the shapes `x` and a scale of 1."""
    _require_floats(x.dtype)
    variates = g.apply("exp", distributions.log_gamma(g, _finite_parameter(g, x, "a shape parameter")))
    return g.maximum(g.cast(variates, x.dtype), float(np.finfo(x.dtype).tiny))


@operator("dirichlet", inputs=["Alpha"], pir="dirichlet")
def dirichlet(g: Lowering, alpha: Tensor) -> Tensor:
    """Samples of the Dirichlet distributions whose concentrations lie along the last axis."""
    _require_floats(alpha.dtype)
    logarithms = distributions.log_gamma(g, _finite_parameter(g, alpha, "a concentration"))
    shifted = g.cast(logarithms - g.reduce("max", logarithms, [-1], keep=True), alpha.dtype)
    return g.emit(Softmax(g.axis(-1, alpha.rank)), shifted)


@operator(
    "shuffle_batch",
    outputs=["Out", "ShuffleIdx", "SeedOut"],
    pir="shuffle_batch(x, seed)",
    ignores="Seed seed startup_seed",
)
def shuffle_batch(g: Lowering, x: Tensor) -> tuple[Tensor, Tensor]:
    """The rows along the last axis in random order, and where each went."""
    g.require(x.rank >= 1, "the input has no rows")
    rows = prod(x.shape[:-1])
    sources = distributions.permutation(g, rows)
    shuffled = g.gather(g.reshape(x, (rows, x.shape[-1])), sources)
    return g.reshape(shuffled, x.shape), g.emit_all(Sort(0, rows), sources)[1]


@operator("random_crop", inputs=["X"], ignores="Seed startup_seed")
def random_crop(g: Lowering, x: Tensor, *, shape: list[int]) -> Tensor:
    """A window of `shape` on the last axes, at a random place for each entry of the axes before them."""
    leading = x.rank - len(shape)
    g.require(leading >= 0, "cannot crop {} to {}", x.shape, tuple(shape))
    coordinates = [g.iota(size, axis=axis, rank=x.rank) for axis, size in enumerate((*x.shape[:leading], *shape))]
    for axis, size in enumerate(shape, leading):
        g.require(x.shape[axis] >= size, "cannot crop {} to {}", x.shape, tuple(shape))
        entries = (*x.shape[:leading], *[1] * len(shape))
        coordinates[axis] += distributions.integers(g, entries, x.shape[axis] - size + 1, part=axis)
    return g.gather_nd(x, coordinates)


def _with_batch(g: Lowering, shape: Sequence[Size], x: Tensor, source: int, target: int) -> list[Size]:
    return list(with_size(tuple(shape), g.axis(target, len(shape)), x.shape[g.axis(source, x.rank)]))


def _require_floats(dtype: DType) -> None:
    if dtype.kind != "f":
        raise UnsupportedError(f"it does not draw {dtype}")


def _finite_parameter(g: Lowering, x: Tensor, name: str) -> Tensor:
    """In float64. The samplers' loops would not end on infinity."""
    x = g.cast(x, FLOAT64)
    return g.ensure(x, (x >= 0) & (x < math.inf), f"{name} is negative, infinite or NaN")
