import json
import shutil
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

import upcreek
from tests.support.programs import declare, op, write_model
from upcreek.formats.paddle.program import Block

STRANGE = '"]; evil [label=<b>\\N &lt; 图\n\\'

needs_graphviz = pytest.mark.skipif(not shutil.which("dot"), reason="Graphviz is not installed")

DIGITS = Path(__file__).parents[2] / "examples/digits/model"


def write_chain(name="x"):
    operations = [
        op("relu", {"X": name}, {"Out": "a"}),
        op("softmax", {"X": "a"}, {"Out": "b"}),
        op("sqrt", {"X": "b"}, {"Out": "y"}),
    ]
    return write_model("model", operations, {name: declare([-1, 3])}, ["y"])


def write_loop():
    body = [op("softmax", {"X": "x"}, {"Out": "s"}), op("elementwise_add", {"X": "x", "Y": "s"}, {"Out": "x"}, axis=-1)]
    test = op("less_than", {"X": "x", "Y": "end"}, {"Out": "go"})
    loop = op("while", {"X": ["x", "end"], "Condition": "go"}, {"Out": ["x", "go"]}, sub_block=Block([*body, test]))
    return write_model("model", [test, loop], {"x": declare([1]), "end": declare([1])}, ["x"])


def test_a_plan_for_an_absent_device(command, absent_device):
    write_chain()
    with pytest.raises(upcreek.DeviceError, match="pip install"):
        upcreek.load("model", device="absent")
    text = command("explain", "model", "--device", "absent:1").out
    assert "softmax (b); declined by absent: it has no softmax" in text
    assert "partition 3 on absent" in text and "Nodes: 2 on absent, 1 on " in text
    first, second, third = json.loads(command("explain", "model", "--device", "absent", "--json").out)["segments"]
    assert (first["device"], third["device"], first["fallbacks"]) == ("absent", "absent", [])
    (fallback,) = second["fallbacks"]
    assert (fallback["origin"], fallback["reasons"][0]) == ("softmax (b)", "absent: it has no softmax")


def test_it_agrees_with_a_loaded_model(command):
    write_chain()
    assert command("explain", "model").out.startswith(upcreek.load("model").explain())


def test_the_regions_of_a_loop(command):
    write_loop()
    report = json.loads(command("explain", "model", "--device", "reference", "--json", "--draw", "plan.dot").out)
    (loop,) = (partition for partition in report["segments"] if partition["device"] is None)
    assert any("softmax" in partition["operators"] for region in loop["regions"] for partition in region)
    assert report["nodes"]["reference"] >= 4


def test_sample_inputs_settle_what_the_file_does_not(command):
    operation = op("sequence_pool", {"X": "x"}, {"Out": "y"}, pooltype="SUM")
    write_model("model", [operation], {"x": declare([-1, 3])}, ["y"])
    assert "give sample inputs" in command("explain", "model", code=2).error
    np.savez("x.npz", **{"x": np.ones((4, 3)), "x.offsets0": [0, 1, 4]})
    assert "with 1 level of offsets" in command("explain", "model", "x.npz").out


def test_an_unknown_device(command):
    assert "the devices are cpu" in command("explain", write_chain(), "--device", "abacus", code=5).error


def drawn(path):
    """The lines of text in each box of an SVG drawing, and its colour."""
    groups = ElementTree.parse(path).iterfind(".//{*}g[@class='node']")
    return [([text.text for text in group.iterfind("{*}text")], group[1].get("fill")) for group in groups]


@needs_graphviz
def test_a_drawing_is_coloured_by_device_and_names_stay_text(command, absent_device):
    command("explain", write_chain(STRANGE), "--device", "absent", "--draw", "图.svg")
    boxes = drawn("图.svg")
    colours = {line: colour for lines, colour in boxes for line in lines}
    assert colours["relu (a)"] == colours["sqrt (y)"] == colours["absent"] != colours["absent: it has no softmax"]
    assert STRANGE.replace("\n", "\\n") in colours
    assert len(boxes) == 7  # the input, three nodes, the output and two devices


@needs_graphviz
@pytest.mark.parametrize("device", ["cpu", "reference"])
def test_a_drawing_shows_the_inside_of_a_loop(command, device):
    command("explain", write_loop(), "--device", device, "--draw", "plan.svg")
    assert any("softmax (s)" in lines for lines, _ in drawn("plan.svg"))


def test_without_graphviz(command, monkeypatch, tmp_path):
    write_chain()
    monkeypatch.setenv("PATH", str(tmp_path))
    assert "install Graphviz" in command("explain", "model", "--draw", "plan.png", code=4).error
    assert "must end in" in command("explain", "model", "--draw", "plan.txt", code=2).error
    command("explain", "model", "--draw", "plan.dot")
    assert (tmp_path / "plan.dot").read_text("utf-8").count("->") == 4


def test_a_dump_has_every_stage(command, tmp_path):
    command("explain", DIGITS, "--dump", "stages")
    files = {path.name: path.read_text("utf-8") for path in (tmp_path / "stages").rglob("*.*")}
    assert "conv(" in files["1-lowered.txt"] and "conv(" in files["2-optimized.txt"]
    assert "channels_last=True" in files["3-layout.txt"] and "fused(" in files["4-fusion.txt"]
    kernels = [name.removesuffix(".ll") for name in files if name.endswith(".ll")]
    assert kernels and files["bytecode.txt"].endswith("halt\n")
    for kernel in kernels:
        assert f"define i64 @{kernel}(" in files[f"{kernel}.ll"] and f"{kernel}:" in files[f"{kernel}.s"]
        assert f"call {kernel}(" in files["bytecode.txt"]
    assert "new or empty folder" in command("explain", DIGITS, "--dump", "stages", code=2).error


def test_a_dump_for_cuda_needs_no_gpu(command, tmp_path):
    command("explain", DIGITS, "--device", "cuda", "--dump", "stages")
    sources = [path.read_text("utf-8") for path in tmp_path.glob("stages/partition1-cuda/*.py")]
    assert sources and all("@triton.jit" in source for source in sources)
