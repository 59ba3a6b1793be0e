import numpy as np
import pytest

from tests.support.failures import assert_refused_alike
from tests.support.graphs import normal
from tests.support.kernels import Compiled, floats, sample, tensor
from upcreek.backends.cpu.profile import profile
from upcreek.ops.regions import branch, loop

COUNT = tensor("int64")


def repeat(g, count, trip, **state):
    """`trip(i, **state)` gives what changes."""

    def body(now):
        i = now["i"]
        return i + 1 < count, {**trip(**now), "i": i + 1}

    return loop(g, count > 0, {"i": g.constant(0), **state}, body)


def copied_bytes(compiled, *arrays):
    return sum(entry.bytes for entry in profile(lambda: compiled(*arrays), 1) if entry.title == "copy")


def check_trips(compiled, *arrays):
    for trips in (0, 1, 2, 3, 40):
        compiled.check(np.int64(trips), *arrays)


def test_carried_values_may_swap_repeat_and_come_from_outside():
    def network(g, count, x):
        y, z = x * 2, x + 1

        def trip(i, a, b, c, d, e):
            return {"a": b, "b": a + d, "c": b, "d": g.flip(c, 0), "e": y}

        return [*repeat(g, count, trip, a=y, b=y, c=z, d=x - 1, e=x).values(), z]

    check_trips(Compiled(network, COUNT, floats("n", 3)), sample("float32", 5, 3))


def test_a_buffer_is_updated_in_place():
    def network(g, count, x):
        def trip(i, rows):
            return {"rows": g.update(rows, g.unsqueeze(x * g.cast(i, x.dtype), 0), 0, g.sizes_of(i)[0])}

        return repeat(g, count, trip, rows=g.full((400, x.size), 1, x.dtype))["rows"]

    compiled, x = Compiled(network, COUNT, floats("n")), sample("float32", 64)
    check_trips(compiled, x)
    assert copied_bytes(compiled, np.int64(400), x) < 10 * 400 * x.nbytes


def growing(change):
    def network(g, count, x):
        return repeat(g, count, lambda i, rows: {"rows": change(g, rows, x + g.cast(i, x.dtype))}, rows=x)["rows"]

    return Compiled(network, COUNT, floats("n", 8))


def test_appending_copies_no_more_than_a_few_times_the_result():
    compiled, x = growing(lambda g, rows, new: g.concat([rows, new], 0)), sample("float32", 4, 8)
    check_trips(compiled, x)
    check_trips(compiled, x[:0])
    assert copied_bytes(compiled, np.int64(1000), x) < 12 * 1000 * x.nbytes


@pytest.mark.parametrize(
    "change",
    [
        lambda g, rows, new: g.concat([g.slice(rows, 0, 0, 5), new, g.slice(rows, 0, 5)], 0),
        lambda g, rows, new: g.concat([g.slice(rows, 0, 0, -1), new, g.slice(rows, 0, -1) * 2], 0),
        lambda g, rows, new: g.concat([g.slice(rows, 0, 1), new], 0),
        lambda g, rows, new: g.concat([g.slice(rows, 0, 0, 3), new], 0) + g.reduce("max", rows),
        lambda g, rows, new: g.concat([g.concat([g.slice(rows, 0, 0, -1), new], 0), new * 3], 0),
        lambda g, rows, new: g.concat([new, g.concat([rows, new], 0)], 0),
    ],
    ids=["in the middle", "before the last", "without the first", "still needed", "twice", "into another concat"],
)
def test_other_ways_to_grow(change):
    check_trips(growing(change), sample("float32", 2, 8))


def test_loops_and_branches_inside_a_loop():
    def network(g, count, x):
        weights = g.constant(normal(6, 6) / 4)

        def inner(i, y):
            return {"y": g.apply("tanh", g.matmul(y, weights))}

        def outer(i, rows):
            def grow():
                return {"rows": g.concat([rows, repeat(g, i, inner, y=g.slice(rows, 0, -2))["y"]], 0)}

            return branch(
                g, g.reduce("sum", g.slice(rows, 0, -1)) < g.cast(i - 3, x.dtype), grow, lambda: {"rows": -rows}
            )

        return repeat(g, count, outer, rows=x)["rows"]

    check_trips(Compiled(network, COUNT, floats("n", 6)), sample("float32", 3, 6))


def test_a_loop_that_makes_no_trip_works_out_none_of_its_sizes():
    def network(g, count, side, x):
        (size,) = g.sizes_of(side, low=0)
        return repeat(g, count, lambda i, y: {"y": g.reduce("sum", g.full((size, size, size), y, x.dtype))}, y=x)["y"]

    compiled = Compiled(network, COUNT, COUNT, floats())
    compiled.check(2, 3, np.float32(1))
    compiled.check(0, 2**40, np.float32(1))


def test_a_bad_index_on_a_late_trip_is_refused_and_spoils_no_later_run():
    def network(g, count, x):
        return repeat(g, count, lambda i, y: {"y": y + g.gather(x, i)}, y=g.constant(np.float32(0)))["y"]

    compiled, x = Compiled(network, COUNT, floats("n")), sample("float32", 30)
    assert_refused_alike(compiled, 31, x)
    compiled.check(30, x)
