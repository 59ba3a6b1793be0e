import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import pytest

from tests.support.programs import declare, op, write_model
from upcreek.formats.paddle.program import Block
from upcreek.runtime import cache

ROOT = Path(__file__).parents[2]


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv(cache.SETTING, str(tmp_path / "cache"))


@pytest.fixture
def digits():
    return ROOT / "examples/digits/model"


@pytest.fixture
def counter(tmp_path):
    """A model that counts from `x` up to `end`, one trip at a time."""
    test = op("less_than", {"X": "x", "Y": "end"}, {"Out": "go"})
    body = Block([op("increment", {"X": "x"}, {"Out": "x"}, step=1.0), test])
    loop = op("while", {"X": ["x", "end"], "Condition": "go"}, {"Out": ["x", "go"]}, sub_block=body)
    return write_model(tmp_path / "counter", [test, loop], dict.fromkeys(["x", "end"], declare([1], "int64")), ["x"])


@pytest.fixture
def product(tmp_path):
    """A model of one matrix product, `x @ y`."""
    operation = op("matmul_v2", {"X": "x", "Y": "y"}, {"Out": "z"}, trans_x=False, trans_y=False)
    return write_model(tmp_path / "product", [operation], dict.fromkeys("xy", declare([-1, -1])), ["z"])


@pytest.fixture
def convolution(tmp_path):
    """One kernel call that takes minutes on an image of some megabytes, since its filter is large."""
    settings = {"strides": [1, 1], "paddings": [0, 0], "dilations": [1, 1], "groups": 1}
    operation = op("conv2d", {"Input": "x", "Filter": "w"}, {"Output": "y"}, **settings)
    weights = {"w": np.random.default_rng(0).random((16, 4, 160, 160), np.float32)}
    return write_model(tmp_path / "convolution", [operation], {"x": declare([1, 4, -1, -1])}, ["y"], weights)


@pytest.fixture
def pictures():
    """Batches for `digits`, large enough to be shared among threads."""
    random = np.random.default_rng(0)
    return [random.random((batch, 1, 28, 28), np.float32) for batch in range(17, 81, 4)]


@pytest.fixture
def python():
    """Starts a script in a process of its own, which is killed if it outlives the test."""
    processes = []

    def start(script, *arguments):
        command = [sys.executable, "-c", textwrap.dedent(script), *map(str, arguments)]
        processes.append(subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE, text=True))
        return processes[-1]

    yield start
    for process in processes:
        with process:
            process.kill()


@pytest.fixture
def succeeds(python):
    """Requires a script to reach its end, and its process to exit cleanly."""

    def check(script, *arguments):
        process = python(textwrap.dedent(script) + "\nprint('done')", *arguments)
        assert process.communicate(timeout=120)[0] == "done\n"
        assert process.returncode == 0

    return check
