"""Antialiased and uint8 resizing, and scales and steps that are inputs."""

import numpy as np

from tools.recording import recipe


def pictures(case, dtype, *shapes):
    if dtype != "uint8":
        return case.input("x", *(case.normal(*shape, dtype=dtype) for shape in shapes))
    # Few levels make flat patches, where a sum in another order would truncate to another number.
    return case.input("x", *((case.integers(0, 3, *shape) * 127 + 1).astype(dtype) for shape in shapes))


@recipe("v3", variant="bilinear-scale", mode="bilinear", scale_factor=[0.3, 1.7])
@recipe("v3", variant="bicubic-corners", mode="bicubic", size=[1, 5], align_corners=True)
@recipe("v3", variant="bicubic-uint8", dtype="uint8", mode="bicubic", size=[7, 19], data_format="NHWC")
@recipe("v3", variant="bilinear-uint8", dtype="uint8", mode="bilinear", size=[1, 4])
def antialiased_resize(case, paddle, dtype="float32", **settings):
    x = pictures(case, dtype, (1, 12, 17, 3), (1, 9, 8, 3))
    return paddle.nn.functional.interpolate(x, antialias=True, **settings)


@recipe("v2", "v3")
def uint8_resize(case, paddle):
    x, resize = pictures(case, "uint8", (1, 2, 10, 13), (1, 2, 5, 30)), paddle.nn.functional.interpolate
    lines, volumes = x.reshape([1, 2, -1]), x.reshape([1, 1, 2, 5, -1])
    return [
        resize(x, [23, 29], mode="bilinear"),
        resize(x, [1, 17], mode="bilinear"),
        resize(x, [9, 17], mode="bilinear", align_corners=True),
        resize(x, scale_factor=1.3, mode="bilinear", align_mode=1),
        resize(lines, [333], mode="linear", data_format="NCW"),
        resize(volumes, [7, 13, 17], mode="trilinear", data_format="NCDHW"),
    ]


@recipe("v1")
def raw_uint8_resize(case, paddle):
    x = pictures(case, "uint8", (1, 2, 11, 13))
    return case.operator("bilinear_interp", {"X": x}, out_h=23, out_w=29, align_corners=False, align_mode=0)


@recipe("v2", "v3", variant="nearest", mode="nearest")
@recipe("v2", "v3", variant="bilinear", mode="bilinear")
@recipe("v3", variant="bicubic", mode="bicubic")
@recipe("v3", variant="antialiased", mode="bilinear", antialias=True)
def fed_scale(case, paddle, **settings):
    x = case.input("x", case.normal(1, 2, 10, 7))
    scale = case.input("scale", *np.float32([[2, 3], [0.7, 1.5], [1.05, 1.1], [0.15, 0.6]]))
    return paddle.nn.functional.interpolate(x, scale_factor=scale, **settings)


@recipe("v1")
def raw_fed_scale(case, paddle):
    inputs = {"X": case.input("x", case.normal(1, 2, 10, 7)), "Scale": case.input("scale", *np.float32([[2], [0.7]]))}
    return case.operator("bilinear_interp", inputs, align_corners=False, align_mode=0)


@recipe("v2", "v3")
def inexact_scale(case, paddle):
    """90 * 0.7 falls short of 63 in float64."""
    x = case.input("x", *(case.normal(1, 1, 2, width) for width in (80, 90, 91, 100, 170, 180)))
    return paddle.nn.functional.interpolate(x, scale_factor=[1, 0.7])


def _bounds(case, *feeds):
    return [case.input(name, *np.int32(column)[:, None]) for name, column in zip(("start", "end", "step"), zip(*feeds))]


@recipe("v1", "v2", "v3")
def fed_step_slice(case, paddle):
    x = case.input("x", case.normal(4, 9, 5))
    start, end, step = _bounds(case, (0, 9, 2), (1, 100, 3), (7, 1, -2), (-1, -20, -3), (2, 8, 50))
    strided_slice = paddle.fluid.layers.strided_slice if case.era == "v1" else paddle.strided_slice
    return strided_slice(x, [0, 1, 2], [1, start, 4], [4, end, 0], [2, step, -2])


@recipe("v2", "v3")
def fed_step_assignment(case, paddle):
    x = case.input("x", case.normal(4, 9, 5))
    start, end, step = _bounds(case, (0, 9, 2), (1, 100, 3), (7, 1, -2), (2, 8, 50))
    return paddle.static.setitem(x, (slice(1, 3), slice(start, end, step)), case.weight(case.normal(5))) * 2
