"""A value is computed where its reader wants it, unless something else still needs it."""

import pytest

from tests.support.graphs import convolve, normal
from tests.support.kernels import Compiled, floats
from upcreek.ops import Pool, Softmax


def stem(g, x):
    return g.maximum(convolve(g, x, normal(8, 3, 1, 1)), 0)


def pooled(g, x):
    return g.emit(Pool((2, 3), x.shape[2:], "max", (2, 2), (1, 1), (0, 0), ((0, 0), (0, 0))), x)


def padded(g, x):
    return convolve(g, x, normal(8, x.shape[1], 3, 3), pad=1)


NETWORKS = {
    "a chain": lambda g, x: padded(g, padded(g, stem(g, x))),
    "a pool beside it": lambda g, x: padded(g, g.concat([padded(g, y := stem(g, x)), pooled(g, y)], 1)),
    "a residual": lambda g, x: padded(g, y := stem(g, x)) + y,
    "two paddings": lambda g, x: [padded(g, y := stem(g, x)), convolve(g, y, normal(4, 8, 3, 3), pad=2)],
    "an output too": lambda g, x: [y := stem(g, x), padded(g, y)],
    "a dense block": lambda g, x: padded(g, g.concat([padded(g, y := stem(g, x)), y], 1)),
    "a dense block, the other way": lambda g, x: padded(g, g.concat([y := stem(g, x), padded(g, y)], 1)),
    "a view": lambda g, x: padded(g, g.slice(stem(g, x), 1, 1, 7)),
}


@pytest.mark.parametrize("name", NETWORKS)
def test_an_image_inside_its_padding(name):
    network = Compiled(NETWORKS[name], floats("batch", 3, "height", "width"))
    for batch, height, width in [(0, 2, 2), (1, 1, 1), (2, 5, 13), (1, 17, 3)]:
        network.check(batch=batch, height=height, width=width)


def test_only_an_image_with_another_reader_is_copied():
    chain, residual = (Compiled(NETWORKS[name], floats(1, 3, 9, 9)).kernels for name in ("a chain", "a residual"))
    borders, copy = 4, 1
    assert len(chain) - len(residual) == 1 + borders - copy


@pytest.mark.parametrize("also", [lambda g, logits: [], lambda g, logits: [logits], lambda g, logits: [-logits]])
def test_logits_in_the_place_of_their_probabilities(also):
    def network(g, x):
        logits = g.matmul(x, g.constant(normal(6, 37)))
        return [g.emit(Softmax(1), logits), *also(g, logits)]

    for rows in (0, 1, 9):
        Compiled(network, floats("rows", 6)).check(rows=rows)
