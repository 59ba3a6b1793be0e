"""Softmax, and layer, group and instance norm."""

import itertools

import numpy as np
import pytest

from tests.support.kernels import Compiled, around, best_isa_quickly, floats, sample, spoiled, tensor
from upcreek.ops import Normalize, Softmax

LENGTHS = [0, 1, 2, *around(4, 8, 16, 32, 64, 128, 2048), 6625, 18710]


def softmaxes(g, x):
    return [g.emit(Softmax(1, log), x) for log in (False, True)]


@best_isa_quickly
def test_softmax_of_rows_of_any_length(isa):
    rows = Compiled(softmaxes, floats("rows", "length"), isa=isa)
    for count, length in itertools.product([0, 1, 17], LENGTHS):
        rows.check(rows=count, length=length, tolerance=1e-6)
    rows.check(rows=1000, length=37)


@best_isa_quickly
def test_softmax_of_columns(isa):
    columns = Compiled(softmaxes, floats(2, "length", "inner"), isa=isa)
    for length, inner in itertools.product([0, 1, 19, 130], [0, 1, *around(4, 8, 16), 50]):
        columns.check(length=length, inner=inner, tolerance=1e-6)


@best_isa_quickly
@pytest.mark.parametrize("shape", [(35, 2), (35, 8), (35, 19), (3, 6625), (2, 5, 3), (2, 5, 37), (2, 0)])
def test_softmax_at_fixed_sizes(isa, shape):
    Compiled(softmaxes, floats(*shape), isa=isa).check(tolerance=1e-6)


@best_isa_quickly
@pytest.mark.parametrize("inner", [(), (19,)])
def test_softmax_of_extreme_numbers(isa, inner):
    compiled = Compiled(softmaxes, floats(60, "length", *inner), isa=isa)
    for length in (1, 3, 21, 70):
        x = sample("float32", 60, length, *inner)
        for extreme in (x * 1000, x - 1e4, x + 1e4, spoiled(x, share=1 / length), x - np.inf):
            compiled.check(extreme)


@best_isa_quickly
def test_masked_scores_get_no_attention_and_small_ones_keep_their_digits(isa):
    scores = np.float32([[0, -1e4, -np.inf, -20, -80, 1]])
    (weights, _), exact = Compiled(softmaxes, floats(1, 6), isa=isa)(scores), np.exp(scores.astype("float64"))
    np.testing.assert_allclose(weights, exact / exact.sum(), rtol=1e-6)


def test_softmax_of_views_in_place_and_in_float64():
    def chain(g, x):
        return g.emit(Softmax(2), g.emit(Softmax(2), g.slice(g.transpose(x, (1, 0, 2)), 2, 1, -2)) * 9) + 1

    Compiled(chain, floats(5, "n", 40)).check(n=9)
    Compiled(chain, tensor("float64", 5, "n", 40)).check(n=9, tolerance=1e-14)


def layer_norm(g, x, scale, residual):
    return g.maximum(g.emit(Normalize((1,), 1e-5), x) * scale + residual, -1)


@best_isa_quickly
def test_layer_norm_of_any_length_is_one_kernel_with_its_epilogue(isa):
    norm = Compiled(layer_norm, floats("rows", "length"), floats("length"), floats("rows", "length"), isa=isa)
    for rows, length in itertools.product([0, 1, 17], LENGTHS):
        norm.check(rows=rows, length=length)
    assert len(norm.kernels) == 1


@best_isa_quickly
@pytest.mark.parametrize("length", [3, 16, 120, 768])
def test_layer_norm_at_fixed_sizes(isa, length):
    norm = Compiled(layer_norm, floats("rows", length), floats(length), floats("rows", length), isa=isa)
    x, *others = norm.samples(rows=70)
    for changed in (x, spoiled(x, share=1 / length), np.zeros_like(x)):
        norm.check(changed, *others)


@pytest.mark.parametrize("axes", [(2,), (1,)])
def test_a_large_mean_does_not_swamp_the_variance(axes):
    """The mean of squares would keep no digit of it. What is left here is the rounding of the mean itself."""
    norm = Compiled(lambda g, x: g.emit(Normalize(axes, 1e-5), x), floats(2, 300, 200))
    norm.check(sample("float32", 2, 300, 200) + 3000, tolerance=2e-4, scale=3000)


@best_isa_quickly
@pytest.mark.parametrize("axes", [(1, 2), (2, 3), (0, 2), (0, 1, 2)])
def test_normalizing_over_other_axes(isa, axes):
    def norm(g, x, scale):
        return g.emit(Normalize(axes, 1e-3), x) * scale + x

    compiled = Compiled(norm, floats("batch", "height", "width", 19), floats(19), isa=isa)
    for batch, height, width in [(0, 2, 2), (1, 1, 1), (2, 0, 3), (2, 5, 17), (2, 70, 33)]:
        compiled.check(batch=batch, height=height, width=width)
