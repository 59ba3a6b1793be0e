"""Every command takes an ONNX model."""

import json

import numpy as np
import pytest

from tests.support.onnx_models import write_onnx, write_onnx_scaler


@pytest.fixture(autouse=True)
def files(tmp_path):
    write_onnx_scaler(tmp_path / "m.onnx", 3, metadata={"character": "a\nb"})
    np.save(tmp_path / "x.npy", np.float32([1, 2]))


def test_run(command, tmp_path):
    command("run", "m.onnx", "x.npy", "--output", "y.npz")
    assert np.load(tmp_path / "y.npz")["y"].tolist() == [4, 7]


def test_inspect(command):
    report = json.loads(command("inspect", "m.onnx", "--json").out)
    assert (report["metadata"], report["operators"]) == ({"character": "a\nb"}, {"Add": 1, "Mul": 1})
    assert "opset 18" in command("inspect", "m.onnx").out


def test_inspect_lists_what_is_missing(command, tmp_path):
    write_onnx(tmp_path / "odd.onnx", "(float[n] x) => (float[n] y) { y = com.microsoft.Gelu(x) }")
    assert json.loads(command("inspect", "odd.onnx", "--json").out)["unsupported"] == ["com.microsoft.Gelu"]
    command("run", "odd.onnx", "x.npy", code=4)


@pytest.mark.parametrize(
    "arguments",
    [
        ["explain", "m.onnx", "--dump", "stages"],
        ["export", "m.onnx", "again.onnx", "x.npy", "--verify"],
        ["compile", "m.onnx", "--cache", "cache"],
        ["bench", "m.onnx", "x.npy", "--profile"],
    ],
)
def test_the_other_commands(command, arguments):
    assert json.loads(command(*arguments, "--json").out)
