"""Inputs as people pass them."""

import re
from types import MappingProxyType

import numpy as np
import pytest

import upcreek
from tests.support.programs import declare, op, write_model

X = np.arange(-5, 7, dtype=np.float32).reshape(4, 3)


@pytest.fixture
def doubler(tmp_path):
    """Load a model that adds its input to itself."""

    def load(shape=(-1, 3), dtype="float32", levels=0):
        operation = op("elementwise_add", {"X": "x", "Y": "x"}, {"Out": "y"}, axis=-1)
        return upcreek.load(write_model(tmp_path / "模型 é", [operation], {"x": declare(shape, dtype, levels)}, ["y"]))

    return load


class Foreign:
    """Another library's tensor, which speaks DLPack and nothing else."""

    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


class OnAGpu:
    def __dlpack__(self, **_):
        raise BufferError("it is on a GPU")


def unaligned(array):
    moved = np.zeros(array.nbytes + 1, np.uint8)[1:].view(array.dtype).reshape(array.shape)
    moved[...] = array
    return moved


FORMS = {
    "list": lambda x: x.tolist(),
    "tuple of rows": tuple,
    "column-major": np.asfortranarray,
    "strided": lambda x: np.repeat(x, 2, axis=1)[:, ::2],
    "reversed": lambda x: x[::-1].copy()[::-1],
    "unaligned": unaligned,
    "swapped bytes": lambda x: x.astype(x.dtype.newbyteorder()),
    "read-only": lambda x: np.frombuffer(x.tobytes(), x.dtype).reshape(x.shape),
    "other width": lambda x: x.astype(np.float64 if x.dtype.kind == "f" else np.int32),
    "int8": lambda x: x.astype(np.int8),
    "DLPack": Foreign,
    "strided DLPack": lambda x: Foreign(np.asfortranarray(x)),
    "buffer": memoryview,
    "subclass": lambda x: x.view(np.recarray),
    "nothing masked": np.ma.masked_array,
    "mapping": lambda x: MappingProxyType({"x": x}),
}


@pytest.mark.parametrize("dtype", ["float32", "int64"])
def test_every_form_gives_the_same_result(doubler, dtype):
    model, x = doubler(dtype=dtype), X.astype(dtype)
    for label, form in FORMS.items():
        (y,) = model.run(form(x))
        np.testing.assert_array_equal(y, 2 * X.astype(dtype), label, strict=True)
        assert type(y) is np.ndarray and y.flags.writeable
    np.testing.assert_array_equal(x, X)


def test_a_broadcast_view(doubler):
    np.testing.assert_array_equal(doubler().run({"x": np.broadcast_to(X[0], (5, 3))})[0], [2 * X[0]] * 5)


def test_a_number_for_a_scalar(doubler):
    np.testing.assert_array_equal(doubler(shape=()).run(1.5)[0], np.float32(3), strict=True)


def test_ragged_data_and_offsets_from_another_library(doubler):
    (y,) = doubler(levels=1).run(upcreek.Ragged(Foreign(X.astype(np.float64)), [Foreign(np.int32([0, 1, 4]))]))
    np.testing.assert_array_equal(y.data, 2 * X, strict=True)
    assert y.offsets == [[0, 1, 4]]


def test_infinities_are_not_an_overflow(doubler):
    np.testing.assert_array_equal(doubler().run([[np.inf, np.nan, 1e-300]])[0], [[np.inf, np.nan, 0]])


@pytest.mark.parametrize(
    ("dtype", "given", "advice"),
    [
        ("int64", X, "takes int64, not float32.*astype"),
        ("int32", [[2**31, 0, 0]], "int32, which cannot hold"),
        ("int64", np.uint64([[2**63, 0, 0]]), "int64, which cannot hold"),
        ("float32", [[1e300, 0, 0]], "float32, which cannot hold"),
        ("float32", X * 1j, "not complex64"),
        ("float32", [["1", "2", "3"]], "must hold numbers"),
        ("float32", "picture.png", "must hold numbers, not str: decode it"),
        ("float32", None, "must hold numbers, not NoneType"),
        ("float32", [[1, 2, 3], [4]], "Ragged.from_list"),
        ("float32", np.ma.masked_less(X, 0), "filled"),
        ("float32", OnAGpu(), "not an array in main memory: it is on a GPU"),
    ],
)
def test_a_change_of_meaning_is_refused(doubler, dtype, given, advice):
    with pytest.raises(upcreek.InputError, match=f"input 'x' .*{advice}"):
        doubler(dtype=dtype).run(given)


def test_channels_last_are_refused_even_where_no_operator_would_notice(doubler):
    model = doubler(shape=(-1, 3, -1, -1))
    assert model.run(np.ones((1, 4, 5, 6)))[0].shape == (1, 4, 5, 6)
    assert model.run(np.ones((1, 3, 5, 3)))[0].shape == (1, 3, 5, 3)
    with pytest.raises(upcreek.InputError, match=r"x.transpose\(0, 3, 1, 2\)"):
        model.run(np.ones((1, 8, 8, 3), np.float32))
    with pytest.raises(upcreek.InputError, match=r"x.transpose\(2, 0, 1\)\[None\]"):
        model.run(np.ones((8, 8, 3), np.uint8))


@pytest.mark.parametrize(
    ("layout", "channels", "shape", "advice"),
    [
        ("NCHW", 3, (3, 8, 8), "pass x[None]"),
        ("NCHW", 3, (6, 9, 3), "pass x.transpose(2, 0, 1)[None]"),
        ("NCHW", 3, (2, 6, 9, 3), "pass x.transpose(0, 3, 1, 2)"),
        ("NCHW", 3, (1, 2, 3, 8, 8), "not a list"),
        ("NCHW", 1, (2, 8, 9, 1), "pass x.transpose(0, 3, 1, 2)"),
        ("NCHW", 1, (2, 8, 9), "np.expand_dims(data, 1)"),
        ("NHWC", 3, (2, 3, 8, 9), "pass x.transpose(0, 2, 3, 1)"),
    ],
)
def test_advice_on_a_picture(tmp_path, layout, channels, shape, advice):
    operation = op("conv2d", {"Input": "x", "Filter": "w"}, {"Output": "y"}, data_format=layout)
    weights = {"w": np.ones((2, channels, 1, 1), np.float32)}
    declared = declare([{"C": channels, "H": 8}.get(axis, -1) for axis in layout])
    model = upcreek.load(write_model(tmp_path, [operation], {"x": declared}, ["y"], weights))
    with pytest.raises(upcreek.InputError, match=re.escape(advice)):
        model.run(np.ones(shape))


def test_several_inputs_need_their_names(tmp_path):
    operation = op("elementwise_sub", {"X": "a", "Y": "b"}, {"Out": "y"}, axis=-1)
    model = upcreek.load(write_model(tmp_path, [operation], {"a": declare([1]), "b": declare([1])}, ["y"]))
    assert model.run({"b": [1], "a": [3]})[0].tolist() == [2]
    with pytest.raises(upcreek.InputError, match=r"dictionary with the keys \['a', 'b'\]"):
        model.run([[3], [1]])
    with pytest.raises(upcreek.InputError, match="no input 'c'; the input 'b' is missing"):
        model.run({"a": [3], "c": [1]})
