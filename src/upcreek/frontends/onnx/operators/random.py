"""Random operators. Their own seeds are ignored: the seed of `load` makes a model's draws repeat."""

from __future__ import annotations

from collections.abc import Sequence

from upcreek.formats.onnx.tensors import dtype_of
from upcreek.frontends.common import distributions
from upcreek.frontends.common.values import Tensor
from upcreek.frontends.onnx.lowering import Lowering
from upcreek.frontends.onnx.registry import operator
from upcreek.ir import DType, Size
from upcreek.ops import Softmax


def _form(like: Tensor | None, shape: list[int] | None, dtype: int | None) -> tuple[Sequence[Size], DType]:
    if like is None:
        return shape or [], dtype_of(dtype or 0)
    return like.shape, like.dtype if dtype is None else dtype_of(dtype)


@operator("RandomUniform", "RandomUniformLike", ignores="seed")
def uniform(
    g: Lowering,
    like: Tensor | None = None,
    *,
    low: float,
    high: float,
    shape: list[int] | None = None,
    dtype: int | None = None,
) -> Tensor:
    sizes, element = _form(like, shape, dtype)
    return g.cast(distributions.uniform(g, sizes, element) * (high - low) + low, element)


@operator("RandomNormal", "RandomNormalLike", ignores="seed")
def normal(
    g: Lowering,
    like: Tensor | None = None,
    *,
    mean: float,
    scale: float,
    shape: list[int] | None = None,
    dtype: int | None = None,
) -> Tensor:
    sizes, element = _form(like, shape, dtype)
    return g.cast(distributions.normal(g, sizes, element) * scale + mean, element)


@operator("Multinomial", ignores="seed")
def multinomial(g: Lowering, logits: Tensor, *, sample_size: int, dtype: int) -> Tensor:
    g.require(logits.rank == 2, "it takes a matrix, not {}", logits.shape)
    return g.cast(distributions.categorical(g, g.emit(Softmax(1), logits), sample_size), dtype_of(dtype))
