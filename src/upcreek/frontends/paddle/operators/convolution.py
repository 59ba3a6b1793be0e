"""Convolutions and their transposes, over two or three spatial axes."""

from __future__ import annotations

from upcreek.errors import ModelError
from upcreek.frontends.common.images import Pads, affine_along, per_axis
from upcreek.frontends.common.values import Sequences, Tensor
from upcreek.frontends.paddle.images import DataFormat, PaddingAlgorithm, channels_first, in_format, settle_pads
from upcreek.frontends.paddle.lowering import Lowering
from upcreek.frontends.paddle.registry import operator
from upcreek.ir import Size
from upcreek.ir.sizes import both, maximum, minimum
from upcreek.ops import Conv, ConvTranspose

# Parameters of oneDNN's fused activations. Files carry them even where no activation is fused; one that is, is refused.
_UNUSED = "fuse_brelu_threshold fuse_alpha fuse_beta"


@operator(
    "conv2d",
    "depthwise_conv2d",
    "conv3d",
    inputs=["Input", "Filter", "Bias"],
    outputs=["Output"],
    pir=["conv2d", "depthwise_conv2d", "conv3d", "depthwise_conv2d_bias", "depthwise_conv3d_bias"],
    ignores=_UNUSED,
    offsets="x",
)
def conv2d(
    g: Lowering,
    x: Tensor,
    filter: Tensor,
    bias: Tensor | None = None,
    *,
    strides: list[int] | None = None,
    paddings: list[int] | None = None,
    padding_algorithm: PaddingAlgorithm = "EXPLICIT",
    dilations: list[int] | None = None,
    groups: int = 1,
    data_format: DataFormat = "NCHW",
    fuse_relu_before_depthwise_conv: bool = False,
) -> Tensor | Sequences:
    """Correlate images or volumes, padded with zeros, with a filter [outputs, channels / groups, *window].

    `paddings` has one number for each spatial axis, or a pair. "SAME" pads so that a size becomes
    `ceil(size / stride)`, and turns dilation off; "VALID" does not pad.
    """
    x = channels_first(g, x, data_format, 4, 5)
    if fuse_relu_before_depthwise_conv:
        x = g.maximum(x, 0)
    steps, gaps, pads = _geometry(g, x, filter, strides, dilations, paddings, padding_algorithm)
    if padding_algorithm != "SAME":
        pads = tuple(_fit(g, *axis) for axis in zip(pads, x.shape[2:], filter.shape[2:], steps, gaps))
    result = g.emit(Conv(steps, gaps, _groups(groups), pads), x, filter)
    result = in_format(g, affine_along(g, result, None, bias, 1), data_format)
    # Later releases drop the input's offsets.
    return result if g.written_before(2, 5) else Sequences(result)


@operator(
    "conv2d_transpose",
    "depthwise_conv2d_transpose",
    "conv3d_transpose",
    inputs=["Input", "Filter", "Bias"],
    outputs=["Output"],
    pir=[
        "conv2d_transpose(x, filter, output_size)",
        "depthwise_conv2d_transpose(x, filter, output_size)",
        "conv2d_transpose_bias(x, filter, bias, output_size)",
        "conv3d_transpose",
    ],
    ignores=_UNUSED,
)
def conv2d_transpose(
    g: Lowering,
    x: Tensor,
    filter: Tensor,
    bias: Tensor | None = None,
    *,
    strides: list[int] | None = None,
    paddings: list[int] | None = None,
    padding_algorithm: PaddingAlgorithm = "EXPLICIT",
    dilations: list[int] | None = None,
    groups: int = 1,
    data_format: DataFormat = "NCHW",
    output_padding: list[int] | None = None,
    output_size: list[Size] | None = None,
) -> Tensor:
    """The transpose of a convolution, with a filter [channels, outputs / groups, *window].

    The padding is cut from the result. `output_size`, or else `output_padding`, lengthens the far end of each
    axis by less than a stride.
    """
    x = channels_first(g, x, data_format, 4, 5)
    steps, gaps, pads = _geometry(g, x, filter, strides, dilations, paddings, padding_algorithm)
    extras: list[Size] = [*(output_padding or [0] * len(steps))]
    if len(output_size or extras) != len(steps):
        raise ModelError(f"output_size and output_padding need {len(steps)} numbers")
    if output_size:
        least = ConvTranspose(steps, gaps, _groups(groups), pads).infer(g.require, x, filter).shape[2:]
        extras = [wanted - size for wanted, size in zip(output_size, least)]
        for extra, step in zip(extras, steps):
            complaint = "output_size {} must be {}, or more by less than a stride"
            g.require(both(extra >= 0, extra < step), complaint, tuple(output_size), least)
    pads = tuple((before, after - extra) for (before, after), extra in zip(pads, extras))
    result = g.emit(ConvTranspose(steps, gaps, _groups(groups), pads), x, filter)
    return in_format(g, affine_along(g, result, None, bias, 1), data_format)


def _geometry(
    g: Lowering,
    x: Tensor,
    filter: Tensor,
    strides: list[int] | None,
    dilations: list[int] | None,
    paddings: list[int] | None,
    algorithm: PaddingAlgorithm,
) -> tuple[tuple[int, ...], tuple[int, ...], Pads]:
    """The strides, dilations and padding of each spatial axis."""
    g.require(filter.rank == x.rank, "the filter {} does not suit the input {}", filter.shape, x.shape)
    steps = per_axis("strides", strides, x.rank - 2)
    gaps = per_axis("dilations", None if algorithm == "SAME" else dilations, x.rank - 2)
    window = [g.pin(size) for size in filter.shape[2:]] if algorithm == "SAME" else []
    return steps, gaps, settle_pads(paddings, algorithm, x.shape[2:], window, steps)


def _fit(g: Lowering, pad: tuple[Size, Size], size: Size, width: Size, stride: int, gap: int) -> tuple[Size, Size]:
    """Paddle divides as C does, so a window too long by less than a stride has one place, and reads more zeros."""
    before, after = pad
    needed = (width - 1) * gap + 1 - before - after
    if stride == 1 or (needed <= 1) is True or not g.can_guard(size, needed):
        return pad
    if g.should_guard(size, needed) and g.decide(size >= needed, likely=True):
        return pad
    return before, after + minimum(maximum(needed - size, 0), stride - 1)


def _groups(groups: int) -> int:
    if groups < 1:
        raise ModelError(f"groups must be positive, not {groups}")
    return groups
