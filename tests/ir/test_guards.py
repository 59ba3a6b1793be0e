import numpy as np
import pytest

import upcreek
from tests.support.graphs import FLOAT, names
from tests.support.programs import declare, op, write_model
from upcreek.ir import Value
from upcreek.ir.assumptions import FeedNeeded
from upcreek.ir.sizes import symbol
from upcreek.ops import Builder


def start(fed=None):
    """A builder on one vector, which has `fed` elements in the current feed, and that vector's length."""
    x = Value(FLOAT, (symbol("n"),))
    return Builder([x], None if fed is None else [np.zeros(fed, FLOAT)]), x.shape[0]


def accepts(g, length):
    return g.assumptions.accept_sizes(g.assumptions.bind([np.zeros(length)]))


@pytest.mark.parametrize(("fed", "other"), [(1, 4), (4, 1)])
def test_a_decision_follows_the_feed_under_a_guard(fed, other):
    g, n = start(fed)
    assert g.decide(n == 1) is (fed == 1)
    assert accepts(g, fed) and not accepts(g, other)


def test_with_no_feed_a_decision_takes_the_likely_side():
    g, n = start()
    assert g.decide(n > 2, likely=True)
    assert accepts(g, 3) and not accepts(g, 2)


def test_what_is_proved_or_already_decided_adds_no_guard():
    g, n = start(4)
    assert g.decide(n >= 0) and g.decide(n > 2) and not g.decide(n <= 2)
    assert len(g.assumptions.conditions) == 1


def test_pinning_needs_a_feed_and_holds_for_that_size_alone():
    g, n = start(4)
    assert g.pin(2 * n) == 8
    assert accepts(g, 4) and not accepts(g, 5)
    g, n = start()
    with pytest.raises(FeedNeeded):
        g.pin(n)


def test_a_failed_requirement_is_an_error_with_the_real_sizes():
    g, n = start()
    g.origins = ("split",)
    g.require(n % 2 == 0, "{} is odd", n)
    assert accepts(g, 4)
    with pytest.raises(upcreek.InputError, match="split: 7 is odd"):
        accepts(g, 7)


def test_a_size_that_depends_on_data_is_checked_in_the_run():
    g, _ = start(4)
    (count,) = g.nonzero(g.inputs[0]).shape
    g.require(count > 0, "nothing is set")
    assert names(g.finish([]))[-1] == "check"
    assert not g.assumptions.conditions
    with pytest.raises(upcreek.UnsupportedError, match="depends on data"):
        g.pin(count)


@pytest.mark.parametrize("device", ["cpu", "reference"])
def test_a_failed_guard_selects_another_plan_and_a_new_shape_does_not(tmp_path, device):
    add = op("elementwise_add", {"X": "x", "Y": "y"}, {"Out": "sum"}, axis=-1)
    model = upcreek.load(write_model(tmp_path, [add], {"x": declare([-1]), "y": declare([-1])}, ["sum"]), device=device)
    for rows, others, plans in [(3, 3, 1), (5, 5, 1), (5, 1, 2), (7, 1, 2), (4, 4, 2)]:
        x, y = np.arange(rows, dtype=FLOAT), np.arange(others, dtype=FLOAT) + 10
        np.testing.assert_array_equal(model.run({"x": x, "y": y})[0], x + y)
        assert model.explain().count("\nfor ") == plans
