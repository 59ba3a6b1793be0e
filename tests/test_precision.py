"""`precision=` as users meet it: which layers take it, what `explain` says, and what the trained models lose."""

import pickle
from unittest import mock

import numpy as np
import pytest

import upcreek
from tests.support.graphs import build, convolve, normal
from tests.support.models import model_folder
from tests.support.programs import declare, op, write_model
from tools.accuracy import ALLOWED_RISE, character_errors
from tools.compare_int8 import INKS_AND_PAPERS, LINES, render_line, render_page
from tools.ppocr import TEXT_THRESHOLD, is_upside_down, predict
from upcreek.backends.cpu.dispatch import EMULATE
from upcreek.backends.cpu.native.dot_products import DOT_PRODUCTS
from upcreek.backends.cpu.precision import policy
from upcreek.ops import ConvTranspose
from upcreek.passes.precision import MAX_INT8_TERMS
from upcreek.runtime import Options

every_precision = pytest.mark.parametrize("precision", ["bf16", "fp16", "int8"])
X = normal(5, 64)


@pytest.fixture(autouse=True)
def emulating(monkeypatch):
    monkeypatch.setenv(EMULATE, "1")


@pytest.fixture
def two_layers(tmp_path):
    layers = [op("matmul_v2", {"X": "x", "Y": f"{name}.w"}, {"Out": name}) for name in "ab"]
    return write_model(
        tmp_path, layers, {"x": declare([-1, 64])}, ["a", "b"], {"a.w": normal(64, 32), "b.w": normal(64, 48)}
    )


@every_precision
def test_keep_fp32_spares_one_layer_and_explain_says_so(two_layers, precision):
    exact, model = upcreek.load(two_layers).run(X), upcreek.load(two_layers, precision=precision, keep_fp32=["b"])
    a, b = model.run(X)
    assert 0 < np.abs(a - exact[0]).max() < 0.05 * np.abs(exact[0]).max()
    np.testing.assert_array_equal(b, exact[1])
    assert f"matmul_v2 (a) in {precision}: {EMULATE} asks for" in model.explain()
    assert "matmul_v2 (b) in fp32: keep_fp32 names it" in model.explain()
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model)).run(X)[0], a)


@every_precision
def test_without_the_instructions_all_stays_in_fp32_whatever_the_cache_holds(two_layers, precision):
    upcreek.load(two_layers, precision=precision)
    with mock.patch("upcreek.backends.cpu.dispatch.choose_dot_product", return_value=None):
        model = upcreek.load(two_layers, precision=precision)
    np.testing.assert_array_equal(model.run(X)[0], upcreek.load(two_layers).run(X)[0])
    assert f"(a) in fp32: this processor has no instruction that makes {precision} faster" in model.explain()


def test_fp32_is_the_default_also_under_emulation(two_layers):
    assert " in fp32: " not in upcreek.load(two_layers).explain()


def test_an_unknown_precision_is_refused(two_layers):
    with pytest.raises(upcreek.InputError, match="'fp32' or 'bf16' or 'fp16' or 'int8', not 'int4'"):
        upcreek.load(two_layers, precision="int4")


def dense(weights):
    return lambda g, x: g.matmul(x, g.constant(weights)), ("rows", len(weights))


def conv(outputs, channels, side, groups=1, **options):
    weights = normal(outputs, channels // groups, side, side)
    return lambda g, x: convolve(g, x, weights, groups=groups, **options), (1, channels, 9, 9)


@pytest.mark.parametrize(
    ("name", "layer", "reason"),
    [
        ("avx512-vnni", dense(normal(256, 256)), "it is faster with avx512-vnni"),
        ("avx512-vnni", dense(normal(16, 16)), "so small that fp32 is as fast"),
        ("avx512-vnni", dense(np.full((64, 64), np.nan, "float32")), "int8 cannot hold its weights"),
        ("avx512-vnni", dense(np.ones((MAX_INT8_TERMS + 1, 2), "float32")), "could overflow int32"),
        ("avx512-vnni", (lambda g, x: g.matmul(x, x), (64, 64)), "no weights to quantise"),
        ("avx512-vnni", conv(64, 3, 3), "fewer than 16 input channels"),
        ("avx512-vnni", conv(64, 48, 1), "fewer than 64 weights for each output"),
        ("avx512-vnni", conv(64, 64, 3, op=ConvTranspose), "no transposed convolution"),
        ("avx512-bf16", conv(64, 64, 3, groups=64), "too few channels"),
        ("avx512-bf16", conv(128, 128, 3), "Winograd's method in fp32 is as fast"),
        ("avx512-bf16", conv(128, 128, 3, stride=2), "it is faster"),
        ("amx-bf16", conv(128, 128, 3), "it is faster"),
        ("fmla-fp16", dense(normal(64, 64) * 1e6), "fp16 cannot hold its weights"),
    ],
)
def test_each_layer_has_its_reason(name, layer, reason):
    dot = DOT_PRODUCTS[name]
    (choice,) = policy(Options(precision=dot.precision), dot).explain(build(*layer))
    assert reason in choice.reason
    assert choice.precision == (dot.precision if "is faster" in reason else "fp32")


@pytest.mark.slow
@every_precision
def test_pp_ocr_keeps_its_answers(precision):
    def both(name):
        return [upcreek.load(model_folder(name), precision=chosen) for chosen in (precision, "fp32")]

    lines = [(render_line(text, *colours), text) for text in LINES for colours in INKS_AND_PAPERS]
    ours, exact = (character_errors(model, lines) for model in both("ppocrv4_rec"))
    assert max(ours - exact) <= ALLOWED_RISE[precision]
    classifier, _ = both("ppocr_cls")
    for line, _ in lines:
        assert [is_upside_down(classifier, line.rotate(angle)) for angle in (0, 180)] == [False, True]
    page, _ = render_page(np.random.default_rng(0), "black", "white")
    ours, exact = (predict(model, page, 0.45, 0.225) > TEXT_THRESHOLD for model in both("ppocrv4_det"))
    assert (ours & exact).sum() >= 0.97 * (ours | exact).sum()
