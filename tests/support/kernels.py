"""Compiling a small graph for a device, by default `cpu`, and comparing it with `reference`.

@every_isa
def test_row_sums(isa):
    sums = Compiled(lambda g, x: g.reduce("sum", x, [1]), floats("rows", "columns"), isa=isa)
    for columns in around(16, 64):
        sums.check(rows=3, columns=columns)
"""

import ctypes
import mmap
import os
from itertools import zip_longest
from unittest import mock

import numpy as np
import pytest

from tests.support.compare import assert_matches
from tests.support.graphs import Runner, TensorType, build
from tests.support.scales import scale_of_value
from upcreek.backends import open_backends
from upcreek.backends.cpu.native.targets import SETTING, host_targets
from upcreek.backends.cpu.runner.assembler import Assembler
from upcreek.runtime import Options

ISAS = [target.name for target in host_targets()]
every_isa = pytest.mark.parametrize("isa", ISAS)
best_isa_quickly = pytest.mark.parametrize(
    "isa", [ISAS[0], *(pytest.param(i, marks=pytest.mark.slow) for i in ISAS[1:])]
)
"""For wide sweeps: the host's best instruction set among the quick tests, and the others among the slow ones."""


def tensor(dtype, *shape):
    """An input's type. A size is a number, or the name of a symbol."""
    return TensorType(np.dtype(dtype), shape)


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
    """`function(g, *inputs)`, compiled once for `reference` and once for a device, with no back end to fall back on.

    `options` are those of `Options`. With `export`, a file is tested instead of a device: `export(graph, input_names,
    output_names)` gives the file's `content`, and `runtime(content)` a function of arrays.
    """

    def __init__(self, function, *types, device="cpu", isa=ISAS[0], threads=2, export=None, runtime=None, **options):
        self.types = types
        # The option `shapes` knows a size by an input and an axis, so the size n is named as axis 0 of an input n.
        named = [tensor(dtype, *(f"{n}.0" if isinstance(n, str) else n for n in shape)) for dtype, shape in types]
        self.graph = graph = build(function, *named, for_any_size=bool(export))
        self.reference = Runner(graph)
        if export:
            self.content = export(graph, [x.name for x in graph.inputs], [f"out{i}" for i in range(len(graph.outputs))])
            run = runtime(self.content)
            self.runner = lambda arrays: run(*arrays)
        else:
            spy = mock.patch.object(Assembler, "finish", autospec=True, side_effect=Assembler.finish)
            with mock.patch.dict(os.environ, {SETTING: isa}), spy as finish:
                backends = open_backends(device, Options(threads=threads, fallback=False, **options))
                self.runner = Runner(graph, backends[:1], fallback=False)
            self._programs = [call.args[0] for call in finish.call_args_list]

    def __call__(self, *arrays):
        """The outputs on the device."""
        return self.runner([guarded(np.asarray(array)) for array in arrays])

    def samples(self, *arrays, **sizes):
        """The given inputs, and seeded ones for those that are None or left out, with the symbols at these sizes."""
        inputs = []
        for position, (given, (dtype, shape)) in enumerate(zip_longest(arrays, self.types)):
            if given is None:  # each from its own place in a sample, so that inputs of one type differ
                given = sample(dtype, position + 1, *(sizes.get(size, size) for size in shape))[position, ...]
            inputs.append(np.asarray(given, dtype))
        return inputs

    def check(self, *arrays, tolerance=1e-5, scale=None, **sizes):
        """Compare the device with `reference` on `samples(*arrays, **sizes)`, and give the device's outputs.

        `scale` is that of `assert_matches`. By default each output has the one that suits its operators.
        """
        arrays = self.samples(*arrays, **sizes)
        outputs, shapes = self(*arrays), [list(array.shape) for array in arrays]
        for position, (actual, expected) in enumerate(zip(outputs, self.reference(arrays), strict=True)):
            label = f"output {position}, for inputs of {shapes},"
            chosen = scale_of_value(self.graph.outputs[position]) if scale is None else scale
            assert_matches(actual, expected, tolerance, scale=chosen, label=label)
        return outputs

    @property
    def kernels(self):
        """On `cpu`, the kernels that the program calls, in the order in which it has them."""
        return [call.kernel for program in self._programs for call in program.calls.values()]
