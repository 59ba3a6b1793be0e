"""Scalar functions, operators along axes, movement and indexing, against `reference`."""

import numpy as np
import pytest

from tests.support.failures import assert_refused_alike
from tests.support.gpu.graphs import OnCuda, weights
from tests.support.kernels import floats, sample, spoiled, tensor
from upcreek import InputError
from upcreek.backends.cuda.kernels.expression import supports
from upcreek.ops import ArgReduce, Cumsum, Normalize, SearchSorted, SegmentReduce, Softmax
from upcreek.ops.elementwise import FUNCTIONS

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("gpu")]

DTYPES = ["bool", "int8", "uint8", "int16", "int32", "int64", "float32"]
BINARY = (
    "add subtract multiply divide floor_divide remainder power maximum minimum atan2 equal less less_equal and or xor"
)


@pytest.mark.parametrize("dtype", DTYPES)
def test_every_function(dtype):
    kind = np.dtype(dtype).kind
    names = [name for name, f in FUNCTIONS.items() if kind in f.kinds and supports(name, np.dtype(dtype))]
    assert {name for name, f in FUNCTIONS.items() if kind in f.kinds} - {*names} <= {"power"}

    def network(g, a, b):
        operands = {"where": (g.equal(a, b), a, b)} | dict.fromkeys(BINARY.split(), (a, b))
        return [g.apply(name, *operands.get(name, [a])) for name in names]

    functions = OnCuda(network, tensor(dtype, "n"), tensor(dtype, "n"))
    a, b = functions.samples(n=1025)
    functions.check(*((spoiled(a), spoiled(b[1:]).take(range(-1, 1024))) if kind == "f" else (a, b + (b == 0))))


@pytest.mark.parametrize("dtype", DTYPES)
def test_every_cast(dtype):
    casts = OnCuda(lambda g, x: [g.cast(x, other) for other in DTYPES if other != dtype], tensor(dtype, "n"))
    casts.check(sample(dtype, 70) * np.dtype(dtype).type(30))


def test_a_zero_divisor_is_refused_and_forgotten():
    divide = OnCuda(lambda g, a, b: a // b, tensor("int64", "n"), tensor("int64", "n"))
    with pytest.raises(InputError, match="an integer is divided by zero"):
        divide([7, 8, 9], [1, 0, 2])
    divide.check([7, -8, 9], [2, 3, -2])


def test_views_and_copies():
    def network(g, x, y):
        turned = g.transpose(g.flip(g.slice(x, 2, 1, None, 2), 1), [2, 0, 1])
        joined = g.concat([g.apply("tanh", x), g.expand(y, x.shape), x], 1)
        return [g.flatten(turned), g.pad(joined, [(0, 0), (1, 2), (3, 0)], 7), g.concat([x, x * 2], 0), x]

    moves = OnCuda(network, floats("a", 3, "b"), floats(3, 1))
    for a, b in [(1, 1), (5, 70), (0, 4)]:
        moves.check(a=a, b=b)


@pytest.mark.parametrize("axes", [[0], [1], [2], [0, 2], [0, 1, 2]])
@pytest.mark.parametrize("dtype", ["float32", "int64", "int8", "bool"])
def test_reductions(dtype, axes):
    kinds = ["max", "min", *["sum"] * (dtype != "bool"), *["mean"] * (dtype == "float32")]
    reductions = OnCuda(lambda g, x: [g.reduce(kind, x, axes) for kind in kinds], tensor(dtype, "a", 6, "b"))
    for a, b in [(2, 3), (0, 2), (1, 2100)] if axes[-1] == 2 else [(2, 3), (0, 2), (130, 2)]:
        reductions.check(a=a, b=b)


@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize("length", [1, 120, 6625, "n"])
def test_operators_along_an_axis(length, axis):
    def network(g, x):
        operators = [Softmax(axis), Softmax(axis, log=True), ArgReduce(axis, "max"), ArgReduce(axis, "min")]
        normal = g.emit(Normalize((axis,), 1e-5), x) * g.apply("abs", x) + 1
        return [normal, g.reduce("max", x, [axis]), *(g.emit(op, x) for op in operators)]

    along = OnCuda(network, floats(*[length, 3][:: 1 - 2 * axis]))
    (x,) = along.samples(n=1500)
    along.check(x.round(1) + 100, tolerance=5e-5)
    along.check(spoiled(x, 1 / x.size))


@pytest.mark.parametrize("dtype", ["float32", "int64", "uint8"])
@pytest.mark.parametrize("axis", [0, 1])
def test_cumsum(axis, dtype):
    def network(g, x):
        return [g.emit(Cumsum(axis, exclusive, reverse), x) for exclusive in (False, True) for reverse in (False, True)]

    sums = OnCuda(network, tensor(dtype, "a", "b"))
    for a, b in [(1, 1), (2, 0), (3, 1030), (70, 2)]:
        sums.check(a=a, b=b)


def test_cumsum_past_65535_columns():
    OnCuda(lambda g, x: g.emit(Cumsum(1), x), tensor("int64", 2, "n")).check(n=70000)


@pytest.mark.parametrize("axis", [0, 1, 2])
def test_gather(axis):
    gather = OnCuda(lambda g, x, indices: g.gather(x, indices, axis), floats("a", 5, 8), tensor("int64", "n", 2))
    x = sample("float32", 6, 5, 8)
    gather.check(x, np.abs(sample("int64", 40, 2)) % 5)
    for outside in (-1, 8, 1 << 32):
        assert_refused_alike(gather, x, [[0, 1], [outside, 2]])


def test_sizes_and_searches():
    def network(g, edges):
        places = g.iota(edges.size * 3)
        found = [g.emit(SearchSorted(right), edges, places) for right in (False, True)]
        return [*found, g.sizes([edges.size * 2**33, 4]), g.ensure(edges, edges >= 0, "no {}")]

    search = OnCuda(network, tensor("int64", "n"))
    search.check(np.sort(np.abs(sample("int64", 90))))
    search.check(n=0)
    assert_refused_alike(search, [-1, 3])


@pytest.mark.parametrize("dtype", ["float32", "int32"])
@pytest.mark.parametrize("kind", ["sum", "max"])
def test_pooling_sequences(kind, dtype):
    pool = OnCuda(
        lambda g, *inputs: g.emit(SegmentReduce(kind), *inputs), tensor(dtype, "n", 2, 35), tensor("int64", "m")
    )
    rows = sample(dtype, 40, 2, 35)
    pool.check(spoiled(rows, 0.002) if dtype == "float32" else rows, [0, 1, 1, 38, 40])
    for offsets in ([1, 40], [0, 41], [0, 1 << 40, 40], [0, -5, 40], [0]):
        assert_refused_alike(pool, rows, offsets)


@pytest.mark.parametrize("length", [100, "n"])
def test_a_constant_line_normalises_to_zero(length):
    normalize = OnCuda(lambda g, x: g.emit(Normalize((1,), 1e-5), x), floats(3, length))
    (result,) = normalize(np.full((3, 100), 12345.678, np.float32))
    assert not result.any()


@pytest.mark.parametrize(
    ("epilogue", "fused"), [(lambda y, z: y * y - z * z, False), (lambda y, z: (y + z) * 0.3 + 0.1, True)]
)
def test_an_epilogue_rounds_products_that_may_cancel(epilogue, fused):
    layer = OnCuda(lambda g, x, z: epilogue(g.matmul(x, weights(g, 8, 8)), z), floats(4, 8), floats(4, 8))
    (launch,) = layer.launches
    assert dict(launch.source.options)["enable_fp_fusion"] is fused
