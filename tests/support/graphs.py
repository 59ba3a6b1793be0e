"""Building small graphs, and checking that a pass keeps their meaning."""

from collections import defaultdict

import numpy as np

from tests.support.compare import assert_matches
from upcreek.backends import open_backends
from upcreek.ir import Value
from upcreek.ir.sizes import evaluate, symbol
from upcreek.ir.verifier import verify
from upcreek.ops import Builder, Conv
from upcreek.runtime import Executor, Options

FLOAT = np.dtype("float32")
# The value that every symbol takes when a graph is run.
SYMBOLIC_SIZE = 5


def normal(*shape):
    return np.random.default_rng(shape).normal(size=shape).astype(FLOAT)


def build(function, *shapes):
    """The graph of `function(g, *inputs)` on float inputs x, y and z. A size given as a name is a symbol."""
    symbols = {size: symbol(size) for shape in shapes for size in shape if isinstance(size, str)}
    inputs = [Value(FLOAT, tuple(symbols.get(n, n) for n in shape), name=name) for name, shape in zip("xyz", shapes)]
    with Builder(inputs) as g:
        results = function(g, *inputs)
    return g.finish(results if isinstance(results, list | tuple) else [results])


def graph_of(function, *types):
    """The graph of `function(g, *inputs)`, for the types of `tests.support.kernels`."""
    symbols = defaultdict(symbol)
    inputs = [Value(dtype, tuple(symbols[n] if isinstance(n, str) else n for n in shape)) for dtype, shape in types]
    with Builder(inputs) as g:
        results = function(g, *inputs)
    return g.finish(results if isinstance(results, list | tuple) else [results])


def convolve(g, x, weights, *, pad=0, groups=1, op=Conv, stride=1):
    weights = weights if isinstance(weights, Value) else g.constant(weights)
    return g.emit(op((stride, stride), (1, 1), groups, ((pad, pad), (pad, pad))), x, weights)


def channels(g, count, seed=0):
    """A constant with one element for each channel of an image."""
    return g.constant(np.random.default_rng(seed).uniform(0.5, 2, (1, count, 1, 1)), FLOAT)


def names(graph):
    return [node.op.name for node in graph.nodes]


def run(graph, chain=None):
    """The graph's outputs for seeded inputs, by default on `reference`."""
    sizes = dict.fromkeys(graph.defines, SYMBOLIC_SIZE)
    random = np.random.default_rng(0)
    arrays = [random.normal(size=[evaluate(n, sizes) for n in x.shape]).astype(x.dtype) for x in graph.inputs]
    return Executor(graph, chain or open_backends("reference", Options()))(arrays, {})


def rewritten(change, function, *shapes):
    """Build a graph and change it, requiring a well-formed result that gives the same outputs."""
    graph = build(function, *shapes)
    expected = run(graph)
    changed = change(graph.copy())
    verify(changed)
    for actual, wanted in zip(run(changed), expected, strict=True):
        assert_matches(actual, wanted, 1e-5)
    return changed
