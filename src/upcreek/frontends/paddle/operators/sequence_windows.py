"""Operators that look at each row's place in its sequence, or at a window around it."""

from __future__ import annotations

import numpy as np

from upcreek.errors import ModelError
from upcreek.frontends.common.offsets import bounds_of_rows, even_offsets, flat_tokens, gather_or, keep_rows, only_level
from upcreek.frontends.common.values import Sequences, Tensor
from upcreek.frontends.paddle.lowering import Lowering
from upcreek.frontends.paddle.registry import operator
from upcreek.ir import Size
from upcreek.ops.segments import require_shape


@operator(
    "sequence_conv",
    inputs=["X", "PaddingData", "Filter"],
    pir="sequence_conv",
    aliases={
        "context_length": "contextLength",
        "context_start": "contextStart",
        "context_stride": "contextStride",
        "padding_trainable": "paddingTrainable",
    },
)
def sequence_conv(
    g: Lowering,
    x: Sequences,
    padding_data: Tensor | None,
    filter: Tensor,
    *,
    context_length: int,
    context_start: int = 0,
    context_stride: int = 1,
    padding_trainable: bool = False,
) -> Sequences:
    """Join, for each row, the `context_length` rows that begin `context_start` after it, and multiply by `filter`.

    Beyond the ends of a sequence lie zeros or, with `padding_trainable`, the rows of `padding_data`: first those that
    come before a sequence, then those that come after.
    """
    if context_stride != 1:
        raise ModelError(f"the context stride must be 1, not {context_stride}")
    if context_length < 1:
        raise ModelError(f"the context length must be positive, not {context_length}")
    if padding_trainable and padding_data is None:
        raise ModelError("its padding is trainable, but its input PaddingData is missing")
    offsets = only_level(g, x)
    rows, width = _matrix_shape(g, x.data, "its input")
    height, _ = _matrix_shape(g, filter, "the filter")
    complaint = "the filter has {} rows, but a context of {} rows of width {} needs {}"
    g.require(height == context_length * width, complaint, height, context_length, width, context_length * width)
    places, starts, ends = _windows(g, offsets, rows, context_start, context_length)
    inside = (places >= starts) & (places < ends)
    if padding_trainable and padding_data is not None:
        before, after = max(-context_start, 0), max(context_start + context_length - 1, 0)
        require_shape(g.require, "PaddingData", padding_data, (before + after, width))
        beyond = places - g.where(places < starts, starts, ends) + (rows + before)
        context = g.gather(g.concat([x.data, padding_data], 0), g.where(inside, places, beyond))
    else:
        context = gather_or(g, x.data, places, inside)
    return Sequences(g.matmul(g.reshape(context, (rows, height)), filter), x.offsets)


@operator("row_conv", inputs=["X", "Filter"], pir="row_conv")
def row_conv(g: Lowering, x: Sequences, filter: Tensor) -> Sequences:
    """Look-ahead convolution: row `j` of `filter` weighs, feature by feature, the row `j` steps later in the sequence.

    The input is ragged, or dense as [batch, steps, features].
    """
    data, offsets = _as_rows(g, x)
    length, _ = _matrix_shape(g, filter, "the filter")
    require_shape(g.require, "the filter", filter, (length, data.shape[1]))
    places, _, ends = _windows(g, offsets, data.shape[0], 0, length)
    sums = g.reduce("sum", gather_or(g, data, places, places < ends) * filter, [1])
    return Sequences(g.reshape(sums, x.data.shape), x.offsets)


@operator("sequence_enumerate")
def sequence_enumerate(g: Lowering, x: Sequences, *, win_size: int, pad_value: int = 0) -> Sequences:
    """Turn each token into a row of it and those that follow, `win_size` in all, with `pad_value` past the end."""
    offsets, rows = only_level(g, x), x.data.shape[0]
    places, _, ends = _windows(g, offsets, rows, 0, win_size)
    return Sequences(gather_or(g, flat_tokens(g, x.data), places, places < ends, pad_value), x.offsets)


