"""A damaged model gives a typed error or a normal run. `python -m tools.fuzz` tries any number of them."""

from collections import Counter

import pytest

from tests.support.mutants import try_mutant

BATCH = 100


@pytest.mark.parametrize("batch", [*range(4), *(pytest.param(n, marks=pytest.mark.slow) for n in range(4, 30))])
def test_mutants(tmp_path, batch):
    outcomes = Counter()
    for seed in range(batch * BATCH, (batch + 1) * BATCH):
        print(f"seed {seed}")
        outcomes[try_mutant(seed, tmp_path / "model")] += 1
    # Otherwise the mutants would be too mild or too wild to show much.
    assert min(outcomes["ran"], outcomes["ModelError"]) > BATCH // 10
