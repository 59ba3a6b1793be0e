"""Resizing and pooling."""

import itertools

import numpy as np
import pytest

from tests.support.kernels import Compiled, around, best_isa_quickly, floats, sample, spoiled, tensor
from upcreek.ops import AdaptivePool, Pool, Resize

METHODS, ALIGNMENTS = ["nearest", "linear", "cubic"], ["origin", "centres", "corners"]
SIZES = [(1, 1, 1, 1), (1, 1, 3, 5), (5, 7, 1, 1), (3, 4, 6, 8), (7, 9, 10, 31), (21, 35, 4, 15), (6, 11, 6, 11)]


def image_to_size(make, channels, isa, dtype="float32"):
    """Resamples an image to the size of a second input. Gives a function of both sizes that checks it."""
    types = tensor(dtype, "batch", channels, "h", "w"), floats("new_h", "new_w")
    compiled = Compiled(lambda g, x, like: [g.emit(op, x) for op in make((2, 3), like.shape)], *types, isa=isa)

    def check(h, w, new_h, new_w, change=np.asarray, **sizes):
        x, like = compiled.samples(h=h, w=w, new_h=new_h, new_w=new_w, **{"batch": 2, **sizes})
        compiled.check(change(x), like)

    return check


@best_isa_quickly
@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("channels", [3, 37])
def test_every_mode_to_any_size(isa, method, channels):
    check = image_to_size(lambda *to: [Resize(*to, method, a, (None, None)) for a in ALIGNMENTS], channels, isa)
    for sizes in SIZES:
        check(*sizes)
    check(7, 9, 10, 31, batch=0)
    check(7, 9, 10, 31, change=spoiled)


@best_isa_quickly
def test_any_number_of_channels_and_given_ratios(isa):
    check = image_to_size(lambda *to: [Resize(*to, "linear", "centres", (0.4, 1 / 3))], "channels", isa)
    for channels in [0, 1, *around(4, 8, 16), 50]:
        check(5, 6, 12, 18, channels=channels)


@best_isa_quickly
@pytest.mark.parametrize("alignment", ALIGNMENTS)
def test_the_nearest_pixel_is_the_reference_s_at_every_size(isa, alignment):
    def resize(g, x, like):
        return g.emit(Resize((0,), like.shape, "nearest", alignment, (None,)), x)

    compiled = Compiled(resize, tensor("int64", "size"), tensor("bool", "extent"), isa=isa)
    for size, extent in itertools.product([1, 2, 3, 7, 14, 26, 100], [*range(1, 24), 42, 83, 95, 123]):
        compiled.check(np.arange(size), np.zeros(extent, bool))


@pytest.mark.parametrize("factors", [(2, 2), (1, 3), (8, 4)])
def test_whole_enlargements_are_read_in_place_by_their_consumer(factors):
    def merge(g, x, bias):
        extents = x.shape[1] * factors[0], x.shape[2] * factors[1]
        return g.emit(Resize((1, 2), extents, "nearest", "origin", (None, None)), x) + bias

    merged = Compiled(merge, floats(2, "h", "w", 19), floats(19))
    for h, w in [(1, 1), (5, 41)]:
        merged.check(h=h, w=w, tolerance=0)
    assert len(merged.kernels) == 1


@pytest.mark.parametrize(("alignment", "ratio"), [("origin", 0.45), ("centres", None), ("corners", None)])
@pytest.mark.parametrize("width", ["w", 9])
def test_doubling_that_need_not_repeat_each_pixel(alignment, ratio, width):
    def double(g, x):
        return g.emit(Resize((1, 2), (8, 2 * x.shape[2]), "nearest", alignment, (ratio, ratio)), x)

    Compiled(double, tensor("uint8", 2, 4, width, 3)).check(w=9)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(("axes", "extents"), [((2,), (9,)), ((2, 3, 4), (7, 3, 11)), ((1, 3), (2, 8))])
def test_signals_and_volumes(dtype, axes, extents):
    ops = Resize(axes, extents, "linear", "corners", (None,) * len(axes)), AdaptivePool(axes, extents, "mean")
    Compiled(lambda g, x: [g.emit(op, x) for op in ops], tensor(dtype, 2, 5, 4, 6, 7)).check()


@pytest.mark.parametrize("channels", [5, 40])
def test_resizing_into_a_concat(channels):
    def pyramid(g, small, large):
        return g.concat([large, g.emit(Resize((1, 2), (7, 9), "linear", "centres", (None, None)), small), large], 3)

    Compiled(pyramid, floats("batch", 3, 4, channels), floats("batch", 7, 9, 6)).check(batch=2)


@best_isa_quickly
@pytest.mark.parametrize("channels", [3, 37])
def test_adaptive_pools(isa, channels):
    check = image_to_size(lambda *to: [AdaptivePool(*to, kind) for kind in ("mean", "max")], channels, isa)
    for sizes in SIZES:
        check(*sizes)
    check(7, 9, 3, 2, batch=0)
    check(7, 9, 3, 2, change=spoiled)


POOLS = {
    "halving": ((2, 2), (2, 2), (0, 0), False),
    "overlapping": ((3, 3), (2, 2), (1, 1), False),
    "counting the padding": ((3, 3), (2, 2), (1, 1), True),
    "same size": ((5, 5), (1, 1), (2, 2), False),
    "oblong": ((3, 2), (3, 1), (0, 1), True),
    "with gaps": ((1, 2), (2, 3), (0, 0), False),
    "signal": ((4,), (3,), (2,), False),
    "volume": ((2, 3, 2), (2, 1, 2), (0, 1, 1), True),
}


@best_isa_quickly
@pytest.mark.parametrize(("name", "channels"), list(zip(POOLS, [16, 3, 37, 72, 8, 1, 19, 5])))
def test_sliding_pools(isa, name, channels):
    window, strides, before, counts = POOLS[name]
    axes, counted = tuple(range(2, 2 + len(window))), tuple((pad * counts,) * 2 for pad in before)

    def pools(g, x):
        # Rounding up lets the last window hang over the end.
        places = zip(x.shape[2:], window, strides, before)
        extents = tuple((size + pad - taps + stride - 1) // stride + 1 for size, taps, stride, pad in places)
        return [g.emit(Pool(axes, extents, kind, window, strides, before, counted), x) for kind in ("mean", "max")]

    compiled = Compiled(pools, floats("batch", channels, *"dhw"[-len(window) :]), isa=isa)
    for batch, h, w in [(0, 5, 5), (1, 3, 3), (2, 4, 7), (1, 9, 16), (2, 13, 33)]:
        compiled.check(batch=batch, d=4, h=h, w=w)
    compiled.check(spoiled(-np.abs(sample("float32", 2, channels, *(7, 9, 11)[-len(window) :]))))