@operator("add_position_encoding", pir="add_position_encoding")
def add_position_encoding(g: Lowering, x: Sequences, *, alpha: float = 1.0, beta: float = 1.0) -> Sequences:
    """`alpha * x + beta * waves`, where the waves are sines, and then cosines, of each row's place in its sequence.

    The input is ragged, or dense as [batch, steps, features].
    """
    data = x.data
    rows, offsets = _as_rows(g, x)
    half, odd = divmod(g.pin(rows.shape[1]), 2)
    g.require(not odd, "the number of features must be even, not {}", rows.shape[1])
    steps = g.iota(data.shape[-2])
    if x.offsets:
        steps = steps - bounds_of_rows(g, offsets, data.shape[0])[0]
    periods = 10000.0 ** (np.linspace(0, 1, half) if half > 1 else np.ones(half))
    angles = g.unsqueeze(g.cast(steps, data.dtype), 1) / g.constant(periods, data.dtype)
    waves = g.concat([g.apply("sin", angles), g.apply("cos", angles)], 1)
    return Sequences(data * alpha + waves * beta, x.offsets)


@operator("im2sequence", inputs=["X", "Y"], pir="im2sequence")
def im2sequence(
    g: Lowering,
    x: Tensor,
    y: Tensor | None,
    *,
    kernels: list[int],
    strides: list[int] | None,
    paddings: list[int] | None,
    out_stride: list[int] | None,
) -> Sequences:
    """Turn each NCHW image into a sequence with a row for each window. `paddings` is top, left, bottom, right.

    In a batch of several, `y` may give each image's true height and width, which `out_stride` divides, rounding up.
    Only the windows that an image of that size has are then kept.
    """
    strides, paddings, out_stride = strides or [1, 1], paddings or [0] * 4, out_stride or [1, 1]
    if [*map(len, (kernels, strides, out_stride, paddings))] != [2, 2, 2, 4] or min(kernels + strides + out_stride) < 1:
        raise ModelError("it needs two positive kernel sizes, strides and out_strides, and four paddings")
    g.require(x.rank == 4, "its input must be [batch, channels, height, width], not {}", x.shape)
    batch, channels = x.shape[:2]
    windows = g.pad(x, [(0, 0), (0, 0), *zip(paddings[:2], paddings[2:])])
    for axis, kernel, stride in zip((2, 4), kernels, strides):
        g.require(windows.shape[axis] >= kernel, "the input {} is smaller than the window {}", x.shape, kernels)
        count = (windows.shape[axis] - kernel) // stride + 1
        windows = g.gather(windows, g.iota(count, rank=2) * stride + g.iota(kernel), axis)
    down, across = windows.shape[2], windows.shape[4]
    windows = g.transpose(windows, [0, 2, 4, 1, 3, 5])
    rows = g.reshape(windows, (batch * down * across, channels * kernels[0] * kernels[1]))
    offsets = even_offsets(g, batch, down * across)
    if y is None or not g.decide(batch > 1, likely=True):
        return Sequences(rows, (offsets,))
    require_shape(g.require, "Y", y, (batch, 2))
    extents = -(-g.cast(y, np.int64) // g.constant(out_stride))
    margins = np.add(paddings[:2], paddings[2:]) - kernels
    counts = (extents + g.constant(margins)) // g.constant(strides) + 1
    counts = g.ensure(
        counts, (counts >= 0) & (counts <= g.sizes([down, across])), "a size in Y does not suit the images"
    )
    heights, widths = g.split(g.unsqueeze(counts, 2), 1, [1, 1])
    return keep_rows(g, rows, offsets, (g.iota(down, rank=2) < heights) & (g.iota(across) < widths))


def _windows(g: Lowering, offsets: Tensor, rows: Size, start: int, length: Size) -> tuple[Tensor, Tensor, Tensor]:
    """The rows in each row's window, [rows, length], and the start and the end of its sequence, [rows, 1]."""
    starts, ends = (g.unsqueeze(bound, 1) for bound in bounds_of_rows(g, offsets, rows))
    return g.iota(rows, rank=2) + (g.iota(length) + start), starts, ends


def _as_rows(g: Lowering, x: Sequences) -> tuple[Tensor, Tensor]:
    """A matrix and its offsets, from ragged or dense sequences."""
    if x.offsets:
        _matrix_shape(g, x.data, "a ragged input")
        return x.data, only_level(g, x)
    g.require(x.data.rank == 3, "its input must be upcreek.Ragged or [batch, steps, features], not {}", x.data.shape)
    batch, steps, width = x.data.shape
    return g.reshape(x.data, (batch * steps, width)), even_offsets(g, batch, steps)


def _matrix_shape(g: Lowering, x: Tensor, name: str) -> tuple[Size, Size]:
    g.require(x.rank == 2, "{} must be a matrix, not {}", name, x.shape)
    return x.shape[0], x.shape[1]
