"""Loading does work in proportion to the size of the graph. Work is counted in function calls, not timed."""

import sys

import numpy as np
import pytest

import upcreek
from tests.support.programs import declare, op, write_model
from upcreek.ir import Value


def names(stem, count):
    return [f"{stem}{index}" for index in range(count)]


def branches(count):
    """Different functions of x, so that none is a common subexpression."""
    return [
        op("scale", {"X": "x"}, {"Out": name}, scale=index + 2.0) for index, name in enumerate(names("part", count))
    ]


def concat(count, rows):
    operations = [*branches(count), op("concat", {"X": names("part", count)}, {"Out": "y"}, axis=0)]
    return operations, {"x": declare([rows, 4])}, ["y"]


def concat_of_inputs(count, rows):
    inputs = {name: declare([rows, 4]) for name in names("x", count)}
    return [op("concat", {"X": list(inputs)}, {"Out": "y"}, axis=0)], inputs, ["y"]


def concat_of_branches_of_inputs(count, rows):
    inputs = {name: declare([rows, 4]) for name in names("x", count)}
    operations = [op("relu", {"X": x}, {"Out": part}) for x, part in zip(inputs, names("part", count))]
    return [*operations, op("concat", {"X": names("part", count)}, {"Out": "y"}, axis=0)], inputs, ["y"]


def stack(count, rows):
    operations = [*branches(count), op("stack", {"X": names("part", count)}, {"Y": "y"}, axis=1)]
    return operations, {"x": declare([rows, 4])}, ["y"]


def split(count, rows):
    operations = [op("split", {"X": "x"}, {"Out": names("y", count)}, num=count, axis=1)]
    return operations, {"x": declare([rows, count if rows > 0 else -1])}, names("y", count)


def unstack(count, rows):
    operations = [op("unstack", {"X": "x"}, {"Y": names("y", count)}, num=count, axis=1)]
    return operations, {"x": declare([rows, count, 2])}, names("y", count)


def add_n(count, rows):
    return [*branches(count), op("sum", {"X": names("part", count)}, {"Out": "y"})], {"x": declare([rows, 4])}, ["y"]


def add_n_of_inputs(count, rows):
    inputs = {name: declare([rows, 4]) for name in names("x", count)}
    return [op("sum", {"X": list(inputs)}, {"Out": "y"})], inputs, ["y"]


def many_outputs(count, rows):
    pairs = zip(names("part", count), names("y", count))
    reshapes = [op("reshape2", {"X": part}, {"Out": y}, shape=[-1]) for part, y in pairs]
    return [*branches(count), *reshapes], {"x": declare([rows, 4])}, names("y", count)


def chain(count, rows):
    values = names("x", count + 1)
    kinds = ["softmax", "tanh", "softmax", "relu"]
    operations = [op(kinds[i % 4], {"X": values[i]}, {"Out": values[i + 1]}) for i in range(count)]
    return operations, {"x0": declare([rows, 4])}, values[-1:]


def chain_of_scales(count, rows):
    values = names("x", count + 1)
    operations = [op("scale", {"X": values[i]}, {"Out": values[i + 1]}, scale=-1.0) for i in range(count)]
    return operations, {"x0": declare([rows, 4])}, values[-1:]


def chain_of_concats(count, rows):
    values = ["x", *names("y", count)]
    operations = [op("concat", {"X": [values[i], "x"]}, {"Out": values[i + 1]}, axis=0) for i in range(count)]
    return operations, {"x": declare([rows, 4])}, values[-1:]


@pytest.fixture(autouse=True)
def without_the_plan_cache(monkeypatch):
    monkeypatch.setattr("upcreek.model.stores_plans", lambda backends: False)


MODELS = [
    *(concat, concat_of_inputs, concat_of_branches_of_inputs, stack, split, unstack, add_n, add_n_of_inputs),
    *(many_outputs, chain, chain_of_scales, chain_of_concats),
]


def calls_to_load(folder, model, count, rows):
    write_model(folder, *model(count, rows))
    upcreek.load(folder)  # which imports modules and compiles kernels, so that the second load does neither
    calls = 0

    def count_call(frame, event, argument):
        nonlocal calls
        calls += event in ("call", "c_call")

    sys.setprofile(count_call)
    try:
        upcreek.load(folder)
    finally:
        sys.setprofile(None)
    return calls


@pytest.mark.parametrize("rows", [3, -1])
@pytest.mark.parametrize("model", MODELS)
def test_each_part_costs_the_same_however_many_came_before(model, rows, tmp_path, monkeypatch):
    # With `==` written in Python, a search of a list of values counts a call for each value that it passes.
    monkeypatch.setattr(Value, "__eq__", lambda self, other: self is other)
    counts = (32, 64, 96)
    small, medium, large = (calls_to_load(tmp_path / str(count), model, count, rows) for count in counts)
    assert large - medium < 1.005 * (medium - small)


def test_many_parts_of_different_lengths_are_joined_in_order(tmp_path):
    model = upcreek.load(write_model(tmp_path, *concat_of_branches_of_inputs(300, -1)))
    parts = [np.full((index % 4, 4), index, np.float32) for index in range(300)]
    (joined,) = model.run(dict(zip(names("x", 300), parts)))
    np.testing.assert_array_equal(joined, np.concatenate(parts))


def test_concats_may_nest_deeper_than_python_recurses(tmp_path):
    count = sys.getrecursionlimit()
    model = upcreek.load(write_model(tmp_path, *chain_of_concats(count, 1)))
    x = np.arange(4, dtype=np.float32)[None]
    (joined,) = model.run({"x": x})
    np.testing.assert_array_equal(joined, x.repeat(count + 1, 0))
