"""Convolutions and pools, on images whose sides pass the edges of tiles and padding."""

from typing import NamedTuple

import numpy as np
import pytest

from tests.support.graphs import channels, convolve, normal
from tests.support.kernels import Compiled, around, best_isa_quickly, floats
from upcreek.ir.sizes import ceil_divide
from upcreek.ops import Conv, ConvTranspose, Pool

IMAGES = [
    (0, 4, 4),
    (1, 1, 1),
    (2, 2, 3),
    (3, 9, 1),
    (1, 33, 37),
    *((1, 5, width) for width in around(4, 7, 12, 16, 24)),
]


class Layer(NamedTuple):
    inputs: int
    outputs: int
    window: tuple[int, int]
    stride: tuple[int, int] = (1, 1)
    groups: int = 1
    dilation: int = 1


LAYERS = {
    "pointwise": Layer(24, 40, (1, 1)),
    "pointwise to one channel": Layer(17, 1, (1, 1)),
    "pointwise with a stride": Layer(16, 33, (1, 1), (2, 2)),
    "on a picture": Layer(3, 16, (3, 3), (2, 2)),
    "large window on a picture": Layer(3, 24, (7, 7), (2, 2)),
    "narrow": Layer(8, 7, (3, 3)),
    "wide 3x3": Layer(33, 49, (3, 3)),
    "wide 5x5": Layer(16, 24, (5, 5)),
    "wide 1x7": Layer(24, 17, (1, 7)),
    "wide 3x1": Layer(16, 16, (3, 1)),
    "even window": Layer(9, 15, (2, 4), (1, 3)),
    "dilated": Layer(16, 18, (3, 3), dilation=2),
    "grouped": Layer(34, 38, (3, 3), groups=2),
    "depthwise under a vector": Layer(3, 3, (3, 3), groups=3),
    "depthwise over a vector": Layer(17, 17, (3, 3), groups=17),
    "depthwise with a stride": Layer(32, 32, (3, 3), (2, 2), groups=32),
    "depthwise 5x5": Layer(40, 40, (5, 5), (2, 1), groups=40),
    "depthwise 7x7": Layer(15, 15, (7, 7), groups=15),
    "depthwise 1x7": Layer(24, 24, (1, 7), groups=24),
    "depthwise dilated": Layer(8, 8, (3, 3), groups=8, dilation=2),
    "depthwise with a multiplier": Layer(5, 10, (3, 3), groups=5),
}
TRANSPOSED = {
    "window as large as the stride": Layer(24, 24, (2, 2), (2, 2)),
    "to one channel": Layer(24, 1, (2, 2), (2, 2)),
    "overlapping": Layer(7, 17, (4, 3), (2, 1)),
    "with gaps": Layer(5, 9, (2, 1), (3, 2)),
    "grouped and dilated": Layer(6, 10, (3, 3), (2, 2), groups=2, dilation=2),
}


