"""What loops and branches refuse. The recorded cases cover what they compute."""

import numpy as np
import pytest

import upcreek
from tests.support.cases import case_folder
from tests.support.programs import declare, op, write_model
from upcreek import InputError, UnsupportedError
from upcreek.formats.paddle.program import Block

X = np.arange(6, dtype=np.float32).reshape(2, 3)


@pytest.fixture(params=["reference", "cpu"])
def device(request):
    return request.param


@pytest.fixture
def load(tmp_path, device):
    """Loads operations that make `y` from the matrix `x` and the bool `flag`."""

    def load_operations(*operations):
        inputs = {"x": declare([2, 3]), "flag": declare([1], "bool")}
        model = upcreek.load(write_model(tmp_path, operations, inputs, ["y"]), device=device)
        return lambda flag: model.run({"x": X, "flag": [flag]})[0]

    return load_operations


def copy(source, target):
    return op("assign", {"X": source}, {"Out": target})


def when(flag, *operations):
    return op("conditional_block", {"Cond": flag}, sub_block=Block(list(operations)), is_scalar_condition=True)


def while_flag(*operations):
    return op("while", {"Condition": "flag"}, sub_block=Block(list(operations)))


MISFIT = op("matmul_v2", {"X": "x", "Y": "x"}, {"Out": "y"})
STOP = op("fill_constant", {}, {"Out": "flag"}, shape=[1], dtype=0, value=0.0)


@pytest.mark.parametrize(
    "block",
    [
        when("flag", MISFIT),
        when("outer", when("flag", MISFIT)),
        while_flag(when("outer", MISFIT), STOP),
    ],
    ids=["alone", "in a branch", "in a loop"],
)
def test_a_block_that_cannot_run_fails_only_the_runs_that_take_it(load, block):
    # No result depends on the outer branch or the loop once the inner block is known to fail.
    outer = op("greater_equal", {"X": "total", "Y": "total"}, {"Out": "outer"})
    run = load(op("reduce_sum", {"X": "x"}, {"Out": "total"}, reduce_all=True), outer, copy("x", "y"), block)
    np.testing.assert_array_equal(run(False), X)
    with pytest.raises(InputError, match="matmul_v2"):
        run(True)


def test_a_variable_of_a_block_that_did_not_run_cannot_be_read(load):
    run = load(when("flag", copy("x", "inner")), copy("inner", "y"))
    np.testing.assert_array_equal(run(True), X)
    with pytest.raises(InputError, match="'inner', which is only assigned in a block that did not run"):
        run(False)


def test_a_loop_that_adds_an_axis_on_every_trip_is_refused(load):
    grow = op("unsqueeze2", {"X": "y"}, {"Out": "y"}, axes=[0])
    run = load(copy("x", "y"), while_flag(grow))
    with pytest.raises(UnsupportedError, match="type"):
        run(True)


def test_an_assertion_stops_the_run(device):
    model = upcreek.load(case_folder("to_static/v3-assertion"), device=device)
    with pytest.raises(InputError, match="assertion of the model does not hold"):
        model.run(np.ones((6, 3), np.float32))
    assert model.run(np.ones((1, 3), np.float32))[0].tolist() == [[6, 6, 6]]
