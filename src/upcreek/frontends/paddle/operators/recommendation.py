"""The operators of click-through-rate models, and the compressed tables that they are deployed with."""

from __future__ import annotations

import numpy as np

from upcreek.errors import UnsupportedError
from upcreek.frontends.common.values import Tensor
from upcreek.frontends.paddle.lowering import Lowering
from upcreek.frontends.paddle.operators.embedding import embedding, without_last_axis
from upcreek.frontends.paddle.registry import operator


@operator(
    "data_norm",
    inputs=["X", "BatchSize", "BatchSum", "BatchSquareSum", "scale_w", "bias"],
    outputs=["Y", "Means", "Scales"],
    ignores="epsilon data_layout sync_stats summary_decay_rate",
    offsets="x",
)
def data_norm(
    g: Lowering,
    x: Tensor,
    counts: Tensor,
    sums: Tensor,
    square_sums: Tensor,
    scale: Tensor | None,
    bias: Tensor | None,
    *,
    enable_scale_and_shift: bool = False,
    slot_dim: int = -1,
) -> tuple[Tensor, Tensor, Tensor]:
    """Normalise the columns of a matrix by the statistics of the training data.

    With `enable_scale_and_shift` a scale and a bias follow. Each slot of `slot_dim` columns that starts with a count
    of 0 stays all zeros.
    """
    g.require(x.rank == 2, "it takes a matrix, not {}", x.shape)
    means, scales = sums / counts, g.apply("sqrt", counts / square_sums)
    y = (x - means) * scales
    if enable_scale_and_shift:
        g.require(scale is not None and bias is not None, "it has no scale_w or no bias")
        assert scale is not None and bias is not None
        y = y * scale + bias
    if slot_dim > 0:
        shows = g.gather(x, g.iota(x.shape[1]) // slot_dim * slot_dim, 1)
        y = g.where(g.apply("abs", shows) < 1e-7, 0, y)
    return y, means, scales


@operator("lookup_table_dequant", inputs=["Ids", "W"], pir="lookup_table_dequant(table, ids)", offsets="ids")
def lookup_table_dequant(g: Lowering, ids: Tensor, table: Tensor, *, padding_idx: int = -1) -> Tensor:
    """`lookup_table` in a table whose rows hold a minimum, a maximum, and then four 8-bit levels in each float."""
    if table.constant is None or table.dtype != np.float32:
        raise UnsupportedError("its table must be a float32 weight")
    g.require(table.rank == 2 and table.constant.shape[1] > 2, "the table {} has no levels", table.shape)
    ids = without_last_axis(g, ids)
    parts = table.constant[:, :2], np.ascontiguousarray(table.constant[:, 2:]).view(np.uint8)
    ranges, levels = (embedding(g, ids, g.constant(part), padding_idx=padding_idx) for part in parts)
    low, high = g.split(ranges, -1, [1, 1])
    return (high - low) / 256 * g.cast(levels, np.float32) + low


@operator("dequantize_log", inputs=["X", "Dict"], pir="dequantize_log", offsets="x")
def dequantize_log(g: Lowering, x: Tensor, magnitudes: Tensor) -> Tensor:
    """Floats from int8 codes, whose low seven bits pick a magnitude and whose high bit is the sign."""
    codes = g.indices(x)
    chosen = g.gather(g.flatten(magnitudes), g.where(codes < 0, codes + 128, codes))
    return g.where(codes < 0, -chosen, chosen)
