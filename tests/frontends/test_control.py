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


WIDEN = op("unsqueeze2", {"X": "x"}, {"Out": "y"}, axes=[0])
TO_INT = op("cast", {"X": "x"}, {"Out": "y"}, in_dtype=5, out_dtype=2)


@pytest.mark.parametrize(
    ("block", "changed"),
    [
        (when("flag", WIDEN), X[None]),
        (when("flag", TO_INT), X.astype(np.int32)),
        (when("flag", when("flag", WIDEN)), X[None]),
        (while_flag(WIDEN, STOP), X[None]),
    ],
    ids=["rank", "type", "nested", "loop"],
)
def test_an_output_has_the_rank_and_type_of_the_branch_taken(load, block, changed):
    run = load(copy("x", "y"), block)
    np.testing.assert_array_equal(run(False), X, strict=True)
    np.testing.assert_array_equal(run(True), changed, strict=True)


def test_an_operator_that_suits_one_rank_fails_only_the_runs_that_bring_the_other(load):
    run = load(copy("x", "y"), when("flag", WIDEN), op("transpose2", {"X": "y"}, {"Out": "y"}, axis=[1, 0]))
    np.testing.assert_array_equal(run(False), X.T)
    with pytest.raises(InputError, match="transpose2"):
        run(True)


def test_an_output_of_two_ranks_has_no_shape_no_gradient_and_no_export(tmp_path):
    model = upcreek.load(case_folder("rcnn/v2-lone-number-or-masks"), device="reference")
    assert [(info.dtype, info.shape) for info in model.outputs] == [(np.float32, None)]
    with pytest.raises(UnsupportedError, match="no gradient"):
        model.grad(np.ones((1, 4), np.float32), [np.ones((1, 2, 2), np.float32)])
    with pytest.raises(UnsupportedError, match="depends on the branch"):
        model.export(tmp_path / "model.onnx")


def test_a_shape_whose_length_depends_on_data_must_have_one_element(tmp_path, device):
    operations = [
        op("masked_select", {"X": "sizes", "Mask": "mask"}, {"Y": "shape"}),
        op("fill_constant", {"ShapeTensor": "shape"}, {"Out": "y"}, dtype=5, value=1.0),
    ]
    inputs = {"sizes": declare([2], "int32"), "mask": declare([2], "bool")}
    model = upcreek.load(write_model(tmp_path, operations, inputs, ["y"]), device=device)
    assert model.run({"sizes": [2, 3], "mask": [False, True]})[0].shape == (3,)
    with pytest.raises(UnsupportedError, match="only the run computes"):
        model.run({"sizes": [2, 3], "mask": [True, True]})


def test_an_assertion_stops_the_run(device):
    model = upcreek.load(case_folder("to_static/v3-assertion"), device=device)
    with pytest.raises(InputError, match="assertion of the model does not hold"):
        model.run(np.ones((6, 3), np.float32))
    assert model.run(np.ones((1, 3), np.float32))[0].tolist() == [[6, 6, 6]]
