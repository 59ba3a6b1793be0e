"""Random graphs, and a fixed test for each fault found. `python -m tools.random_graphs` runs any number."""

import numpy as np
import pytest

from tests.support.failures import assert_refused_alike
from tests.support.fences import fenced
from tests.support.kernels import Compiled, floats, sample
from tests.support.self_check import check
from upcreek.ops.regions import branch


@pytest.mark.parametrize("seed", [*range(8), *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(8, 56))])
def test_a_random_graph_has_one_result(seed):
    check(seed)


@pytest.mark.parametrize(
    "use",
    [
        lambda g, chosen, y: g.reshape(chosen, (2, 2)),
        lambda g, chosen, y: g.concat([y, g.unsqueeze(chosen, 0)], 0),
    ],
    ids=["reshape", "concat"],
)
def test_nothing_is_written_into_an_output_before_it_is_known_to_fit(use):
    with fenced():
        compiled = Compiled(lambda g, x, y: use(g, -g.gather(x, g.nonzero(x > 0)), y), floats("n"), floats(1, 4))
        compiled.check(np.float32([1, -2, 3, 4, 5]), sample("float32", 1, 4))
        assert_refused_alike(compiled, np.ones(3000, np.float32), sample("float32", 1, 4))


@pytest.mark.parametrize("rows", [(2, 30000), (30000, 2)])
def test_nothing_is_written_into_a_concat_before_a_branch_has_checked_its_parts(rows):
    def network(g, flag, x, y):
        return branch(g, flag > 0, lambda: {0: g.concat([-x, -y], 1)}, lambda: {0: x})[0]

    compiled = Compiled(network, floats(), floats("n", 3), floats("m", 3))
    compiled.check(np.float32(1), *compiled.samples(n=2, m=2)[1:])
    assert_refused_alike(compiled, np.float32(1), *compiled.samples(n=rows[0], m=rows[1])[1:])
