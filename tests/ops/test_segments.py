import itertools

import numpy as np
import pytest

from tests.support.gradients import assert_agrees_with_differences, gradients_of_sum, trace
from tests.support.graphs import Runner
from upcreek import InputError
from upcreek.ops import Recurrent, SegmentReduce, Viterbi

# Each operator, with the shapes of its inputs other than the offsets, for 6 rows in 3 sequences.
SAMPLES = {
    "sum": (SegmentReduce("sum"), [(6, 2, 2)]),
    "max": (SegmentReduce("max"), [(6, 3)]),
    "viterbi": (Viterbi(), [(6, 3), (3, 3), (3,), (3,)]),
    "recurrent": (Recurrent("gru"), [(6, 6), (2, 6), (3, 2)]),
}


def sample(name, offsets):
    op, shapes = SAMPLES[name]
    random = np.random.default_rng(0)
    x, *rest = (random.normal(size=shape) for shape in shapes)
    arrays = [x, np.array(offsets), *rest]
    return trace(lambda g, *inputs: g.emit_all(op, *inputs), arrays, symbolic=True), arrays


@pytest.mark.parametrize("name", SAMPLES)
@pytest.mark.parametrize("offsets", [[1, 2, 3, 6], [0, 4, 3, 6], [0, 1, 2, 5], [0, 1, 2, 7]])
def test_offsets_must_fit_the_rows(name, offsets):
    graph, arrays = sample(name, offsets)
    with pytest.raises(InputError, match="offsets must rise from 0 to the number of rows"):
        Runner(graph)(arrays)


@pytest.mark.parametrize(("name", "offsets"), [("sum", [0, 2, 2, 6]), ("max", [0, 1, 3, 6]), ("viterbi", [0, 2, 2, 6])])
def test_gradients_agree_with_differences(name, offsets):
    assert_agrees_with_differences(*sample(name, offsets))


def test_the_first_of_equal_maxima_takes_the_gradient():
    def maxima(g, x):
        return g.emit(SegmentReduce("max"), x, g.constant([0, 3, 5]))

    assert gradients_of_sum(maxima, [1, 5, 5, 2, 2]) == [[0, 1, 0, 1, 0]]


def test_viterbi_finds_the_best_of_all_paths():
    graph, arrays = sample("viterbi", [0, 1, 1, 6])
    emissions, _, transitions, start, stop = arrays
    path, scores = Runner(graph)(arrays)

    def best(rows):
        return max(
            (
                start[tags[0]] + emissions[rows, tags].sum() + transitions[tags[:-1], tags[1:]].sum() + stop[tags[-1]],
                tags,
            )
            for tags in map(list, itertools.product(range(3), repeat=len(rows)))
        )

    (short_score, short), (long_score, long) = best([0]), best([1, 2, 3, 4, 5])
    assert path.tolist() == short + long
    np.testing.assert_allclose(scores, [short_score, 0, long_score])
