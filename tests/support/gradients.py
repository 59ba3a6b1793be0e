"""Running a graph and its backward graph, and comparing the latter with finite differences."""

import numpy as np

from upcreek.backends import open_backends
from upcreek.ir import Value
from upcreek.ir.sizes import symbol
from upcreek.ir.verifier import verify
from upcreek.ops import Builder
from upcreek.passes.gradient import differentiate
from upcreek.runtime import Executor, Options

STEP = 1e-6


def trace(function, arrays, *, symbolic=False):
    """The graph of `function(g, *inputs)`. With `symbolic`, every size but 1 is a symbol of its own."""
    inputs = [Value(a.dtype, tuple(symbol() if symbolic and n != 1 else n for n in a.shape)) for a in arrays]
    with Builder(inputs, arrays) as g:
        results = function(g, *inputs)
    return g.finish(results if isinstance(results, list | tuple) else [results])


def compiled(graph, device="reference"):
    verify(graph)
    executor = Executor(graph, open_backends(device, Options()))
    return lambda arrays: executor(arrays, {})


def gradients_of_sum(function, *arrays):
    """The gradients of the sum of a function's only output."""
    arrays = [np.array(array, np.float64) for array in arrays]
    graph = trace(function, arrays)
    (output,) = compiled(graph)(arrays)
    return [gradient.tolist() for gradient in compiled(differentiate(graph, [0]))([*arrays, np.ones_like(output)])]


def random_cotangents(outputs):
    """One for each float output, by position."""
    random = np.random.default_rng(1)
    return {i: random.normal(size=y.shape).astype(y.dtype) for i, y in enumerate(outputs) if y.dtype.kind == "f"}


def assert_agrees_with_differences(graph, arrays):
    """Check each element of the gradient of each float input, for random cotangents of the float outputs."""
    forward = compiled(graph)
    cotangents = random_cotangents(forward(arrays))

    def moved(position, index, step):
        changed = [array.copy() for array in arrays]
        changed[position][index] += step
        outputs = forward(changed)
        return sum((outputs[i] * cotangent).sum() for i, cotangent in cotangents.items())

    gradients = compiled(differentiate(graph, list(cotangents)))([*arrays, *cotangents.values()])
    floats = [position for position, array in enumerate(arrays) if array.dtype.kind == "f"]
    for position, gradient in zip(floats, gradients, strict=True):
        expected = np.zeros_like(arrays[position])
        for index in np.ndindex(expected.shape):
            expected[index] = (moved(position, index, STEP) - moved(position, index, -STEP)) / (2 * STEP)
        assert (gradient.shape, gradient.dtype) == (expected.shape, expected.dtype)
        np.testing.assert_allclose(gradient, expected, rtol=1e-6, atol=1e-7, equal_nan=False)
