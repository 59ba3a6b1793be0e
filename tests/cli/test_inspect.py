import json

import numpy as np

from tests.support.programs import declare, op, write_model

STRANGE = "[/red]:smile:\x1b[2J"


def test_a_model_with_unsupported_operators(command):
    operations = [op("relu", {"X": "x"}, {"Out": "y"}), op("mystery", {"X": ["y", "w"]}, {"Out": "z"})]
    write_model("model", operations, {"x": declare([-1, 3], levels=1)}, ["z"], {"w": np.ones(5, np.float32)})
    report = json.loads(command("inspect", "model", "--json").out)
    assert (report["format"], report["writer"]) == ("ProgramDesc", "2.6.2")
    assert report["inputs"] == [{"name": "x", "dtype": "float32", "shape": [None, 3], "levels": 1}]
    assert [output["name"] for output in report["outputs"]] == ["z"]
    assert report["weights"] == {"tensors": 1, "bytes": 20}
    assert (report["operators"], report["unsupported"]) == ({"relu": 1, "mystery": 1}, ["mystery"])
    text = command("inspect", "model").out
    assert "Paddle 2.6.2" in text and "float32[?, 3]" in text
    assert text.partition("Unsupported")[2].endswith("\nmystery\n")


def test_names_stay_text(command):
    write_model("model", [op(STRANGE, {"X": STRANGE}, {"Out": "y"})], {STRANGE: declare([1])}, ["y"])
    printed = command("inspect", "model").out, command("run", "model", code=4).error
    assert [text.count("[/red]:smile:\\x1b[2J") for text in printed] == [3, 1]
