"""Resizing lines, images and volumes."""

from __future__ import annotations

from fractions import Fraction
from typing import Literal

import numpy as np

from upcreek.frontend import Lowering, Tensor, operator
from upcreek.frontend.images import DataFormat, channels_first, in_format
from upcreek.ir import Size, same_shape
from upcreek.ops import Resize

_NAMES = [f"{method}_interp" for method in ("nearest", "linear", "bilinear", "trilinear", "bicubic")]


@operator(
    *_NAMES,
    *(f"{name}_v2" for name in _NAMES),
    inputs=["X"],
    pir=[f"{name}(x, OutSize, SizeTensor, Scale)" for name in _NAMES],
    aliases={"size": "SizeTensor OutSize", "scale": "Scale", "data_format": "data_layout"},
)
def interpolate(
    g: Lowering,
    x: Tensor,
    *,
    size: list[Size] | None = None,
    scale: list[float] | None = None,
    out_d: int = 0,
    out_h: int = 0,
    out_w: int = 0,
    interp_method: Literal["nearest", "linear", "bilinear", "trilinear", "bicubic"] = "bilinear",
    align_corners: bool = True,
    align_mode: int = 1,
    data_format: DataFormat = "NCHW",
) -> Tensor:
    """Resize the spatial axes."""
    x = channels_first(g, x, data_format, 3, 4, 5)
    sizes = x.shape[2:]
    factors = [factor for factor in scale or [] if factor > 0]
    factors *= len(sizes) if len(factors) == 1 else 1
    extents = size or [_scaled(n, factor) for n, factor in zip(sizes, factors)] or [out_d, out_h, out_w][-len(sizes) :]
    if same_shape(extents, sizes):
        return in_format(g, x, data_format)
    method = {"nearest": "nearest", "bicubic": "cubic"}.get(interp_method, "linear")
    centred = method == "cubic" or (method == "linear" and align_mode == 0)
    alignment = "corners" if align_corners else "centres" if centred else "origin"
    ratios = tuple(float(np.float32(1 / f)) for f in factors) or (None,) * len(sizes)
    return in_format(
        g, g.emit(Resize(tuple(range(2, x.rank)), tuple(extents), method, alignment, ratios), x), data_format
    )


def _scaled(size: Size, factor: float) -> Size:
    fraction = Fraction(factor).limit_denominator(1000)
    return size * fraction.numerator // fraction.denominator
