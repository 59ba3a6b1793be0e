import pytest

from tests.support.graphs import normal
from tests.support.kernels import Compiled, best_isa_quickly, floats


def titles(compiled):
    return [kernel.title for kernel in compiled.kernels]


@best_isa_quickly
@pytest.mark.parametrize("depth", [32, 33, 63, 64, 81, 9000])
def test_attention_scores_are_one_kernel(isa, depth):
    def network(g, keys, query):
        return g.matmul(g.apply("tanh", keys + query), g.constant(normal(depth, 1)))

    compiled = Compiled(network, floats("batch", "rows", depth), floats("batch", 1, depth), isa=isa)
    assert titles(compiled) == [f"add tanh dot {depth}"]
    for batch, rows in [(0, 2), (1, 1), (3, 50)]:
        compiled.check(batch=batch, rows=rows)


def test_a_dot_of_views_with_an_epilogue():
    def network(g, x, scale, columns):
        return g.apply("sigmoid", g.matmul(g.transpose(x, [1, 0]) / scale, g.part(columns, 1, 1, 1)) + scale)

    Compiled(network, floats(37, "rows"), floats("rows", 1), floats(37, 3)).check(rows=9)


def test_an_expression_that_others_need_is_stored():
    def network(g, x):
        y = g.apply("tanh", x)
        return y, g.matmul(y, g.constant(normal(40, 1)))

    compiled = Compiled(network, floats("rows", 40))
    assert titles(compiled) == ["map tanh", "dot 40"]
    compiled.check(rows=3)
