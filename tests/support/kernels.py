"""Compiling a small graph for `cpu`, with no fallback, and comparing it with `reference`.

@every_isa
def test_row_sums(isa):
    sums = Compiled(lambda g, x: g.reduce("sum", x, [1]), floats("rows", "columns"), isa=isa)
    for columns in around(16, 64):
        sums.check(rows=3, columns=columns)
"""

import ctypes
import mmap
import os
from collections import defaultdict
from unittest import mock

import numpy as np
import pytest

from tests.support.compare import assert_matches
from upcreek.backends import open_backends
from upcreek.backends.cpu.native.targets import SETTING, host_targets
from upcreek.ir import Value
from upcreek.ir.sizes import symbol
from upcreek.ir.verifier import verify
from upcreek.ops import Builder
from upcreek.runtime import Executor, Options

ISAS = [target.name for target in host_targets()]
every_isa = pytest.mark.parametrize("isa", ISAS)
best_isa_quickly = pytest.mark.parametrize(
    "isa", [ISAS[0], *(pytest.param(i, marks=pytest.mark.slow) for i in ISAS[1:])]
)
"""For wide sweeps: the host's best instruction set among the quick tests, and the others among the slow ones."""


def tensor(dtype, *shape):
    """An input's type. A size is a number, or the name of a symbol."""
    return np.dtype(dtype), shape


def floats(*shape):
    return tensor("float32", *shape)


def around(*edges):
    """The sizes below, at and above each edge."""
    return sorted({edge + step for edge in edges for step in (-1, 0, 1)})


def sample(dtype, *shape):
    """Seeded elements: normal floats, small integers or fair booleans."""
    random, dtype = np.random.default_rng([0, *shape]), np.dtype(dtype)
    if dtype.kind == "f":
        return np.asarray(random.normal(size=shape), dtype)
    low, high = {"b": (0, 2), "u": (0, 100), "i": (-100, 100)}[dtype.kind]
    return np.asarray(random.integers(low, high, shape)).astype(dtype)


def spoiled(array, share=0.02):
    """A copy in which about this share of the elements are NaN or infinite."""
    random = np.random.default_rng(array.shape)
    oddities = random.choice([np.nan, np.inf, -np.inf], array.shape).astype(array.dtype)
    return np.where(random.random(array.shape) < share, oddities, array)


def guarded(array, *, writable=False, at_start=False):
    """A read-only copy that ends, or starts, where memory does. Reading past it, or writing to it, kills the test."""
    if os.name != "posix" or not array.size:
        return array
    page = mmap.PAGESIZE
    length = -(-array.nbytes // page) * page
    memory = np.frombuffer(mmap.mmap(-1, length + 2 * page), np.uint8)
    copy = memory[page if at_start else page + length - array.nbytes :][: array.nbytes].view(array.dtype)
    copy[...] = array.reshape(-1)
    inside = mmap.PROT_READ | (mmap.PROT_WRITE if writable else 0)
    for start, size, access in ((0, page, 0), (page, length, inside), (page + length, page, 0)):
        assert not ctypes.CDLL(None).mprotect(
            ctypes.c_void_p(memory.ctypes.data + start), ctypes.c_size_t(size), access
        )
    return copy.reshape(array.shape)


class Compiled:
    """`function(g, *inputs)`, compiled once for `cpu` and once for `reference`. It gives a value or a list of them."""

    def __init__(self, function, *types, isa=ISAS[0], threads=2):
        self.types, symbols = types, defaultdict(symbol)
        inputs = [Value(dtype, tuple(symbols[n] if isinstance(n, str) else n for n in shape)) for dtype, shape in types]
        with Builder(inputs) as g:
            results = function(g, *inputs)
        self.graph = g.finish(results if isinstance(results, list | tuple) else [results])
        verify(self.graph)
        self.reference = Executor(self.graph, open_backends("reference", Options()))
        with mock.patch.dict(os.environ, {SETTING: isa}):
            self.cpu = Executor(self.graph, open_backends("cpu", Options(threads=threads))[:1], fallback=False)

    def __call__(self, *arrays):
        """The outputs on `cpu`."""
        return self.cpu([guarded(np.asarray(array)) for array in arrays], {})

    def samples(self, **sizes):
        """Seeded inputs, with the symbols at these sizes. Inputs of one type differ."""
        shapes = [[sizes.get(size, size) for size in shape] for _, shape in self.types]
        return [sample(self.types[i][0], i + 1, *shape)[i, ...] for i, shape in enumerate(shapes)]

    def check(self, *arrays, tolerance=1e-5, **sizes):
        """Compare the two devices on some arrays, or else on `samples`, and give the outputs on `cpu`."""
        arrays = [np.asarray(array) for array in arrays] or self.samples(**sizes)
        outputs, shapes = self(*arrays), [list(array.shape) for array in arrays]
        for position, (actual, expected) in enumerate(zip(outputs, self.reference(arrays, {}), strict=True)):
            assert_matches(actual, expected, tolerance, label=f"output {position}, for inputs of {shapes},")
        return outputs

    @property
    def kernels(self):
        """The kernels that the program calls, in the order in which it has them."""
        return [call.kernel for step in self.cpu.steps for call in step.run.calls.values()]
