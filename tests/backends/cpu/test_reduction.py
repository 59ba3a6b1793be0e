"""Reductions, positions of extremes and running sums."""

import itertools

import numpy as np
import pytest

from tests.support.kernels import Compiled, around, best_isa_quickly, floats, sample, spoiled, tensor
from upcreek.ops import ArgReduce, Cumsum, Reduce

KINDS = ["sum", "mean", "prod", "max", "min"]
LENGTHS = [0, 1, 2, *around(4, 8, 16, 64), 200]


def reductions(*axes, kinds=KINDS):
    return lambda g, x: [g.emit(Reduce(kind, axes), x) for kind in kinds]


def extremes(axis):
    return lambda g, x: [g.emit(ArgReduce(axis, kind), x) for kind in ("max", "min")]


@best_isa_quickly
def test_rows_of_any_length(isa):
    rows = Compiled(reductions(1), floats("rows", "length"), isa=isa)
    for count, length in itertools.product([0, 1, 3], [*LENGTHS, *around(8192, 16384), 40_000]):
        rows.check(rows=count, length=length)


@best_isa_quickly
def test_columns_of_any_length_and_number(isa):
    columns = Compiled(reductions(1), floats("batch", "length", "inner"), isa=isa)
    for length, inner in itertools.product([0, 1, *around(8, 64), 150], [0, 1, *around(4, 8, 16, 1024), 2100]):
        columns.check(batch=2, length=length, inner=inner)
    columns.check(batch=0, length=100, inner=300)
    columns.check(batch=1, length=40_000, inner=3)


@best_isa_quickly
@pytest.mark.parametrize("shape", [(3, 5), (3, 16), (2, 77), (2, 20_000), (2, 9, 3), (2, 300, 88), (0, 4), (2, 0, 8)])
def test_fixed_sizes(isa, shape):
    Compiled(reductions(1, kinds=["mean", "max"]), floats(*shape), isa=isa).check()


@pytest.mark.parametrize("axes", [(0,), (0, 2), (1, 3), (2, 3), (0, 1, 2, 3)])
def test_any_axes_of_a_view(axes):
    def reduce(g, x):
        return reductions(*axes, kinds=["mean", "min"])(g, g.slice(g.transpose(x, (1, 0, 2, 3)), 3, 1, -1))

    Compiled(reduce, floats(3, "n", 5, 21)).check(n=7)


@best_isa_quickly
@pytest.mark.parametrize("dtype", ["bool", "int64", pytest.param("int8", marks=pytest.mark.slow), "float64"])
def test_other_types(isa, dtype):
    kinds = ["max", "min"] if dtype == "bool" else ["sum", "prod", "max"]
    for inner in [(), (19,)]:
        compiled = Compiled(reductions(1, kinds=kinds), tensor(dtype, 3, "length", *inner), isa=isa)
        for length in (0, 1, 9, 70):
            compiled.check(length=length)


@best_isa_quickly
@pytest.mark.parametrize("inner", [(), (19,)])
def test_nan_and_infinity(isa, inner):
    compiled = Compiled(lambda g, x: [*reductions(1)(g, x), *extremes(1)(g, x)], floats(60, "n", *inner), isa=isa)
    for length in (1, 3, 21, 70):
        compiled.check(spoiled(sample("float32", 60, length, *inner), share=1 / length))
    compiled.check(np.full((60, 21, *inner), -np.inf, "float32"))


@pytest.mark.parametrize("shape", [(1, 3_000_000), (1, 1_000_000, 4)])
def test_long_sums_lose_nothing_and_do_not_depend_on_the_threads(shape):
    x = sample("float32", *shape) * np.float32(0.01) + np.float32(1.1)
    sums = (Compiled(reductions(1, kinds=["sum"]), floats(*shape), threads=threads) for threads in (1, 3))
    np.testing.assert_array_equal(*(compiled.check(x, tolerance=1e-6) for compiled in sums))


def test_the_image_pools_of_a_network_are_one_function():
    pools = Compiled(
        lambda g, *images: [g.reduce("mean", x, [1, 2]) for x in images],
        *(floats("batch", "height", "width", channels) for channels in (24, 88, 480)),
    )
    pools.check(batch=2, height=13, width=37)
    assert len({kernel.signature[0] for kernel in pools.kernels}) == 1


@best_isa_quickly
@pytest.mark.parametrize("dtype", ["float32", "int64", "bool"])
@pytest.mark.parametrize("inner", [(), ("inner",)])
def test_the_first_of_equal_extremes_is_found(isa, dtype, inner):
    compiled = Compiled(extremes(1), tensor(dtype, "rows", "length", *inner), isa=isa)
    for rows, length, width in itertools.product([0, 35], LENGTHS[1:], [0, 1, 16, 21] if inner else [1]):
        (x,) = compiled.samples(rows=rows, length=length, inner=width)
        compiled.check(x.round() if dtype == "float32" else x)


@best_isa_quickly
@pytest.mark.parametrize("shape", [(40, 2), (40, 19), (3, 6625), (2, 5, 3), (2, 5, 37)])
def test_extremes_at_fixed_sizes(isa, shape):
    Compiled(extremes(1), floats(*shape), isa=isa).check()


@best_isa_quickly
@pytest.mark.parametrize("dtype", ["float32", "int64"])
@pytest.mark.parametrize("inner", [(), ("inner",)])
def test_running_sums_add_in_order(isa, dtype, inner):
    def running_sums(g, x):
        modes = itertools.product([False, True], repeat=2)
        return [g.emit(Cumsum(1, exclusive, reverse), x) for exclusive, reverse in modes]

    compiled = Compiled(running_sums, tensor(dtype, "rows", "length", *inner), isa=isa)
    for rows, length, width in itertools.product([0, 3], [0, 1, 2, 37], [0, 1, *around(16, 64)] if inner else [1]):
        compiled.check(rows=rows, length=length, inner=width, tolerance=0)


def test_a_running_sum_may_overwrite_its_input():
    Compiled(lambda g, x: g.emit(Cumsum(0, exclusive=True), x + 1) * 2, floats("n", 5)).check(n=9, tolerance=0)
