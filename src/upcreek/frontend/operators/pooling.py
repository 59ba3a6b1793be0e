"""Maxima and means over windows."""

from __future__ import annotations

from typing import Literal

import numpy as np

from upcreek.errors import ModelError
from upcreek.frontend import Lowering, Tensor, operator
from upcreek.frontend.images import DataFormat, PaddingAlgorithm, channels_first, in_format, per_axis, settle_pads
from upcreek.ir import Size, same, same_shape
from upcreek.ir.sizes import maximum
from upcreek.ops import AdaptivePool, Pool

Kind = Literal["max", "mean"]


@operator("pool2d", "pool3d", pir=["pool2d(x, kernel_size)", "pool3d"], aliases={"kernel_size": "ksize"}, offsets="x")
def pool(
    g: Lowering,
    x: Tensor,
    *,
    pooling_type: Literal["max", "avg"],
    kernel_size: list[Size],
    strides: list[int] | None = None,
    paddings: list[int] | None = None,
    padding_algorithm: PaddingAlgorithm = "EXPLICIT",
    ceil_mode: bool = False,
    exclusive: bool = True,
    global_pooling: bool = False,
    adaptive: bool = False,
    data_format: DataFormat = "NCHW",
) -> Tensor:
    """The maximum or the mean of each window of an image or a volume. An `exclusive` mean leaves the padding out.

    With `adaptive`, `kernel_size` is the size of the result; `global_pooling` makes one window of everything.
    `ceil_mode` keeps a last window that overhangs, even one that lies wholly outside the input.
    """
    x = channels_first(g, x, data_format, 4, 5)
    kind: Kind = "max" if pooling_type == "max" else "mean"
    if global_pooling or adaptive:
        pooled = adaptive_pool(g, x, kind, [1] * (x.rank - 2) if global_pooling else kernel_size)
        return in_format(g, pooled, data_format)
    window = per_axis("the window", [g.pin(size) for size in kernel_size], x.rank - 2)
    steps = per_axis("strides", strides, x.rank - 2)
    pads = settle_pads(paddings, padding_algorithm, x.shape[2:], window, steps)
    slack = [after + (step - 1 if ceil_mode else 0) for (_, after), step in zip(pads, steps)]
    before = tuple(before for before, _ in pads)
    extents = tuple(
        count_windows(g, front + size + back - width, step)
        for front, size, back, width, step in zip(before, x.shape[2:], slack, window, steps)
    )
    if exclusive or kind == "max":
        counted: list[tuple[Size, Size]] = [(0, 0)] * len(window)
    elif g.written_before(2):
        counted = list(zip(before, window))
    else:
        # From 2.0 on Paddle takes the padding after an axis to be as long as that before it.
        counted = list(zip(before, before))
    axes = tuple(range(2, x.rank))
    pooled = g.emit(Pool(axes, extents, kind, window, steps, before, tuple(counted)), x)
    if kind == "max" and padding_algorithm != "SAME" and any(map(_can_miss, before, slack, window)):
        pooled = g.maximum(pooled, float(np.finfo(np.float32).min))
    return in_format(g, pooled, data_format)


def _can_miss(before: Size, after: Size, window: int) -> bool:
    return (maximum(before, after) < window) is not True


def count_windows(g: Lowering, room: Size, stride: int) -> Size:
    """How many places a window has that can move by `room`.

    Paddle divides as C does, so a window that is too long by less than a stride still has one place.
    """
    if stride == 1 or (g.can_guard(room) and g.decide(room >= 0, likely=True)):
        return room // stride + 1
    g.require(room > -stride, "the input is smaller than the window by {}", -room)
    return maximum(room, 0) // stride + 1


def adaptive_pool(g: Lowering, x: Tensor, kind: Kind, extents: list[Size]) -> Tensor:
    axes = tuple(range(2, x.rank))
    if len(extents) != len(axes):
        raise ModelError(f"the size of the result must be {len(axes)} numbers, not {len(extents)}")
    if same_shape(extents, x.shape[2:]):
        return x
    if all(same(extent, 1) for extent in extents):
        return g.reduce(kind, x, axes, keep=True)
    return g.emit(AdaptivePool(axes, tuple(extents), kind), x)
