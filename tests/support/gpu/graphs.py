"""Small graphs on `cuda`, with no fallback, beside `reference`."""

from unittest import mock

import numpy as np

from tests.support.compare import assert_matches
from tests.support.graphs import graph_of
from tests.support.kernels import Compiled, sample
from upcreek.backends import open_backends
from upcreek.runtime import Executor, Options


class OnCuda(Compiled):
    def __init__(self, function, *types, precision="fp32", multiprocessors=None):
        """Few `multiprocessors` make small inputs take the large tiles."""
        self.types, self.graph, self.precision = types, graph_of(function, *types), precision
        self.reference = Executor(self.graph, open_backends("reference", Options()))
        backend, *_ = open_backends("cuda", Options(precision=precision))
        with mock.patch.object(backend.gpu, "multiprocessors", multiprocessors or backend.gpu.multiprocessors):
            self.run = Executor(self.graph, [backend], fallback=False)

    def __call__(self, *arrays):
        return self.run(list(map(np.asarray, arrays)), {})

    def check(self, *arrays, tolerance=1e-5, **sizes):
        """Twice, since a shape that repeats runs as a graph."""
        tolerance = max(tolerance, 3e-3 * (self.precision == "fp16"))
        arrays = arrays or self.samples(**sizes)
        outputs = super().check(*arrays, tolerance=tolerance)
        for again, first in zip(self(*arrays), outputs):
            assert_matches(again, first, 0, label="the graph's result")
        return outputs

    @property
    def launches(self):
        return [launch for step in self.run.steps for launch in step.run.program.launches]

    @property
    def kernels(self):
        return [launch.source.title for launch in self.launches]


def weights(g, *shape):
    """A constant that keeps activations near 1."""
    return g.constant(sample("float32", *shape) / np.float32(np.sqrt(np.prod(shape[1:]))))
