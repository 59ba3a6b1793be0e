"""What exporters spell out becomes what the front ends write, and what only resembles it stays as it is."""

import pytest

from tests.support.graphs import convolve, names, normal, rewritten
from upcreek.ops import Reduce
from upcreek.passes import optimize


def spelled_norm(g, x, *, variance_axis=1, centre=None, reciprocal=False):
    centred = x - g.emit(Reduce("mean", (1,)), x if centre is None else centre)
    deviation = g.apply("sqrt", g.emit(Reduce("mean", (variance_axis,)), centred * centred) + 1e-5)
    return centred * (1 / deviation) if reciprocal else centred / deviation


@pytest.mark.parametrize("reciprocal", [False, True])
def test_layer_norm(reciprocal):
    graph = rewritten(optimize, lambda g, x: spelled_norm(g, x, reciprocal=reciprocal), ("rows", 6))
    assert names(graph) == ["normalize"]


@pytest.mark.parametrize(
    "network", [lambda g, x: spelled_norm(g, x, variance_axis=0), lambda g, x: spelled_norm(g, x, centre=-x)]
)
def test_what_only_resembles_layer_norm(network):
    assert "normalize" not in names(rewritten(optimize, network, (6, 6)))


GATES = {
    "gelu": lambda g, x: x * (g.apply("erf", x / 2**0.5) + 1) * 0.5,
    "gelu, halved first": lambda g, x: (x * 0.5) * (g.apply("erf", x / 2**0.5) + 1),
    "hard swish": lambda g, x: x * g.clip(x + 3, 0, 6) / 6,
}


@pytest.mark.parametrize("name", GATES)
def test_an_activation_is_its_input_times_a_gate(name):
    graph = rewritten(optimize, lambda g, x: GATES[name](g, convolve(g, x, normal(4, 3, 1, 1))), (1, 3, 5, 5))
    assert "divide" not in names(graph)
    assert graph.nodes[0].output in graph.nodes[-1].inputs


def test_a_quotient_that_may_be_exact_is_kept():
    assert names(rewritten(optimize, lambda g, x: x / 41, (9,))) == ["divide"]
