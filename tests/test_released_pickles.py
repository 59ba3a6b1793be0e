"""What users pickled with a release must open in every later one. The files are never made again."""

import pickle
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import upcreek
from tests.support.cases import check_outputs, recorded_runs
from tests.support.scaler import factor_of
from upcreek import inference


def restored(name):
    """Each file lies in a folder named after the commit that made it."""
    (file,) = Path(__file__).with_name("pickles").glob(f"*/{name}.pickle")
    return pickle.loads(file.read_bytes())


@pytest.mark.parametrize(
    ("name", "factor", "device"),
    [
        ("model", 3, "cpu"),
        ("model-separate-weights", 5, "reference"),
        ("model-onnx", 3, "cpu"),
        ("model-onnx-external-data", 5, "reference"),
    ],
)
def test_a_model_keeps_its_weights_and_device(name, factor, device):
    model = restored(name)
    assert factor_of(model) == factor
    assert repr(model).endswith(f" on {device}>")


def test_a_model_keeps_its_options():
    options = restored("model").__getstate__()["options"]
    assert options == {"device": "cpu:0", "threads": 3, "precision": "fp32", "fallback": False}


@pytest.mark.parametrize(
    ("name", "case"),
    [("pir", "basics/v3-convolution-through-the-api"), ("lite", "conformance-core/lite-sequence-conv-then-pool")],
)
def test_a_model_of_another_format_matches_paddle(name, case):
    check_outputs(restored(f"model-{name}"), case, recorded_runs(case)[0], name)


def test_an_onnx_model_keeps_its_metadata_and_rarer_options():
    model = restored("model-onnx")
    options = model.__getstate__()["options"]
    assert (model.metadata, options["keep_fp32"], options["seed"]) == ({"character": "a\nb"}, ("Mul",), 7)


def test_a_derived_model_keeps_the_operators_around_it():
    """A ReLU, whose three channels become x, 2x + 1 and 9 - x before it. The best along the width is picked after."""
    best, greatest, classes = restored("model-derived").run(np.broadcast_to(np.uint8([1, 4, 2]), (1, 3, 1, 3)))
    assert (best.ravel().tolist(), greatest.ravel().tolist(), classes) == ([1, 1, 0], [4, 9, 8], 3)


def test_a_reader_gives_the_page_that_it_gave():
    """Its detector takes whatever is not white for text, and its recogniser reads a colour as its initial."""
    picture = Image.new("RGB", (240, 160), "white")
    for place, colour in enumerate(["red", "lime", "blue"]):
        picture.paste(colour, (60 + 40 * place, 70, 100 + 40 * place, 90))
    pages = [restored("reader").read(picture), restored("page")]
    assert [(page.text, page.width, page.height, page.number) for page in pages] == [("rgb", 240, 160, 1)] * 2
    (line,), (stored,) = (page.lines for page in pages)
    assert (line.box, line.score, line._words) == (stored.box, pytest.approx(stored.score, 1e-5), stored._words)


def test_ragged():
    ragged = restored("ragged")
    assert isinstance(ragged, upcreek.Ragged)
    assert (ragged.data.ravel().tolist(), ragged.lengths) == ([0, 1, 2, 3, 4, 5], [[2, 1], [1, 2, 3]])


def test_tensor_info():
    assert restored("tensor-info") == upcreek.TensorInfo("x", np.dtype("float32"), (None,), 0)


def test_errors():
    kinds = ["UpcreekError", "ModelError", "UnsupportedError", "InputError", "DeviceError"]
    assert [(type(error), str(error)) for error in restored("errors")] == [
        (getattr(upcreek, kind), "the cause") for kind in kinds
    ]


def test_a_config_makes_a_predictor():
    config = restored("config")
    assert (config.mkldnn_enabled(), config.ir_optim(), config.cpu_math_library_num_threads()) == (True, False, 1)
    (y,) = inference.create_predictor(config).run([np.float32([2])])
    assert y.numpy().tolist() == [7]


def test_a_config_keeps_its_accelerator():
    config = restored("config-tensorrt")
    assert (config.prog_file(), config.gpu_device_id()) == ("det/inference.pdmodel", 1)
    assert config._settings.choices() == ("tensorrt:1", None, config.Half, {"x": ((1, 3), (4, 3), (8, 3))})
