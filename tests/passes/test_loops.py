import numpy as np

from tests.support.graphs import names, normal, rewritten
from upcreek.ops import Elementwise
from upcreek.ops.regions import branch, loop
from upcreek.passes import optimize


def three_trips(g, trip, starts=None, **state):
    def body(now):
        return now["i"] < 2, {**trip(**{key: now[key] for key in state}), "i": now["i"] + 1}

    return loop(g, g.constant(True) if starts is None else starts, {"i": g.constant(0), **state}, body)


def only_loop(network, *shapes):
    graph = rewritten(optimize, network, *shapes)
    (node,) = [node for node in graph.nodes if node.op.regions]
    return names(graph), node, names(node.op.body)


def test_what_every_trip_computes_alike_is_computed_once():
    def network(g, x, y):
        return three_trips(g, lambda h: {"h": g.apply("tanh", h + g.matmul(y, g.constant(normal(4, 4))))}, h=x)["h"]

    outside, _, inside = only_loop(network, ("n", 4), ("n", 4))
    assert "mat_mul" in outside
    assert "mat_mul" not in inside


def test_what_may_fail_stays_in_a_loop_that_may_not_start():
    def network(g, x):
        outside = g.cast(g.reduce("max", x), np.int64) + 100
        return three_trips(g, lambda h: {"h": h + g.gather(x, outside)}, starts=outside < 0, h=x)["h"]

    assert "gather" in only_loop(network, ("n",))[2]


def test_a_loop_carries_only_what_changes_and_is_needed():
    def network(g, x):
        def trip(wanted, helper, unused, fixed):
            return {"wanted": wanted + helper * fixed, "helper": -helper, "unused": g.apply("exp", unused)}

        return three_trips(g, trip, wanted=x, helper=x * 2, unused=x * 3, fixed=x * 4)["wanted"]

    _, node, inside = only_loop(network, ("n",))
    assert len(node.outputs) == 3  # with the counter
    assert "exp" not in inside


def test_a_branch_gives_only_what_is_needed():
    def network(g, x):
        ways = lambda: {"a": -x, "b": g.apply("exp", x)}, lambda: {"a": x * x, "b": x + x}
        return branch(g, g.reduce("sum", x) > 0, *ways)["a"]

    graph = rewritten(optimize, network, ("n",))
    assert [names(region) for region in graph.nodes[-1].op.regions] == [["negative"], ["multiply"]]


def test_nothing_is_hoisted_past_a_check_that_it_relies_on():
    def network(g, x, y):
        def trip(log):
            # The check that the widths agree names `log`, whose length varies, in its message.
            longer = g.concat([log, y], 0)
            return {"log": g.concat([longer, g.emit(Elementwise("add"), x, y)], 0)}

        return three_trips(g, trip, log=x)["log"]

    outside, _, inside = only_loop(network, (1, "n"), (1, "m"))
    assert "add" not in outside
    assert "check" in inside


def test_a_value_that_is_carried_twice_is_carried_once():
    def carried(second_start):
        def network(g, x):
            state = three_trips(g, lambda a, b: dict.fromkeys("ab", a * b), a=x, b=second_start(x))
            return state["a"] + state["b"]

        return len(only_loop(network, ("n", 4))[1].outputs)

    assert (carried(lambda x: x), carried(lambda x: -x)) == (2, 3)
