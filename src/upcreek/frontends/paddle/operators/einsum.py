"""Einstein summation."""

from __future__ import annotations

from upcreek.frontends.common.einsum import summed_products
from upcreek.frontends.common.values import Tensor
from upcreek.frontends.paddle.lowering import Lowering
from upcreek.frontends.paddle.operators.reductions import at_least_vector
from upcreek.frontends.paddle.registry import operator


@operator("einsum", inputs=["Operands"], pir="einsum")
def einsum(g: Lowering, operands: list[Tensor], *, equation: str) -> Tensor:
    """A sum of products that `equation` describes, as in NumPy: `"bij,bjk->bik"`. Axes of size 1 broadcast."""
    return at_least_vector(g, summed_products(g, equation, operands))
