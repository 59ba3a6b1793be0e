import random

import numpy as np
import pytest

import upcreek
from tests.support.graphs import build, names, run
from upcreek.backends.reference import ReferenceBackend
from upcreek.ops.regions import branch
from upcreek.runtime import Options
from upcreek.runtime.partition import describe, partition_graph


class Picky(ReferenceBackend):
    """A device that lacks some operators."""

    name = "picky"

    def __init__(self, lacks, smallest_segment):
        super().__init__(Options())
        self.lacks, self.smallest_segment = lacks, smallest_segment

    def declines(self, node):
        return f"it has no {node.op.name}" if node.op.name in self.lacks else super().declines(node)


def picky_first(*lacks, smallest_segment=1):
    return [Picky(lacks, smallest_segment), ReferenceBackend(Options())]


def places(graph, backends, **options):
    return [
        (part.backend and part.backend.name, names(part.graph)) for part in partition_graph(graph, backends, **options)
    ]


def sandwich():
    return build(lambda g, x: -g.apply("exp", g.apply("sin", x + 1) * 2), (3,))


def test_a_declined_node_goes_to_the_next_back_end():
    graph = sandwich()
    before = str(graph)
    expected = [("picky", ["add"]), ("reference", ["sin"]), ("picky", ["multiply", "exp", "negative"])]
    assert places(graph, picky_first("sin")) == expected
    assert str(graph) == before
    assert "  sin; declined by picky: it has no sin" in describe(partition_graph(graph, picky_first("sin")))


def test_a_partition_that_is_too_small_falls_back():
    expected = [("reference", ["add", "sin"]), ("picky", ["multiply", "exp", "negative"])]
    assert places(sandwich(), picky_first("sin", smallest_segment=2)) == expected


def test_parallel_branches_share_their_partitions():
    graph = build(lambda g, x: g.apply("sin", x + 1) * g.apply("sin", x - 1), (3,))
    expected = [("picky", ["add", "subtract"]), ("reference", ["sin", "sin"]), ("picky", ["multiply"])]
    assert places(graph, picky_first("sin")) == expected


def test_without_fallback_every_declined_node_is_listed():
    with pytest.raises(upcreek.UnsupportedError, match=r"picky cannot run: sin.*no sin; exp.*no exp.*fallback=True"):
        partition_graph(sandwich(), picky_first("sin", "exp"), fallback=False)


def test_without_fallback_sizes_may_stay_on_the_host_and_no_partition_is_too_small():
    graph = build(lambda g, x: x * g.apply("sin", g.tensor(x.shape[0], x.dtype)), ("n",))
    found = places(graph, picky_first("sin", smallest_segment=10), fallback=False)
    assert found[-2:] == [("reference", ["sin"]), ("picky", ["multiply"])]


def test_the_runtime_drives_a_branch_that_no_back_end_takes():
    graph = build(lambda g, x, y: branch(g, y > 0, lambda: {0: -x}, lambda: {0: x * x})[0], (2,), ())
    assert places(graph, picky_first())[-1] == (None, ["if"])
    with pytest.raises(upcreek.UnsupportedError, match="control flow"):
        partition_graph(graph, picky_first(), fallback=False)


def test_a_size_that_depends_on_data_crosses_partitions():
    graph = build(lambda g, x: g.iota(g.nonzero(x > 0).shape[0]), (9,))
    assert places(graph, picky_first("iota"))[-1] == ("reference", ["iota"])
    np.testing.assert_array_equal(run(graph, picky_first("iota"))[0], run(graph)[0])


@pytest.mark.parametrize("seed", range(20))
def test_partitions_of_a_random_graph_have_no_cycle(seed):
    draw = random.Random(seed)
    functions = ["add", "subtract", "maximum", "minimum"]

    def network(g, *values):
        values = list(values)
        for _ in range(30):
            values.append(g.apply(draw.choice(functions), *draw.sample(values[-6:], 2)))
        return values[-3:]

    graph = build(network, (4,), (4,))
    backends = picky_first(*draw.sample(functions, 2), smallest_segment=draw.randint(1, 4))
    partitions = partition_graph(graph, backends)
    ready = set(graph.inputs)
    for partition in partitions:
        assert ready >= set(partition.graph.inputs)
        assert not any(map(partition.backend.declines, partition.graph.nodes))
        ready.update(partition.graph.outputs)
    assert sorted(id(node) for partition in partitions for node in partition.graph.nodes) == sorted(
        map(id, graph.nodes)
    )
    np.testing.assert_array_equal(run(graph, backends), run(graph))
