"""Boxes laid out on the grid of a feature map, for a detector to refine."""

from __future__ import annotations

import math

import numpy as np

from upcreek.errors import ModelError
from upcreek.frontends.common.values import Tensor
from upcreek.frontends.paddle.boxes import cells
from upcreek.frontends.paddle.lowering import Lowering
from upcreek.frontends.paddle.registry import operator

Box = tuple[float, float, float, float]


@operator("prior_box", inputs=["Input", "Image"], outputs=["Boxes", "Variances"], pir="prior_box")
def prior_box(
    g: Lowering,
    x: Tensor,
    image: Tensor,
    *,
    min_sizes: list[float],
    max_sizes: list[float] | None,
    aspect_ratios: list[float] | None,
    variances: list[float],
    flip: bool = True,
    clip: bool = True,
    step_w: float = 0.0,
    step_h: float = 0.0,
    offset: float = 0.5,
    min_max_aspect_ratios_order: bool = False,
) -> tuple[Tensor, Tensor]:
    """SSD's prior boxes as fractions of the image, [height, width, priors, 4], and `variances` in the same shape.

    Each of `min_sizes` gives a box for each aspect ratio (with `flip`, its inverse too), and a larger square if there
    are `max_sizes`. Cells are a step apart; if either step is 0, they divide the image evenly.
    """
    _require_positive(min_sizes=min_sizes, max_sizes=max_sizes or [1], aspect_ratios=aspect_ratios or [1])
    if max_sizes and len(max_sizes) != len(min_sizes):
        raise ModelError(f"it has {len(min_sizes)} min_sizes but {len(max_sizes)} max_sizes")
    ratios = [1.0]
    for ratio in aspect_ratios or []:
        if all(abs(ratio - known) >= 1e-6 for known in ratios):
            ratios += [ratio, 1 / ratio] if flip else [ratio]
    priors = []
    for position, size in enumerate(min_sizes):
        square, *oblongs = (_centred(size, ratio) for ratio in ratios)
        larger = [_centred(math.sqrt(size * max_sizes[position]), 1)] if max_sizes else []
        priors += [square, *larger, *oblongs] if min_max_aspect_ratios_order else [square, *oblongs, *larger]

    step = _step(g, x, image, step_w, step_h)
    boxes = (_centres(g, x, step, offset) + g.constant(priors, step.dtype)) / _twice(g, _extent(g, image))
    return _with_variances(g, g.clip(boxes, 0, 1) if clip else boxes, variances)


