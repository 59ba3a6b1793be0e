import numpy as np
import pytest

from tests.support.gradients import trace
from tests.support.graphs import Runner
from upcreek import InputError, UnsupportedError
from upcreek.ops.regions import branch, loop
from upcreek.passes.gradient import differentiate

X = np.array([1.0, -2.0, 3.0])


def opaque(g, x):
    g.origins = ("mystery (y)",)
    (y,) = g.opaque(np.cbrt, [x], [x.type])
    g.origins = ()
    return y


def test_the_forward_graph_does_not_change():
    graph = trace(lambda g, x: g.apply("exp", x * x), [X], symbolic=True)
    before = str(graph), [value.producer for value in graph.outputs]
    backward = differentiate(graph, [0])
    assert (str(graph), [value.producer for value in graph.outputs]) == before
    assert set(backward.nodes).isdisjoint(graph.nodes)


def test_only_paths_from_float_inputs_to_chosen_outputs_need_gradients():
    def function(g, x, counts):
        return [opaque(g, x), x * opaque(g, g.cast(counts, x.dtype))]

    arrays = [X, np.array([1, 8, 27])]
    graph = trace(function, arrays)
    (gradient,) = Runner(differentiate(graph, [1]))([*arrays, np.ones(3)])
    np.testing.assert_allclose(gradient, [1, 2, 3])
    with pytest.raises(UnsupportedError, match=r"mystery \(y\) has no gradient"):
        differentiate(graph, [0, 1])


def test_a_branch_is_differentiated_only_where_it_must_be():
    def function(g, flag, x, counts):
        scale = g.cast(counts, x.dtype)
        return branch(g, flag, lambda: {"y": x * opaque(g, scale)}, lambda: {"y": x})["y"]

    arrays = [np.array(True), X, np.array([1, 8, 27])]
    (gradient,) = Runner(differentiate(trace(function, arrays), [0]))([*arrays, np.ones(3)])
    np.testing.assert_allclose(gradient, [1, 2, 3])


def test_a_loop_is_named():
    def function(g, x):
        g.origins = ("while (y)",)
        return loop(g, g.constant(True), {"x": x}, lambda s: (g.reduce("sum", s["x"]) < 9, {"x": s["x"] * 2}))["x"]

    with pytest.raises(UnsupportedError, match=r"while \(y\) has no gradient"):
        differentiate(trace(function, [X]), [0])


def test_a_cotangent_must_fit_an_output_whose_size_depends_on_data():
    backward = Runner(differentiate(trace(lambda g, x: g.gather(x, g.nonzero(x > 0)), [X]), [0]))
    assert backward([X, np.array([5.0, 7.0])])[0].tolist() == [5, 0, 7]
    with pytest.raises(InputError, match=r"shape \[3\], but its output has \[2\]"):
        backward([X, np.ones(3)])
