import numpy as np
import pytest

from tests.support.graphs import FLOAT, channels, convolve, names, normal, rewritten
from upcreek.ops import Conv, ConvTranspose, Pool
from upcreek.passes import optimize

IMAGE = ("batch", 4, 6, 6)


@pytest.mark.parametrize("op", [Conv, ConvTranspose])
@pytest.mark.parametrize("groups", [1, 2, 4])
def test_a_bias_and_a_batch_norm_become_weights_and_one_bias(op, groups):
    def network(g, x):
        y = convolve(g, x, normal(4, 4 // groups, 3, 3), pad=1, groups=groups, op=op) + channels(g, 4, 1)
        return y * channels(g, 4, 2) + channels(g, 4, 3)

    graph = rewritten(optimize, network, IMAGE)
    assert [type(graph.nodes[0].op), *names(graph)[1:]] == [op, "add"]


def test_scales_on_both_sides_fold_into_a_matrix():
    def network(g, x):
        return g.matmul(x * g.constant(normal(4)) + 2, g.constant(normal(4, 3))) * g.constant(normal(3))

    assert names(rewritten(optimize, network, ("batch", 4))) == ["mat_mul", "add"]


@pytest.mark.parametrize(("pad", "left"), [(0, ["conv", "add"]), (1, ["multiply", "add", "conv"])])
def test_a_shift_folds_forward_only_where_no_padding_would_be_shifted(pad, left):
    graph = rewritten(optimize, lambda g, x: convolve(g, x * 2 + channels(g, 4), normal(3, 4, 3, 3), pad=pad), IMAGE)
    assert names(graph) == left


def test_a_scale_folds_forward_despite_padding():
    graph = rewritten(optimize, lambda g, x: convolve(g, x * channels(g, 4), normal(3, 4, 3, 3), pad=1), IMAGE)
    assert names(graph) == ["conv"]


def test_a_shared_weight_stays_right_for_each_layer():
    weights = normal(4, 4, 1, 1)

    def network(g, x, y):
        shared = g.constant(weights)
        return convolve(g, x, shared) * channels(g, 4), convolve(g, y, shared)

    graph = rewritten(optimize, network, IMAGE, IMAGE)
    assert names(graph) == ["conv", "conv"]
    np.testing.assert_array_equal(weights, normal(4, 4, 1, 1))


def test_a_result_that_is_also_used_unscaled_is_not_computed_twice():
    def network(g, x):
        y = convolve(g, x, normal(4, 4, 1, 1))
        return y, y * channels(g, 4)

    assert names(rewritten(optimize, network, IMAGE)) == ["conv", "multiply"]


@pytest.mark.parametrize("scale", [normal(1, 1, 1, 6), np.array(np.inf, FLOAT)], ids=["along the width", "infinite"])
def test_other_scales_stay_outside_the_weights(scale):
    graph = rewritten(optimize, lambda g, x: convolve(g, x, normal(6, 4, 1, 1)) * g.constant(scale), IMAGE)
    assert names(graph) == ["conv", "multiply"]


def test_rounding_by_a_large_shift_survives():
    assert names(rewritten(optimize, lambda g, x: (x + 12582912.0) + -12582912.0, (8,))) == ["add", "add"]


def test_a_residual_gate_touches_the_image_once():
    def network(g, x, y):
        return x + x * g.apply("sigmoid", convolve(g, y, normal(4, 4, 1, 1)))

    graph = rewritten(optimize, network, (1, 4, 6, 6), (1, 4, 1, 1))
    assert [(node.op.name, node.output.size) for node in graph.nodes[2:]] == [("add", 4), ("multiply", 144)]


def test_a_gate_that_may_be_exact_is_left_alone():
    assert names(rewritten(optimize, lambda g, x, y: x + x * y, (1, 4, 6, 6), (1, 4, 1, 1))) == ["multiply", "add"]


def test_two_scales_merge_only_inside_learned_weights():
    def left_of(layer):
        return names(rewritten(optimize, lambda g, x: layer(g, x) * (1 / 41) * 43, (3, 4)))

    assert left_of(lambda g, x: x) == ["multiply", "multiply"]
    assert left_of(lambda g, x: g.matmul(x, g.constant(normal(4, 5).round()))) == ["mat_mul", "multiply", "multiply"]
    assert left_of(lambda g, x: g.matmul(x, g.constant(normal(4, 5)))) == ["mat_mul"]


@pytest.mark.parametrize(("pad", "order"), [(0, ["reduce", "conv"]), (1, ["conv", "reduce"])])
def test_a_mean_moves_before_an_unpadded_pointwise_convolution(pad, order):
    def network(g, x):
        return g.reduce("mean", convolve(g, x, normal(8, 4, 1, 1), pad=pad), [2, 3], keep=True)

    assert names(rewritten(optimize, network, IMAGE)) == order


@pytest.mark.parametrize(("middle", "products"), [(8, 1), (2, 2)])
def test_two_products_merge_unless_the_first_is_a_bottleneck(middle, products):
    def network(g, x):
        y = g.matmul(x, g.constant(normal(6, middle))) + g.constant(normal(middle))
        return g.matmul(y, g.constant(normal(middle, 5))) + g.constant(normal(5))

    assert names(rewritten(optimize, network, ("batch", 3, 6))) == ["mat_mul", "add"] * products


@pytest.mark.parametrize("between", [lambda g, y: y + g.constant(normal(3, 1)), lambda g, y: g.maximum(y, 0)])
def test_only_a_bias_may_stand_between_products_that_merge(between):
    def network(g, x):
        return g.matmul(between(g, g.matmul(x, g.constant(normal(6, 8)))), g.constant(normal(8, 5)))

    assert names(rewritten(optimize, network, (3, 6))).count("mat_mul") == 2


@pytest.mark.parametrize(
    ("after", "kind", "padding", "first"),
    [
        (lambda g, x, y: y, "mean", 0, "pool"),
        (lambda g, x, y: x + (y + channels(g, 4)), "mean", 0, "pool"),
        (lambda g, x, y: y + channels(g, 4) + x, "mean", 0, "pool"),
        (lambda g, x, y: y + channels(g, 4), "mean", 1, "conv"),
        (lambda g, x, y: y + g.constant(normal(6, 6)), "mean", 0, "conv"),
        (lambda g, x, y: y + y, "mean", 0, "conv"),
        (lambda g, x, y: y, "max", 0, "conv"),
    ],
)
def test_a_true_average_moves_before_a_pointwise_convolution(after, kind, padding, first):
    pool = Pool((2, 3), (2, 3), kind, (3, 2), (3, 2), (padding, 0), ((padding, 0), (0, 0)))

    def network(g, x):
        return g.emit(pool, after(g, x, convolve(g, x, normal(4, 4, 1, 1))))

    assert names(rewritten(optimize, network, ("batch", 4, 6, 6)))[0] == first
