"""What the operators on sequences refuse. The recorded cases cover what they compute."""

import numpy as np
import pytest

import upcreek
from tests.support.programs import declare, op, write_model
from upcreek import InputError, ModelError, Ragged, UnsupportedError


def ones(*shape):
    return np.ones(shape, np.float32)


ROWS = Ragged(ones(4, 2), [[0, 1, 4]])


@pytest.fixture(params=["reference", "cpu"])
def run(tmp_path, request):
    """Runs one operator, with each of its input slots fed."""

    def run_operator(name, feed, output="Out", **attributes):
        inputs = {slot: declare([-1] * np.ndim(value), np.asarray(value).dtype) for slot, value in feed.items()}
        operation = op(name, {slot: slot for slot in feed}, {output: "result"}, **attributes)
        return upcreek.load(write_model(tmp_path, [operation], inputs, ["result"]), device=request.param).run(feed)[0]

    return run_operator


@pytest.mark.parametrize(
    ("feed", "attributes", "error", "complaint"),
    [
        ({}, {"contextStride": 2}, ModelError, "stride must be 1"),
        ({}, {"contextLength": 0}, ModelError, "length must be positive"),
        ({}, {"paddingTrainable": True}, ModelError, "PaddingData is missing"),
        ({"PaddingData": ones(1, 2)}, {"paddingTrainable": True}, InputError, r"PaddingData must .* \[2, 2\]"),
        ({"Filter": ones(4, 5)}, {}, InputError, "filter has 4 rows.* needs 6"),
        ({"X": ROWS.data}, {}, InputError, "has no offsets"),
        ({"X": Ragged(ROWS.data, [[0, 2], [0, 1, 4]])}, {}, InputError, "one level of offsets, not 2"),
        ({"X": Ragged(ones(4, 2, 1), ROWS.offsets)}, {}, InputError, "must be a matrix"),
    ],
)
def test_sequence_conv_refuses(run, feed, attributes, error, complaint):
    with pytest.raises(error, match=f"sequence_conv.*{complaint}"):
        run("sequence_conv", {"X": ROWS, "Filter": ones(6, 5), **feed}, **{"contextLength": 3, **attributes})


@pytest.mark.parametrize("offsets", [[1, 4], [0, 3, 2, 4], [0, 3], [0, 5], []])
def test_lod_reset_checks_the_offsets_that_it_is_given(run, offsets):
    for feed, attributes in (({"Y": np.array(offsets, np.int32)}, {}), ({}, {"target_lod": offsets})):
        with pytest.raises(InputError, match="offsets must rise from 0"):
            run("lod_reset", {"X": ROWS, **feed}, **attributes)


@pytest.mark.parametrize(
    ("name", "feed", "attributes", "complaint"),
    [
        ("sequence_unpad", {"X": ones(2, 3), "Length": [1, 4]}, {}, "exceeds the padded length"),
        ("sequence_unpad", {"X": ones(2, 3), "Length": [-1, 2]}, {}, "is negative"),
        ("sequence_unpad", {"X": ones(2, 3), "Length": [1]}, {}, "1 lengths for 2 sequences"),
        ("sequence_pad", {"X": ROWS, "PadValue": ones(1)}, {"padded_length": 2}, "longer than the padded length"),
        ("sequence_pad", {"X": ROWS, "PadValue": ones(3)}, {}, "PadValue"),
        ("sequence_slice", {"X": ROWS, "Offset": [1, 0], "Length": [1, 1]}, {}, "outside its sequence"),
        ("sequence_reshape", {"X": ROWS}, {"new_dim": 4}, "does not divide into rows of 4"),
        ("sequence_expand_as", {"X": ones(3, 1), "Y": ROWS}, {}, "3 items to repeat, but Y has 2"),
        ("sequence_expand", {"X": ROWS, "Y": ROWS}, {"ref_level": 1}, "no level 1"),
        ("sequence_softmax", {"X": ROWS}, {}, "one number"),
        ("lod_reset", {"X": ones(3, 1), "Y": ROWS}, {}, "offsets must rise"),
        ("gather_tree", {"Ids": [[[1]], [[2]]], "Parents": [[[0]], [[1]]]}, {}, "outside"),
    ],
)
def test_inputs_that_do_not_fit_are_refused(run, name, feed, attributes, complaint):
    with pytest.raises(InputError, match=f"{name}.*{complaint}"):
        run(name, feed, **attributes)


@pytest.mark.parametrize("kind", ["SUM", "LAST"])
def test_offsets_left_behind_by_a_change_of_rows_are_refused(tmp_path, kind):
    operations = [
        op("concat", {"X": ["x", "more"]}, {"Out": "longer"}),
        op("sequence_pool", {"X": "longer"}, {"Out": "y"}, pooltype=kind),
    ]
    inputs = {"x": declare([-1, 2], levels=1), "more": declare([-1, 2])}
    with pytest.raises(InputError, match=r"sequence_pool.*offsets must rise"):
        upcreek.load(write_model(tmp_path, operations, inputs, ["y"]), device="reference").run(
            {"x": ROWS, "more": ones(1, 2)}
        )


def test_gru_refuses_a_state_for_another_batch_and_an_unknown_activation(run):
    feed = {"Input": Ragged(ones(4, 3), ROWS.offsets), "Weight": ones(1, 3)}
    with pytest.raises(InputError, match=r"initial state must have the shape \[2, 1\], not \[3, 1\]"):
        run("gru", {**feed, "H0": ones(3, 1)}, "Hidden")
    with pytest.raises(UnsupportedError, match="activation 'gelu'"):
        run("gru", feed, "Hidden", activation="gelu")


@pytest.mark.parametrize("offsets", [[0], [0, 0, 0]])
def test_sequences_without_rows(run, offsets):
    x, count = Ragged(ones(0, 3), [offsets]), len(offsets) - 1
    assert run("sequence_pool", {"X": x}, pooltype="MAX", pad_value=7.0).tolist() == [[7, 7, 7]] * count
    assert run("sequence_conv", {"X": x, "Filter": ones(6, 5)}, contextLength=2).data.shape == (0, 5)
    assert run("sequence_pad", {"X": x, "PadValue": ones(1)}).shape == (count, 0, 3)
    assert run("gru", {"Input": x, "Weight": ones(1, 3)}, "Hidden").data.shape == (0, 1)
    assert run("crf_decoding", {"Emission": x, "Transition": ones(5, 3)}, "ViterbiPath").data.shape == (0, 1)
