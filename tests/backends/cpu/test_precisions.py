"""GEMMs in reduced precision: every microkernel's twin, and the microkernel itself where the host can run it."""

from dataclasses import replace
from unittest import mock

import numpy as np
import pytest

from tests.support.graphs import build, channels, convolve, normal
from tests.support.kernels import ISAS, Compiled, floats, sample
from upcreek.backends.cpu import CpuBackend, dispatch, trial
from upcreek.backends.cpu.kernels import dot_microkernels
from upcreek.backends.cpu.kernels.narrow_gemm import NarrowGemm
from upcreek.backends.cpu.native.dot_products import DOT_PRODUCTS
from upcreek.backends.cpu.native.features import enable
from upcreek.backends.cpu.native.targets import TARGETS
from upcreek.errors import InputError
from upcreek.passes.precision import MAX_INT8_TERMS
from upcreek.runtime import Options

NATIVE = [dot for dot in DOT_PRODUCTS.values() if dot.isa in ISAS and enable(dot.features)]
TWINS = [replace(dot, is_twin=True) for dot in DOT_PRODUCTS.values()]
EMULATED = [twin for twin in TWINS if twin.name in ("avx512-vnni", "avx512-bf16", "fmla-fp16")]
every_microkernel = pytest.mark.parametrize("dot", NATIVE + TWINS, ids=str)
each_precision = pytest.mark.parametrize("dot", NATIVE + EMULATED, ids=str)

ERRORS = {"int8": 0.012, "bf16": 0.003, "fp16": 0.0015}
"""The root mean square error of a product of normal samples, as a share of that of the product."""
INSTRUCTIONS = {
    "amx-int8": "tdpbusd",
    "amx-bf16": "tdpbf16ps",
    "avx512-vnni": "vpdpbusd",
    "avx512-bf16": "vdpbf16ps",
    "avx-vnni": "{vex}\tvpdpbusd",
    "fmla-fp16": ".8h",
}


def narrow(dot, function, *types, **options):
    """Compiled with this microkernel also for layers that are too small to take it."""
    with (
        mock.patch("upcreek.backends.cpu.dispatch.choose_dot_product", return_value=dot),
        mock.patch("upcreek.backends.cpu.precision._MIN_GAIN", 0),
        mock.patch("upcreek.passes.precision.MIN_INT8_CONVOLUTION_TERMS", 0),
    ):
        return Compiled(function, *types, isa=ISAS[0] if dot.is_twin else dot.isa, precision=dot.precision, **options)


def product(dot, b, **options):
    return narrow(dot, lambda g, x: g.matmul(x, g.constant(b)), floats("rows", len(b)), **options)


def assert_near(dot, compiled, *arrays, **sizes):
    assert any(isinstance(kernel, NarrowGemm) for kernel in compiled.kernels)
    arrays = compiled.samples(*arrays, **sizes)
    (actual,), (expected,) = compiled(*arrays), compiled.reference(arrays)
    assert actual.shape == expected.shape
    if expected.size:
        allowed = ERRORS[dot.precision] * np.sqrt(np.mean(np.square(expected, dtype=np.float64)))
        assert np.sqrt(np.mean(np.square(actual - expected, dtype=np.float64))) <= 1.3 * allowed
        assert np.abs(actual - expected).max() <= 7 * allowed


@every_microkernel
@pytest.mark.parametrize(("dim_k", "dim_n"), [(16, 48), (67, 17), (130, 131)])
def test_a_product_at_every_height_of_tile(dot, dim_k, dim_n):
    compiled = product(dot, sample("float32", dim_k, dim_n))
    for rows in [*range(14), 31, 32, 33, 500]:
        assert_near(dot, compiled, rows=rows)


@pytest.mark.parametrize("dot", [dot for dot in NATIVE + TWINS if dot.precision == "bf16"], ids=str)
def test_bf16_is_exact_on_small_integers(dot):
    a, b = sample("int8", 37, 131).astype("float32"), sample("int8", 131, 70).astype("float32")
    np.testing.assert_array_equal(product(dot, b)(a)[0], a @ b)


@pytest.mark.parametrize("dot", NATIVE, ids=str)
def test_a_microkernel_agrees_with_its_twin(dot):
    assert trial.is_right(dot)


