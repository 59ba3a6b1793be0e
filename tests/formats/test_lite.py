import numpy as np
import pytest

from tests.formats import samples
from tests.support import lite
from tests.support.programs import declare, describe, op
from upcreek.errors import ModelError, UnsupportedError
from upcreek.formats.paddle.program import Block, Variable
from upcreek.formats.paddle.reading import read_program, read_program_from_bytes

each_form = pytest.mark.parametrize("form", lite.FORMS)


@each_form
def test_reads_what_was_written(tmp_path, form):
    program = read_program(samples.write(tmp_path, form))
    assert (program.format, program.writer) == ("Lite", (2, 6, 2))
    assert program.format_version == (form if isinstance(form, int) else None)
    assert program.block.operations == samples.OPERATIONS
    assert program.inputs == {"x": Variable("x", "tensor", np.dtype("float32"), (None, 3))}
    assert program.block.variables["B"].dtype == np.int8
    assert program.block.variables["feed"].kind == "other"
    samples.assert_sample_weights(program)


@each_form
def test_a_quantised_weight_keeps_its_own_type(tmp_path, form):
    description = describe([op("fc", {"W": "w"})], {}, ["y"], {"w": np.zeros(2, np.float32)})
    program = read_program(lite.write_model(tmp_path, description, {"w": np.int8([1, -1])}, form))
    assert program.weights["w"].dtype == np.int8


@each_form
def test_an_unrecorded_declaration_is_unknown(tmp_path, form):
    program = read_program(lite.write_model(tmp_path, describe([], {"x": declare([], "bool")}, ["x"]), {}, form))
    assert program.inputs == {"x": Variable("x")}


@each_form
def test_a_missing_weight(tmp_path, form):
    weights = {name: array for name, array in samples.WEIGHTS.items() if name != "w_10"}
    with pytest.raises(ModelError, match=r"w_10.* is missing"):
        read_program(lite.write_model(tmp_path, samples.description(), weights, form))


def test_a_value_computed_once_needs_no_weight():
    weights = {"w": np.ones(2, np.float32)}
    operations = [op("calib_once", {"Input": "w"}, {"Out": "w/precision_trans"})]
    description = describe(operations, {}, ["w/precision_trans"], weights | {"w/precision_trans": weights["w"]})
    assert read_program_from_bytes(lite.encode(description, weights, 2)).weights.keys() == {"w"}


def test_a_block_index_stored_as_an_integer():
    description = describe([op("subgraph", sub_block=Block([op("relu")]))], {}, ["y"])
    description["blocks"][0]["operations"][0]["attributes"] = [{"name": b"sub_block", "type": 0, "int": 1}]
    program = read_program_from_bytes(lite.encode(description, {}, 2))
    assert [operation.type for operation in program.block.walk()] == ["subgraph", "relu"]


def test_a_newer_meta_version():
    with pytest.raises(UnsupportedError, match="meta version is 3"):
        read_program_from_bytes(lite.encode(samples.description(), samples.WEIGHTS, 3))


def test_shared_tables_cannot_unfold_without_bound():
    slots = [{0: b"X", 1: [b"x"] * 500}] * 500
    program = lite.flatten({0: [{3: [{0: b"relu", 1: slots}] * 500}]})
    with pytest.raises(ModelError, match="repeat the same data"):
        read_program_from_bytes(lite.header(2, program) + program)
