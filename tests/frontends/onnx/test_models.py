"""All that works for a Paddle model works for an ONNX one."""

import pickle

import numpy as np
import pytest

import upcreek
from benchmarks.workloads import printed
from tests.support.compare import assert_matches, typical, typical_or_one
from tests.support.exports import in_onnxruntime
from tests.support.graphs import normal
from tests.support.models import model_folder
from tests.support.onnx_models import write_onnx, write_onnx_scaler
from tests.support.scaler import factor_of, write_scaler

NETWORK = """(float[batch, 64, height, width] x) => (float[batch, 128] y) {
    convolved = Conv(x, filters)
    active = HardSwish(convolved)
    pooled = GlobalAveragePool(active)
    flat = Flatten(pooled)
    y = LayerNormalization(flat, scale)
}"""
COUNTING = """(float[n] x, int64 trips) => (float[n] total, float[t, n] steps) {
    total, steps = Loop(trips, , x) <body = b (i, go, sum) => (on, next, float[n] step) {
        on = Identity(go)
        next = Add(sum, x)
        step = Neg(next)
    }>
}"""


@pytest.fixture
def network(tmp_path):
    return write_onnx(tmp_path / "net.onnx", NETWORK, filters=normal(128, 64, 1, 1), scale=normal(128))


@pytest.mark.parametrize("device", ["cpu", "reference", "litert"])
def test_devices_and_symbolic_sizes(network, device):
    model, judge = upcreek.load(network, device=device), in_onnxruntime(network.read_bytes())
    assert (model.inputs[0].shape, model.outputs[0].shape) == ((None, 64, None, None), (None, 128))
    for x in (normal(1, 64, 5, 7), normal(3, 64, 2, 1)):
        assert_matches(model.run(x)[0], judge(x)[0], scale=typical)


@pytest.mark.parametrize("precision", ["bf16", "int8"])
def test_precisions(network, precision, monkeypatch):
    monkeypatch.setenv("UPCREEK_EMULATE", "1")
    x = normal(2, 64, 6, 6)
    exact, narrow, kept = (
        upcreek.load(network, **options).run(x)[0]
        for options in ({}, {"precision": precision}, {"precision": precision, "keep_fp32": ["Conv"]})
    )
    assert 1e-4 < abs(narrow - exact).max() < 0.1
    assert_matches(kept, exact, scale=typical)


def test_gradients(tmp_path):
    graph = "(float[n] x) => (float[n] y) { a = Softplus(x)  y = Mul(a, x) }"
    x = normal(5)
    gradient = upcreek.load(write_onnx(tmp_path / "m.onnx", graph)).grad(x, [np.ones(5)])["x"]
    assert_matches(gradient, np.log1p(np.exp(x)) + x / (1 + np.exp(-x)), scale=1)


def test_a_pickle_holds_the_external_data_and_the_metadata(tmp_path):
    file = write_onnx_scaler(tmp_path / "m.onnx", 6, external="data", metadata={"a": "b"})
    pickled = pickle.dumps(upcreek.load(file))
    for name in ("m.onnx", "data"):
        (tmp_path / name).unlink()
    model = pickle.loads(pickle.dumps(pickle.loads(pickled)))
    assert (factor_of(model), model.metadata) == (6, {"a": "b"})


def test_only_an_onnx_model_takes_the_new_state_version(tmp_path):
    places = write_scaler(tmp_path / "paddle"), write_onnx_scaler(tmp_path / "m.onnx")
    assert [upcreek.load(place).__getstate__()["version"] for place in places] == [1, 2]


def test_it_exports_again(network, tmp_path):
    upcreek.load(network).export(tmp_path / "again.onnx")
    first, second = (in_onnxruntime(file.read_bytes()) for file in (network, tmp_path / "again.onnx"))
    assert_matches(second(normal(2, 64, 3, 3))[0], first(normal(2, 64, 3, 3))[0], scale=typical)


def test_a_loop_is_bounded(tmp_path, monkeypatch):
    monkeypatch.setenv("UPCREEK_MAX_LOOP_TRIPS", "50")
    model = upcreek.load(write_onnx(tmp_path / "m.onnx", COUNTING), fallback=False)
    for trips in (0, 1, 3):
        total, steps = model.run({"x": [1, 2], "trips": trips})
        assert total.tolist() == [trips + 1, 2 * trips + 2]
        assert steps.tolist() == [[-n, -2 * n] for n in range(2, trips + 2)]
    with pytest.raises(upcreek.InputError, match="UPCREEK_MAX_LOOP_TRIPS"):
        model.run({"x": [1], "trips": 1 << 62})


def test_an_error_names_the_node(network):
    with pytest.raises(upcreek.InputError, match=r"Conv \(convolved\)"):
        upcreek.load(network).run(normal(1, 3, 8, 8))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "sizes", "tolerance"),
    [("ppocrv6_det", [(1, 320, 448), (2, 64, 32)], 2e-3), ("ppocrv6_rec", [(3, 48, 320), (1, 48, 77)], 5e-4)],
)
def test_ppocrv6_matches_onnxruntime(name, sizes, tolerance):
    file = model_folder(name)
    model, judge = upcreek.load(file, fallback=False), in_onnxruntime(file.read_bytes())
    for x in (printed(*size) for size in sizes):
        assert_matches(model.run(x)[0], judge(x)[0], tolerance, scale=typical_or_one)
