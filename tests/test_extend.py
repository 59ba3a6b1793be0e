import pickle

import numpy as np
import pytest

import upcreek
from tests.support import pir
from tests.support.programs import declare, op, write_model
from upcreek.extend import operator
from upcreek.frontends.paddle import registry

X = np.array([[1, -2, 3], [-4, 5, 6]], np.float32)


@pytest.fixture(autouse=True)
def restore_the_registry(monkeypatch):
    monkeypatch.setattr(registry, "custom", {})


@pytest.fixture
def load(tmp_path):
    """Load a model of one operator, with `x` as its input."""

    def load(name="mine", inputs=None, outputs=("Out",), **attributes):
        operation = op(name, inputs or {"X": "x"}, {slot: slot for slot in outputs}, **attributes)
        return upcreek.load(write_model(tmp_path, [operation], {"x": declare([-1, 3])}, outputs))

    return load


def leaky(x, *, alpha=0.25):
    return np.where(x > 0, x, alpha * x)


def test_an_unknown_operator_points_here(load):
    with pytest.raises(upcreek.UnsupportedError, match=r"mine\. upcreek\.extend\.operator"):
        load()


def test_attributes_and_their_defaults(load):
    assert operator("mine")(leaky) is leaky
    np.testing.assert_array_equal(load(alpha=0.5).run(X)[0], leaky(X, alpha=0.5), strict=True)
    np.testing.assert_array_equal(load().run(X)[0], leaky(X))
    assert "mine (Out), an opaque NumPy node" in load().explain()


def test_attributes_must_match_the_function(load):
    operator("mine")(lambda x, *, alpha: x * alpha)
    with pytest.raises(upcreek.ModelError, match="attribute alpha is missing"):
        load()
    with pytest.raises(upcreek.UnsupportedError, match="attribute beta"):
        load(alpha=1.0, beta=2.0)


def test_a_pir_custom_operator(tmp_path):
    @operator("mine", inputs=["X", "Rest@VECTOR", "Bias@OPTIONAL"], outputs=["Out", "Other"])
    def mine(x, rest, bias=None, *, factors):
        assert bias is None
        return x * factors[0], sum(rest) * factors[1]

    operations = [
        pir.data(1, "x"),
        pir.op("0.combine", [1, 1], {2: pir.vector(pir.tensor(), pir.tensor())}),
        pir.op("3.mine", [1, 2, 0], {3: pir.tensor(), 4: pir.tensor()}, factors=[3, 5]),
        pir.fetch(3),
        pir.fetch(4, 1),
    ]
    np.testing.assert_array_equal(upcreek.load(pir.write_model(tmp_path, operations)).run(X), [3 * X, 10 * X])


def test_offsets_pass_through_by_default(load):
    operator("mine")(leaky)
    assert load().run(upcreek.Ragged(X, [[0, 1, 2]]))[0].offsets == [[0, 1, 2]]


def test_arithmetic_on_sizes_needs_one_plan(load):
    operator("mine", shape=lambda x, *, times: (x[0] * times, x[1]))(lambda x, *, times: np.tile(x, (times, 1)))
    model = load(times=2)
    assert model.outputs[0].shape == (None, 3)
    assert [model.run(x)[0].shape for x in (X, X[:1], X[:0])] == [(4, 3), (2, 3), (0, 3)]
    assert model.explain().count("for x") == 1


def test_a_shape_may_be_any_function_of_integers(load):
    operator("mine", shape=lambda x: (min(x[0], 2), x[1]))(lambda x: x[:2])
    model = load()
    assert [len(model.run(np.ones((rows, 3)))[0]) for rows in (1, 5)] == [1, 2]


def test_sizes_that_depend_on_data_and_other_types(load):
    @operator("mine", outputs=["Out", "Index"], shape=lambda x: [(None,), (None,)], dtype=[None, "int32"])
    def positives(x):
        return x[x > 0], np.flatnonzero(x > 0)

    values, indices = load(outputs=["Out", "Index"]).run(X)
    np.testing.assert_array_equal(values, np.float32([1, 3, 5, 6]), strict=True)
    np.testing.assert_array_equal(indices, np.int32([0, 2, 4, 5]), strict=True)


def test_a_definition_replaces_an_earlier_one(load):
    operator("relu")(leaky)
    np.testing.assert_array_equal(load("relu").run(X)[0], leaky(X))


@pytest.mark.parametrize(
    ("function", "complaint"),
    [(lambda x: x.T, r"gave the shape \[3, 2\]"), (lambda x: x > 0, "gave bool, not float32"), (print, "object")],
)
def test_a_result_that_is_not_as_declared_is_refused(load, function, complaint):
    operator("mine")(lambda x: function(x))
    with pytest.raises(upcreek.UpcreekError, match=f"mine.*{complaint}"):
        load().run(X)


def test_the_function_cannot_change_its_inputs(load):
    operator("mine")(lambda x: np.negative(x, out=x))
    with pytest.raises(ValueError, match="read-only"):
        load().run(X.copy())


def test_it_has_no_gradient(load):
    operator("mine")(leaky)
    with pytest.raises(upcreek.UnsupportedError, match=r"mine \(Out\) has no gradient"):
        load().grad(X, [X])


@pytest.mark.parametrize(
    ("name", "options", "function"),
    [
        ("custom_op.mine", {}, leaky),
        ("mine", {"inputs": "X"}, leaky),
        ("mine", {"inputs": ["X", "Y"]}, leaky),
        ("mine", {"dtype": ["int32", "int32"]}, leaky),
        ("mine", {}, lambda x, alpha=1: x),
        ("mine", {}, lambda *arrays: arrays[0]),
    ],
)
def test_a_wrong_registration_is_refused_at_once(name, options, function):
    with pytest.raises(upcreek.InputError, match="mine"):
        operator(name, **options)(function)


def test_a_loaded_model_keeps_its_definition(load):
    operator("mine")(lambda x: 2 * x)
    doubling = load()
    stored = pickle.dumps(doubling)
    operator("mine")(lambda x: 3 * x)
    tripling, restored = load(), pickle.loads(stored)
    # This width is not the declared one, so each model is lowered anew.
    assert [model.run([[1.0]])[0].item() for model in (doubling, tripling, restored, load())] == [2, 3, 2, 3]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"shape": lambda x: x[0]}, "mine .*shape gave"),
        ({"shape": lambda x: [x]}, "mine .*shape gave"),
        ({"shape": lambda x: (-1,)}, "None for unknown"),
        ({"shape": (2, 3)}, "mine: shape must be a function"),
        ({"dtype": "flt"}, "mine: dtype must be"),
    ],
)
def test_slips_in_shape_and_dtype_are_named(load, settings, message):
    with pytest.raises(upcreek.UpcreekError, match=message):
        operator("mine", **settings)(lambda x: x)
        load()


def test_the_decorator_needs_a_name():
    with pytest.raises(upcreek.InputError, match="give the operator's name"):
        operator(lambda x: x)
