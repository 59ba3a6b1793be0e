"""Whatever a device declines, the partitions have no cycle and the results stay the same."""

import random

import numpy as np
import pytest

from tests.support import magicmind
from tests.support.compare import assert_matches, typical
from tests.support.graphs import build, convolve, normal, run
from upcreek import ops
from upcreek.backends import open_backends
from upcreek.backends.reference import ReferenceBackend
from upcreek.ops.regions import branch
from upcreek.runtime import Backend, Options
from upcreek.runtime.partition import partition_graph


def through_a_size_from_data(g, x, y, draw):
    """No value leads from the node that defines the size to those that use it."""
    count = g.nonzero(g.iota(x.shape[0]) < g.cast(g.reduce("max", y * 0) + 3, "int64")).shape[0]
    return x + g.reduce("mean", g.cast(g.iota(count), x.dtype))


def checked(g, x, y, draw):
    g.emit_all(ops.Check(x.shape[0] < draw.randint(6, 99), "the batch is too large"))
    return g.ensure(x, y < 1e30, "an element is too large")


def flattened(g, x, y, draw):
    rows = g.reshape(x, [x.shape[0], 24])
    return g.reshape(g.matmul(rows, g.constant(normal(24, 24) / 5)), x.shape)


def joined(g, x, y, draw):
    axis = draw.randrange(4)
    return g.part(g.concat([x, y], axis), axis, 1, x.shape[axis])


STEPS = [
    lambda g, x, y, draw: g.apply(draw.choice(["add", "subtract", "maximum", "minimum"]), x, y),
    lambda g, x, y, draw: g.apply(draw.choice(["tanh", "sigmoid", "negative"]), x),
    lambda g, x, y, draw: g.maximum(convolve(g, x, normal(2, 2, 3, 3) / 4, pad=1), 0),
    lambda g, x, y, draw: g.emit(ops.Cumsum(draw.randrange(4), reverse=draw.random() < 0.5), x) / 3,
    lambda g, x, y, draw: g.emit(ops.Softmax(draw.randrange(4)), x),
    lambda g, x, y, draw: x - g.reduce("mean", y, [draw.randrange(4)], keep=True),
    lambda g, x, y, draw: g.reshape(g.transpose(x, [0, *draw.sample([1, 2, 3], 3)]), x.shape),
    lambda g, x, y, draw: g.emit_all(ops.Sort(3, 4), x)[0],
    lambda g, x, y, draw: branch(g, g.reduce("sum", y) > 0.37, lambda: {0: x * 0.5 + y}, lambda: {0: -x})[0],
    through_a_size_from_data,
    checked,
    flattened,
    joined,
]


def random_graph(draw):
    """Every value is an image of one shape, so that any step can follow any others."""

    def network(g, *inputs):
        values = list(inputs)
        for _ in range(draw.randint(8, 24)):
            values.append(draw.choice(STEPS)(g, values[-draw.randint(1, 2)], draw.choice(values), draw))
        return [values[-1], *draw.sample(values, 2)]

    return build(network, *[("n", 2, 3, 4)] * 2)


class Declining(Backend):
    """Wraps a back end, and also declines some kinds of operator and some single nodes, drawn at random."""

    def __init__(self, inner, graph, draw):
        super().__init__(Options())
        self.name, self.compile, self.load, self.inner = inner.name, inner.compile, inner.load, inner
        self.smallest_segment = draw.randint(1, 4)
        kinds, share = draw.sample(sorted({node.op.name for node in graph.walk()}), 2), draw.random() / 3
        self.refused = {node for node in graph.walk() if node.op.name in kinds or draw.random() < share}

    def declines(self, node):
        return "it was drawn" if node in self.refused else self.inner.declines(node)


def assert_well_ordered(graph, partitions):
    """Each partition needs only what earlier ones give, and no node overtakes a check."""
    ready = {*graph.inputs, *graph.defines}
    for partition in partitions:
        part = partition.graph
        assert ready >= {*part.inputs, *part.free_symbols}
        assert partition.backend is None or not any(map(partition.backend.declines, part.nodes))
        ready.update(part.outputs, part.exports)
    assert ready >= set(graph.outputs)
    order = [node for partition in partitions for node in partition.graph.nodes]
    assert sorted(order, key=graph.nodes.index) == graph.nodes
    for position, node in enumerate(graph.nodes):
        if node.op.has_effect:
            assert set(graph.nodes[position:]) <= set(order[order.index(node) :])


@pytest.mark.parametrize("seed", range(100))
def test_back_ends_that_decline_at_random_change_no_bit(seed):
    draw, last = random.Random(seed), ReferenceBackend(Options())
    graph = random_graph(draw)
    backends, before = [Declining(last, graph, draw), Declining(last, graph, draw), last], str(graph)
    assert_well_ordered(graph, partition_graph(graph, backends))
    for actual, expected in zip(run(graph, backends), run(graph), strict=True):
        np.testing.assert_array_equal(actual, expected)
    assert str(graph) == before


@pytest.mark.parametrize("device", ["litert", "mlu"])
@pytest.mark.parametrize("seed", [*range(15), *(pytest.param(n, marks=pytest.mark.slow) for n in range(15, 100))])
def test_a_channels_last_device_changes_no_result(device, seed, monkeypatch, tmp_path):
    magicmind.install(monkeypatch, tmp_path)
    draw = random.Random(seed)
    graph = random_graph(draw)
    inner, _, last = open_backends(device, Options(threads=1))
    backends = [Declining(inner, graph, draw), last]
    backends[0].smallest_segment = 1
    partitions = partition_graph(graph, backends)
    assert_well_ordered(graph, partitions)
    assert backends[0] in [partition.backend for partition in partitions]
    for actual, expected in zip(run(graph, backends), run(graph), strict=True):
        assert_matches(actual, expected, scale=typical)