@operator("density_prior_box", inputs=["Input", "Image"], outputs=["Boxes", "Variances"])
def density_prior_box(
    g: Lowering,
    x: Tensor,
    image: Tensor,
    *,
    fixed_sizes: list[float],
    fixed_ratios: list[float],
    densities: list[int],
    variances: list[float],
    clip: bool = True,
    flatten_to_2d: bool = False,
    step_w: float = 0.0,
    step_h: float = 0.0,
    offset: float = 0.5,
) -> tuple[Tensor, Tensor]:
    """Prior boxes as `prior_box` gives them, each size and ratio repeated on a density by density grid in the cell.

    No box reaches past the image's sides, even without `clip`. `flatten_to_2d` gives [boxes, 4].
    """
    _require_positive(fixed_sizes=fixed_sizes, fixed_ratios=fixed_ratios, densities=densities)
    if len(fixed_sizes) != len(densities):
        raise ModelError(f"it has {len(fixed_sizes)} fixed_sizes but {len(densities)} densities")
    step = _step(g, x, image, step_w, step_h)
    shapes, places, divisors = zip(
        *(
            (_centred(size, ratio), (across + 0.5, down + 0.5) * 2, [density])
            for size, density in zip(fixed_sizes, densities)
            for ratio in fixed_ratios
            for down, across in np.ndindex(density, density)
        )
    )
    # Paddle rounds both the side of a cell and the spacing within it down to whole pixels.
    side = g.apply("floor", g.reduce("mean", step))
    spacing = g.apply("floor", side / g.constant(divisors, step.dtype))
    priors = spacing * g.constant(places, step.dtype) - side / 2 + g.constant(shapes, step.dtype)
    boxes = (_centres(g, x, step, offset) + priors) / _twice(g, _extent(g, image))
    limits = ([0] * 4, [1] * 4) if clip else ([0, 0, -np.inf, -np.inf], [np.inf, np.inf, 1, 1])
    low, high = (g.constant(limit, boxes.dtype) for limit in limits)
    boxes = g.clip(boxes, low, high)
    return _with_variances(g, g.reshape(boxes, (boxes.size // 4, 4)) if flatten_to_2d else boxes, variances)


@operator("anchor_generator", inputs=["Input"], outputs=["Anchors", "Variances"], pir="anchor_generator")
def anchor_generator(
    g: Lowering,
    x: Tensor,
    *,
    anchor_sizes: list[float],
    aspect_ratios: list[float],
    variances: list[float],
    stride: list[float] | None,
    offset: float = 0.5,
) -> tuple[Tensor, Tensor]:
    """Faster R-CNN's anchors in pixels, [height, width, ratios * sizes, 4], and `variances` in the same shape."""
    stride = stride or [16.0, 16.0]
    _require_positive(anchor_sizes=anchor_sizes, aspect_ratios=aspect_ratios, stride=stride)
    if len(stride) != 2:
        raise ModelError(f"stride must be two numbers, not {stride}")
    anchors = []
    for ratio in aspect_ratios:
        base_width = math.floor(math.sqrt(stride[0] * stride[1] / ratio) + 0.5)
        base = np.array([base_width, math.floor(base_width * ratio + 0.5)]) / stride
        reaches = ((size * base - 1) / 2 for size in anchor_sizes)
        anchors += [np.concatenate([-reach, reach]) - offset for reach in reaches]
    step = g.constant(stride, _float_type(x))
    return _with_variances(g, _centres(g, x, step, offset) + g.constant(anchors, step.dtype), variances)


def _require_positive(**lists: list[float] | list[int]) -> None:
    for name, numbers in lists.items():
        if not numbers or not all(0 < number < math.inf for number in numbers):
            raise ModelError(f"{name} must be positive numbers, not {numbers}")


def _centred(size: float, ratio: float) -> Box:
    across, down = size * math.sqrt(ratio) / 2, size / math.sqrt(ratio) / 2
    return -across, -down, across, down


def _float_type(x: Tensor) -> type[np.floating]:
    return np.float64 if x.dtype == np.float64 else np.float32


def _extent(g: Lowering, image: Tensor) -> Tensor:
    g.require(image.rank == 4, "it takes images of 4 axes, not {}", image.shape)
    return g.cast(g.sizes([image.shape[3], image.shape[2]]), _float_type(image))


def _step(g: Lowering, x: Tensor, image: Tensor, step_w: float, step_h: float) -> Tensor:
    return g.constant([step_w, step_h], _float_type(x)) if step_w and step_h else _extent(g, image) / _extent(g, x)


def _twice(g: Lowering, pair: Tensor) -> Tensor:
    return g.concat([pair, pair], -1)


def _centres(g: Lowering, x: Tensor, step: Tensor, offset: float) -> Tensor:
    """Each cell's centre as a box of no size, [height, width, 1, 4]."""
    g.require(x.rank == 4, "it takes a feature map of 4 axes, not {}", x.shape)
    centres = (g.cast(cells(g, *x.shape[2:]), step.dtype) + offset) * step
    return g.unsqueeze(_twice(g, centres), 2)


def _with_variances(g: Lowering, boxes: Tensor, variances: list[float]) -> tuple[Tensor, Tensor]:
    if len(variances) != 4:
        raise ModelError(f"variances must be four numbers, not {variances}")
    return boxes, g.expand(g.constant(variances, boxes.dtype), boxes.shape)
