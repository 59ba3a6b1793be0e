"""The rounding of models that were saved quantised."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from upcreek.ir import Array, Graph, Node, Op, Permutation, Require, Type, Value
from upcreek.ops.elementwise import broadcast_shape

if TYPE_CHECKING:
    from upcreek.ops.builder import Builder


@dataclass(frozen=True)
class Quantize(Op):
    """`x * factor`, rounded to a level from `lowest` to `highest`. The factor is a scalar or has the rank of `x`.

    Levels are whole numbers in the float type of `x`, so NaN stays NaN, and dequantising is a plain multiplication.
    """

    lowest: int
    highest: int
    halves_to_even: bool
    """Otherwise they go away from zero."""

    def infer(self, require: Require, x: Value, factor: Value) -> Type:
        require(
            x.dtype.kind == "f" and factor.dtype == x.dtype, "quantize does not take {} and {}", x.dtype, factor.dtype
        )
        return Type(x.dtype, broadcast_shape(require, [value.shape for value in (x, factor) if value.rank]))

    def compute(self, x: Array, factor: Array) -> Array:
        scaled = np.clip(x * factor, self.lowest, self.highest)
        if self.halves_to_even:
            return np.rint(scaled)
        return np.trunc(scaled + np.copysign(just_under_half(x), scaled))

    def gradient(self, g: Builder, node: Node, dy: Value) -> list[None]:
        return [None, None]

    def permuted(self, permutation: Permutation) -> Op:
        return self


def has_quantizers(graph: Graph) -> bool:
    return any(isinstance(node.op, Quantize) for node in graph.walk())


def just_under_half(like: Array | Value) -> Array:
    """What to add to a magnitude before taking its floor. A whole half would round the float just below 0.5 up."""
    return np.nextafter(np.array(0.5, like.dtype), np.array(0, like.dtype))
