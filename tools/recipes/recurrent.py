"""Recurrent layers, and the decoders that follow them."""

import numpy as np

from tools.recipes.sequences import SIZES, WITH_EMPTY, ragged, tokens
from tools.recording import Ragged, recipe


def floats(*slots):
    return dict.fromkeys(slots, "float32")


def weights(case, **shapes):
    return {slot: case.weight(case.normal(*shape) / 2) for slot, shape in shapes.items()}


def states(case, levels, **widths):
    return {
        slot: case.input(slot.lower(), *(case.normal(len(level) - 1, width) for level in levels))
        for slot, width in widths.items()
    }


# Paddle 2.6 cannot run a gru that it has saved.
@recipe("v1", variant="plain")
@recipe("v1", variant="empty-sequences", levels=WITH_EMPTY, is_reverse=True)
@recipe("v1", variant="state", initial=True, is_reverse=True, origin_mode=True, activation="relu")
@recipe("v1", variant="activations", initial=True, activation="identity", gate_activation="tanh")
def gru(case, paddle, levels=SIZES, initial=False, **attributes):
    inputs = {"Input": ragged(case, "x", levels, 9), **weights(case, Weight=(3, 9))}
    if initial:
        inputs.update(states(case, levels, H0=3), **weights(case, Bias=(1, 9)))
    outputs = floats("Hidden", "BatchGate", "BatchResetHiddenPrev", "BatchHidden")
    return case.operator("gru", inputs, outputs, **attributes)[0]


@recipe("v1", "v2", variant="empty-sequences", levels=WITH_EMPTY)
@recipe("v1", "v2", variant="state", initial=True, is_reverse=True)
@recipe("v1", "v2", variant="candidate", use_peepholes=False, candidate_activation="relu")
@recipe("v1", "v2", variant="cell", cell_activation="identity", gate_activation="tanh", candidate_activation="sigmoid")
def lstm(case, paddle, levels=SIZES, initial=False, **attributes):
    bias = (1, 21 if attributes.get("use_peepholes", True) else 12)
    inputs = {"Input": ragged(case, "x", levels, 12), **weights(case, Weight=(3, 12), Bias=bias)}
    if initial:
        inputs.update(states(case, levels, H0=3, C0=3))
    return case.operator("lstm", inputs, floats("Hidden", "Cell", "BatchGate", "BatchCellPreAct"), **attributes)[:2]


@recipe("v1", variant="state", initial=True, is_reverse=True, proj_activation="identity", cell_clip=0.5)
@recipe("v1", variant="activations", use_peepholes=False, proj_activation="relu", cell_activation="sigmoid")
def lstmp(case, paddle, initial=False, **attributes):
    bias = (1, 21 if attributes.get("use_peepholes", True) else 12)
    inputs = {"Input": ragged(case, "x", SIZES, 12), **weights(case, Weight=(2, 12), ProjWeight=(3, 2), Bias=bias)}
    if initial:
        inputs.update(states(case, SIZES, H0=2, C0=3))
    outputs = floats("Projection", "Cell", "BatchGate", "BatchCellPreAct", "BatchHidden")
    return case.operator("lstmp", inputs, outputs, **attributes)[:2]


@recipe("v1", "v2", variant="plain")
@recipe("v1", "v2", variant="reverse", is_reverse=True)
def fusion_gru(case, paddle, **attributes):
    inputs = {"X": ragged(case, "x", SIZES, 2), **weights(case, WeightX=(2, 9), WeightH=(3, 9), Bias=(1, 9))}
    outputs = floats("Hidden", "ReorderedH0", "XX", "BatchedInput", "BatchedOut")
    return case.operator("fusion_gru", {**inputs, **states(case, SIZES, H0=3)}, outputs, **attributes)[0]


@recipe("v1", "v2", variant="plain")
@recipe("v1", "v2", variant="reverse", is_reverse=True, candidate_activation="relu")
def fusion_lstm(case, paddle, **attributes):
    inputs = {"X": ragged(case, "x", SIZES, 2), **weights(case, WeightX=(2, 12), WeightH=(3, 12), Bias=(1, 21))}
    scratch = "XX", "BatchedInput", "BatchedHidden", "BatchedCell", "ReorderedH0", "ReorderedC0", "CheckedCell"
    return case.operator("fusion_lstm", inputs, floats("Hidden", "Cell", *scratch), **attributes)[:2]


@recipe("v1", "v2", variant="plain")
@recipe("v1", "v2", variant="origin", origin_mode=True, activation=3, gate_activation=2)
def gru_unit(case, paddle, **attributes):
    inputs = {"Input": ragged(case, "x", SIZES, 9), "HiddenPrev": ragged(case, "h", SIZES, 3)}
    inputs.update(weights(case, Weight=(3, 9), Bias=(1, 9)))
    return case.operator("gru_unit", inputs, floats("Gate", "ResetHiddenPrev", "Hidden"), **attributes)


@recipe("v1")
def lstm_unit(case, paddle):
    inputs = {"X": ragged(case, "x", SIZES, 8), "C_prev": ragged(case, "c", SIZES, 2)}
    return case.operator("lstm_unit", inputs, floats("C", "H"), forget_bias=0.5)