def test_all_int8_microkernels_give_the_same_result():
    a, b = sample("float32", 40, 100), sample("float32", 100, 50)
    first, *others = (product(dot, b)(a)[0] for dot in NATIVE + TWINS if dot.precision == "int8")
    for other in others:
        np.testing.assert_allclose(other, first, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("dot", DOT_PRODUCTS.values(), ids=str)
def test_a_microkernel_compiles_to_its_instruction_and_calls_nothing(dot):
    target = TARGETS[dot.isa]
    backend = next(b for b in CpuBackend.variants(Options(precision=dot.precision), target) if b.dot == dot)
    graph = build(lambda g, x: g.matmul(x, g.constant(normal(514, 200))), ("rows", 514))
    with mock.patch("llvmlite.binding.get_process_triple", return_value=f"{target.architecture}-linux-gnu"):
        (text,) = (text for name, text in backend.dump(graph) if name.endswith("NarrowGemm.s"))
    assert INSTRUCTIONS.get(dot.name, dot.name) in text
    assert not any(call in text for call in ("\tcall", "\tbl\t", "\tblr\t"))


CONVOLUTIONS = {
    "pointwise": lambda g, x: convolve(g, x, normal(40, 32, 1, 1)),
    "3x3 with a stride": lambda g, x: convolve(g, x, normal(24, 32, 3, 3), pad=1, stride=2),
    "grouped": lambda g, x: convolve(g, x, normal(34, 16, 3, 3), pad=1, groups=2),
    "with post-ops": lambda g, x: -convolve(g, x, normal(32, 32, 1, 1)) + channels(g, 32) * x,
    "after a depthwise one": lambda g, x: convolve(
        g, convolve(g, x, normal(32, 1, 3, 3), pad=1, groups=32), normal(48, 32, 1, 1)
    ),
    "after an expression": lambda g, x: convolve(g, g.apply("tanh", x), normal(48, 32, 1, 1)),
}


@each_precision
@pytest.mark.parametrize("name", CONVOLUTIONS)
def test_convolutions(dot, name):
    compiled = narrow(dot, CONVOLUTIONS[name], floats("batch", 32, "height", "width"))
    for batch, height, width in [(0, 4, 4), (2, 3, 5), (1, 33, 37)]:
        assert_near(dot, compiled, batch=batch, height=height, width=width)


@each_precision
def test_a_row_depends_on_neither_the_others_nor_the_threads(dot):
    a, b = sample("float32", 300, 67), sample("float32", 67, 17)
    a[::7] *= 1e6
    (whole,), alone = product(dot, b, threads=5)(a), product(dot, b, threads=1)
    np.testing.assert_array_equal(alone(a)[0], whole)
    for row in (0, 1, 298, 299):
        np.testing.assert_array_equal(alone(a[row : row + 1])[0][0], whole[row])


@each_precision
def test_odd_rows_spoil_only_themselves(dot):
    a, b = sample("float32", 9, 67), sample("float32", 67, 17)
    a[0, 3], a[1, 66], a[2, 0], a[3, 40], a[4] = np.nan, -np.nan, np.inf, -np.inf, 0
    (actual,) = product(dot, b)(a)
    assert np.isnan(actual[:2]).all() and not np.isfinite(actual[2:4]).any()
    assert not actual[4].any()
    np.testing.assert_array_equal(actual[5:], product(dot, b)(a[5:])[0])


@each_precision
@pytest.mark.parametrize("magnitude", [1e-28, 1e-6, 1e6, 1e36])
def test_inputs_of_any_magnitude(dot, magnitude):
    assert_near(dot, product(dot, sample("float32", 67, 17)), sample("float32", 20, 67) * magnitude)


@each_precision
@pytest.mark.parametrize("sign", [1, -1])
def test_the_largest_sums_do_not_overflow(dot, sign):
    b = np.full((MAX_INT8_TERMS, 2), [1, -1], np.float32)
    assert_near(dot, product(dot, b), np.full((2, len(b)), sign, np.float32))


class TestChoice:
    @pytest.fixture(autouse=True)
    def fresh(self, monkeypatch, tmp_path):
        monkeypatch.setenv("UPCREEK_CACHE", str(tmp_path / "cache"))
        monkeypatch.delenv(dispatch.EMULATE, raising=False)
        monkeypatch.setattr(dispatch, "_verdicts", {})

    def chosen(self, monkeypatch, right, faster):
        monkeypatch.setattr(dispatch, "enable", lambda features: True)
        monkeypatch.setattr(trial, "is_right", lambda dot: dot.name in right)
        monkeypatch.setattr(trial, "is_faster", lambda dot: dot.name in faster)
        return dispatch.choose_dot_product(TARGETS["avx2"], "int8")

    def test_one_that_fails_its_trial_gives_way_to_the_next(self, monkeypatch):
        assert self.chosen(monkeypatch, ["vpmaddwd"], ["avx-vnni", "vpmaddwd"]).name == "vpmaddwd"

    def test_one_that_is_no_faster_is_not_used(self, monkeypatch):
        assert self.chosen(monkeypatch, ["avx-vnni", "vpmaddwd"], []) is None

    def test_the_next_process_keeps_the_verdict(self, monkeypatch):
        assert self.chosen(monkeypatch, ["avx-vnni"], ["avx-vnni"]).name == "avx-vnni"
        dispatch._verdicts.clear()
        assert self.chosen(monkeypatch, [], []).name == "avx-vnni"

    def test_the_trial_finds_a_wrong_microkernel(self, monkeypatch):
        def wrong(k, dot, tile):
            dot_microkernels._twin(k, dot, tile if dot.is_twin else replace(tile, b=tile.b + 1))

        monkeypatch.setattr(dot_microkernels, "multiply", wrong)
        dot = replace(DOT_PRODUCTS["sdot"], isa=ISAS[0], features=())
        with pytest.warns(RuntimeWarning, match="sdot microkernel gives wrong results"):
            assert not trial.is_right(dot)

    @pytest.mark.parametrize("precision", ["bf16", "fp16", "int8"])
    def test_emulation_needs_no_instruction(self, monkeypatch, precision):
        monkeypatch.setenv(dispatch.EMULATE, "1")
        dot = dispatch.choose_dot_product(TARGETS[ISAS[-1]], precision)
        assert dot.is_twin and dot.precision == precision

    def test_a_mistyped_setting_is_refused(self, monkeypatch):
        monkeypatch.setenv(dispatch.EMULATE, "yes")
        with pytest.raises(InputError, match="UPCREEK_EMULATE must be 0 or 1"):
            dispatch.choose_dot_product(TARGETS[ISAS[0]], "int8")
