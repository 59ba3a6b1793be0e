"""The rewriter itself, and the rules that remove idle nodes."""

import numpy as np
import pytest

from tests.support.graphs import FLOAT, convolve, names, normal, rewritten
from upcreek.passes import optimize


def test_dead_nodes_go():
    assert names(rewritten(optimize, lambda g, x: [g.apply("exp", x), -x][1], (3,))) == ["negative"]


def test_a_check_stays_though_nothing_uses_it():
    def network(g, x):
        g.require(g.nonzero(x).shape[0] > 0, "nothing is set")
        return x

    assert "check" in names(rewritten(optimize, network, (3,)))


def test_common_subexpressions_are_computed_once():
    assert names(rewritten(optimize, lambda g, x: (x + 2) / (x + 2) - (x + 3), (3,))).count("add") == 2


def test_constants_fold():
    graph = rewritten(optimize, lambda g, x: x - g.apply("sqrt", g.constant(9, FLOAT)) * 2, (3,))
    assert names(graph) == ["subtract"]
    assert graph.nodes[0].inputs[1].constant == 6


def test_a_chain_of_shape_operators_folds_into_sizes():
    def network(g, x):
        batch = g.slice(g.sizes(x.shape), 0, 0, 1)
        return g.reshape(x, g.sizes_of(g.concat([batch * 2, g.sizes([3])], 0)))

    graph = rewritten(optimize, network, ("batch", 6))
    assert names(graph) == ["reshape"]
    assert str(graph.outputs[0]) == "float32[2*batch, 3]"


@pytest.mark.parametrize(
    ("function", "left"),
    [
        (lambda g, x: (x * 1 + 0) / 1, []),
        (lambda g, x: 0 - x, ["subtract"]),
        (lambda g, x: x + g.constant(np.zeros((5, 2, 3, 4), FLOAT)), ["reshape", "add"]),
        (lambda g, x: x**2, ["multiply"]),
        (lambda g, x: g.reshape(g.reshape(x, [24]), [6, 4]), ["reshape"]),
        (lambda g, x: g.reshape(g.reshape(x, [24]), [2, 3, 4]), []),
        (lambda g, x: g.transpose(g.transpose(x, [1, 2, 0]), [2, 0, 1]), []),
        (lambda g, x: g.transpose(g.transpose(x, [1, 2, 0]), [0, 2, 1]), ["transpose"]),
        (lambda g, x: g.transpose(g.unsqueeze(x, 0), [1, 2, 0, 3]), ["reshape"]),
        (lambda g, x: g.flip(x, 1), ["slice"]),
        (lambda g, x: g.concat([x, g.slice(x, 1, 0, 0)], 1), []),
    ],
)
def test_only_idle_nodes_go(function, left):
    assert names(rewritten(optimize, function, (2, 3, 4))) == left


@pytest.mark.parametrize(("fill", "left"), [(0, ["conv"]), (1, ["pad", "conv"])])
def test_only_zeros_become_a_convolutions_padding(fill, left):
    def network(g, x):
        return convolve(g, g.pad(x, [(0, 0), (0, 0), (1, 2), (0, 1)], fill), normal(4, 2, 3, 3), pad=1)

    assert names(rewritten(optimize, network, (1, 2, 5, 5))) == left
