"""What the operators that work element by element share."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from upcreek.frontends.common.values import Tensor
from upcreek.frontends.paddle.lowering import Lowering
from upcreek.frontends.paddle.registry import Function, operator
from upcreek.ops.builder import Operand


def affine(x: Tensor, factor: Operand = 1, shift: Operand = 0) -> Tensor:
    """`x * factor + shift`, with no node for a factor of 1 or a shift of 0."""
    if not (isinstance(factor, int | float) and factor == 1):
        x = x * factor
    return x if isinstance(shift, int | float) and shift == 0 else x + shift


def pointwise(name: str, pir: str | None = None, **aliases: str) -> Callable[[Function], Function]:
    """Register a function of each element of one tensor, which keeps its offsets."""
    return operator(name, pir=pir or name, aliases=aliases, offsets="x")


def is_paddle_1(g: Lowering) -> bool:
    """Whether Paddle 1 ran this file. Lite has kernels of its own, whichever release saved the model."""
    return g.program.format == "ProgramDesc" and g.written_before(2)


def require_float(g: Lowering, x: Tensor) -> None:
    g.require(x.dtype.kind == "f", "it takes floats, not {}", x.dtype)


def as_float(g: Lowering, x: Tensor) -> Tensor:
    """Paddle computes the real functions of integers in float32."""
    return g.cast(x, "float32") if x.dtype.kind in "biu" else x


def beside(g: Lowering, operand: Operand, x: Tensor) -> Operand:
    """A number as it is, and a tensor in the element type of `x`."""
    return g.cast(operand, x.dtype) if isinstance(operand, Tensor) else operand


def promote(g: Lowering, *tensors: Tensor) -> list[Tensor]:
    """The tensors in one element type. Unlike in NumPy, an integer never widens a float."""
    dtypes = [x.dtype for x in tensors if x.dtype.kind in "fc"] or [x.dtype for x in tensors]
    return [g.cast(x, np.result_type(*dtypes)) for x in tensors]


def line_up(g: Lowering, x: Tensor, y: Tensor, axis: int = -1) -> tuple[Tensor, Tensor]:
    """The operands in one element type, the one of fewer axes padded so that it starts at `axis` of the other."""
    x, y = promote(g, x, y)
    if axis == -1:
        return x, y
    return (x, _start_at(g, y, axis, x.rank)) if x.rank >= y.rank else (_start_at(g, x, axis, y.rank), y)


def _start_at(g: Lowering, x: Tensor, axis: int, rank: int) -> Tensor:
    shape = x.shape
    start = axis if axis >= 0 else rank - x.rank + axis + 1
    # Trailing sizes of 1 may hang over the end.
    while shape and start + len(shape) > rank and g.decide(shape[-1] == 1, likely=True):
        shape = shape[:-1]
    g.require(0 <= start <= rank - len(shape), "{} does not fit at axis {} of {} axes", x.shape, axis, rank)
    return g.reshape(x, (*shape, *[1] * (rank - start - len(shape)))) if shape else g.reshape(x, ())
