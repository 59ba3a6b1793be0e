import json

import numpy as np
import pytest

from tests.support.exports import in_onnxruntime
from tests.support.programs import declare, op, write_model
from tests.support.scaler import write_scaler
from upcreek.backends.onnx.converters import elementwise


def test_it_writes_a_file_that_runs(command, tmp_path):
    assert command("export", write_scaler(tmp_path / "model"), "m.onnx").out.startswith("Wrote m.onnx")
    assert in_onnxruntime((tmp_path / "m.onnx").read_bytes())(np.float32([1, 2]))[0].tolist() == [3, 5]


def test_verifying_on_made_up_sequences(command, tmp_path):
    pool = op("sequence_pool", {"X": "x"}, {"Out": "y"}, pooltype="MAX")
    model = write_model(tmp_path / "model", [pool], {"x": declare([-1, 2], levels=2)}, ["y"])
    assert "agrees with upcreek on made-up inputs" in command("export", model, "m.onnx", "--verify").out


def test_made_up_inputs_have_the_shape_that_is_fixed(command, tmp_path):
    assert "agrees" in command("export", write_scaler(tmp_path / "model"), "m.onnx", "--shape", "x=5", "--verify").out


def test_given_inputs_are_the_example_and_the_sample(command, tmp_path):
    squeeze = op("squeeze2", {"X": "x"}, {"Out": "y"}, axes=[])
    model = write_model(tmp_path / "model", [squeeze], {"x": declare([-1, 3])}, ["y"])
    np.save(tmp_path / "x.npy", np.ones((1, 3)))
    report = json.loads(command("export", model, "m.onnx", "x.npy", "--verify", "--json").out)
    size = (tmp_path / "m.onnx").stat().st_size
    assert report == {"file": "m.onnx", "bytes": size, "limits": ["x.0 - 1 == 0"], "largest_error": 0}
    assert "only for sizes where x.0 - 1 != 0" in command("export", model, "m.onnx").out
    assert "fails in ONNX Runtime" in command("export", model, "m.onnx", "--verify", code=1).error


@pytest.mark.parametrize("dtype, complaint", [("float32", "is off by"), ("int64", "has other integers")])
def test_a_wrong_export_is_not_written(command, tmp_path, monkeypatch, dtype, complaint):
    product = op("elementwise_mul", {"X": "x", "Y": "x"}, {"Out": "y"}, axis=-1)
    model = write_model(tmp_path / "model", [product], {"x": declare([-1, 9], dtype)}, ["y"])
    (tmp_path / "m.onnx").write_text("old")
    monkeypatch.setitem(elementwise._RENAMED, "multiply", "Add")
    assert f"the output 'y' {complaint}" in command("export", model, "m.onnx", "--verify", code=1).error
    assert (tmp_path / "m.onnx").read_text() == "old"


def test_a_model_that_refuses_made_up_inputs_asks_for_real_ones(command, tmp_path):
    reshape = op("reshape2", {"X": "x"}, {"Out": "y"}, shape=[7])
    model = write_model(tmp_path / "model", [reshape], {"x": declare([-1])}, ["y"])
    assert "give --verify some inputs" in command("export", model, "m.onnx", "--verify", code=2).error
    assert not (tmp_path / "m.onnx").exists()


def test_the_destination_is_checked_before_the_model_is_read(command):
    assert "must end in .onnx" in command("export", "no-such-model", "m.txt", code=2).error
