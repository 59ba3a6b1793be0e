"""Normalisation layers."""

from __future__ import annotations

from upcreek.errors import ModelError
from upcreek.frontends.common.images import affine_along
from upcreek.frontends.common.values import Tensor
from upcreek.frontends.paddle.images import DataFormat, channel_axis, channels_first, in_format
from upcreek.frontends.paddle.lowering import Lowering
from upcreek.frontends.paddle.registry import operator
from upcreek.ir import prod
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
    channel = _channel(g, x, data_format)
    if not (use_global_stats or (is_test and not trainable_statistics)):
        others = tuple(axis for axis in range(x.rank) if axis != channel)
        return affine_along(g, g.emit(Normalize(others, epsilon), x), scale, bias, channel)
    factor = (1 if scale is None else scale) / g.apply("sqrt", variance + epsilon)
    shift = (0 if bias is None else bias) - mean * factor
    return affine_along(g, x, factor, shift, channel)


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
    return affine_along(g, g.emit(Normalize(axes, epsilon), x), scale, bias, *axes)


@operator(
    "group_norm",
    inputs=["X", "Scale", "Bias"],
    outputs=["Y"],
    pir="group_norm",
    aliases={"data_format": "data_layout"},
    offsets="x",
)
def group_norm(
    g: Lowering,
    x: Tensor,
    scale: Tensor | None = None,
    bias: Tensor | None = None,
    *,
    groups: int,
    epsilon: float = 1e-5,
    data_format: DataFormat = "NCHW",
) -> Tensor:
    """Give each of `groups` runs of channels in each sample mean 0 and variance 1, then scale and shift by channel."""
    if groups < 1:
        raise ModelError(f"groups must be positive, not {groups}")
    x = g.move_axis(x, _channel(g, x, data_format), 1)
    batch, channels, *sizes = x.shape
    g.require(channels % groups == 0, "it cannot divide {} channels into {} groups", channels, groups)
    runs = g.reshape(x, (batch, groups, channels // groups * prod(sizes)))
    normal = g.reshape(g.emit(Normalize((2,), epsilon), runs), x.shape)
    return in_format(g, affine_along(g, normal, scale, bias, 1), data_format)


@operator(
    "instance_norm",
    inputs=["X", "Scale", "Bias"],
    outputs=["Y"],
    pir="instance_norm",
    ignores="momentum data_format",
    offsets="x",
)
def instance_norm(
    g: Lowering, x: Tensor, scale: Tensor | None = None, bias: Tensor | None = None, *, epsilon: float = 1e-5
) -> Tensor:
    """Give each channel of each sample mean 0 and variance 1, then scale and shift by channel."""
    channel = _channel(g, x, "NCHW")
    image = x if x.rank > 2 else g.unsqueeze(x, 2)
    normal = g.emit(Normalize(tuple(range(2, image.rank)), epsilon), image)
    return affine_along(g, g.reshape(normal, x.shape), scale, bias, channel)


@operator(pir="rms_norm", inputs=["X", "Scale"], outputs=["Y"])
def rms_norm(
    g: Lowering, x: Tensor, scale: Tensor | None = None, *, normalized_shape: list[int], epsilon: float = 1e-5
) -> Tensor:
    """Divide by the root mean square over the last axes, whose sizes are `normalized_shape`, then scale."""
    axes = range(-max(len(normalized_shape), 1), 0)
    normal = x / g.apply("sqrt", g.reduce("mean", x * x, axes, keep=True) + epsilon)
    return affine_along(g, normal, scale, None, *axes)


@operator(
    "affine_channel",
    inputs=["X", "Scale", "Bias"],
    pir="affine_channel",
    aliases={"data_format": "data_layout"},
    offsets="x",
)
def affine_channel(
    g: Lowering, x: Tensor, scale: Tensor, bias: Tensor, *, data_format: DataFormat = "AnyLayout"
) -> Tensor:
    """`x * scale + bias`, with one scale and one bias for each channel. "AnyLayout" has its channels last."""
    return affine_along(g, x, scale, bias, _channel(g, x, "NHWC" if data_format == "AnyLayout" else data_format))


@operator("lrn", pir="lrn", offsets="x")
def lrn(
    g: Lowering,
    x: Tensor,
    *,
    n: int = 5,
    k: float = 2.0,
    alpha: float = 1e-4,
    beta: float = 0.75,
    data_format: DataFormat = "NCHW",
) -> Tensor:
    """Local response normalisation: `x / (k + alpha * s) ** beta`.

    `s` is the sum of the squares over the `n` channels centred on each.
    """
    if n < 1 or n % 2 == 0:
        raise ModelError(f"n must be positive and odd, not {n}")
    x = channels_first(g, x, data_format, 4)
    squares = g.pad(x * x, [(0, 0), (n // 2, n // 2), (0, 0), (0, 0)])
    first, *others = (g.part(squares, 1, start, x.shape[1]) for start in range(n))
    return in_format(g, x * (sum(others, first) * alpha + k) ** -beta, data_format)


@operator("spectral_norm", inputs=["Weight", "U", "V"], pir="spectral_norm")
def spectral_norm(
    g: Lowering, weight: Tensor, u: Tensor, v: Tensor, *, dim: int = 0, power_iters: int = 1, eps: float = 1e-12
) -> Tensor:
    """Divide a weight by its largest singular value, as a matrix whose rows lie along `dim`.

    The value is estimated by `power_iters` steps of power iteration from the vectors `u` and `v`.
    """

    def unit(vector: Tensor) -> Tensor:
        return vector / (g.apply("sqrt", g.reduce("sum", vector * vector)) + eps)

    rows = g.move_axis(weight, dim, 0)
    matrix, u, v = g.reshape(rows, (rows.shape[0], prod(rows.shape[1:]))), g.flatten(u), g.flatten(v)
    for _ in range(power_iters):
        v = unit(g.matmul(u, matrix))
        u = unit(g.matmul(matrix, v))
    return weight / g.reduce("sum", u * g.matmul(matrix, v))


def _channel(g: Lowering, x: Tensor, data_format: DataFormat) -> int:
    g.require(x.rank >= 2, "the input {} has no channels", x.shape)
    return g.axis(channel_axis(data_format), x.rank)
