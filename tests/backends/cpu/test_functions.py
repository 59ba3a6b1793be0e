"""Every scalar function, over the whole range of its type and at each special value."""

import itertools

import numpy as np
import pytest

from tests.support.kernels import Compiled, best_isa_quickly, floats, sample, tensor
from upcreek.errors import InputError
from upcreek.ops.elementwise import FUNCTIONS

MOST_ULPS = {
    **dict.fromkeys(["negative", "abs", "floor", "round", "sqrt", "sin", "cos", "tan", "power", "remainder"], 1),
    **dict.fromkeys(["sinh", "cosh", "asinh", "acosh", "atanh", "add", "subtract", "multiply", "divide"], 1),
    **dict.fromkeys(["maximum", "minimum"], 0),
    **dict.fromkeys(["expm1", "log", "log1p", "asin", "acos", "atan", "atan2"], 4),
    **dict.fromkeys(["exp", "sigmoid", "erf", "tanh"], 7),
}
BINARY = ["add", "subtract", "multiply", "divide", "maximum", "minimum", "power", "remainder", "atan2"]
IN_FLOAT64 = ["exp", "expm1", "log", "log1p", "sigmoid", "tanh", "floor", "round", "sqrt", "abs", "maximum"]
INTEGERS = ["int8", "uint8", "int16", "int32", "int64"]


def special(dtype):
    limits = np.finfo(dtype)
    sizes = [0, 0.5, 1, 1.5, 2, 2.5, 3, 2**23 + 1, 2**31, limits.smallest_subnormal, limits.tiny, limits.max, np.inf]
    return np.array([*sizes, *(-float(size) for size in sizes), np.nan], dtype)


def spread(dtype, seed):
    """Any bits at all, the sizes that networks meet, those near 1, and those where `exp` leaves the type's range."""
    random, edge = np.random.default_rng(seed), np.log(np.finfo(dtype).max)
    bits = np.frombuffer(random.bytes(4000 * np.dtype(dtype).itemsize), dtype)
    parts = [random.uniform(-limit, limit, 4000) for limit in (1, 10, edge + 2)]
    return np.concatenate([bits[~np.isnan(bits)][:3900], *parts, random.normal(1, 1e-3, 999)], dtype=dtype)


def assert_within_ulps(name, actual, operands):
    dtype = actual.dtype
    with np.errstate(all="ignore"):
        exact = FUNCTIONS[name].compute(*(operand.astype("float64") for operand in operands))
        rounded = exact.astype(dtype)
        ulps = np.abs(actual - exact) / np.spacing(np.abs(rounded).clip(max=np.finfo(dtype).max * 0.75))
        right = (ulps <= MOST_ULPS[name]) | (actual == rounded) | (np.isnan(actual) & np.isnan(rounded))
        # Results that would be denormal, or nearly, may be zero.
        right |= (np.abs(actual - exact) < 2 * np.finfo(dtype).tiny) & (name in ("exp", "expm1", "sigmoid"))
    cases = [([x[i] for x in operands], actual[i], rounded[i]) for i in np.flatnonzero(~right)[:3]]
    assert not cases, f"{name}: the operands, results and right answers are {cases}"


def every_function(names, dtype, isa):
    def apply(g, a, b):
        return [g.apply(name, *([a, b] if name in BINARY else [a])) for name in names]

    return Compiled(apply, tensor(dtype, "n"), tensor(dtype, "n"), isa=isa)


@best_isa_quickly
@pytest.mark.parametrize(("dtype", "names"), [("float32", list(MOST_ULPS)), ("float64", IN_FLOAT64)])
def test_floats_are_within_a_few_ulps(isa, dtype, names):
    pairs = np.array(list(itertools.product(special(dtype), repeat=2))).T
    a = np.concatenate([pairs[0], spread(dtype, 0), spread(dtype, 1), spread(dtype, 2)])
    b = np.concatenate([pairs[1], spread(dtype, 3), spread(dtype, 4)[::-1], np.round(spread(dtype, 5))])
    for name, actual in zip(names, every_function(names, dtype, isa)(a, b), strict=True):
        assert_within_ulps(name, actual, [a, b] if name in BINARY else [a])


