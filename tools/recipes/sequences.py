"""Ragged sequences: pooling, rearranging, padding and windows."""

import numpy as np

from tools.recording import Ragged, recipe

SIZES = [0, 3, 4, 8], [0, 2]
WITH_EMPTY = [0, 0, 2, 2, 5, 5], [0, 1, 1, 4]


def ragged(case, name, levels, *row, gradient=False):
    """An input of normal rows with one level of offsets, a feed for each of `levels`."""
    return case.input(name, *(Ragged(case.normal(level[-1], *row), [level]) for level in levels), gradient=gradient)


def tokens(case, name, levels, high=4, dtype="int64"):
    return case.input(name, *(Ragged(case.integers(0, high, level[-1], 1, dtype=dtype), [level]) for level in levels))


def nested(case, name, *row):
    return case.input(name, Ragged(case.normal(7, *row), [[0, 1, 4], [0, 2, 3, 3, 7]]))


def pool(case, x, kind, **attributes):
    outputs = {"Out": "float32", "MaxIndex": "int32"}
    return case.operator("sequence_pool", {"X": x}, outputs, pooltype=kind, **attributes)[0]


POOLS = "AVERAGE", "SUM", "SQRT", "MAX", "FIRST", "LAST"


@recipe("v1", "v2", "v3")
def pool_empty_sequences(case, paddle):
    x = ragged(case, "x", WITH_EMPTY, 2, 3)
    if case.era == "v3":
        return [paddle._C_ops.sequence_pool(x, True, kind, -2.5) for kind in POOLS]
    return [pool(case, x, kind, is_test=True, pad_value=-2.5) for kind in POOLS]


@recipe("v1", "v2")
def pool_gradients(case, paddle):
    x = ragged(case, "x", SIZES, 3, gradient=True)
    return [pool(case, x, kind) for kind in POOLS]


@recipe("v1", "v2")
def pool_two_levels(case, paddle):
    x = nested(case, "x", 2)
    return [pool(case, x, kind, is_test=True) for kind in POOLS]


@recipe("v1", "v2", variant="column", row=[1])
@recipe("v1", "v2", variant="vector", row=[])
def sequence_softmax(case, paddle, row):
    return case.operator("sequence_softmax", {"X": ragged(case, "x", WITH_EMPTY, *row, gradient=True)})


@recipe("v1", "v2")
def sequence_softmax_two_levels(case, paddle):
    return case.operator("sequence_softmax", {"X": nested(case, "x", 1)})


@recipe("v1", "v2")
def sequence_reverse(case, paddle):
    return case.operator("sequence_reverse", {"X": ragged(case, "x", WITH_EMPTY, 2, gradient=True)}, {"Y": "float32"})


@recipe("v1", "v2")
def sequence_concat_three(case, paddle):
    levels = {"a": [0, 2, 2, 3], "b": [0, 1, 4, 4], "c": [0, 0, 1, 3]}
    return case.operator("sequence_concat", {"X": [ragged(case, name, [level], 2) for name, level in levels.items()]})


@recipe("v1", "v2")
def sequence_slice(case, paddle):
    offset = case.input("offset", np.array([[1], [0], [2]]), np.array([[1]]))
    length = case.input("length", np.array([[2], [1], [1]]), np.array([[1]]))
    return case.operator("sequence_slice", {"X": ragged(case, "x", SIZES, 2), "Offset": offset, "Length": length})


@recipe("v1", "v2", variant="ragged-outer", level=0, offsets=[0, 3, 4])
@recipe("v1", "v2", variant="ragged-inner", level=-1, offsets=[0, 1, 3, 4, 6])
@recipe("v1", "v2", variant="dense-outer", level=0, rows=2)
@recipe("v1", "v2", variant="dense-inner", level=1, rows=4)
def sequence_expand(case, paddle, level, offsets=None, rows=0):
    x = ragged(case, "x", [offsets], 2) if offsets else case.input("x", case.normal(rows, 2))
    return case.operator("sequence_expand", {"X": x, "Y": nested(case, "y", 1)}, ref_level=level)


@recipe("v1", "v2")
def sequence_expand_as(case, paddle):
    x = case.input("x", case.normal(5, 2), case.normal(3, 2))
    return case.operator("sequence_expand_as", {"X": x, "Y": ragged(case, "y", WITH_EMPTY, 1)})


@recipe("v1", "v2", variant="wider", new_dim=8)
@recipe("v1", "v2", variant="same", new_dim=4)
def sequence_reshape(case, paddle, new_dim):
    return case.operator("sequence_reshape", {"X": ragged(case, "x", [[0, 2, 2, 6], [0, 4]], 4)}, new_dim=new_dim)


@recipe("v1", "v2", variant="some", erased=[1, 3])
@recipe("v1", "v2", variant="none", erased=[9])
def sequence_erase(case, paddle, erased):
    return case.operator("sequence_erase", {"X": tokens(case, "x", SIZES[:1])}, tokens=erased)


