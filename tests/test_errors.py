"""The mistakes that a user meets first. Each raises its own error, which names the cause."""

import numpy as np
import pytest

import upcreek
from tests.support.graphs import normal
from tests.support.programs import declare, op, write_model
from upcreek.runtime.executor import Executor


@pytest.fixture
def folder(tmp_path):
    convolution = op("conv2d", {"Input": "image", "Filter": "filter"}, {"Output": "y"}, strides=[1, 1], paddings=[0, 0])
    return write_model(
        tmp_path, [convolution], {"image": declare([-1, 3, -1, -1])}, ["y"], {"filter": normal(4, 3, 3, 3)}
    )


def test_a_missing_path(tmp_path):
    with pytest.raises(upcreek.ModelError, match="nowhere"):
        upcreek.load(tmp_path / "nowhere")


def test_missing_weights(folder):
    (folder / "inference.pdiparams").unlink()
    with pytest.raises(upcreek.ModelError, match="pdiparams"):
        upcreek.load(folder)


@pytest.mark.parametrize("name", ["inference.pdmodel", "inference.pdiparams"])
@pytest.mark.parametrize("share", [0, 0.5, 0.99])
def test_a_truncated_file(folder, name, share):
    content = (folder / name).read_bytes()
    (folder / name).write_bytes(content[: int(share * len(content))])
    with pytest.raises(upcreek.ModelError, match=name):
        upcreek.load(folder)


def test_unknown_operators_are_all_listed(tmp_path):
    steps = [("warp_drive", "x", "a"), ("relu", "a", "b"), ("flux_gate", "b", "y")]
    operations = [op(name, {"X": source}, {"Out": result}) for name, source, result in steps]
    with pytest.raises(upcreek.UnsupportedError) as caught:
        upcreek.load(write_model(tmp_path, operations, {"x": declare([2])}, ["y"]))
    assert [name in str(caught.value) for name, _, _ in steps] == [True, False, True]


@pytest.mark.parametrize("device", ["cpu", "reference"])
@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ({"imgae": normal(1, 3, 5, 5)}, "imgae.*image|image.*imgae"),
        ({}, "image"),
        ({"image": normal(3, 5, 5)}, r"must have 4 .*axes.*\[3, 5, 5\].*image"),
        ({"image": normal(1, 5, 4, 4)}, r"takes 3 channels.*has 5.*image"),
        ({"image": normal(1, 5, 5, 3)}, r"image.*channels are last"),
        ({"image": normal(1, 3, 2, 5)}, r"conv2d.*\[1, 3, 2, 5\]"),
    ],
    ids=["name", "none", "rank", "channels", "channels last", "too small"],
)
def test_a_wrong_input_reaches_no_back_end_and_leaves_the_model_usable(folder, monkeypatch, device, inputs, message):
    model = upcreek.load(folder, device=device)
    with monkeypatch.context() as patch:
        patch.setattr(Executor, "__call__", lambda *_: pytest.fail("the input reached a back end"))
        with pytest.raises(upcreek.InputError, match=message):
            model.run(inputs)
    (y,) = model.run({"image": np.ones((1, 3, 3, 3), "float32")})
    np.testing.assert_allclose(y.ravel(), normal(4, 3, 3, 3).sum((1, 2, 3)), rtol=1e-4)


def test_an_unknown_device(folder):
    with pytest.raises(upcreek.DeviceError, match=r"abacus.*cpu"):
        upcreek.load(folder, device="abacus")
