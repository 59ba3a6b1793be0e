import doctest
import itertools
import operator
import random

import pytest

from upcreek.ir import sizes
from upcreek.ir.sizes import as_symbol, bounds, choose, evaluate, holds, maximum, minimum, same, symbol

A, B = symbol("a"), symbol("b")
POINTS = list(itertools.product([0, 1, 2, 3, 7, 32], repeat=2))
RELATIONS = [operator.eq, operator.ne, operator.lt, operator.le, operator.gt, operator.ge]
# Each operation on sizes, beside the same on plain integers.
OPERATIONS = [
    (operator.add, operator.add),
    (operator.sub, operator.sub),
    (operator.mul, operator.mul),
    (minimum, min),
    (maximum, max),
    (lambda a, b: choose(a < b, b - a, 2 * a), lambda a, b: b - a if a < b else 2 * a),
]


def at(a, b):
    return {as_symbol(A): a, as_symbol(B): b}


def random_size(draw, depth):
    """A size, and the values that plain integer arithmetic gives it at each of POINTS."""
    if depth == 0:
        number = draw.randint(-4, 6)
        return draw.choice([(A, [a for a, _ in POINTS]), (B, [b for _, b in POINTS]), (number, [number] * len(POINTS))])
    left, lefts = random_size(draw, depth - 1)
    right, rights = random_size(draw, draw.randrange(depth))
    symbolic, plain = draw.choice(OPERATIONS)
    if draw.random() < 0.4:
        symbolic = plain = draw.choice([operator.floordiv, operator.mod])
        divisor = draw.choice([-3, 2, 2, 3, 4, 8])
        right, rights = draw.choice([(divisor, [divisor] * len(POINTS)), (B + 1, [b + 1 for _, b in POINTS])])
    return symbolic(left, right), list(map(plain, lefts, rights))


@pytest.mark.parametrize("seed", range(5))
def test_simplifying_keeps_values_and_bounds_hold_them(seed):
    draw = random.Random(seed)
    for _ in range(150):
        size, values = random_size(draw, 4)
        assert [evaluate(size, at(*point)) for point in POINTS] == values, size
        low, high = bounds(size)
        assert low <= min(values) and max(values) <= high, size


@pytest.mark.parametrize("seed", range(5))
def test_comparisons_and_their_combinations_agree_with_integers(seed):
    draw = random.Random(seed)

    def comparison():
        (left, lefts), (right, rights), relation = random_size(draw, 2), random_size(draw, 2), draw.choice(RELATIONS)
        return relation(left, right), list(map(relation, lefts, rights))

    for _ in range(80):
        (p, ps), (q, qs) = comparison(), comparison()
        for point, first, second in zip(POINTS, ps, qs):
            conditions = [p, sizes.negate(p), sizes.both(p, q), sizes.either(p, q)]
            expected = [first, not first, first and second, first or second]
            assert [holds(condition, at(*point)) for condition in conditions] == expected, (p, q, point)


@pytest.mark.parametrize(
    ("left", "right"),
    [
        ((A + B) * (A - B), A * A - B * B),
        (A * B * 6 // (2 * B), 3 * A),
        ((4 * A + 3) // 4, A),
        (4 * A % 2, 0),
        (A // 2 // 4, A // 8),
        (minimum(A, B), minimum(B, A)),
        (maximum(A, 0), A),
    ],
    ids=str,
)
def test_equal_sizes_have_one_spelling(left, right):
    assert same(left, right)
    assert hash(left) == hash(right)


@pytest.mark.parametrize("unknown", [A == B, A > 0, A < 5, A], ids=str)
def test_the_unknown_is_neither_true_nor_false(unknown):
    with pytest.raises(TypeError, match="not known before a run"):
        bool(unknown)


def test_a_lower_bound_settles_comparisons():
    assert (symbol(low=1) > 0) is True
    assert (symbol(low=1) == 0) is False


def test_dividing_by_a_size_of_zero_gives_zero():
    assert evaluate(A // B, at(3, 0)) == 0


def test_the_examples_in_the_docstring():
    failed, attempted = doctest.testmod(sizes)
    assert attempted and not failed
