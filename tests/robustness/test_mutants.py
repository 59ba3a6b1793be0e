"""A damaged model gives a typed error or a normal run. `python -m tools.fuzz` tries any number of them."""

from collections import Counter

import pytest

from tests.support.mutants import try_mutant, write_mutant
from tests.support.onnx_mutants import write_onnx_mutant

BATCHES = {write_mutant: 100, write_onnx_mutant: 300}
"""Fewer of the ONNX ones run, so it takes more seeds to know their share."""


@pytest.mark.parametrize(
    ("write", "batch"),
    [
        *(pytest.param(write_mutant, n, marks=[] if n < 4 else pytest.mark.slow) for n in range(30)),
        *(pytest.param(write_onnx_mutant, n, marks=pytest.mark.slow) for n in range(5)),
    ],
)
def test_mutants(tmp_path, write, batch):
    outcomes, size = Counter(), BATCHES[write]
    for seed in range(batch * size, (batch + 1) * size):
        print(f"seed {seed}")
        outcomes[try_mutant(seed, tmp_path / "model", write)] += 1
    # Otherwise the mutants would be too mild or too wild to show much.
    assert min(outcomes["ran"], outcomes["ModelError"]) > size // 10
