"""Matrix products and normalisation layers."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from upcreek.errors import UnsupportedError
from upcreek.frontends.common.einsum import summed_products
from upcreek.frontends.common.images import affine_along
from upcreek.frontends.common.values import Tensor
from upcreek.frontends.onnx.lowering import Lowering, choice
from upcreek.frontends.onnx.registry import operator
from upcreek.ir import prod
from upcreek.ops import Normalize, Pool


@operator("MatMul")
def matmul(g: Lowering, a: Tensor, b: Tensor) -> Tensor:
    return g.matmul(a, b)


@operator("Gemm")
def gemm(
    g: Lowering, a: Tensor, b: Tensor, c: Tensor | None = None, *, alpha: float, beta: float, transA: int, transB: int
) -> Tensor:
    g.require(a.rank == b.rank == 2, "it takes matrices, not {} and {}", a.shape, b.shape)
    if a.dtype.kind != "f" and not (alpha.is_integer() and beta.is_integer()):
        raise UnsupportedError("it scales a product of integers by a fraction")
    product = g.matmul(g.transpose(a, [1, 0]) if transA else a, g.transpose(b, [1, 0]) if transB else b) * alpha
    return product if c is None or beta == 0 else product + c * beta


@operator("Einsum")
def einsum(g: Lowering, *operands: Tensor, equation: str) -> Tensor:
    return summed_products(g, equation, operands)


@operator("BatchNormalization")
def batch_norm(
    g: Lowering, x: Tensor, *weights: Tensor, epsilon: float, momentum: float, training_mode: int = 0
) -> list[Tensor]:
    """In training mode it takes the statistics of its input, and also gives the running ones."""
    scale, bias, mean, variance = (g.cast(weight, x.dtype) for weight in weights)
    channel = min(1, x.rank - 1)
    if not training_mode:
        factor = scale / g.apply("sqrt", variance + epsilon)
        return [affine_along(g, x, factor, bias - mean * factor, channel)]
    others = tuple(axis for axis in range(x.rank) if axis != channel)
    statistics = zip((mean, variance), _moments(g, x, others))
    running = [old * momentum + g.flatten(new) * (1 - momentum) for old, new in statistics]
    return [affine_along(g, g.emit(Normalize(others, epsilon), x), scale, bias, channel), *running]


def _moments(g: Lowering, x: Tensor, axes: Sequence[int]) -> tuple[Tensor, Tensor]:
    mean = g.reduce("mean", x, axes, keep=True)
    return mean, g.reduce("mean", (x - mean) ** 2, axes, keep=True)


@operator("InstanceNormalization")
def instance_norm(g: Lowering, x: Tensor, scale: Tensor, bias: Tensor, *, epsilon: float) -> Tensor:
    g.require(x.rank > 2, "the input {} has no spatial axis", x.shape)
    return affine_along(g, g.emit(Normalize(tuple(range(2, x.rank)), epsilon), x), scale, bias, 1)


@operator("GroupNormalization", ignores="stash_type")
def group_norm(g: Lowering, x: Tensor, scale: Tensor, bias: Tensor, *, epsilon: float, num_groups: int) -> Tensor:
    """Before opset 21, it has a scale and a bias for each group instead of each channel."""
    g.require(x.rank > 1 and num_groups > 0, "it cannot divide {} into {} groups", x.shape, num_groups)
    runs = g.reshape(x, (x.shape[0], num_groups, x.shape[1] // num_groups * prod(x.shape[2:])))
    normal = g.emit(Normalize((2,), epsilon), runs)
    normal = normal if g.is_before(21) else g.reshape(normal, x.shape)
    return g.reshape(affine_along(g, normal, scale, bias, 1), x.shape)


@operator("LayerNormalization", ignores="stash_type")
def layer_norm(
    g: Lowering, x: Tensor, scale: Tensor, bias: Tensor | None = None, *, axis: int, epsilon: float
) -> list[Tensor]:
    axes = tuple(range(g.axis(axis, x.rank), x.rank))
    scaled = g.emit(Normalize(axes, epsilon), x) * scale
    results = [scaled if bias is None else scaled + bias]
    if g.wants(1) or g.wants(2):
        mean, variance = _moments(g, g.cast(x, np.float32), axes)
        results += [mean, 1 / g.apply("sqrt", variance + epsilon)]
    return results


@operator("LpNormalization")
def lp_norm(g: Lowering, x: Tensor, *, axis: int, p: int) -> Tensor:
    is_euclidean = choice("p", p, {1: False, 2: True})
    total = g.reduce("sum", x * x if is_euclidean else g.apply("abs", x), [axis], keep=True)
    return g.where(g.equal(total, 0), 0, x / (g.apply("sqrt", total) if is_euclidean else total))


@operator("LRN")
def local_response_norm(g: Lowering, x: Tensor, *, size: int, alpha: float, beta: float, bias: float) -> Tensor:
    before, axis = (size - 1) // 2, g.axis(1, x.rank)
    window = Pool((axis,), (x.shape[axis],), "mean", (size,), (1,), (before,), ((before, size - 1 - before),))
    return x * (g.emit(window, x * x) * alpha + bias) ** -beta
