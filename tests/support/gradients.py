"""Running a graph and its backward graph, and comparing the latter with finite differences."""

import numpy as np

from tests.support.graphs import Runner, build
from tests.support.kernels import tensor
from upcreek.passes.gradient import differentiate

STEP = 1e-6


def trace(function, arrays, *, symbolic=False):
    """The graph of `function(g, *inputs)`. With `symbolic`, every size but 1 is a symbol of its own."""
    types = [
        tensor(array.dtype, *(f"{i}.{axis}" if symbolic and n != 1 else n for axis, n in enumerate(array.shape)))
        for i, array in enumerate(arrays)
    ]
    return build(function, *types, feed=arrays)


def gradients_of_sum(function, *arrays):
    """The gradients of the sum of a function's only output."""
    arrays = [np.array(array, np.float64) for array in arrays]
    graph = trace(function, arrays)
    (output,) = Runner(graph)(arrays)
    return [gradient.tolist() for gradient in Runner(differentiate(graph, [0]))([*arrays, np.ones_like(output)])]


def random_cotangents(outputs):
    """One for each float output, by position."""
    random = np.random.default_rng(1)
    return {i: random.normal(size=y.shape).astype(y.dtype) for i, y in enumerate(outputs) if y.dtype.kind == "f"}


def assert_agrees_with_differences(graph, arrays):
    """Check each element of the gradient of each float input, for random cotangents of the float outputs."""
    forward = Runner(graph)
    cotangents = random_cotangents(forward(arrays))

    def moved(position, index, step):
        changed = [array.copy() for array in arrays]
        changed[position][index] += step
        outputs = forward(changed)
        return sum((outputs[i] * cotangent).sum() for i, cotangent in cotangents.items())

    gradients = Runner(differentiate(graph, list(cotangents)))([*arrays, *cotangents.values()])
    floats = [position for position, array in enumerate(arrays) if array.dtype.kind == "f"]
    for position, gradient in zip(floats, gradients, strict=True):
        expected = np.zeros_like(arrays[position])
        for index in np.ndindex(expected.shape):
            expected[index] = (moved(position, index, STEP) - moved(position, index, -STEP)) / (2 * STEP)
        assert (gradient.shape, gradient.dtype) == (expected.shape, expected.dtype)
        np.testing.assert_allclose(gradient, expected, rtol=1e-6, atol=1e-7, equal_nan=False)
