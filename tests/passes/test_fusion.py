import math

import pytest

from tests.support.graphs import channels, convolve, normal, rewritten
from upcreek.ops import Conv
from upcreek.passes.fusion import Fused, fuse

IMAGE = (2, 4, 5, 5)


def groups(function, *shapes):
    """For each node after fusion, the names of the operators in it."""
    graph = rewritten(lambda graph: fuse(graph, lambda node: isinstance(node.op, Conv)), function, *shapes)
    ops = [node.op for node in graph.nodes]
    return [
        [*([op.anchor.name] if op.anchor else []), *op.expression.functions] if isinstance(op, Fused) else [op.name]
        for op in ops
    ]


def layer(g, x):
    return convolve(g, x, normal(4, 4, 3, 3), pad=1)


def test_a_bias_a_residual_and_an_activation_join_their_convolution():
    fused = groups(lambda g, x: g.maximum(layer(g, x) + channels(g, 4) + x, 0), IMAGE)
    assert fused == [["conv", "add", "add", "maximum"]]


def test_a_value_used_twice_inside_a_group_does_not_split_it():
    def hard_swish(g, x):
        y = layer(g, x)
        return y * g.clip(y + 3, 0, 6)

    assert groups(hard_swish, IMAGE) == [["conv", "add", "maximum", "minimum", "multiply"]]


def test_a_value_needed_outside_ends_its_group():
    def network(g, x):
        y = layer(g, x) + 1
        return y, -y

    assert groups(network, IMAGE) == [["conv", "add"], ["negative"]]


def test_a_group_takes_one_convolution():
    assert groups(lambda g, x, y: layer(g, x) + layer(g, y), IMAGE, IMAGE) == [["conv"], ["conv", "add"]]


def test_a_broadcast_operand_is_not_recomputed_for_each_element():
    assert groups(lambda g, x, y: x * g.apply("exp", y), IMAGE, (2, 4, 1, 1)) == [["exp"], ["multiply"]]


def test_an_operator_that_takes_no_epilogue_stays_alone():
    assert groups(lambda g, x: g.reduce("sum", x * x, [1], keep=True) + 1, IMAGE) == [["multiply"], ["reduce"], ["add"]]


def literals(function, number):
    graph = rewritten(lambda graph: fuse(graph, lambda _: False), lambda g, x: g.apply(function, x * x, number), (3,))
    return [op.number for op in graph.nodes[0].op.expression.operations if op.function == "literal"]


@pytest.mark.parametrize("function", ["subtract", "divide", "maximum", "less", "power", "remainder"])
@pytest.mark.parametrize("number", [0.2371, 0.25, -1.0001])
def test_a_float_that_may_be_learned_is_not_compiled_into_a_kernel(function, number):
    assert literals(function, number) == []


def test_a_large_float_is_not_taken_for_a_round_number():
    assert literals("divide", 8765432.1) == []


@pytest.mark.parametrize("number", [0, 0.5, 6, -128, 255, math.inf, -math.inf])
def test_a_round_number_is_a_literal(number):
    assert literals("minimum", number) == [number]


def test_a_long_chain_is_cut_with_nothing_lost():
    def chain(g, x):
        for _ in range(200):
            x = -x
        return x

    fused = groups(chain, (3,))
    assert 1 < len(fused) < 10 and sum(map(len, fused)) == 200
