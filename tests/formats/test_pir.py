import json
import math

import numpy as np
import pytest

from tests.formats import samples
from tests.support.pir import attribute, data, document, fetch, op, region, tensor, vector, write_model
from upcreek.errors import ModelError, UnsupportedError
from upcreek.formats.paddle.program import Operation, Variable
from upcreek.formats.paddle.reading import read_program, read_program_from_bytes


def read(*operations, version=4):
    return read_program_from_bytes(json.dumps(document(operations, version)).encode())


def read_attribute(value):
    return read(op("1.full", [], {1: tensor()}, value=value), fetch(1)).block.operations[0].attributes["value"]


def test_tuples_parameters_inputs_and_outputs_leave_no_operations(tmp_path):
    program = read_program(samples.write(tmp_path, "pir"))
    mix, loop = program.block.operations
    attributes = {"axes": [0, -2], "scale": 0.5, "mode": "max"}
    assert mix == Operation("mix", {"0": ("%4",), "1": ("w", "B", "w_10")}, {"0": ("%6.0", "%6.1")}, attributes)
    assert loop.inputs == {"0": ("%6.0",), "1": ("%6.1",)}
    body = loop.attributes["body"]
    assert (body.arguments, body.results, body.operations) == (("%-1",), ("%6.1", "%-1"), [])
    assert body.variables.keys() == {"%-1"}
    assert program.block.variables.keys() == {"w", "B", "w_10", "%4", "%6.0", "%6.1", "%10"}
    assert program.inputs == {"x": Variable("%4", "tensor", np.dtype("float32"), (None, 3))}
    assert [(name, variable.name) for name, variable in program.outputs] == [("fetch_name_0", "%10")]
    samples.assert_sample_weights(program)


@pytest.mark.parametrize("version", [1, 2, 3, 4])
def test_versions(version):
    program = read(data(1, "x"), fetch(1), version=version)
    assert (program.format, program.format_version, program.writer) == ("PIR", version, (3, version - 1, 0))


def test_a_newer_version_warns():
    with pytest.warns(UserWarning, match="PIR version 5"):
        assert read(data(1, "x"), fetch(1), version=5).writer == (3, 3, 0)


@pytest.mark.parametrize(
    ("stored", "type"),
    [("1.add_", "add_"), ("3.my_relu", "my_relu"), ("0.constant", "builtin.constant"), ("onednn.fc", "onednn.fc")],
)
def test_operation_types(stored, type):
    assert read(op(stored, [], {1: tensor()}), fetch(1)).block.operations[0].type == type


def test_absent_values_keep_the_positions_of_the_others():
    program = read(data(1, "x"), op("1.norm", [0, 1], {2: {"#": "NULL"}, 3: tensor()}), fetch(3))
    assert program.block.operations == [Operation("norm", {"1": ("%1",)}, {"1": ("%3",)})]


def test_if_has_two_blocks():
    branches = [region([op("2.yield", [number])]) for number in (1, 2)]
    program = read(data(1, "a"), data(2, "b"), op("1.if", [1], {3: tensor()}, regions=branches), fetch(3))
    blocks = program.block.operations[0].attributes
    assert (blocks["true_block"].results, blocks["false_block"].results) == (("%1",), ("%2",))


def test_feeds_and_fetches_are_ordered_by_column():
    feeds = [op("1.feed", [], {1: tensor()}, name="b", col=1), op("1.feed", [], {2: tensor()}, name="a", col=0)]
    program = read(*feeds, fetch(1, column=1), fetch(2, column=0))
    assert list(program.inputs) == ["a", "b"]
    assert [variable.name for _, variable in program.outputs] == ["%2", "%1"]


def test_shadow_outputs_serve_where_nothing_is_fetched():
    operations = [data(1, "x"), op("0.shadow_output", [1], output_name="y")]
    assert [name for name, _ in read(*operations).outputs] == ["y"]
    assert [name for name, _ in read(*operations, fetch(1)).outputs] == ["fetch_name_0"]


