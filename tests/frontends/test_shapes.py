"""Shape and indexing operators: what folds away, what is refused, and empty inputs. Recorded cases cover the rest."""

import numpy as np
import pytest

import upcreek
from tests.support.programs import declare, op, write_model
from upcreek.errors import InputError, ModelError
from upcreek.formats.paddle.reading import read_program
from upcreek.frontends.paddle.lowering import lower
from upcreek.ir.signature import InputType

MATRIX = np.arange(12, dtype=np.float32).reshape(3, 4)


def run(folder, operations, outputs=("y",), **feed):
    inputs = {name: declare([-1] * array.ndim, array.dtype) for name, array in feed.items()}
    return upcreek.load(write_model(folder, operations, inputs, outputs), device="reference").run(feed)


def lowered(folder, operations, **inputs):
    program = read_program(write_model(folder, operations, inputs, ["y"]))
    return lower(program, {name: InputType(item.dtype, item.shape) for name, item in inputs.items()})


def test_a_computed_shape_leaves_only_the_reshape(tmp_path):
    operations = [
        op("shape", {"Input": "x"}, {"Out": "shape"}),
        op("slice", {"Input": "shape"}, {"Out": "leading"}, axes=[0], starts=[0], ends=[2]),
        op("cast", {"X": "leading"}, {"Out": "wide"}, in_dtype=2, out_dtype=3),
        op("fill_constant", {}, {"Out": "open"}, shape=[1], value=-1.0, dtype=3),
        op("concat", {"X": ["wide", "open"]}, {"Out": "target"}),
        op("reshape2", {"X": "x", "Shape": "target"}, {"Out": "y"}),
    ]
    result = lowered(tmp_path, operations, x=declare([None, None, 3, None]))
    (x,), (y,) = result.graph.inputs, result.graph.outputs
    assert y.producer.inputs == (x,)
    assert y.shape == (x.shape[0], x.shape[1], 3 * x.shape[3])
    assert not result.assumptions.conditions


def test_a_size_from_data_leaves_its_neighbours_known(tmp_path):
    operations = [
        op("fill_constant", {}, {"Out": "two"}, shape=[1], value=2.0, dtype=2),
        op("concat", {"X": ["rows", "two"]}, {"Out": "target"}),
        op("reshape2", {"X": "x", "Shape": "target"}, {"Out": "y"}),
    ]
    (y,) = lowered(tmp_path, operations, x=declare([None, 4]), rows=declare([1], "int32")).graph.outputs
    assert y.shape[1] == 2


@pytest.mark.parametrize(("shape", "expected"), [([0, -1], (3, 4)), ([-1, 2], (6, 2)), ([12, 1], (12, 1))])
def test_a_shape_from_data_may_hold_zero_and_minus_one(tmp_path, shape, expected):
    reshape = op("reshape2", {"X": "x", "Shape": "shape"}, {"Out": "y"})
    (y,) = run(tmp_path, [reshape], x=MATRIX, shape=np.array(shape, np.int32))
    np.testing.assert_array_equal(y, MATRIX.reshape(expected))


def on_x(type, slot="X", output="Out", **attributes):
    return op(type, {slot: "x"}, {output: "y"}, **attributes)


@pytest.mark.parametrize(
    ("operation", "shape"),
    [
        (on_x("reshape2", shape=[0, -1, 2]), (0, 2, 2)),
        (on_x("slice", "Input", axes=[0], starts=[2], ends=[-1]), (0, 4)),
        (on_x("strided_slice", "Input", axes=[0], starts=[-1], ends=[-1], strides=[-2]), (0, 4)),
        (on_x("set_value", "Input", axes=[0], starts=[1], ends=[3], values=[1.0], shape=[1]), (0, 4)),
        (on_x("flip", axis=[0]), (0, 4)),
        (on_x("roll", shifts=[3], axis=[0]), (0, 4)),
        (on_x("tile", repeat_times=[2, 2]), (0, 8)),
        (on_x("pad", paddings=[1, 0, 0, 1]), (1, 5)),
        (on_x("diagonal", "Input"), (0,)),
        (on_x("argsort", axis=0), (0, 4)),
        (on_x("where_index", "Condition"), (0, 2)),
        (on_x("unique", axis=[0], is_sorted=True), (0, 4)),
        (on_x("unique_consecutive"), (0,)),
    ],
    ids=lambda value: getattr(value, "type", ""),
)
def test_empty_inputs(tmp_path, operation, shape):
    assert run(tmp_path, [operation], x=MATRIX[:0])[0].shape == shape


@pytest.mark.parametrize(
    ("operation", "error", "message"),
    [
        (on_x("reshape2", shape=[-1, 5]), InputError, r"cannot reshape \[3, 4\]"),
        (on_x("reshape2", shape=[-1, -1]), InputError, "cannot reshape"),
        (on_x("slice", "Input", axes=[0], starts=[3], ends=[4], decrease_axis=[0]), InputError, "outside"),
        (on_x("slice", "Input", axes=[0, 1], starts=[0], ends=[1]), ModelError, "2 axes for 1 starts"),
        (on_x("strided_slice", "Input", axes=[0], starts=[0], ends=[1], strides=[0]), InputError, "step is zero"),
        (on_x("split", sections=[2], axis=0), InputError, "do not add up to 3"),
        (on_x("split", num=2), ModelError, "num is 2"),
        (on_x("unstack", output="Y"), InputError, "has 3 entries"),
        (on_x("expand_v2", shape=[2, 4]), InputError, "cannot expand"),
        (on_x("top_k_v2", k=5), InputError, "cannot take 5"),
        (on_x("crop_tensor", shape=[2, 2], offsets=[2, 0]), InputError, "outside"),
        (on_x("frame", frame_length=5, hop_length=1), InputError, "shorter than a frame"),
        (op("fill_constant", {}, {"Out": "y"}, shape=[1], str_value="many"), ModelError, "not a number"),
        (op("assign_value", {}, {"Out": "y"}, shape=[3], dtype=5, fp32_values=[1.0]), ModelError, "1 stored values"),
    ],
    ids=lambda value: getattr(value, "type", ""),
)
def test_refusals_name_their_cause(tmp_path, operation, error, message):
    with pytest.raises(error, match=message):
        run(tmp_path, [operation], x=MATRIX)


@pytest.mark.parametrize(
    ("operation", "index"),
    [
        (op("lookup_table_v2", {"W": "x", "Ids": "index"}, {"Out": "y"}), [3]),
        (op("lookup_table_v2", {"W": "x", "Ids": "index"}, {"Out": "y"}), [-1]),
        (op("lookup_table", {"W": "x", "Ids": "index"}, {"Out": "y"}, padding_idx=0), [[3]]),
        (op("one_hot_v2", {"X": "index"}, {"Out": "y"}, depth=3), [3]),
        (op("gather", {"X": "x", "Index": "index"}, {"Out": "y"}), [-4]),
        (op("gather_nd", {"X": "x", "Index": "index"}, {"Out": "y"}), [[0, 4]]),
        (op("scatter", {"X": "x", "Ids": "index", "Updates": "x"}, {"Out": "y"}), [0, 1, 3]),
    ],
    ids=lambda value: getattr(value, "type", ""),
)
def test_an_index_out_of_range_is_refused(tmp_path, operation, index):
    with pytest.raises(InputError, match="outside"):
        run(tmp_path, [operation], x=MATRIX, index=np.array(index, np.int64))
