"""Convolutions drawn at random from all that the operators allow, and what layers make of NaN and infinity."""

import random

import numpy as np
import pytest

from tests.support.graphs import channels, convolve, normal
from tests.support.kernels import ISAS, Compiled, best_isa_quickly, floats, sample, spoiled
from upcreek.ops import Conv, ConvTranspose

WIDTHS = [1, 2, 3, 4, 7, 8, 12, 16, 17, 24, 31, 32, 48, 65, 96]
ACTIVATIONS = [
    lambda g, y: y,
    lambda g, y: g.maximum(y, 0),
    lambda g, y: y * g.clip(y / 6 + 0.5, 0, 1),
    lambda g, y: y * (g.apply("erf", y * 0.5**0.5) * 0.5 + 0.5),
]


def random_layer(g, x, draw):
    """A convolution of any kind, with a bias, an activation and perhaps a residual, scaled to keep its size."""
    rank, depth, kind = x.rank - 2, x.shape[1], draw.choice(["pointwise", "plain", "depthwise", "any", "transposed"])

    def some(*choices):
        return tuple(draw.choice(choices) for _ in range(rank))

    window = some(1) if kind == "pointwise" else some(1, 3, 3, 5, 7) if kind == "plain" else some(1, 2, 3, 3, 5)
    strides, dilations = (some(1), some(1)) if kind in ("pointwise", "plain") else (some(1, 1, 2, 3), some(1, 1, 1, 2))
    groups = draw.choice([n for n in (1, 1, 1, 2, 3, 4) if depth % n == 0 and (n == 1 or kind != "pointwise")])
    groups, width = (depth, draw.choice([1, 1, 2])) if kind == "depthwise" else (groups, draw.choice(WIDTHS))
    reaches = [(taps - 1) * gap for taps, gap in zip(window, dilations)]
    befores = [draw.randint(0, reach) for reach in reaches]
    if kind == "transposed":
        pads = tuple((before, draw.randint(-2, reach - before)) for before, reach in zip(befores, reaches))
        op, weights = ConvTranspose(strides, dilations, groups, pads), normal(depth, width, *window)
    else:
        pads = tuple((before, reach - before + draw.choice([0, 0, 0, 3])) for before, reach in zip(befores, reaches))
        op, weights = Conv(strides, dilations, groups, pads), normal(groups * width, depth // groups, *window)
    y = g.emit(op, x, g.constant(weights * np.float32((weights.size / groups / width) ** -0.5)))
    y = draw.choice(ACTIVATIONS)(g, y + g.constant(normal(1, groups * width, *some(1))))
    residual = draw.choice([None, (y.shape[0], 1, *y.shape[2:]), (*y.shape[:2], *some(1)), y.shape])
    if residual:
        places = sum(g.iota(size, axis=axis, rank=y.rank) * (axis + 2) for axis, size in enumerate(residual))
        y += g.cast(places % 7, y.dtype) / 7
    return y


@pytest.mark.parametrize("seed", [pytest.param(seed, marks=[pytest.mark.slow] * (seed >= 9)) for seed in range(120)])
def test_two_random_layers(seed):
    draw = random.Random(seed)
    sides = "dhw"[-draw.choice([1, 2, 2, 2, 2, 2, 3]) :]
    network = Compiled(
        lambda g, x: random_layer(g, random_layer(g, x, draw), draw),
        floats("batch", draw.choice(WIDTHS), *sides),
        isa=ISAS[seed % len(ISAS)],
        threads=draw.randint(1, 3),
    )
    for batch, most in [(0, 3), (1, 1), (3, 5), (2, 13), (1, 30)]:
        sizes = {side: draw.randint(1, most if side != "d" else 2) for side in sides}
        network.check(batch=batch, **sizes, tolerance=3e-5)


@best_isa_quickly
@pytest.mark.parametrize(("depth", "width", "taps"), [(2100, 70, 1), (300, 270, 3)])
def test_deep_layers_with_a_residual(isa, depth, width, taps):
    def layer(g, x, shortcut):
        return g.maximum(convolve(g, x, normal(width, depth, taps, taps) / 50, pad=taps // 2) + shortcut, 0)

    compiled = Compiled(layer, floats("batch", depth, "h", "w"), floats("batch", width, "h", "w"), isa=isa)
    for batch, h, w in [(1, 1, 1), (1, 7, 7), (2, 13, 15)]:
        compiled.check(batch=batch, h=h, w=w, tolerance=3e-5)


@best_isa_quickly
def test_squeeze_and_excite(isa):
    def block(g, x):
        x = convolve(g, x, normal(40, 1, 3, 3), pad=1, groups=40)
        squeezed = g.maximum(convolve(g, g.reduce("mean", x, [2, 3], keep=True), normal(10, 40, 1, 1)), 0)
        return convolve(
            g, x * g.clip(convolve(g, squeezed, normal(40, 10, 1, 1)) / 6 + 0.5, 0, 1), normal(24, 40, 1, 1)
        )

    compiled = Compiled(block, floats("batch", 40, "h", "w"), isa=isa)
    for batch, h, w in [(0, 2, 2), (5, 1, 1), (3, 5, 7), (2, 29, 31)]:
        compiled.check(batch=batch, h=h, w=w)


@pytest.mark.parametrize("op", [Conv, ConvTranspose])
@pytest.mark.parametrize("groups", [1, 2, 6])
def test_filters_that_are_inputs(op, groups):
    def layer(g, x, filter_):
        pads = ((2, 1), (3, 2)) if op is Conv else ((-1, 1), (0, -2))
        return g.maximum(g.emit(op((2, 1), (1, 2), groups, pads), x, filter_), 0)

    compiled = Compiled(layer, floats("batch", 6, "h", "w"), floats(6, 6 // groups, "rows", "columns"))
    for batch, h, w, rows, columns in [(0, 2, 2, 1, 1), (1, 1, 1, 3, 3), (2, 9, 20, 1, 1), (2, 9, 20, 4, 3)]:
        compiled.check(batch=batch, h=h, w=w, rows=rows, columns=columns)


@pytest.mark.parametrize(("outputs", "depth"), [(0, 3), (3, 0)])
def test_a_filter_with_no_elements(outputs, depth):
    Compiled(lambda g, x: convolve(g, x, normal(outputs, depth, 3, 3)) + 1, floats(2, depth, "h", 5)).check(h=4)


LAYERS = {
    "product": lambda g, x: g.matmul(x, g.constant(normal(19, 23))),
    "product of inputs": lambda g, x: g.matmul(x, g.move_axis(x, -1, -2)),
    "pointwise": lambda g, x: convolve(g, x, normal(5, 24, 1, 1)),
    "strided": lambda g, x: convolve(g, x, normal(19, 24, 3, 3), pad=1, stride=2),
    "3x3": lambda g, x: convolve(g, x, normal(19, 24, 3, 3), pad=1),
    "grouped": lambda g, x: convolve(g, x, normal(6, 8, 3, 3), pad=1, groups=3),
    "depthwise": lambda g, x: convolve(g, x, normal(24, 1, 3, 3), pad=1, groups=24),
    "separable": lambda g, x: convolve(g, LAYERS["depthwise"](g, x), normal(9, 24, 1, 1)),
    "transposed 2x2": lambda g, x: convolve(g, x, normal(24, 5, 2, 2), op=ConvTranspose, stride=2),
    "transposed 3x3": lambda g, x: convolve(g, x, normal(24, 5, 3, 3), op=ConvTranspose, stride=2),
    "transposed 4x4": lambda g, x: convolve(g, x, normal(24, 5, 4, 4), op=ConvTranspose, stride=2),
}


@best_isa_quickly
@pytest.mark.parametrize("layer", LAYERS.values(), ids=LAYERS)
def test_nan_and_infinity_reach_just_the_outputs_that_read_them(isa, layer):
    def activated(g, x):
        y = layer(g, x)
        return g.maximum(y + channels(g, y.shape[1]), 0)

    x = spoiled(sample("float32", 2, 24, 13, 19), share=0.002)
    (y,) = Compiled(activated, floats("batch", 24, "h", 19), isa=isa).check(x, tolerance=3e-5)
    assert np.isnan(y).any() and np.isinf(y).any() and np.isfinite(y).any()


@pytest.mark.parametrize("seed", [*range(4), *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(4, 40))])
def test_transposed_convolutions_that_cut_more_than_a_window(seed):
    draw = random.Random(seed)
    groups, depth = draw.choice([(1, 3), (1, 16), (2, 6), (5, 5)])
    window, strides, gaps = ([draw.randint(1, most) for _ in range(2)] for most in (4, 3, 2))
    pads = tuple((draw.randint(-3, 6), draw.randint(-3, 6)) for _ in range(2))
    op, filter_ = (
        ConvTranspose(tuple(strides), tuple(gaps), groups, pads),
        normal(depth, depth // groups, *window),
    )
    layer = Compiled(lambda g, x: g.emit(op, x, g.constant(filter_)), floats(2, depth, "h", "w"))
    for h, w in [(1, 14), (14, 1), (2, 3), (13, 15)]:
        full = zip((h, w), strides, op.reaches(window), pads)
        if all((size - 1) * stride + reach > sum(cut) for size, stride, reach, cut in full):
            layer.check(h=h, w=w, tolerance=3e-5)
