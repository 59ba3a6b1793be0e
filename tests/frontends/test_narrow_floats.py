"""Rounding to float16, bfloat16 and float8."""

import ml_dtypes
import numpy as np
import pytest

import upcreek
from tests.support import pir
from tests.support.kernels import Compiled, every_isa, floats, tensor
from tests.support.programs import declare, op, write_model
from upcreek.formats.paddle.dtypes import NARROW_FLOATS
from upcreek.frontends.paddle.precision import round_to


def hard_floats():
    """Every float32 whose low 12 bits are zero, which includes every tie, and a sample of their neighbours."""
    bits = np.arange(1 << 20, dtype=np.uint32) << 12
    x = np.concatenate([bits, bits[::8] + 1, bits[8::8] - 1]).view(np.float32)
    return np.append(x[~np.isnan(x)], np.float32("nan"))


@pytest.mark.parametrize("device", ["reference", "cpu"])
@pytest.mark.parametrize("name", NARROW_FLOATS)
def test_rounding_is_exact(name, device):
    target, x = NARROW_FLOATS[name], hard_floats()
    with np.errstate(over="ignore"):
        expected = x.clip(-target.largest, target.largest) if target.saturates else x
        expected = expected.astype(getattr(ml_dtypes, name, np.float16)).astype(np.float32)
    compiled = Compiled(lambda g, x: round_to(g, x, target), floats("n"))
    (actual,) = compiled(x) if device == "cpu" else compiled.reference([x])
    np.testing.assert_array_equal(actual, expected)


@every_isa
def test_cpu_converts_float16_as_numpy_does(isa):
    halves, x = np.arange(1 << 16, dtype=np.uint16).view(np.float16)[:-3], hard_floats()
    types = tensor("float16", "m"), floats("n")
    wide, narrow = Compiled(lambda g, a, b: [g.cast(a, "float32"), g.cast(b, "float16")], *types, isa=isa)(halves, x)
    with np.errstate(all="ignore"):
        np.testing.assert_array_equal(wide, halves.astype(np.float32))
        np.testing.assert_array_equal(narrow.view(np.uint16), x.astype(np.float16).view(np.uint16))


def test_rounding_passes_a_gradient_on(tmp_path):
    casts = [op("cast", {"X": "x"}, {"Out": "h"}, out_dtype=22), op("cast", {"X": "h"}, {"Out": "y"}, out_dtype=5)]
    model = upcreek.load(write_model(tmp_path, casts, {"x": declare([4])}, ["y"]), device="reference")
    assert model.grad({"x": [-3.3, 0, 1e-3, 700.1]}, [[1, 2, 3, 4]])["x"].tolist() == [1, 2, 3, 4]


def test_bfloat16_arithmetic_outside_layers_is_rounded(tmp_path):
    narrow = pir.tensor([1], "bf16")
    operations = [
        pir.data(1, "x", pir.tensor([1])),
        pir.op("1.cast", [1], {2: narrow}, dtype="bfloat16"),
        pir.op("1.multiply", [2, 2], {3: narrow}),
        pir.fetch(3),
    ]
    (y,) = upcreek.load(pir.write_model(tmp_path, operations), device="reference").run({"x": [17.01]})
    assert y.tolist() == [288]
