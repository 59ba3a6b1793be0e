"""What no input could make run is refused at load as unsupported, and `upcreek inspect` says so beforehand."""

import json
import sys

import numpy as np
import pytest

import upcreek
from tests.support.programs import declare, op, write_model
from upcreek.cli.inspect import inspect

INVERSE_OF_FLAGS = [
    op("cast", {"X": "x"}, {"Out": "flags"}, out_dtype=0),
    op("inverse", {"Input": "flags"}, {"Output": "y"}),
]

MODELS = {
    "element type": (INVERSE_OF_FLAGS, {"x": declare([-1, 2, 2])}, "inverse .*not bool"),
    "setting": ([op("lu", {"X": "x"}, {"Out": "y"}, pivots=False)], {"x": declare([2, 2])}, "lu .*is False"),
    "after an operator that needs real inputs": (
        [op("arg_max", {"X": "rows", "axis": "axis"}, {"Out": "x"}), *INVERSE_OF_FLAGS],
        {"rows": declare([-1, 2, 2]), "axis": declare([1], "int64")},
        "inverse .*not bool",
    ),
    "missing extra": ([op("lgamma", {"X": "x"}, {"Out": "y"})], {"x": declare([3])}, r"upcreek\[special\]"),
}


@pytest.mark.parametrize(("operations", "inputs", "complaint"), MODELS.values(), ids=MODELS)
def test_load_and_inspect_agree(tmp_path, monkeypatch, capsys, operations, inputs, complaint):
    monkeypatch.setitem(sys.modules, "scipy.special", None)
    write_model(tmp_path, operations, inputs, ["y"])
    with pytest.raises(upcreek.UnsupportedError, match=complaint) as caught:
        upcreek.load(tmp_path, device="reference")
    inspect(str(tmp_path), as_json=True)
    assert json.loads(capsys.readouterr().out)["unsupported"] == [str(caught.value)]


def test_a_wrongly_declared_shape_is_not_refused(tmp_path):
    write_model(tmp_path, [op("inverse", {"Input": "x"}, {"Output": "y"})], {"x": declare([3])}, ["y"])
    (y,) = upcreek.load(tmp_path, device="reference").run(np.float32([[2]]))
    assert y.tolist() == [[0.5]]


def test_an_attribute_from_an_input_that_must_be_small_is_not_refused(tmp_path):
    operations = [
        op("reduce_max", {"X": "table"}, {"Out": "axis"}, reduce_all=True),
        op("arg_max", {"X": "x", "axis": "axis"}, {"Out": "y"}),
    ]
    write_model(tmp_path, operations, {"x": declare([-1, 3]), "table": declare([-1, 2, -1], "int64")}, ["y"])
    (y,) = upcreek.load(tmp_path, device="reference").run({"x": [[0, 0, 1], [0, 1, 0]], "table": [[[0], [1]]]})
    assert y.tolist() == [2, 1]


@pytest.mark.parametrize(
    ("name", "outputs", "x", "complaint"),
    [
        ("cholesky", {"Out": "y"}, [[1, 2], [2, 1]], "not positive definite"),
        ("svd", {"S": "y"}, [[1, np.inf], [2, 1]], "does not converge"),
        ("eigvals", {"Out": "y"}, [[1, np.nan], [2, 1]], "does not converge"),
    ],
)
def test_a_matrix_that_has_no_decomposition_is_the_callers(tmp_path, name, outputs, x, complaint):
    write_model(tmp_path, [op(name, {"X": "x"}, outputs)], {"x": declare([2, 2])}, ["y"])
    with pytest.raises(upcreek.InputError, match=complaint):
        upcreek.load(tmp_path, device="reference").run(np.float32(x))


def test_a_backward_reshape_of_an_overwritten_variable_is_refused(tmp_path):
    operations = [
        op("reshape2", {"X": "x"}, {"Out": "x", "XShape": "marker"}, shape=[-1]),
        op("reshape2_grad", {"XShape": "marker", "Out@GRAD": "x"}, {"X@GRAD": "y"}),
    ]
    write_model(tmp_path, operations, {"x": declare([2, 2])}, ["y"])
    with pytest.raises(upcreek.UnsupportedError, match="assigned more than once"):
        upcreek.load(tmp_path, device="reference")


@pytest.mark.parametrize("number", [np.inf, np.nan])
def test_an_axis_that_is_not_finite_blames_whoever_gave_it(tmp_path, number):
    operations, axis = [op("arg_max", {"X": "x", "axis": "axis"}, {"Out": "y"})], np.float32([number])
    fed = write_model(tmp_path / "fed", operations, {"x": declare([2]), "axis": declare([1])}, ["y"])
    with pytest.raises(upcreek.InputError, match="axis must hold whole numbers"):
        upcreek.load(fed, device="reference").run({"x": np.float32([1, 2]), "axis": axis})
    stored = write_model(tmp_path / "stored", operations, {"x": declare([2])}, ["y"], {"axis": axis})
    with pytest.raises(upcreek.ModelError, match="axis must hold whole numbers"):
        upcreek.load(stored, device="reference")
