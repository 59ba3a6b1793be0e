"""Running sums and products."""

from __future__ import annotations

from upcreek.frontend import Lowering, Tensor, operator
from upcreek.ops import Cumsum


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
