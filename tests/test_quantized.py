"""Models that were saved quantised: which layers run in integers, and that their scales reach every back end."""

import numpy as np
import onnx
import pytest

import upcreek
from tests.support.compare import assert_matches, typical
from tests.support.exports import every_runtime, operators
from tests.support.graphs import channels, convolve, normal
from tests.support.kernels import Compiled, floats, tensor
from tests.support.quantized import FORMS, IMAGE, write_quantized
from tests.support.tflite import builtins, in_litert
from upcreek.backends.cpu.dispatch import EMULATE
from upcreek.backends.litert.standalone import serialize
from upcreek.ops import Quantize
from upcreek.passes.quantized import weight_levels
from upcreek.runtime import Options

every_form = pytest.mark.parametrize("form", FORMS)


def assert_as_in_floats(folder, outputs):
    """The first layer's result agrees closely. Behind it, a value near a half may have gone to the other level."""
    first, last = upcreek.load(folder, device="reference").run(IMAGE)
    assert_matches(outputs[0], first, 1e-5, scale=typical)
    assert np.linalg.norm(outputs[1] - last) < 0.003 * np.linalg.norm(last)


@every_form
@pytest.mark.parametrize("precision", ["fp32", "int8"])
def test_layers_run_in_int8_with_their_own_scales(tmp_path, monkeypatch, form, precision):
    monkeypatch.setenv(EMULATE, "1")
    model = upcreek.load(write_quantized(tmp_path, form), precision=precision)
    assert model.explain().count("in int8: it was saved quantised") == 3
    assert_as_in_floats(tmp_path, model.run(IMAGE))


def test_keep_fp32_spares_a_quantised_layer(tmp_path, monkeypatch):
    monkeypatch.setenv(EMULATE, "1")
    model = upcreek.load(write_quantized(tmp_path, "linear"), keep_fp32=["matmul_v2"])
    assert "matmul_v2 (c.sum) in fp32: keep_fp32 names it" in model.explain()
    assert_as_in_floats(tmp_path, model.run(IMAGE))


def test_a_plan_in_int8_is_not_taken_for_a_processor_without_it(tmp_path, monkeypatch):
    monkeypatch.setenv(EMULATE, "1")
    upcreek.load(write_quantized(tmp_path, "linear"))
    monkeypatch.setattr("upcreek.backends.cpu.dispatch.choose_dot_product", lambda *_: None)
    model = upcreek.load(tmp_path)
    assert model.explain().count("in fp32: this processor has no instruction that makes int8 faster") == 3
    assert_as_in_floats(tmp_path, model.run(IMAGE))


def test_nan_spreads_as_it_does_in_floats(tmp_path, monkeypatch):
    monkeypatch.setenv(EMULATE, "1")
    image = IMAGE.copy()
    image[0, 5, 0, 0], image[1, 7, 3, 3] = np.nan, np.inf
    folder = write_quantized(tmp_path, "frozen", ["a"])
    (expected,) = upcreek.load(folder, device="reference").run(image)
    assert np.isnan(expected).sum() == 48 * 2 * 2
    assert_matches(upcreek.load(folder).run(image)[0], expected, 1e-5, scale=typical)


@pytest.mark.parametrize(
    ("halves_to_even", "levels"), [(True, [-7, -2, 0, 0, 0, 2, 7]), (False, [-7, -3, -1, 0, 1, 2, 7])]
)
def test_halves_and_their_neighbours(halves_to_even, levels):
    x = np.float32([-np.inf, -2.5, -0.5, 0.49999997, 0.5, 1.5, 7.5])
    compiled = Compiled(lambda g, x: g.emit(Quantize(-7, 7, halves_to_even), x, g.constant(1, "float32")), floats(7))
    assert compiled.check(x, tolerance=0)[0].tolist() == levels


