"""The shim for ONNX Runtime, beside the real one."""

import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import onnxruntime
import pytest

import upcreek
from tests.support.onnx_models import write_onnx, write_onnx_scaler
from tests.support.scaler import write_scaler
from upcreek.compat.onnxruntime.shim import populate

GRAPH = """(float[batch, 2, ?] x, int64[2] n) => (float[batch, 2, ?] y, double[2] z) {
    y = Neg(x)
    z = Cast<to = 11>(n)
}"""
FEED = {"x": np.ones((1, 2, 3), "float32"), "n": np.int64([4, 5])}


@pytest.fixture
def shim():
    populate(namespace := {})
    return SimpleNamespace(**namespace)


@pytest.fixture
def file(tmp_path):
    return write_onnx(tmp_path / "m.onnx", GRAPH, metadata={"character": "甲\n乙"})


def observe(module, model):
    options = module.SessionOptions()
    options.log_severity_level, options.enable_cpu_mem_arena, options.intra_op_num_threads = 4, False, 1
    options.graph_optimization_level = module.GraphOptimizationLevel.ORT_ENABLE_ALL
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    providers = [("CPUExecutionProvider", {"arena_extend_strategy": "kSameAsRequested"})]
    session = module.InferenceSession(model, sess_options=options, providers=providers)
    meta = session.get_modelmeta()
    return (
        [(item.name, item.type, item.shape) for item in (*session.get_inputs(), *session.get_outputs())],
        (meta.custom_metadata_map, meta.graph_name, meta.producer_name, meta.version),
        [
            [x.tolist() for x in session.run(names, FEED, module.RunOptions())]
            for names in (None, [], ["z", "y"], ["z"])
        ],
        (session.get_providers(), module.get_device(), "CPUExecutionProvider" in module.get_available_providers()),
    )


@pytest.mark.parametrize("given_as", [str, lambda file: file, lambda file: file.read_bytes()])
def test_a_session_answers_as_the_real_one(shim, file, given_as):
    assert observe(shim, given_as(file)) == observe(onnxruntime, given_as(file))


def test_a_model_given_as_bytes_stays_off_the_disk(shim, tmp_path, monkeypatch):
    monkeypatch.setenv("UPCREEK_CACHE", str(tmp_path / "cache"))
    secret = np.float32(1234.567)
    session = shim.InferenceSession(write_onnx_scaler(tmp_path / "m.onnx", secret).read_bytes())
    assert session.run(None, {"x": [1]})[0] == secret + 1
    assert not [
        file for file in tmp_path.glob("cache/**/*") if file.is_file() and secret.tobytes() in file.read_bytes()
    ]


def test_another_provider_is_never_replaced_silently(shim, file):
    with pytest.raises(upcreek.UnsupportedError, match="not CUDAExecutionProvider"):
        shim.InferenceSession(file, providers=["CUDAExecutionProvider"])
    with pytest.warns(match="not CUDAExecutionProvider"):
        shim.InferenceSession(file, providers=["CUDAExecutionProvider", "CPUExecutionProvider"])


def test_mistakes_are_named(shim, file, tmp_path):
    with pytest.raises(upcreek.InputError, match="no output 'w'"):
        shim.InferenceSession(file).run(["w"], FEED)
    with pytest.raises(upcreek.ModelError, match="is a Paddle model"):
        shim.InferenceSession(write_scaler(tmp_path / "paddle"))
    with pytest.raises(upcreek.ModelError, match="give its path"):
        shim.InferenceSession(write_onnx_scaler(tmp_path / "e.onnx", external="data").read_bytes())


WHICH = """
from importlib.util import find_spec
print([name for name in ("paddle", "onnxruntime") if (spec := find_spec(name)) and "search_path" in spec.origin])
"""


@pytest.mark.parametrize(
    ("arguments", "shimmed"),
    [
        (["-c", f"import upcreek; upcreek.install_as_paddle(){WHICH}"], ["paddle"]),
        (["-c", f"import upcreek; upcreek.install_as_onnxruntime(){WHICH}"], ["onnxruntime"]),
        (["-m", "upcreek", "exec", "-"], ["paddle"]),
        (["-m", "upcreek", "exec", "--onnxruntime", "-"], ["onnxruntime"]),
        (["-m", "upcreek", "exec", "--onnxruntime", "--paddle", "-"], ["paddle", "onnxruntime"]),
    ],
)
def test_the_switches_are_separate(arguments, shimmed):
    assert subprocess.check_output([sys.executable, *arguments], input=WHICH, text=True).strip() == str(shimmed)


def test_errors_have_onnxruntimes_names():
    script = "import onnxruntime.capi.onnxruntime_pybind11_state as errors; print(errors.NoSuchFile.__name__)"
    command = [sys.executable, "-m", "upcreek", "exec", "--onnxruntime", "-"]
    assert subprocess.check_output(command, input=script, text=True) == "ModelError\n"


def test_a_real_one_that_is_imported_is_not_replaced():
    with pytest.raises(upcreek.UnsupportedError, match="before anything imports onnxruntime"):
        upcreek.install_as_onnxruntime()