def test_persistable_data_is_a_weight(tmp_path):
    buffer = data(1, "mean", tensor([2])) | {"OA": [{"N": "persistable", "AT": attribute([True])}]}
    program = read_program(write_model(tmp_path, [buffer, fetch(1)], {"mean": np.float32([1, 2])}))
    assert program.inputs == {}
    assert program.weights[program.outputs[0][1].name].tolist() == [1, 2]


@pytest.mark.parametrize(
    ("stored", "value"),
    [
        (-math.inf, -math.inf),
        ({"#": "0.a_f32", "D": 1}, 1.0),
        ({"#": "1.a_intarray", "D": [2, -1]}, [2, -1]),
        ({"#": "1.a_dtype", "D": "int64"}, "int64"),
        ({"#": "1.a_scalar", "D": ["int32", 3]}, 3),
        ({"#": "1.a_scalar", "D": ["complex64", 1.0, 2.0]}, 1 + 2j),
        ({"#": "0.a_type", "D": {"#": "0.t_f16"}}, "float16"),
    ],
)
def test_attributes(stored, value):
    assert repr(read_attribute(stored)) == repr(value)


@pytest.mark.parametrize(
    "stored",
    [
        {"#": "0.a_i32", "D": "1"},
        {"#": "0.a_i32", "D": True},
        {"#": "0.a_i64", "D": 1 << 63},
        {"#": "0.a_bool", "D": 1},
        {"#": "0.a_f64", "D": 10**400},
        {"#": "0.a_f32"},
        {"#": "0.a_array", "D": [1]},
        {"#": "1.a_intarray", "D": [1.5]},
        {"#": "1.a_scalar", "D": []},
    ],
)
def test_attributes_of_the_wrong_json_type(stored):
    with pytest.raises(ModelError, match="operation 'full': attribute 'value': damaged"):
        read_attribute(stored)


def test_an_unknown_kind_of_attribute():
    with pytest.raises(UnsupportedError, match="a_pointer"):
        read_attribute({"#": "0.a_pointer", "D": 1})


@pytest.mark.parametrize(
    ("operations", "message"),
    [
        ([op("1.relu", [9])], "reads the value %9"),
        ([op("1.relu", [1], {1: tensor()})], "defined twice"),
        ([op("1.while", [1], regions=[region([], {-1: tensor()})]), op("1.relu", [-1])], "reads the value %-1"),
        ([op("1.if", [1], regions=[region([])])], "1 regions, not 2"),
        ([op("1.split", [1], {2: vector(tensor())}), op("0.slice", [2], {3: tensor()}, index=1)], "item 1 of"),
        ([op("1.split", [1], {2: vector(tensor())}), op("0.split", [2])], "tuple of 1 into 0"),
    ],
)
def test_inconsistent_graphs(operations, message):
    with pytest.raises(ModelError, match=message):
        read(data(1, "x"), *operations, fetch(1))


def test_tuples_cannot_unfold_without_bound():
    with pytest.raises(ModelError, match="more operands than the file has bytes"):
        read(data(1, "x"), op("0.combine", [1] * 1000, {2: vector()}), op("1.concat", [2] * 1000))


def test_deep_nesting():
    loop = op("1.relu")
    for _ in range(40):
        loop = op("1.while", regions=[region([loop])])
    with pytest.raises(ModelError, match="UPCREEK_MAX_NESTING"):
        read(loop)
    with pytest.raises(ModelError, match=r"nested too deeply|not valid JSON"):
        read_program_from_bytes(b'{"base_code":' + b"[" * 100_000)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_graph_saved_again_by_an_editor(tmp_path, encoding):
    clean = read_program(samples.write(tmp_path, "pir"))
    pretty = json.dumps(document(samples.PIR_OPERATIONS), indent=4).replace("\n", "\r\n")
    clean.path.write_bytes(pretty.encode(encoding))
    assert read_program(tmp_path).block == clean.block


def test_other_json_is_not_a_graph(tmp_path):
    (tmp_path / "config.json").write_text('{"Global": {}}')
    with pytest.raises(ModelError, match=r"config\.json: this JSON file is not a PIR graph"):
        read_program(tmp_path / "config.json")
