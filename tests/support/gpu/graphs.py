"""What `cuda` adds to `Compiled`: tile choice, half precision, and the replay of a CUDA graph."""

from unittest import mock

import numpy as np

from tests.support.compare import assert_matches
from tests.support.kernels import Compiled, sample
from upcreek.backends.nvidia import open_gpu


class OnCuda(Compiled):
    def __init__(self, function, *types, precision="fp32", multiprocessors=None, **options):
        """Few `multiprocessors` make small inputs take the large tiles."""
        self.precision, gpu = precision, open_gpu(0)
        with mock.patch.object(gpu, "multiprocessors", multiprocessors or gpu.multiprocessors):
            super().__init__(function, *types, device="cuda", precision=precision, **options)

    def check(self, *arrays, tolerance=1e-5, scale=None, **sizes):
        """Twice, since a shape that repeats runs as a graph."""
        tolerance = max(tolerance, 3e-3 * (self.precision == "fp16"))
        arrays = self.samples(*arrays, **sizes)
        outputs = super().check(*arrays, tolerance=tolerance, scale=scale)
        for again, first in zip(self(*arrays), outputs):
            assert_matches(again, first, 0, label="the graph's result")
        return outputs

    @property
    def launches(self):
        return [launch for executable in self.runner.executables for launch in executable.program.launches]

    @property
    def kernels(self):
        return [launch.source.title for launch in self.launches]


def weights(g, *shape):
    """A constant that keeps activations near 1."""
    return g.constant(sample("float32", *shape) / np.float32(np.sqrt(np.prod(shape[1:]))))