@recipe("v2", "v3", variant="lstm-lengths", layer="LSTM", lengths=[2, 4, 1], num_layers=2, direction="bidirect")
@recipe("v2", "v3", variant="lstm-both-ways", layer="LSTM", direction="bidirect")
@recipe("v2", "v3", variant="gru-lengths", layer="GRU", lengths=[3, 0, 1], num_layers=2, direction="bidirect")
@recipe("v2", "v3", variant="gru-dropout", layer="GRU", num_layers=3, dropout=0.5)
@recipe("v2", "v3", variant="relu", layer="SimpleRNN", activation="relu", num_layers=2, direction="bidirect")
@recipe("v2", "v3", variant="tanh-lengths", layer="SimpleRNN", lengths=[1, 2, 2])
def rnn(case, paddle, layer, lengths=None, **options):
    paddle.seed(1)
    network = getattr(paddle.nn, layer)(2, 3, **options)
    network.eval()
    x = case.input("x", case.normal(3, 4, 2), case.normal(1, 2, 2))
    count = network.num_layers * network.num_directions
    initial = [
        case.input(name, case.normal(count, 3, 3), case.normal(count, 1, 3)) for name in "hc"[: 1 + (layer == "LSTM")]
    ]
    length = lengths and case.input("length", np.array(lengths, "int32"), np.array([2], "int32"))
    y, final = network(x, initial if layer == "LSTM" else initial[0], length)
    return [y, *final] if layer == "LSTM" else [y, final]


@recipe("v1", "v2", variant="plain", labelled=False)
@recipe("v1", "v2", variant="label", labelled=True)
def crf_decoding(case, paddle, labelled):
    inputs = {"Emission": ragged(case, "x", WITH_EMPTY, 3), "Transition": case.weight(case.normal(5, 3))}
    if labelled:
        inputs["Label"] = tokens(case, "label", WITH_EMPTY, 3)
    return case.operator("crf_decoding", inputs, {"ViterbiPath": "int64"})


@recipe("v1", "v2")
def crf_decoding_padded_label(case, paddle):
    inputs = {"Emission": case.input("x", case.normal(4, 5, 2)), "Transition": case.weight(case.normal(4, 2))}
    inputs["Label"] = case.input("label", case.integers(0, 2, 4, 5))
    inputs["Length"] = case.input("length", np.array([[5], [0], [1], [3]]))
    return case.operator("crf_decoding", inputs, {"ViterbiPath": "int64"})


@recipe("v2", "v3", variant="tags", include_bos_eos_tag=True)
@recipe("v2", "v3", variant="no-tags", include_bos_eos_tag=False)
def viterbi_decode(case, paddle, include_bos_eos_tag):
    x = case.input("x", case.normal(3, 6, 5), case.normal(1, 2, 5))
    length = case.input("length", np.array([4, 1, 3]), np.array([2]))
    return list(paddle.text.viterbi_decode(x, case.weight(case.normal(5, 5)), length, include_bos_eos_tag))


@recipe("v1", "v2", variant="merged", merge_repeated=True)
@recipe("v1", "v2", variant="repeats", merge_repeated=False)
def ctc_align(case, paddle, merge_repeated):
    feeds = Ragged(np.array([[2, 2, 1, 2, 2, 0, 0, 1]]).T, [[0, 4, 4, 8]]), Ragged(np.array([[1], [1]]), [[0, 1, 2]])
    inputs = {"Input": case.input("x", *feeds)}
    return case.operator("ctc_align", inputs, {"Output": "int64"}, blank=1, merge_repeated=merge_repeated)


@recipe("v1", "v2")
def ctc_align_padded(case, paddle):
    x = case.input("x", case.integers(0, 3, 3, 6, dtype="int32"), np.zeros((1, 2), "int32"))
    length = case.input("length", np.array([[6], [0], [4]], "int32"), np.array([[2]], "int32"))
    outputs = {"Output": "int32", "OutputLength": "int32"}
    return case.operator("ctc_align", {"Input": x, "InputLength": length}, outputs, padding_value=9)


@recipe("v1", "v2", "v3")
def gather_tree(case, paddle):
    shapes = (5, 2, 3), (1, 1, 3), (2, 3, 3)
    ids = case.input("ids", *(case.integers(0, 50, *shape, dtype="int32") for shape in shapes))
    parents = case.input("parents", *(case.integers(0, 3, *shape, dtype="int32") for shape in shapes))
    return (paddle.fluid.layers if case.era == "v1" else paddle.nn.functional).gather_tree(ids, parents)


@recipe("v1", "v2")
def edit_distance(case, paddle):
    inputs = {"Hyps": tokens(case, "a", [[0, 0, 6, 9, 11]], 3), "Refs": tokens(case, "b", [[0, 2, 6, 13, 13]], 3)}
    return case.operator("edit_distance", inputs, {"SequenceNum": "int64", "Out": "float32"})


@recipe("v1", "v2", "v3")
def edit_distance_padded(case, paddle):
    guess, truth = case.input("a", case.integers(0, 3, 3, 5)), case.input("b", case.integers(0, 3, 3, 6))
    lengths = case.input("a_length", np.array([5, 0, 3])), case.input("b_length", np.array([4, 2, 6]))
    if case.era == "v3":
        return list(paddle._C_ops.edit_distance(guess, truth, *lengths, True))
    inputs = {"Hyps": guess, "Refs": truth, "HypsLength": lengths[0], "RefsLength": lengths[1]}
    return case.operator("edit_distance", inputs, {"SequenceNum": "int64", "Out": "float32"}, normalized=True)
