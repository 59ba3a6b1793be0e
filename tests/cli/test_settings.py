"""`upcreek run` and `upcreek inspect` on models that come with an inference.yml or an infer_cfg.yml."""

import json

import cv2
import numpy as np
import pytest
from PIL import Image

from tests.support.onnx_models import write_onnx

CLASSIFIER = """\
Global:
  model_name: colours
PreProcess:
  transform_ops:
  - ResizeImage:
      resize_short: 8
  - CropImage:
      size: 4
  - NormalizeImage:
      mean: [0.5, 0.0, 0.0]
      std: [0.5, 1.0, 2.0]
      scale: 1./255.
      order: ''
  - ToCHWImage: null
PostProcess:
  Topk:
    topk: 2
    label_list: [no, 绿, 3]
"""
DETECTOR = """\
arch: YOLO
draw_threshold: 0.5
Preprocess:
- {type: Resize, interp: 2, keep_ratio: %s, target_size: [20, 30]}
- {type: NormalizeImage, is_scale: false, norm_type: none}
- {type: PadStride, stride: 8}
- {type: Permute}
label_list: [cat, dog]
"""


@pytest.fixture
def classifier(tmp_path):
    picture = Image.new("RGB", (60, 40), "black")
    picture.paste((255, 204, 255), (15, 5, 45, 35))
    picture.save(tmp_path / "p.png")
    graph = "(float[n, 3, h, w] x) => (y) { mean = GlobalAveragePool(x)  y = Flatten(mean) }"
    settings = write_onnx(tmp_path / "m/inference.onnx", graph).with_suffix(".yml")
    settings.write_text(CLASSIFIER, "utf-8")
    return settings


def write_detector(tmp_path, keep_ratio):
    """It gives fixed boxes in the resized picture, brought back by `scale_factor`, and its own input."""
    graph = """(float[1, 2] im_shape, float[1, 3, h, w] image, float[1, 2] scale_factor) => (rows, seen, shape) {
        factors = Gather<axis = 1>(scale_factor, order)
        corners = Div(boxes, factors)
        rows = Concat<axis = 1>(kinds, corners)
        seen = Identity(image)
        shape = Identity(im_shape)
    }"""
    kinds, boxes = np.float32([[0, 0.6], [1, 0.9], [0, 0.2], [-1, 1]]), np.float32([[3, 4, 15, 10]] * 4)
    file = write_onnx(tmp_path / "d/model.onnx", graph, kinds=kinds, boxes=boxes, order=np.int64([1, 0, 1, 0]))
    file.with_name("infer_cfg.yml").write_text(DETECTOR % keep_ratio)
    pixels = np.random.default_rng(0).integers(256, size=(100, 90, 3), dtype="uint8")
    Image.fromarray(pixels).save(tmp_path / "p.png")
    return pixels


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")])
def test_a_classifiers_top_labels(command, classifier, encoding, newline):
    classifier.write_text(CLASSIFIER, encoding, newline=newline)
    assert command("run", "m", "p.png").out.splitlines()[-3:] == ["labels:", "  1.000  no", "  0.800  绿"]


def test_options_replace_the_preparation(command, classifier):
    report = json.loads(command("run", "m", "p.png", "--mean", "0", "--json").out)
    assert report["labels"][0] == {"class": 0, "label": "no", "score": pytest.approx(900 / 2400)}


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (CLASSIFIER.replace("CropImage", "Swirl"), "steps that upcreek does not: Swirl"),
        (CLASSIFIER.replace("size: 4", "side: 4"), "lacks the setting 'size'"),
        (CLASSIFIER.replace("1./255.", "__import__('os')"), "wrong form"),
        (CLASSIFIER.replace("resize_short: 8", "resize_short: 99999999"), "not between 1 and"),
        ("a: [", "not valid YAML"),
        ("[" * 100_000, "not valid YAML"),
    ],
    ids=range(6),
)
def test_settings_that_cannot_be_used_give_a_warning_and_no_labels(command, classifier, content, cause):
    classifier.write_text(content, "utf-8")
    result = command("run", "m", "p.png", "--json")
    assert cause in result.error and "labels" not in json.loads(result.out)
    assert cause.rpartition(": ")[2] in command("inspect", "m").out


def test_labels_that_do_not_fit(command, classifier):
    classifier.write_text(CLASSIFIER.replace("no, ", ""), "utf-8")
    result = command("run", "m", "p.png")
    assert "2 labels, and the model 3 classes" in result.error and result.out.endswith("0.800  1\n")


@pytest.mark.parametrize(("keep_ratio", "size"), [("false", (20, 30)), ("true", (22, 20))])
def test_a_detector_gets_what_opencv_would_prepare(command, tmp_path, keep_ratio, size):
    pixels = write_detector(tmp_path, keep_ratio)
    command("run", "d", "p.png", "-o", "out.npz")
    outputs, resized = np.load(tmp_path / "out.npz"), cv2.resize(pixels, size[::-1], interpolation=cv2.INTER_CUBIC)
    padded = np.pad(resized, [(0, -size[0] % 8), (0, -size[1] % 8), (0, 0)])
    assert np.abs(outputs["seen"][0].transpose(1, 2, 0) - padded).max() <= 1
    assert outputs["shape"].tolist() == [list(size)]


def test_a_detectors_boxes_are_listed_and_drawn(command, tmp_path):
    pixels = write_detector(tmp_path, "false")
    assert command("run", "d", "p.png", "--draw", "found.png").out.splitlines()[-3:] == [
        "boxes:",
        "  0.900  dog  at (9, 20) to (45, 50)",
        "  0.600  cat  at (9, 20) to (45, 50)",
    ]
    changed = (np.asarray(Image.open(tmp_path / "found.png")) != pixels).any(2)
    assert changed[50, 10:45].all() and not changed[55:].any()
    assert len(json.loads(command("run", "d", "p.png", "--threshold", "0.1", "--json").out)["boxes"]) == 3
    assert "is an input" in command("run", "d", "image=p.png", "--draw", "p.png", code=2).error


def test_inspect_shows_the_settings(command, classifier):
    settings = json.loads(command("inspect", "m", "--json").out)["settings"]
    assert (settings["name"], settings["task"], settings["labels"]) == ("colours", "classifier", ["no", "绿", "3"])
    assert "crop the middle 4 x 4" in command("inspect", "m").out
