"""`Model.grad`. The rules themselves are tested in tests/ops/test_gradients.py."""

import numpy as np
import pytest

import upcreek
from tests.support.cases import inputs_of, recorded_runs
from tests.support.models import PPOCR, model_folder
from tests.support.programs import declare, op, write_model
from upcreek.engine import compiling

DEVICES = ["reference", "cpu"]
X = np.arange(6, dtype=np.float32).reshape(2, 3)
FEED = {"x": X, "unused": np.ones(2), "ids": np.array([4])}


@pytest.fixture(params=DEVICES)
def model(request, tmp_path):
    """Its outputs are x squared, x itself and the ids."""
    operations = [op("elementwise_mul", {"X": "x", "Y": "x"}, {"Out": "square"}, axis=-1)]
    inputs = {"x": declare([-1, 3]), "unused": declare([-1], "float64"), "ids": declare([1], "int64")}
    return upcreek.load(write_model(tmp_path, operations, inputs, ["square", "x", "ids"]), device=request.param)


def test_every_float_input_gets_a_gradient(model):
    gradients = model.grad(FEED, [np.ones((2, 3)), X, None])
    assert list(gradients) == ["x", "unused"]
    np.testing.assert_array_equal(gradients["x"], 3 * X, strict=True)
    np.testing.assert_array_equal(gradients["unused"], np.zeros(2), strict=True)


def test_none_is_a_zero_cotangent(model):
    np.testing.assert_array_equal(model.grad(FEED, [None, X, None])["x"], X)
    np.testing.assert_array_equal(model.grad(FEED, [None, None, None])["x"], 0 * X, strict=True)


def test_the_caller_owns_the_gradients(model):
    cotangent = X.copy()
    for _ in range(2):
        gradients = model.grad(FEED, [None, cotangent, None])
        assert not gradients["unused"].any() and not np.shares_memory(gradients["x"], cotangent)
        gradients["unused"] += 1


def test_a_ragged_input_has_a_ragged_gradient(model):
    feed = FEED | {"x": upcreek.Ragged(X, [[0, 2], [0, 1, 2]])}
    _, same, _ = model.run(feed)
    gradient = model.grad(feed, [None, same, None])["x"]
    assert gradient.offsets == [[0, 2], [0, 1, 2]]
    np.testing.assert_array_equal(gradient.data, X)


def test_new_shapes_reuse_the_backward_graph(model, monkeypatch):
    model.grad(FEED, [X, None, None])
    monkeypatch.setattr(compiling, "differentiate", None)
    for rows in (5, 1, 0):
        x = np.full((rows, 3), 2, np.float32)
        np.testing.assert_array_equal(model.grad(FEED | {"x": x}, [x, None, None])["x"], 4 * x, strict=True)


@pytest.mark.parametrize(
    ("cotangents", "complaint"),
    [
        ([X], r"each of the outputs \['square', 'x', 'ids'\], not 1"),
        (np.ones((3, 2, 3)), "give a list"),
        ([X.ravel(), None, None], r"'square' has the shape \[6\], but the output has 2 axes"),
        ([X.T, None, None], r"shape \[3, 2\], but its output has \[2, 3\]"),
        ([None, X[:1], None], r"shape \[1, 3\], but its output has \[2, 3\]"),
        ([X * 1j, None, None], "'square' takes float32, not complex64"),
        (["text", None, None], "'square' must hold numbers"),
        ([None, None, [1]], "'ids' must be None"),
    ],
)
def test_wrong_cotangents(model, cotangents, complaint):
    with pytest.raises(upcreek.InputError, match=complaint):
        model.grad(FEED, cotangents)


@pytest.mark.parametrize(
    "name", ["elu", "celu", "softplus", "logsigmoid", "softsign", "mish", "log_softmax", "logsumexp", "logcumsumexp"]
)
def test_a_smooth_operator_is_smooth_where_its_lowering_has_a_seam(tmp_path, name):
    folder = write_model(tmp_path, [op(name, {"X": "x"}, {"Out": "y"})], {"x": declare([4], "float64")}, ["y"])
    model, x = upcreek.load(folder, device="reference"), np.zeros(4)
    cotangent = np.random.default_rng(0).normal(size=model.run(x)[0].shape)
    slopes = [((model.run(x + step)[0] - model.run(x - step)[0]) * cotangent).sum() / 2e-6 for step in np.eye(4) * 1e-6]
    np.testing.assert_allclose(model.grad(x, [cotangent])["x"], slopes, atol=1e-5)


@pytest.mark.parametrize("device", ["reference", pytest.param("cpu", marks=pytest.mark.slow)])
@pytest.mark.parametrize("name", ["ppocr_cls", "ppocrv4_rec"])
def test_real_models_agree_with_a_directional_difference(name, device):
    model = upcreek.load(model_folder(name), device=device)
    random = np.random.default_rng(0)
    x = inputs_of(recorded_runs(PPOCR[name])[0])["x"]
    # Noise breaks the ties of blank paper, at which there is no derivative.
    x = (x + random.normal(0, 0.05, x.shape)).astype(np.float32)
    cotangent = random.normal(size=model.run(x)[0].shape)
    gradient = model.grad(x, [cotangent])["x"].astype(np.float64)
    # The gradient's signs give a slope far above the rounding of float32, and weigh every pixel alike.
    direction, step = np.sign(gradient), 1e-5
    above, below = ((x + sign * step * direction).astype(np.float32) for sign in (1, -1))
    difference = ((model.run(above)[0].astype(np.float64) - model.run(below)[0]) * cotangent).sum()
    assert abs(difference) > 0
    assert (gradient * (above - below)).sum() == pytest.approx(difference, rel=0.01)
