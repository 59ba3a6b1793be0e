"""The command line with `litert` and `mlu`."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.cases import case_folder
from tests.support.tflite import builtins

NETWORK = "conformance-core/v3-flatten-range-conv-then-fc"
WITHOUT_LIBRARIES = """
import sys
sys.modules.update(dict.fromkeys(["magicmind", "onnx", "ai_edge_litert", "flatbuffers"]))
from upcreek.cli import main
main(sys.argv[1:])
"""


@pytest.mark.parametrize("device", ["mlu", "litert"])
def test_explain_needs_no_library_of_the_device(device):
    arguments = ["explain", case_folder(NETWORK), "--device", device, "--json"]
    output = subprocess.check_output([sys.executable, "-c", WITHOUT_LIBRARIES, *arguments])
    assert [partition["device"] for partition in json.loads(output)["segments"]] == [device]


def test_export_for_litert_and_verify(command):
    assert "LiteRT agrees with upcreek" in command("export", case_folder(NETWORK), "m.tflite", "--verify").out
    assert "CONV_2D" in builtins(Path("m.tflite").read_bytes())


def test_verify_makes_up_inputs_of_the_given_shape(command):
    digits = Path(__file__).parents[2] / "examples/digits/model"
    assert "agrees" in command("export", digits, "m.tflite", "--shape", "image=3x1x28x28", "--verify").out
