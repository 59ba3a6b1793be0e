import numpy as np
import pytest

from tests.formats import samples
from tests.support.programs import describe, encode_graph, encode_record, encode_weights
from upcreek.errors import ModelError, UnsupportedError
from upcreek.formats.paddle.reading import read_program, read_program_from_bytes


def read_weight(record, declared=(2,)):
    graph = encode_graph(describe([], {}, ["w"], {"w": np.zeros(declared, np.float32)}))
    return read_program_from_bytes(graph, record).weights["w"]


@pytest.mark.parametrize("form", samples.FORMS)
def test_weights_are_aligned_read_only_and_free_of_their_files(tmp_path, form):
    program = read_program(samples.write(tmp_path, form))
    for file in tmp_path.iterdir():
        file.write_bytes(b"")
    samples.assert_sample_weights(program)
    assert all(array.flags.aligned and not array.flags.writeable for array in program.weights.values())


def test_bfloat16_is_widened():
    weight = read_weight(encode_record(22, [2], b"\xc0\x3f\x00\xc0"))
    np.testing.assert_array_equal(weight, np.float32([1.5, -2]), strict=True)


def test_true_is_exactly_one():
    assert read_weight(encode_record(0, [2], b"\x00\x07")).tobytes() == b"\x00\x01"


def test_packed_sizes():
    record = bytes(16) + b"\x07\0\0\0" + b"\x08\x15\x12\x03\x02\x80\x01" + bytes(256)
    assert read_weight(record, declared=(2, 128)).shape == (2, 128)


def test_offsets_are_skipped():
    assert read_weight(encode_record(21, [2], b"\x01\x02", offsets=[[0, 1, 2]])).tolist() == [1, 2]


@pytest.mark.parametrize(("declared", "stored"), [((), ()), ((1,), ()), ((), (1,)), ((0, 3), (0, 3))])
def test_scalars_and_empty_weights(declared, stored):
    assert read_weight(encode_weights({"w": np.ones(stored, np.float32)}), declared).shape == stored


@pytest.mark.parametrize(
    ("record", "message"),
    [
        (encode_record(5, [3], bytes(12)), r"'w': its shape is \[3\], but the graph declares \[2\].*another model"),
        (encode_record(5, [2], bytes(7)), "truncated"),
        (encode_record(5, [2], bytes(9)), "1 bytes follow"),
        (encode_record(5, [2], bytes(8)) * 2, "another model"),
        (encode_record(5, [-2], b""), "not a possible shape"),
        (encode_record(5, [0, 1 << 62], b""), "not a possible shape"),
        (encode_record(7, [2], bytes(8)), "not an element type"),
        (b"\x17" * 40, "encrypted"),
        (encode_graph(samples.description()), "ProgramDesc graph, not a weights file"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_damaged_records(record, message):
    with pytest.raises(ModelError, match=f"<weights in memory>: .*{message}"):
        read_weight(record)


def test_a_type_that_numpy_lacks():
    with pytest.raises(UnsupportedError, match=r"weight 'w'.*strings"):
        read_weight(encode_record(29, [2], bytes(2)))


def test_a_huge_weight_is_not_allocated_before_its_bytes_are_seen():
    description = describe([], {}, ["w"], {"w": np.zeros(1, np.float32)})
    description["blocks"][0]["variables"][0]["type"]["dense"]["tensor"]["shape"] = [1 << 50]
    with pytest.raises(ModelError, match="truncated"):
        read_program_from_bytes(encode_graph(description), encode_record(5, [1 << 50], b""))


def test_too_few_records():
    with pytest.raises(ModelError, match="ends after 1 of the graph's 3 weights"):
        read_program_from_bytes(encode_graph(samples.description()), encode_weights({"B": samples.WEIGHTS["B"]}))
