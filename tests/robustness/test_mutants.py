"""A damaged model gives a typed error or a normal run. `python -m tools.fuzz` tries any number of them."""

from collections import Counter

import pytest

from tests.support.mutants import try_mutant, write_mutant
from tests.support.onnx_mutants import write_onnx_mutant

BATCH = 100


@pytest.mark.parametrize(
    ("write", "batch"),
    [
        *(pytest.param(write_mutant, n, marks=[] if n < 4 else pytest.mark.slow) for n in range(30)),
        *(pytest.param(write_onnx_mutant, n, marks=pytest.mark.slow) for n in range(15)),
    ],
)
def test_mutants(tmp_path, write, batch):
    outcomes = Counter()
    for seed in range(batch * BATCH, (batch + 1) * BATCH):
        print(f"seed {seed}")
        outcomes[try_mutant(seed, tmp_path / "model", write)] += 1
    # Otherwise the mutants would be too mild or too wild to show much.
    assert min(outcomes["ran"], outcomes["ModelError"]) > BATCH // 10