def apply(g, x, layer, op=Conv):
    """The layer with a bias and an activation. A convolution is padded to take an image of any size."""
    first, second = (layer.outputs, layer.inputs) if op is Conv else (layer.inputs, layer.outputs)
    weights = g.constant(normal(first, second // layer.groups, *layer.window))
    reaches = [(size - 1) * layer.dilation * (op is Conv) for size in layer.window]
    pads = tuple((reach // 2, reach - reach // 2) for reach in reaches)
    y = g.emit(op(layer.stride, (layer.dilation,) * 2, layer.groups, pads), x, weights)
    return g.maximum(y + channels(g, layer.outputs), -1)


def sweep(network, depth, isa):
    compiled = Compiled(network, floats("batch", depth, "height", "width"), isa=isa)
    for batch, height, width in IMAGES:
        compiled.check(batch=batch, height=height, width=width, tolerance=3e-5)


@best_isa_quickly
@pytest.mark.parametrize("layer", LAYERS.values(), ids=LAYERS)
def test_a_convolution(isa, layer):
    sweep(lambda g, x: apply(g, x, layer), layer.inputs, isa)


def test_an_infinite_depthwise_weight_times_the_padding_is_nan():
    weights = normal(3, 1, 3, 3)
    weights[0, 0, 1, 0] = weights[1, 0, 0, 1] = np.inf
    (y,) = Compiled(lambda g, x: convolve(g, x, weights, pad=1, groups=3), floats(1, 3, 4, 5)).check()
    assert np.isnan(y[0, 0, :, 0]).all() and np.isnan(y[0, 1, 0]).all() and np.isfinite(y[0, 2]).all()


@best_isa_quickly
@pytest.mark.parametrize("layer", TRANSPOSED.values(), ids=TRANSPOSED)
def test_a_transposed_convolution(isa, layer):
    sweep(lambda g, x: apply(g, x, layer, ConvTranspose), layer.inputs, isa)


@best_isa_quickly
@pytest.mark.parametrize("stride", [1, 2])
def test_an_inverted_residual_block_that_ends_in_a_concat(isa, stride):
    def block(g, x):
        x = apply(g, x, Layer(3, 20, (1, 1)))
        wide = apply(g, apply(g, x, Layer(20, 56, (1, 1))), Layer(56, 56, (3, 3), (stride, stride), groups=56))
        narrow = apply(g, wide, Layer(56, 20, (1, 1))) / 100
        shortcut = apply(g, x, Layer(20, 20, (1, 1), (2, 2))) if stride == 2 else x
        return g.concat([narrow + shortcut, shortcut], 1)

    sweep(block, 3, isa)


@best_isa_quickly
@pytest.mark.parametrize(("kind", "counted"), [("max", 0), ("mean", 0), ("mean", 1)])
@pytest.mark.parametrize(("depth", "window", "stride"), [(3, 2, 2), (17, 3, 2), (32, 3, 1)])
def test_a_pool(isa, kind, counted, depth, window, stride):
    def pool(g, x):
        extents, before = tuple(ceil_divide(size, stride) for size in x.shape[2:]), (window - 1) // 2
        geometry = (window, window), (stride, stride), (before, before), ((counted * before, counted * before),) * 2
        return g.emit(Pool((2, 3), extents, kind, *geometry), x)

    sweep(pool, depth, isa)


@best_isa_quickly
@pytest.mark.parametrize("stride", [1, 2])
@pytest.mark.parametrize("width", ["width", 331])
def test_wide_images_are_cut_into_strips(isa, stride, width):
    def block(g, x):
        rows = apply(g, x, Layer(256, 256, (3, 3), groups=256))
        fused = apply(g, apply(g, rows, Layer(256, 256, (5, 5), (stride, stride), groups=256)), Layer(256, 8, (1, 1)))
        return [rows, fused]

    compiled = Compiled(block, floats(2, 256, 3, width), isa=isa)
    for size in [*around(144, 288), 500] if width == "width" else [width]:
        compiled.check(width=size, tolerance=3e-5)


@pytest.mark.parametrize("precision", ["fp32", "int8"])
@pytest.mark.parametrize(
    "first", [Layer(96, 96, (3, 3), groups=96), Layer(96, 96, (3, 3))], ids=["depthwise", "winograd"]
)
def test_threads_that_share_a_block_of_rows_give_what_one_thread_does(first, precision, monkeypatch):
    """A thread keeps its block of A from one work item to the next, but never from one call to the next."""
    monkeypatch.setenv("UPCREEK_EMULATE", "1")

    def block(g, x):
        return apply(g, apply(g, x, first), Layer(96, 264, (1, 1)))

    one, three = (Compiled(block, floats(1, 96, "height", 40), threads=n, precision=precision) for n in (1, 3))
    for height in (1, 2, 3, 7, 20):
        for scale in (1, -2):
            x = scale * normal(1, 96, height, 40)
            np.testing.assert_array_equal(three(x)[0], one(x)[0])
