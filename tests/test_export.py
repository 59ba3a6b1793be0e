"""`Model.export` to ONNX, and every recorded case through it."""

import io
import re
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import onnx
import pytest

import upcreek
from tests.support.cases import (
    case_folder,
    check_outputs,
    inputs_of,
    list_cases,
    one_in,
    recorded_runs,
    slow_but_one_in,
)
from tests.support.exports import ExportedModel, every_runtime, in_onnxruntime, in_openvino, in_upcreek
from tests.support.models import PPOCR, model_folder
from tests.support.programs import declare, op, write_model
from tests.support.scaler import write_scaler
from tests.support.scales import SIGMOIDS

CASES = list_cases()
NOT_EXPORTED = "depends on the branch|serve as axes|computed by NumPy|NMS of polygons|complex numbers|in float64"
# Their later feeds have sizes that call for another graph, so the export must stop.
LIMITED = "unique-(rows|columns)|im2sequence-true-sizes"
# OpenVINO computes in int32 and float32, and does not always carry NaN through. In the last case it
# overwrites the result of an If before it is read. ONNX Runtime gets all of these files right.
BEYOND_OPENVINO = "(concat|cumsum|flatten).*int64|fill-from-tensors|creation|resize-rounding|medians|v1-fluid-if-else$"
# It takes what follows a random draw of a fixed size for a constant, and these cases have such draws.
BEYOND_OPENVINO += "|draws/v.-(certain-categories|draws-within-bounds|fluid-draws)"
# Its optimiser also merges scales and forms FMAs, whatever that does to rounding, and its remainder by infinity is NaN.
BEYOND_OPENVINO += "|numerics/v.-(equal-products|scales|special-floor-divide)"


def load(folder, *operations, inputs, outputs=("y",), **options):
    return upcreek.load(write_model(folder / "model", list(operations), inputs, outputs, **options), device="reference")


def signature(items):
    return {item.name: [size.dim_param or size.dim_value for size in item.type.tensor_type.shape.dim] for item in items}


def replay(case, model, folder, **options):
    runs = recorded_runs(case)
    exported = ExportedModel(model, folder, inputs_of(runs[0]), **options)
    coarse = (*SIGMOIDS, "erf") if options.get("runtime") is in_openvino else SIGMOIDS
    for number, run in enumerate(runs):
        check_outputs(exported, case, run, f"{case}, feed {number}", coarse=coarse)


def replay_or_refuse(case, folder, **options):
    model = upcreek.load(case_folder(case), device="reference")
    if re.search(LIMITED, case):
        with pytest.warns(match="only for sizes"), pytest.raises(Exception, match=r"ONNXRuntimeError|only for sizes"):
            replay(case, model, folder, **options)
        return
    try:
        replay(case, model, folder, **options)
    except upcreek.UnsupportedError as error:
        assert re.search(NOT_EXPORTED, str(error))
        assert not list(folder.iterdir())


@pytest.mark.filterwarnings("ignore:the export is only for sizes")
@pytest.mark.parametrize("case", slow_but_one_in(8, CASES))
def test_cases_in_onnxruntime(case, tmp_path):
    replay_or_refuse(case, tmp_path)


@pytest.mark.filterwarnings("ignore:the export is only for sizes")
@pytest.mark.parametrize("case", slow_but_one_in(8, CASES))
def test_cases_reloaded(case, tmp_path):
    replay_or_refuse(case, tmp_path, runtime=partial(in_upcreek, device="cpu" if one_in(5, case) else "reference"))


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:the export is only for sizes")
@pytest.mark.parametrize("case", [case for case in CASES if not re.search(BEYOND_OPENVINO, case)])
def test_cases_in_openvino(case, tmp_path):
    replay_or_refuse(case, tmp_path, runtime=in_openvino)


@pytest.mark.slow
@every_runtime
@pytest.mark.parametrize("name", PPOCR)
def test_published_models(name, runtime, tmp_path):
    replay(PPOCR[name], upcreek.load(model_folder(name), device="reference"), tmp_path, runtime=runtime)


