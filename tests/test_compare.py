"""The comparison that the other tests rely on, and the scale that it is given for each kind of operator."""

import numpy as np
import pytest

from tests.support.cases import output_scales
from tests.support.compare import assert_matches, typical, typical_or_one
from tests.support.graphs import build, normal
from tests.support.scales import scale_of_value
from upcreek import ops


def assert_rejected(actual, expected, *arguments, **options):
    with pytest.raises(AssertionError):
        assert_matches(np.float32(actual), np.float32(expected), *arguments, **options)


@pytest.mark.parametrize("scale", [0, typical])
def test_zeroing_the_small_probabilities_of_a_recogniser_fails(scale):
    logits = normal(40, 6625)
    logits[:, 0] += 25
    expected = np.exp(logits) / np.exp(logits).sum(1, keepdims=True)
    assert_matches(expected * np.float32(1 + 5e-5), expected, scale=scale)
    zeroed = np.where(expected < 1e-4, 0, expected)
    assert (zeroed == 0).mean() > 0.9998
    assert_rejected(zeroed, expected, scale=scale)


@pytest.mark.parametrize("scale", [0, typical, typical_or_one])
@pytest.mark.parametrize("length", [2, 3, 100])
def test_one_huge_element_hides_no_error_elsewhere(scale, length):
    ones = [1] * (length - 2)
    assert_rejected([1e9, 1.001, *ones], [1e9, 1, *ones], scale=scale)


def test_only_a_scale_excuses_noise_where_terms_cancel():
    actual, expected = np.float32([[3, -2, 1e-6], [3, -2, 0]])
    assert_matches(actual, expected, scale=typical)
    assert_rejected(actual, expected)
    assert_rejected([3, -2, 1e-3], expected, scale=typical)


def test_no_scale_allows_more_than_the_tolerance_of_the_largest_element():
    assert_rejected([2.0003, 1], [2, 1], scale=1000)
    assert_rejected([2e-6, 0], [0, 0], scale=1000)


def test_underflow_is_excused_unless_the_tolerance_is_zero():
    assert_matches(np.float32([0, 1]), np.float32([1e-40, 1]))
    assert_rejected([0, 1], [1e-40, 1], 0)


@pytest.mark.parametrize(("actual", "expected"), [(np.nan, 1), (1, np.nan), (np.inf, 1), (-np.inf, np.inf)])
def test_nan_and_infinity_must_be_in_the_same_places(actual, expected):
    assert_rejected([actual, 2], [expected, 2], scale=typical)
    assert_rejected(actual, expected)


def test_unordered_rows_have_a_scale_for_each_column():
    boxes = np.float32([[0.9, 100, 300], [0.5, 0, 400], [0.2, 250, 500]])
    moved = boxes[::-1] + np.float32([0, 0.005, 0])
    assert_matches(moved, boxes, scale=typical, unordered=True)
    assert_rejected(boxes[::-1] + np.float32([0.005, 0, 0]), boxes, scale=typical, unordered=True)


def test_the_message_names_the_element_that_is_furthest_beyond_its_bound():
    with pytest.raises(AssertionError, match=r"is 0\.5 at \[1\], expected 0\.25.* 2 of 3 elements"):
        assert_matches(np.float32([1001, 0.5, 1]), np.float32([1000, 0.25, 1]))


@pytest.mark.parametrize(
    ("function", "scale"),
    [
        (lambda g, x: g.apply("tanh", g.transpose(x + 1, [1, 0])), 0),
        (lambda g, x: g.reduce("max", x, [0]), 0),
        (lambda g, x: g.emit(ops.Softmax(1), g.matmul(x, x)), 0),
        (lambda g, x: g.maximum(g.matmul(x, x), 0), typical),
        (lambda g, x: x * x - 1, typical),
    ],
)
def test_only_operators_that_can_cancel_get_a_scale(function, scale):
    graph = build(function, (3, 3))
    assert scale_of_value(graph.outputs[0]) == scale


def test_the_recogniser_is_compared_relatively_and_a_convolution_is_not():
    assert output_scales("published/v2-ppocrv4-rec") == [0]
    assert output_scales("basics/v3-convolution-through-the-api") == [typical]