@recipe("v1", "v2")
def sequence_erase_two_levels(case, paddle):
    x = case.input("x", Ragged(np.array([[1], [2], [2], [0], [2]], "int32"), [[0, 1, 3], [0, 1, 3, 5]]))
    return case.operator("sequence_erase", {"X": x}, tokens=[2])


@recipe("v1", "v2")
def sequence_enumerate(case, paddle):
    x = tokens(case, "x", WITH_EMPTY, 9, "int32")
    return case.operator("sequence_enumerate", {"X": x}, win_size=3, pad_value=-7)


@recipe("v1", "v2")
def sequence_scatter(case, paddle):
    x, ids = case.input("x", case.normal(3, 4)), tokens(case, "ids", SIZES[:1])
    return case.operator("sequence_scatter", {"X": x, "Ids": ids, "Updates": ragged(case, "updates", SIZES[:1], 1)})


@recipe("v1", "v2", variant="row", value=[2], padded_length=6)
@recipe("v1", "v2", variant="longest", value=[1], padded_length=-1)
def sequence_pad(case, paddle, value, padded_length):
    inputs = {"X": ragged(case, "x", WITH_EMPTY, 2), "PadValue": case.input("value", case.normal(*value))}
    return case.operator("sequence_pad", inputs, {"Out": "float32", "Length": "int64"}, padded_length=padded_length)


@recipe("v1", "v2", variant="matrix", row=[])
@recipe("v1", "v2", variant="four-axes", row=[2, 2])
def sequence_unpad(case, paddle, row):
    x = case.input("x", case.normal(3, 4, *row), case.normal(1, 2, *row), gradient=True)
    length = case.input("length", np.array([4, 0, 2]), np.array([1]))
    return case.operator("sequence_unpad", {"X": x, "Length": length})


@recipe("v1", "v2", "v3", variant="longest", maxlen=None)
@recipe("v1", "v2", "v3", variant="short", maxlen=3)
@recipe("v1", "v2", "v3", variant="tensor", maxlen="tensor")
def sequence_mask(case, paddle, maxlen):
    x = case.input("x", case.integers(0, 6, 2, 3, dtype="int32"), case.integers(1, 3, 1, 3, dtype="int32"))
    if maxlen == "tensor":
        maxlen = case.input("maxlen", np.array([7], "int32"), np.array([2], "int32"))
    layers = paddle.fluid.layers if case.era == "v1" else paddle.nn.functional
    return layers.sequence_mask(x, maxlen, "float32")


@recipe("v1", "v2")
def lod_reset_two_levels(case, paddle):
    return case.operator("lod_reset", {"X": ragged(case, "x", [[0, 7]], 2), "Y": nested(case, "y", 1)})


@recipe("v1", "v2")
def lod_reset_from_elements(case, paddle):
    y = case.input("y", np.array([0, 0, 5, 8], "int32"), np.array([0, 2], "int32"))
    return case.operator("lod_reset", {"X": ragged(case, "x", SIZES, 2), "Y": y})


@recipe("v1", "v2")
def lod_append(case, paddle):
    return case.operator("lod_reset", {"X": ragged(case, "x", [[0, 1, 3]], 2)}, target_lod=[0, 2, 2, 3], append=True)


@recipe("v1", "v2", variant="ragged", is_ragged=True)
@recipe("v1", "v2", variant="dense", is_ragged=False)
def row_conv(case, paddle, is_ragged):
    x = ragged(case, "x", SIZES, 3) if is_ragged else case.input("x", case.normal(2, 4, 3), case.normal(1, 2, 3))
    return case.operator("row_conv", {"X": x, "Filter": case.weight(case.normal(3, 3))})


@recipe("v1", "v2", variant="ragged", width=6, is_ragged=True)
@recipe("v1", "v2", variant="narrow", width=2, is_ragged=False)
def add_position_encoding(case, paddle, width, is_ragged):
    x = ragged(case, "x", SIZES, width) if is_ragged else case.input("x", case.normal(2, 40, width))
    return case.operator("add_position_encoding", {"X": x}, alpha=0.1, beta=2.0)


@recipe("v1", "v2", variant="columns", kernels=[4, 1])
@recipe("v1", "v2", variant="padded", kernels=[2, 3], strides=[2, 1], paddings=[0, 2, 1, 0])
def im2sequence(case, paddle, **attributes):
    x = case.input("x", case.normal(2, 2, 4, 5), case.normal(1, 2, 4, 3))
    return case.operator("im2sequence", {"X": x}, **attributes)


@recipe("v1", "v2")
def im2sequence_true_sizes(case, paddle):
    x = case.input("x", case.normal(2, 2, 4, 6), case.normal(1, 2, 4, 6))
    y = case.input("y", np.array([[8, 12], [5, 7]], "float32"), np.array([[5, 7]], "float32"))
    return case.operator("im2sequence", {"X": x, "Y": y}, kernels=[2, 2], paddings=[1, 0, 0, 1], out_stride=[2, 2])