def test_free_sizes_stay_free_whatever_has_run(tmp_path):
    model = load(tmp_path, op("relu", {"X": "x"}, {"Out": "y"}), inputs={"x": declare([-1, 3])})
    model.run(np.zeros((2, 5), np.float32))
    graph = ExportedModel(model, tmp_path).graph
    assert (signature(graph.input), signature(graph.output)) == ({"x": ["x.0", 3]}, {"y": ["y.0", 3]})
    assert signature(ExportedModel(model, tmp_path, np.zeros((2, 5))).graph.input) == {"x": ["x.0", "x.1"]}


def test_an_example_adds_the_offsets_that_the_file_leaves_out(tmp_path):
    pool = op("sequence_pool", {"X": "x"}, {"Out": "y"}, pooltype="SUM")
    model = load(tmp_path, pool, inputs={"x": declare([-1, 1])})
    with pytest.raises(upcreek.UnsupportedError, match="give example inputs"):
        model.export(tmp_path / "model.onnx")
    exported = ExportedModel(model, tmp_path, upcreek.Ragged(np.ones((3, 1)), [[0, 2], [0, 1, 3]]))
    assert list(signature(exported.graph.input)) == ["x", "x.offsets0", "x.offsets1"]
    assert list(signature(exported.graph.output)) == ["y", "y.offsets0"]
    (sums,) = exported.run({"x": upcreek.Ragged(np.ones((5, 1), np.float32), [[0, 1, 3], [0, 2, 2, 5]])})
    assert (sums.data.tolist(), list(sums.offsets[0])) == ([[2], [0], [3]], [0, 1, 3])


def test_outputs_that_repeat_a_name_get_their_own(tmp_path):
    model = load(tmp_path, op("relu", {"X": "x"}, {"Out": "y"}), inputs={"x": declare([2])}, outputs=["y", "x", "y"])
    results = (exported := ExportedModel(model, tmp_path)).run({"x": np.float32([-1, 2])})
    assert dict(zip(signature(exported.graph.output), map(list, results))) == {"y": [0, 2], "x_": [-1, 2], "y_": [0, 2]}


@every_runtime
def test_a_rank_that_depends_on_a_size_warns_and_stops_other_runs(runtime, tmp_path):
    model = load(tmp_path, op("squeeze2", {"X": "x"}, {"Out": "y"}, axes=[]), inputs={"x": declare([-1, 3])})
    with pytest.warns(UserWarning, match=r"only for sizes where x\.0") as caught:
        exported = ExportedModel(model, tmp_path, np.zeros((2, 3)), runtime)
    assert Path(caught[0].filename).name == "exports.py"
    assert exported.run({"x": np.zeros((5, 3), np.float32)})[0].shape == (5, 3)
    with pytest.raises(Exception, match="only for sizes"):
        exported.run({"x": np.zeros((1, 3), np.float32)})


@pytest.mark.filterwarnings("error")
def test_choices_that_only_simplify_do_not_limit_the_sizes(tmp_path):
    model = load(
        tmp_path,
        op("bilinear_interp_v2", {"X": "x"}, {"Out": "a"}, scale=[1.1, 1.1], align_corners=False, align_mode=0),
        op("pool2d", {"X": "x"}, {"Out": "b"}, pooling_type="avg", ksize=[3, 3], strides=[3, 3]),
        op("conv2d", {"Input": "x", "Filter": "w"}, {"Output": "c"}, strides=[3, 3]),
        op("elementwise_add", {"X": "x", "Y": "z"}, {"Out": "d"}, axis=-1),
        inputs={"x": declare([-1, 1, -1, -1]), "z": declare([-1, 1, 1, 1])},
        outputs="abcd",
        weights={"w": np.ones((1, 1, 3, 3), np.float32)},
    )
    exported, random = ExportedModel(model, tmp_path), np.random.default_rng(0)
    for batch, size in [(1, 2), (3, 9), (1, 10), (3, 170)]:
        inputs = {"x": random.random((batch, 1, size, size), np.float32), "z": random.random((3, 1, 1, 1), np.float32)}
        for actual, expected in zip(exported.run(inputs), model.run(inputs), strict=True):
            np.testing.assert_allclose(actual, expected, atol=1e-4, strict=True)


