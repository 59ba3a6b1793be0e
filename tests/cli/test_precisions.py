import json

import pytest

from tests.support.graphs import normal
from tests.support.programs import declare, op, write_model
from upcreek.backends.cpu.dispatch import EMULATE, dot_products_of
from upcreek.backends.cpu.native.targets import host_targets


@pytest.fixture
def layer(tmp_path):
    product = op("matmul_v2", {"X": "x", "Y": "w"}, {"Out": "y"})
    return write_model(tmp_path / "layer", [product], {"x": declare([4, 256])}, ["y"], {"w": normal(256, 256)})


def test_compare_shows_each_precision_beside_fp32(command, layer, monkeypatch):
    monkeypatch.setenv(EMULATE, "1")
    exact, *others = json.loads(command("bench", layer, "--compare", "--runs", 1, "--json").out)["precisions"]
    assert (exact["speedup"], exact["outputs"]) == (1, [{"name": "y", "largest_difference": 0, "relative_error": 0}])
    assert [(row["precision"], row["layers"]) for row in others] == [("bf16", 1), ("fp16", 1), ("int8", 1)]
    assert all(0 < row["outputs"][0]["relative_error"] < 0.02 for row in others)
    table = command("bench", layer, "--compare", "--runs", 1).out.splitlines()
    assert [line.split()[0] for line in table] == ["precision", "fp32", "bf16", "fp16", "int8"]


def test_compare_takes_no_precision(command, layer):
    assert "neither --precision" in command("bench", layer, "--compare", "--precision", "int8", code=2).error


def test_explain_gives_each_layer_its_precision(command, layer, monkeypatch):
    monkeypatch.setenv(EMULATE, "1")
    (partition,) = json.loads(command("explain", layer, "--precision", "bf16", "--json").out)["segments"]
    assert [(choice["origin"], choice["precision"]) for choice in partition["precisions"]] == [
        ("matmul_v2 (y)", "bf16")
    ]


def test_compile_covers_every_processor_of_an_instruction_set(command, layer):
    target = host_targets()[0]
    printed = command("compile", layer, "--cache", "filled", "--precision", "int8", "--isa", target.name, "--json").out
    wanted = {target.name, *(f"{target.name} with {dot}" for dot in dot_products_of(target, "int8"))}
    assert {report["isa"] for report in json.loads(printed)["compiled"]} == wanted
