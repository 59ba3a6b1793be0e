"""Normalisation layers."""

from __future__ import annotations

from upcreek.frontend import Lowering, Tensor, operator
from upcreek.frontend.images import DataFormat, affine, channel_axis
from upcreek.ops import Normalize


@operator(
    "batch_norm",
    "sync_batch_norm",
    inputs=["X", "Mean", "Variance", "Scale", "Bias"],
    outputs=["Y"],
    pir=["batch_norm", "sync_batch_norm"],
    aliases={"data_format": "data_layout"},
    ignores="momentum MomentumTensor",
    offsets="x",
)
def batch_norm(
    g: Lowering,
    x: Tensor,
    mean: Tensor,
    variance: Tensor,
    scale: Tensor | None = None,
    bias: Tensor | None = None,
    *,
    epsilon: float = 1e-5,
    data_format: DataFormat = "NCHW",
    is_test: bool = True,
    use_global_stats: bool = False,
    trainable_statistics: bool = False,
) -> Tensor:
    """`(x - mean) / sqrt(variance + epsilon) * scale + bias`, with stored statistics for each channel.

    A layer saved in training mode, or with `trainable_statistics`, takes the statistics of its input instead,
    unless `use_global_stats` is set.
    """
    g.require(x.rank >= 2, "the input {} has no channels", x.shape)
    channel = g.axis(channel_axis(data_format), x.rank)
    if not (use_global_stats or (is_test and not trainable_statistics)):
        others = tuple(axis for axis in range(x.rank) if axis != channel)
        return affine(g, g.emit(Normalize(others, epsilon), x), scale, bias, channel)
    factor = (1 if scale is None else scale) / g.apply("sqrt", variance + epsilon)
    shift = (0 if bias is None else bias) - mean * factor
    return affine(g, x, factor, shift, channel)


@operator("layer_norm", inputs=["X", "Scale", "Bias"], outputs=["Y"], pir="layer_norm", offsets="x")
def layer_norm(
    g: Lowering,
    x: Tensor,
    scale: Tensor | None = None,
    bias: Tensor | None = None,
    *,
    epsilon: float = 1e-5,
    begin_norm_axis: int = 1,
) -> Tensor:
    """Give the elements along the axes from `begin_norm_axis` on mean 0 and variance 1, then scale and shift each."""
    axes = tuple(range(g.axis(begin_norm_axis, x.rank), x.rank))
    return affine(g, g.emit(Normalize(axes, epsilon), x), scale, bias, *axes)
