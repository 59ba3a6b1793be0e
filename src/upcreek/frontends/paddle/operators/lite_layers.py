"""The layers that only Paddle Lite's optimiser writes. `lite/fusions.py` gives them these names."""

from __future__ import annotations

import numpy as np

from upcreek.errors import InputError, ModelError, UnsupportedError
from upcreek.frontends.common.values import Tensor
from upcreek.frontends.paddle.lowering import Lowering
from upcreek.frontends.paddle.operators.functions import round_half_away
from upcreek.frontends.paddle.registry import operator
from upcreek.ir import Array
from upcreek.ops import Softmax


@operator("lite_sparse_filter", inputs=["Input", "NonZeroWeights", "OcNonZeros", "Diffs"])
def sparse_filter(
    g: Lowering,
    x: Tensor,
    values: Tensor,
    ends: Tensor,
    steps: Tensor,
    *,
    first_ic: int = 0,
    flag_semi: bool = False,
    scales: list[float] | None,
) -> Tensor:
    """The dense 1x1 filter of a `sparse_conv2d`, which Lite makes of a pruned convolution.

    Lite stores input channels as byte offsets in the image, so it works only at the size that it was converted for.
    """
    if values.constant is None or ends.constant is None or steps.constant is None:
        raise ModelError("its filter is not made of weights")
    if values.dtype not in (np.float32, np.int8):
        raise UnsupportedError(f"its weights are {values.dtype}")
    g.require(x.rank == 4, "the input must have 4 axes, but its shape is {}", x.shape)
    channels, plane = g.pin(x.shape[1]), g.pin(x.shape[2] * x.shape[3]) * values.dtype.itemsize
    if not plane or (steps.constant % plane).any():
        raise InputError("a sparse convolution takes only the image size that the model was converted for")
    arrays = values.constant.ravel(), ends.constant.ravel(), steps.constant.ravel() // plane
    try:
        dense = _densify(*arrays, channels, first_ic, in_pairs=flag_semi)
        dense *= np.array(scales or [1], np.float32)[:, None]
    except (IndexError, ValueError):
        raise ModelError(f"its sparse filter is damaged, or was not made for an input of {x.shape}") from None
    return g.constant(dense[:, :, None, None])


def _densify(values: Array, ends: Array, steps: Array, channels: int, first: int, *, in_pairs: bool) -> Array:
    """Entries come by block, which is a row or a pair of rows.

    A step leads from an entry's column to the next one's, but a block's last step leads from `first` to the next
    block's first column. Single rows of float32 start at multiples of four entries.
    """
    dense = np.zeros((len(ends), channels), np.float32)
    pairs = len(ends) // 2 if in_pairs else 0
    alignment = 4 if values.dtype == np.float32 and not in_pairs else 1
    row = previous = paired_entries = 0
    for block, end in enumerate(ends[: len(ends) - pairs].tolist()):
        start, height = -(-previous // alignment) * alignment, 2 if block < pairs else 1
        if end > start:
            columns = np.cumsum([first + (steps[previous - 1] if previous else 0), *steps[start : end - 1]])
            if columns.min() < 0:
                raise IndexError
            entries = values[start + paired_entries :][: (end - start) * height]
            dense[row : row + height, columns] = entries.reshape(-1, height).T
        row, previous, paired_entries = row + height, end, end if block < pairs else paired_entries
    return dense


@operator("lite_fused_attention", inputs=["Input", "W", "Bias", "Residual"], ignores="op_type in_num_col_dims")
def int8_attention(
    g: Lowering,
    x: Tensor,
    weight: Tensor,
    bias: Tensor,
    mask: Tensor,
    *,
    reshape_shape: list[int],
    softmax_axis: int,
    calib0_scale: float,
    calib1_scale: float,
    fc0_scale: list[float],
    fc1_scale: float,
    fc2_scale: float,
) -> Tensor:
    """Lite's int8 self-attention, from [batch, tokens, features] to [batch, heads, tokens, features of a head].

    The weights and the bias are scaled to give the int8 levels of the queries, keys and values.
    """
    g.require(x.rank == 3 and weight.rank == 2, "cannot project {} by {}", x.shape, weight.shape)
    if len(reshape_shape) != 4 or max(reshape_shape[2:]) < 1 or not (calib0_scale > 0 and calib1_scale > 0):
        raise ModelError(f"it has no heads in {reshape_shape}, or a scale that is not positive")

    def levels(real: Tensor) -> Tensor:
        return g.clip(round_half_away(g, real), -127, 127)

    width, (heads, depth) = weight.shape[1] // 3, reshape_shape[2:]
    shape = (*x.shape[:2], 3, heads if heads > 0 else width // depth, depth if depth > 0 else width // heads)
    scaled = g.cast(weight, np.float32) * g.constant(np.array(fc0_scale, np.float32) / calib0_scale)
    projected = g.transpose(g.reshape(levels(g.matmul(x, scaled) + bias), shape), [2, 0, 3, 1, 4])
    queries, keys, values = (g.squeeze(part, 0) for part in g.split(projected, 0, [1, 1, 1]))
    scores = g.matmul(queries, g.transpose(keys, [0, 1, 3, 2])) * fc1_scale + mask
    return g.matmul(levels(g.emit(Softmax(g.axis(softmax_axis, 4)), scores) / calib1_scale), values) * fc2_scale
