import numpy as np
import pytest

from tests.formats import samples
from tests.support.programs import declare, describe, encode_graph, encode_weights, op, write_model
from upcreek.errors import ModelError, UnsupportedError
from upcreek.formats.paddle.program import Block, Reference, Variable
from upcreek.formats.paddle.reading import read_program, read_program_from_bytes


def read(description, weights=b""):
    return read_program_from_bytes(encode_graph(description), weights)


def with_attribute(**stored):
    description = describe([op("any")], {}, ["y"])
    description["blocks"][0]["operations"][0]["attributes"].append({"name": b"value", **stored})
    return description


def nested(depth):
    operation = op("relu")
    for _ in range(depth):
        operation = op("while", sub_block=Block([operation]))
    return describe([operation], {}, ["y"])


@pytest.mark.parametrize("form", ["combined", "separate"])
def test_reads_what_was_written(tmp_path, form):
    program = read_program(samples.write(tmp_path, form))
    assert (program.format, program.format_version, program.writer) == ("ProgramDesc", None, (2, 6, 2))
    assert program.block.operations == samples.OPERATIONS
    assert program.inputs == {"x": Variable("x", "tensor", np.dtype("float32"), (None, 3))}
    samples.assert_sample_weights(program)


def test_field_numbers_are_paddles():
    # Spelled out, since the writer of the other tests shares its messages with the reader.
    def field(number, *parts):
        content = b"".join(parts)
        return bytes([number << 3 | 2, len(content)]) + content

    tensor = field(1, b"\x08\x03\x10\x07")
    variable = field(3, field(1, b"y"), field(2, b"\x08\x07", field(3, tensor, b"\x10\x01")))
    column = field(4, field(1, b"col"), b"\x10\x00\x18\x00")
    fetch = field(4, field(1, field(1, b"X"), field(2, b"y")), field(3, b"fetch"), column)
    program = read_program_from_bytes(field(1, b"\x08\x00\x10\x00", variable, fetch) + field(4, b"\x08\x85\xc3\x3d"))
    assert program.outputs == [("y", Variable("y", "tensor", np.dtype("int64"), (7,), levels=1))]
    assert program.writer == (1, 8, 5)


def test_feeds_and_fetches_are_ordered_by_column():
    description = describe([], {"b": declare([1]), "a": declare([2], levels=1)}, ["b", "a", "b", "c"])
    description["blocks"][0]["operations"].reverse()
    program = read(description)
    assert list(program.inputs) == ["b", "a"]
    assert program.inputs["a"].levels == 1
    assert [name for name, _ in program.outputs] == ["b", "a", "b", "c"]
    assert program.block.operations == []


def test_empty_slots_and_tracebacks_are_left_out(tmp_path):
    operation = op("relu", {"X": "x", "Bias": []}, op_callstack=["File train.py"])
    program = read_program(write_model(tmp_path, [operation], {}, ["y"]))
    assert program.block.operations == [op("relu", {"X": "x"})]


@pytest.mark.parametrize(
    ("stored", "versions", "release"),
    [
        ((0, 0, 0), {}, (0, 0, 0)),
        ((0, 0, 0), {"gather": 1}, (2, 0, 0)),
        ((0, 0, 0), {"set_value": 3, "expand_as_v2": 1, "auc": 1}, (2, 4, 0)),
        ((0, 0, 0), {"set_value": 4, "auc": 1}, (2, 5, 0)),
        ((0, 0, 0), {"set_value": 4, "auc": 1, "assign_value": 1}, (3, 0, 0)),
        ((2, 6, 2), {"set_value": 4, "auc": 1}, (2, 6, 2)),
    ],
)
def test_a_development_build_is_dated_by_the_operators_it_knows(stored, versions, release):
    assert read(describe([op("relu")], {}, ["y"], writer=stored, operator_versions=versions)).writer == release


@pytest.mark.parametrize(
    ("stored", "value"),
    [
        ({"type": 12, "doubles": [0.1]}, [0.1]),
        ({"type": 13, "variable": b"n"}, Reference(("n",))),
        ({"type": 14, "variables": [b"n", b"m"]}, Reference(("n", "m"))),
        ({"type": 15, "double": 0.1}, 0.1),
        ({"type": 16, "scalar": {"type": 4, "complex": {"real": 1, "imaginary": 2}}}, 1 + 2j),
        ({"type": 17, "scalars": [{"type": 1, "bool": True}, {"type": 2, "long": -5}]}, [True, -5]),
    ],
)
def test_attributes_of_paddle_2(stored, value):
    assert read(with_attribute(**stored)).block.operations[0].attributes == {"value": value}


@pytest.mark.parametrize(
    ("stored", "message"),
    [
        ({"type": 99}, "unknown type 99"),
        ({"type": 8, "block": 0}, "contains itself"),
        ({"type": 8, "block": -1}, "refers to block -1"),
        ({"type": 10, "blocks": [5]}, "refers to block 5"),
    ],
)
def test_damaged_attributes(stored, message):
    with pytest.raises(ModelError, match=message):
        read(with_attribute(**stored))


def test_nesting_has_an_adjustable_limit(monkeypatch):
    with pytest.raises(ModelError, match="UPCREEK_MAX_NESTING"):
        read(nested(40))
    monkeypatch.setenv("UPCREEK_MAX_NESTING", "40")
    assert len(list(read(nested(40)).block.walk())) == 41


def test_weights_of_unused_blocks_take_their_place_in_the_file():
    weights = {"a": np.ones(2, np.float32), "b": np.zeros(3, np.float32)}
    description = describe([], {}, ["b"], weights)
    variable = description["blocks"][0]["variables"].pop(0)
    description["blocks"].append({"index": 1, "parent": 0, "variables": [variable]})
    assert read(description, encode_weights(weights)).weights["b"].tolist() == [0, 0, 0]


def test_a_training_program_is_refused():
    with pytest.raises(ModelError, match="not exported for inference"):
        read(describe([op("sgd")], {}, []))


def test_only_an_input_must_have_a_numpy_type():
    description = describe([], {"x": declare([1])}, ["y"], variables={"y": declare([1])})
    x, y = (variable["type"]["dense"]["tensor"] for variable in description["blocks"][0]["variables"][:2])
    y["dtype"] = 22
    assert read(description).outputs[0][1].dtype is None
    x["dtype"] = 22
    with pytest.raises(UnsupportedError, match="input 'x'"):
        read(description)
