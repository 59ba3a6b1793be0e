import numpy as np
import pytest

from tests.support.failures import assert_refused_alike
from tests.support.kernels import Compiled, around, best_isa_quickly, every_isa, floats, sample, tensor
from upcreek.ops import Scatter, SearchSorted

DTYPES = ["bool", "uint8", "int16", "int32", "int64", "float32", "float64"]


def picks(limit, *shape):
    return np.random.default_rng(limit).integers(0, limit, shape)


@every_isa
def test_gather_rows_of_any_width(isa):
    gather = Compiled(lambda g, x, i: g.gather(x, i, 1), floats("a", "n", "w"), tensor("int64", "p", "q"), isa=isa)
    for width in [0, *around(2, 8, 16, 32)]:
        for tables, count in [(1, 0), (0, 3), (1, 1), (3, 15), (2, 17), (2, 300)]:
            gather.check(sample("float32", tables, 5, width), picks(5, count, 2), tolerance=0)


@best_isa_quickly
@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("row", [(), (19,)])
def test_gather_of_each_type(isa, dtype, row):
    gather = Compiled(lambda g, x, i: g.gather(x, i), tensor(dtype, "n", *row), tensor("int64", "p"), isa=isa)
    for count in [0, 1, *around(215, 1024)]:
        gather.check(sample(dtype, 7, *row), picks(7, count), tolerance=0)


@pytest.mark.parametrize("axis", range(3))
def test_gather_from_views(axis):
    def build(g, x, i):
        return g.gather(g.flip(g.transpose(x, [1, 0, 2]), 0), g.part(i, 1, 1, 1), axis)

    Compiled(build, floats(4, 5, 6), tensor("int64", "p", 3)).check(sample("float32", 4, 5, 6), picks(4, 9, 3))


def test_gather_from_a_flattened_transpose_copies_nothing_else():
    def build(g, x, i):
        return g.gather(g.flatten(g.transpose(x, [1, 0])), i)

    compiled = Compiled(build, floats("a", "b"), tensor("int64", "p"))
    assert [kernel.title for kernel in compiled.kernels] == ["gather"]
    compiled.check(sample("float32", 4, 5), picks(20, 30))
    compiled.check(sample("float32", 0, 5), picks(20, 0))
    assert_refused_alike(compiled, sample("float32", 0, 5), [0])


@every_isa
@pytest.mark.parametrize("bad", [-1, 5, 2**40, -(2**63)])
def test_gather_names_the_first_bad_index(isa, bad):
    gather = Compiled(lambda g, x, i: g.gather(x, i, 1), floats("a", "n", "w"), tensor("int64", "p"), isa=isa)
    indices = picks(5, 4000)
    indices[1900], indices[2000:] = bad, 77
    for shape in [(2, 5, 64), (0, 5, 3), (1, 5, 0), (1, 0, 3)]:
        assert_refused_alike(gather, sample("float32", *shape), indices)


def scatter(combine, dtype, *row, **options):
    types = tensor(dtype, "n", *row), tensor("int64", "p"), tensor(dtype, "p", *row)
    return Compiled(lambda g, *inputs: g.emit(Scatter(combine), *inputs), *types, **options)


@every_isa
@pytest.mark.parametrize("combine", ["assign", "add"])
def test_scatter_takes_repeated_rows_in_order(isa, combine):
    compiled = scatter(combine, "float32", "w", isa=isa)
    for width in [0, 1, *around(16, 256), 2000]:
        for count in (0, 1, 40):
            compiled.check(sample("float32", 6, width), picks(6, count), sample("float32", count, width), tolerance=0)


@best_isa_quickly
@pytest.mark.parametrize("combine", ["assign", "add", "multiply", "maximum", "minimum"])
@pytest.mark.parametrize(("dtype", "row"), [("bool", (3,)), ("int32", ()), ("float32", (2, 9))])
def test_scatter_combines(isa, combine, dtype, row):
    updates = sample(dtype, 12, *row)
    if dtype == "float32":
        updates[3, 1] = np.nan
    scatter(combine, dtype, *row, isa=isa).check(sample(dtype, 6, *row), picks(6, 12), updates, tolerance=0)


@pytest.mark.parametrize("width", [0, 3, 600])
def test_scatter_refuses_a_bad_index(width):
    compiled = scatter("add", "float32", "w")
    for indices in ([0, 6, -2], [1, 1, -1]):
        assert_refused_alike(compiled, sample("float32", 6, width), indices, sample("float32", 3, width))


def test_scatter_leaves_an_input_that_is_still_needed():
    def build(g, x, indices, updates):
        doubled = x * 2
        return g.emit(Scatter("add"), doubled, indices, updates) + doubled

    compiled = Compiled(build, floats(6, 3), tensor("int64", 4), floats(4, 3))
    compiled.check(sample("float32", 6, 3), picks(6, 4), sample("float32", 4, 3))


@best_isa_quickly
@pytest.mark.parametrize("right", [False, True])
@pytest.mark.parametrize("dtype", ["uint8", "int64", "float32"])
def test_search_sorted(isa, right, dtype):
    search = Compiled(lambda g, *a: g.emit(SearchSorted(right), *a), tensor(dtype, "n"), tensor(dtype, "p"), isa=isa)
    odd = np.array([np.nan, np.inf, -np.inf, -0.0, 0.0] if dtype == "float32" else [0], dtype)
    for count in [0, *around(2, 8), 200]:
        edges = np.sort(np.concatenate([odd, sample(dtype, count)])[:count])
        search.check(edges, np.concatenate([edges, odd, sample(dtype, 700)]))
    search.check(odd[:1], odd[:0])


@every_isa
def test_iota_and_non_zero(isa):
    compiled = Compiled(lambda g, mask: [g.iota(mask.size), g.nonzero(mask)], tensor("bool", "n"), isa=isa)
    for count in [0, *around(2, 16, 4096), 70000]:
        for mask in (sample("bool", count), np.zeros(count, bool), np.ones(count, bool)):
            compiled.check(mask)


@every_isa
def test_ensure_sees_every_element(isa):
    compiled = Compiled(lambda g, x: g.ensure(x, x >= 0, "it is not in {0, 1}"), floats("n"), isa=isa)
    for count in [0, *around(2, 16, 32)]:
        compiled.check(np.ones(count, np.float32))
        for place in range(count):
            assert_refused_alike(compiled, np.where(np.arange(count) == place, -1, 1).astype(np.float32))
