"""A constant line normalises to zero, at any length and along any axes. tests/test_cases.py compares with Paddle."""

import numpy as np
import pytest

import upcreek
from tests.support.exports import ExportedModel
from tests.support.graphs import Runner, build
from tests.support.programs import declare, op, write_model
from upcreek.backends import open_backends
from upcreek.ops import Normalize
from upcreek.passes.decompositions.arithmetic import normalize
from upcreek.passes.rewrite import rewrite
from upcreek.runtime import Options

SHAPES = [(2, 3, 7), (1, 5, 100), (3, 1, 1000), (1, 3, 20001), (2, 3, 0)]
AXES = [(2,), (1, 2), (0, 2), (1,)]


def normalized(g, x):
    return [g.emit(Normalize(axes, 1e-5), x) for axes in AXES]


def assert_zero(run, shape):
    for axes, result in zip(AXES, run([np.full(shape, 12345.678, np.float32)])):
        np.testing.assert_allclose(result, 0, atol=1e-6, err_msg=f"axes {axes} of {shape}")


@pytest.mark.parametrize("device", ["reference", "cpu"])
def test_constant_lines(device):
    run = Runner(build(normalized, ("a", "b", "c")), open_backends(device, Options()), fallback=False)
    for shape in SHAPES:
        assert_zero(run, shape)


@pytest.mark.parametrize("declared", [("a", "b", "c"), SHAPES[1]], ids=["symbolic", "fixed"])
def test_the_decomposition_needs_no_exact_mean(declared):
    graph = rewrite(build(normalized, declared), {Normalize: [lambda g, node: normalize(g, node.op, node)]})
    assert_zero(Runner(graph, open_backends("cpu", Options())), SHAPES[1])


@pytest.mark.parametrize("length", [100, -1])
@pytest.mark.parametrize("settings", [{"begin_norm_axis": 2}, {}], ids=["layer_norm", "instance_norm"])
def test_constant_lines_in_other_runtimes(settings, length, tmp_path):
    norm = op("layer_norm" if settings else "instance_norm", {"X": "x"}, {"Y": "y"}, **settings)
    folder = write_model(tmp_path / "model", [norm], {"x": declare([2, 3, length])}, ["y"])
    x = np.full((2, 3, 100), 12345.678, np.float32)
    model = upcreek.load(folder, device="litert", fallback=False)
    for runtime in (model, ExportedModel(model, tmp_path, x)):
        np.testing.assert_allclose(runtime.run({"x": x})[0], 0, atol=1e-6)
