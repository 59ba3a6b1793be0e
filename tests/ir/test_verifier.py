from dataclasses import replace

import numpy as np
import pytest

from tests.support.graphs import build
from upcreek.ir.verifier import InvalidGraph, verify
from upcreek.ops.regions import branch


@pytest.fixture
def graph():
    graph = build(lambda g, x: g.transpose(x + 1, [1, 0]), ("rows", 3))
    verify(graph)
    return graph


@pytest.mark.parametrize(
    ("damage", "problem"),
    [
        (lambda graph: graph.nodes.reverse(), "an input is not defined yet"),
        (lambda graph: graph.nodes.pop(), "an output is not defined"),
        (lambda graph: graph.nodes.append(graph.nodes[0]), "assigned twice"),
        (lambda graph: replace(graph.nodes[0]), "names another producer"),
        (lambda graph: setattr(graph, "inputs", 2 * graph.inputs), "listed twice"),
        (lambda graph: setattr(graph, "defines", ()), r"the symbols \{rows\} are not defined"),
        (lambda graph: setattr(graph.outputs[0], "dtype", np.dtype("int64")), "is int64.*not float32"),
        (lambda graph: setattr(graph.outputs[0], "shape", (4, 2)), r"is float32\[4, 2\], not float32\[3, rows\]"),
    ],
)
def test_damage_is_named(graph, damage, problem):
    damage(graph)
    with pytest.raises(InvalidGraph, match=problem):
        verify(graph)


def test_a_copy_shares_no_node(graph):
    copy = graph.copy()
    verify(copy)
    assert str(copy) == str(graph)
    assert set(copy.nodes).isdisjoint(graph.nodes)


def test_a_region_sees_outer_values_only_through_its_inputs():
    graph = build(lambda g, x, y: branch(g, y > 0, lambda: {0: -x}, lambda: {0: x * x})[0], ("rows",), ())
    verify(graph)
    graph.nodes[-1].op.then.nodes[0].inputs = (graph.inputs[1],)
    with pytest.raises(InvalidGraph, match="an input is not defined"):
        verify(graph)
