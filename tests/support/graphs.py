"""Building and running small graphs, and checking that a pass keeps their meaning."""

from functools import cache
from typing import NamedTuple

import numpy as np

from tests.support.compare import assert_matches
from tests.support.scales import scale_of_value
from upcreek.backends import open_backends
from upcreek.ir import Value
from upcreek.ir.sizes import evaluate, symbol
from upcreek.ir.verifier import verify
from upcreek.ops import Builder, Conv
from upcreek.runtime import Options
from upcreek.runtime.compiling import build_executor

FLOAT = np.dtype("float32")
# The value that every symbol takes when a graph is run.
SYMBOLIC_SIZE = 5


def normal(*shape):
    return np.random.default_rng(shape).normal(size=shape).astype(FLOAT)


class TensorType(NamedTuple):
    dtype: np.dtype
    shape: tuple
    """Each size is a number, or the name of a symbol."""


def build(function, *types, feed=None, for_any_size=False):
    """The graph of `function(g, *inputs)`, which gives a value or a list of them.

    A type is a `TensorType`, or only a shape for float32. The inputs are named x, y, z, x3, x4 and so on.
    """
    symbols, inputs = cache(symbol), []
    for position, type_ in enumerate(types):
        dtype, shape = type_ if isinstance(type_, TensorType) else (FLOAT, type_)
        sizes = tuple(symbols(size) if isinstance(size, str) else size for size in shape)
        inputs.append(Value(dtype, sizes, name="xyz"[position] if position < 3 else f"x{position}"))
    with Builder(inputs, feed) as g:
        g.for_any_size = for_any_size
        results = function(g, *inputs)
    return g.finish(results if isinstance(results, list | tuple) else [results])


class Runner:
    """A graph, verified and compiled for back ends in their fallback order, as a function of a list of arrays."""

    def __init__(self, graph, backends=None, *, fallback=True):
        verify(graph)
        self._executor = build_executor(graph, backends or open_backends("reference", Options()), fallback=fallback)

    def __call__(self, arrays):
        return self._executor(arrays, {})

    @property
    def executables(self):
        """What the back ends compiled, one for each partition."""
        return [step.run for step in self._executor.steps]


def convolve(g, x, weights, *, pad=0, groups=1, op=Conv, stride=1):
    weights = weights if isinstance(weights, Value) else g.constant(weights)
    return g.emit(op((stride, stride), (1, 1), groups, ((pad, pad), (pad, pad))), x, weights)


def channels(g, count, seed=0):
    """A constant with one element for each channel of an image."""
    return g.constant(np.random.default_rng(seed).uniform(0.5, 2, (1, count, 1, 1)), FLOAT)


def names(graph):
    return [node.op.name for node in graph.nodes]


def run(graph, backends=None):
    """The graph's outputs for seeded inputs, by default on `reference`."""
    sizes = dict.fromkeys(graph.defines, SYMBOLIC_SIZE)
    random = np.random.default_rng(0)
    arrays = [random.normal(size=[evaluate(n, sizes) for n in x.shape]).astype(x.dtype) for x in graph.inputs]
    return Runner(graph, backends)(arrays)


def rewritten(change, function, *shapes):
    """Build a graph and change it, requiring a well-formed result that gives the same outputs."""
    graph = build(function, *shapes)
    expected = run(graph)
    changed = change(graph.copy())
    for actual, wanted, value in zip(run(changed), expected, graph.outputs, strict=True):
        assert_matches(actual, wanted, 1e-5, scale=scale_of_value(value))
    return changed