def test_no_float_function_is_left_out():
    others = {"equal", "less", "less_equal", "where"}
    assert {name for name, function in FUNCTIONS.items() if "f" in function.kinds} == {*MOST_ULPS, *others}


@best_isa_quickly
def test_saturating_functions_reach_their_limits_exactly(isa):
    """Or a GELU would scale its error by a large input, and a mask would leak."""
    x = np.float32([-np.inf, -1e30, -1e4, -100, 100, 1e4, 1e30, np.inf])
    erf, tanh, sigmoid = every_function(["erf", "tanh", "sigmoid"], "float32", isa)(x, x)
    assert erf.tolist() == tanh.tolist() == np.sign(x).tolist()
    assert sigmoid.tolist() == (x > 0).tolist()


@best_isa_quickly
def test_comparisons_of_special_values(isa):
    def compare(g, a, b):
        return [g.equal(a, b), a < b, g.where(a <= b, a, b), g.cast(a, bool), g.clip(a, 0, 2)]

    pairs = np.array(list(itertools.product(special("float32"), repeat=2))).T
    Compiled(compare, floats("n"), floats("n"), isa=isa).check(*pairs, tolerance=0)


@best_isa_quickly
@pytest.mark.parametrize(
    "dtype", [pytest.param(d, marks=[pytest.mark.slow] * (d in ("int8", "int16", "int32"))) for d in INTEGERS]
)
def test_integers_are_exact(isa, dtype):
    def apply(g, a, b):
        names = ["add", "subtract", "multiply", "maximum", "minimum", "and", "or", "xor", "less"]
        divisor = g.where(g.equal(b, 0), 7, b)
        return [
            *(g.apply(name, a, b) for name in names),
            *(g.apply(name, a) for name in ("negative", "abs", "not")),
            *(g.apply(name, a, divisor) for name in ("floor_divide", "remainder")),
            g.apply("power", a, g.clip(b, max(-100, limits.min), 100)),
        ]

    limits = np.iinfo(dtype)
    numbers = [n for n in (limits.min, -7, -2, -1, 0, 1, 2, 3, 7, 100, limits.max) if n >= limits.min]
    pairs = np.array(list(itertools.product(numbers, repeat=2)), dtype).T
    Compiled(apply, tensor(dtype, "n"), tensor(dtype, "n"), isa=isa).check(*pairs)


@pytest.mark.parametrize("name", ["floor_divide", "remainder"])
def test_dividing_an_integer_by_zero_is_an_input_error(name):
    divide = Compiled(lambda g, a, b: g.apply(name, a, b), tensor("int64", "n"), tensor("int64", "n"))
    divide.check(np.arange(19), np.arange(1, 20))  # the idle lanes of the last vector hold zeros
    with pytest.raises(InputError, match="divided by zero"):
        divide(np.arange(19), np.arange(18, -1, -1))


@best_isa_quickly
@pytest.mark.parametrize("source", ["bool", "uint8", "int64", "float32"])
def test_casts(isa, source):
    targets = ["bool", *INTEGERS, "float32", "float64"]
    casts = Compiled(lambda g, x: [g.cast(x, t) for t in targets if t != source], tensor(source, "n"), isa=isa)
    x = sample(source, 45)
    casts.check(np.abs(x) * 30 if source == "float32" else x, tolerance=0)


@best_isa_quickly
def test_a_product_is_rounded_before_a_step_function(isa):
    """0.1 * 10 is a little over 1, which a fused multiply-add would see."""
    floor = Compiled(lambda g, a, b: g.apply("floor", 1 - a * b), floats(1), floats(1), isa=isa)
    assert floor.check(np.float32([0.1]), np.float32([10]))[0] == 0
