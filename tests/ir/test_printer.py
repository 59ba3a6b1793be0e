from tests.support.graphs import build, normal
from upcreek.ops import Softmax
from upcreek.ops.regions import branch


def test_a_graph_shows_types_constants_attributes_and_origins():
    def network(g, x):
        g.origins = ("fc",)
        scores = g.maximum(g.matmul(x, g.constant(normal(4, 2))), 0)
        g.origins = ()
        return g.emit(Softmax(1), scores)

    assert str(build(network, ("batch", 4))).splitlines() == [
        "graph(%x: float32[batch, 4]):",
        "  %0: float32[batch, 2] = mat_mul(%x, constant float32[4, 2])  # fc",
        "  %1: float32[batch, 2] = maximum(%0, 0.0)  # fc",
        "  %2: float32[batch, 2] = softmax(%1, axis=1)",
        "  return %2",
    ]


def test_regions_are_indented_under_their_node():
    graph = build(lambda g, x, y: branch(g, y > 0, lambda: {0: -x}, lambda: {0: x * x})[0], (2,), ())
    lines = str(graph).splitlines()
    start = next(number for number, line in enumerate(lines) if " = if(" in line)
    then, negation, _, otherwise, product, _, _ = lines[start + 1 :]
    assert then.startswith("    then(") and otherwise.startswith("    otherwise(")
    assert negation.startswith("      %") and "negative(" in negation and "multiply(" in product


def test_a_broken_graph_still_prints():
    graph = build(lambda g, x: -(x + 1), (2,))
    del graph.nodes[0]
    assert "negative(%undefined)" in str(graph)