def test_an_axis_among_the_inputs_is_refused_and_the_old_file_stays(tmp_path):
    join = op("concat", {"X": ["x", "x"], "AxisTensor": "axis"}, {"Out": "y"})
    model = load(tmp_path, join, inputs={"x": declare([2, 2]), "axis": declare([1], "int32")})
    (path := tmp_path / "old.onnx").write_text("old")
    with pytest.raises(upcreek.UnsupportedError, match=r"\['axis'\] serve as axes"):
        model.export(path, example={"x": np.zeros((2, 2)), "axis": [1]})
    assert (path.read_text(), {item.name for item in tmp_path.iterdir()}) == ("old", {"model", "old.onnx"})


def test_every_operator_that_onnx_lacks_is_named_at_once(tmp_path):
    operations = op("inverse", {"Input": "x"}, {"Output": "a"}), op("determinant", {"Input": "a"}, {"Out": "y"})
    with pytest.raises(upcreek.UnsupportedError, match=r"inverse \(a\).*determinant \(y\)"):
        load(tmp_path, *operations, inputs={"x": declare([2, 2])}).export(tmp_path / "model.onnx")


def test_a_full_disk_leaves_the_old_file(tmp_path, monkeypatch):
    class OnFullDisk(io.FileIO):
        def write(self, content):
            super().write(content[:4])
            raise OSError("No space left on device")

    def open_on_full_disk(path, mode="r", *rest, real=Path.open, **options):
        return real(path, mode, *rest, **options) if "r" in mode else OnFullDisk(path, mode)

    model = upcreek.load(write_scaler(tmp_path / "model"), device="reference")
    (path := tmp_path / "old.onnx").write_text("old")
    monkeypatch.setattr(Path, "open", open_on_full_disk)
    with pytest.raises(OSError, match="No space"):
        model.export(path)
    assert (path.read_text(), {item.name for item in tmp_path.iterdir()}) == ("old", {"model", "old.onnx"})


def test_destinations(tmp_path):
    model = upcreek.load(write_scaler(tmp_path / "model"), device="reference")
    (tmp_path / "folder.onnx").mkdir()
    for name, complaint in [("m.pt", "end in .onnx"), ("no/m.onnx", "no such folder"), ("folder.onnx", "is a folder")]:
        with pytest.raises(upcreek.InputError, match=complaint):
            model.export(tmp_path / name)
    model.export(str(path := tmp_path / "模型 1.ONNX"))
    onnx.checker.check_model(onnx.load_from_string(path.read_bytes()), full_check=True)
    (plain := tmp_path / "plain").touch()
    assert path.stat().st_mode == plain.stat().st_mode


def test_without_the_onnx_package(tmp_path):
    script = """
import sys
sys.modules["onnx"] = None
import upcreek, upcreek.backends.onnx
try:
    upcreek.load(sys.argv[1], device="reference").export("model.onnx")
except upcreek.UnsupportedError as error:
    print(error)
"""
    command = [sys.executable, "-c", script, write_scaler(tmp_path)]
    assert "pip install 'upcreek[onnx]'" in subprocess.check_output(command, cwd=tmp_path, text=True)


def test_fp16_halves_the_weights_and_keeps_the_interface(tmp_path):
    random = np.random.default_rng(0)
    weights = {"w": random.normal(size=(64, 32, 3, 3)).astype("float32") / 17}
    layer = op("conv2d", {"Input": "x", "Filter": "w"}, {"Output": "c"}, strides=[1, 1], paddings=[1, 1])
    layers = [layer, op("relu", {"X": "c"}, {"Out": "r"}), op("softmax", {"X": "r"}, {"Out": "y"}, axis=1)]
    model = load(tmp_path, *layers, inputs={"x": declare([-1, 32, 5, 5])}, weights=weights)
    model.export(path := tmp_path / "half.onnx", precision="fp16")
    onnx.checker.check_model(path, full_check=True)
    assert path.stat().st_size < 0.55 * weights["w"].nbytes
    x = random.normal(size=(2, 32, 5, 5)).astype("float32")
    (y,) = in_onnxruntime(path.read_bytes())(x)
    assert y.dtype == np.float32
    np.testing.assert_allclose(y, model.run(x)[0], rtol=0.01)
    with pytest.raises(upcreek.UnsupportedError, match="exported in fp32 or fp16 only"):
        model.export(path, precision="int8")