@pytest.mark.parametrize("seed", range(5))
def test_levels_are_read_back_from_weights_of_any_scale_and_range(seed):
    random = np.random.default_rng(seed)
    bounds = [*random.integers(1, 128, 37), 0, 127, 128]
    levels = np.minimum(random.integers(np.negative(bounds), np.add(bounds, 1), (300, 40)), 127)
    weights = levels.astype("float32") * np.float32(10 ** random.uniform(-9, 4, 40)) * normal(40)
    weights[:, -1] = np.abs(weights[:, -1]).max() / 128 * levels[:, -1]  # -128 has no opposite
    found = weight_levels(weights)
    np.testing.assert_allclose(found.levels * found.scales, weights, rtol=1e-6)
    weights[200, -2] *= np.float32(1.003)
    assert weight_levels(weights) is None


@pytest.mark.parametrize("weights", [normal(64, 8), np.full((4, 4), np.inf, "float32")])
def test_other_weights_have_no_levels(weights):
    assert weight_levels(weights) is None


@every_form
@every_runtime
@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_onnx_gets_the_qdq_form(tmp_path, form, runtime, precision):
    upcreek.load(write_quantized(tmp_path, form), device="reference").export(tmp_path / "m.onnx", precision=precision)
    content = (tmp_path / "m.onnx").read_bytes()
    kinds = operators(content)
    assert (kinds.count("QuantizeLinear"), kinds.count("DequantizeLinear")) == (3, 6)
    large = [item for item in onnx.load_from_string(content).graph.initializer if np.prod(item.dims) > 64]
    assert [item.data_type for item in large] == [onnx.TensorProto.UINT8] * 3
    assert_as_in_floats(tmp_path, runtime(content)(IMAGE))


@every_form
def test_litert_gets_int8_layers_where_their_results_are_quantised(tmp_path, form):
    folder = write_quantized(tmp_path, form, ["c"])
    reference = upcreek.load(folder, device="reference")
    reference.export(tmp_path / "m.tflite")
    content, model = (tmp_path / "m.tflite").read_bytes(), upcreek.load(folder, device="litert", fallback=False)
    assert "QUANTIZE CONV_2D DEQUANTIZE" in " ".join(builtins(content))
    assert model.explain().count("in int8") == 1
    assert "in int8" not in upcreek.load(folder, device="litert", keep_fp32=["conv2d"]).explain()
    (expected,) = reference.run(IMAGE)
    for (actual,) in (in_litert(content)(IMAGE), model.run(IMAGE)):
        assert np.linalg.norm(actual - expected) < 0.003 * np.linalg.norm(expected)


def test_litert_keeps_int8_from_layer_to_layer():
    def network(g, x):
        def rounded(x, step):
            return g.emit(Quantize(-127, 127, halves_to_even=False), x, g.constant(1 / step, "float32")) * step

        def weights(*shape):
            return np.rint(np.clip(normal(*shape) * 40, -127, 127)) / np.float32(40 * np.sqrt(np.prod(shape[1:])))

        x = rounded(g.maximum(convolve(g, rounded(x, 0.03), weights(16, 8, 3, 3), pad=1) + channels(g, 16), 0), 0.04)
        x = rounded(g.clip(convolve(g, x, weights(16, 1, 3, 3), pad=1, groups=16), 0, 6), 0.05)
        x = rounded(convolve(g, x, weights(8, 16, 1, 1)), 0.01)  # often beyond its lowest level
        x = rounded(convolve(g, x, weights(8, 8, 3, 3), pad=1, stride=2), 0.03)
        return rounded(g.matmul(g.reshape(x, (2, 128)), g.constant(weights(64, 128).T)), 0.03)

    compiled = Compiled(network, floats(2, 8, 8, 8), export=lambda *a: serialize(*a, Options()), runtime=in_litert)
    kinds = builtins(compiled.content)
    assert "QUANTIZE CONV_2D DEPTHWISE_CONV_2D CONV_2D DEQUANTIZE" in " ".join(kinds)
    assert kinds.count("QUANTIZE") == 3
    arrays = compiled.samples()
    assert np.abs(compiled(*arrays)[0] - compiled.reference(arrays)[0]).max() < 1.01 * 0.03


@pytest.mark.parametrize("halves_to_even", [True, False])
def test_float16_is_rounded_to_the_same_levels_as_on_reference(halves_to_even):
    def rounded(g, x):
        return g.emit(Quantize(-127, 127, halves_to_even), x, g.constant(41.3, "float16"))

    Compiled(rounded, tensor("float16", 4000)).check(tolerance=0)
