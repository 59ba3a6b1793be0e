"""Gathering, scattering, sorting and selecting."""

import numpy as np

from tools.recording import recipe


def _block(case):
    return case.input("x", case.normal(4, 3, 5), case.normal(6, 3, 4))


def _few_values(case):
    return case.input("x", case.integers(0, 2, 7, 2), case.integers(-2, 3, 4, 5))


@recipe("v2", "v3")
def gathering(case, paddle):
    x, index = case.input("x", case.normal(4, 3, 5)), case.input("index", case.integers(0, 3, 3, 2, 2))
    return [
        paddle.gather(x, index[:, 0, :1], 2),
        paddle.gather(x, index[0, 0, 0], 1),
        paddle.index_select(x, index[0, 0].astype("int32"), -1),
        paddle.gather_nd(x, index),
        paddle.gather_nd(x, paddle.to_tensor([1, 2, 3])),
        paddle.take_along_axis(x, index[:1, :1], -1),
        paddle.take_along_axis(x, index, 1, broadcast=False),
        paddle.index_sample(x[:2, 0], index[:2, 0]),
        paddle.multiplex([x[:2, 0], x[:2, 1], x[:2, 2]], index[:2, 0, :1].astype("int32")),
    ]


@recipe("v3")
def negative_indices(case, paddle):
    x, index = _block(case), case.input("index", np.array([-1, 0, -3]))
    return [
        paddle.gather(x, index, 1),
        paddle.gather_nd(x, index),
        paddle.index_select(x, index, 2),
        paddle.take_along_axis(x, index.reshape([1, 1, 3]), 2, broadcast=False),
        paddle.scatter(x, index, x[:3] * 2),
    ]


@recipe("v1")
def fluid_gathering(case, paddle):
    x, layers = _block(case), paddle.fluid.layers
    index = case.input("index", case.integers(0, 3, 4, 2), case.integers(0, 3, 6, 2))
    return [
        layers.gather_nd(x, index),
        layers.scatter_nd_add(x, index, layers.reduce_sum(x, 1)),
        layers.scatter(x, layers.reduce_max(index, 1), layers.square(x), overwrite=False),
        case.operator("index_sample", {"X": layers.reduce_sum(x, 1), "Index": index}),
        case.operator("index_select", {"X": x, "Index": layers.reduce_max(index, 0)}, dim=2),
    ]


@recipe("v2", "v3")
def scattering(case, paddle):
    x, index = case.input("x", case.normal(4, 3, 5)), case.input("index", np.array([2, 0, 2]), np.array([1, 1, 0]))
    return [
        paddle.scatter(x, index.unsqueeze(1), x[:3] * 2),
        paddle.scatter(x, index[0], x[3], overwrite=False),
        paddle.scatter_nd_add(x, paddle.stack([index, index], 1), x[:3, 0]),
        paddle.index_add(x, index, -1, x[..., :3]),
        paddle.index_put(x, (index.unsqueeze(1), index), x[0, 0], accumulate=True),
        paddle.index_put(x, (index, index - 3, index), x[0, :, 0]),
        paddle.index_put(x, (x[..., 0] > 0,), x[0, 0]),
        paddle.index_put(x, (x > 0,), x[0, 0, 0], accumulate=True),
    ]


@recipe("v2", "v3", variant="with-self", include_self=True)
@recipe("v2", "v3", variant="without-self", include_self=False)
def put_along_axis(case, paddle, include_self):
    x = case.input("x", case.normal(3, 4))
    index, values = case.input("index", case.integers(0, 3, 2, 5)), case.input("values", case.normal(2, 5))
    reductions = ["assign", "add", "multiply", "mean", "amax", "amin"]
    return [paddle.put_along_axis(x, index, values, 1, reduce, include_self, False) for reduce in reductions]


@recipe("v1", "v2")
def ids_to_vectors(case, paddle):
    ids, table = case.input("ids", case.integers(0, 4, 2, 5, 1)), case.weight(case.normal(4, 3))
    depth = case.input("depth", np.array([4], "int32"), np.array([6], "int32"))
    one_hot = "one_hot" if case.era == "v1" else "one_hot_v2"
    return [
        case.operator("lookup_table", {"W": table, "Ids": ids}, padding_idx=2),
        case.operator("lookup_table_v2", {"W": table, "Ids": ids}, padding_idx=0),
        case.operator("one_hot_v2", {"X": ids, "depth_tensor": depth}, {"Out": "float32"}),
        case.operator(one_hot, {"X": ids}, {"Out": "int64"}, depth=3, dtype=3, allow_out_of_range=True),
    ]


@recipe("v2", "v3")
def sorting(case, paddle):
    x, ties = _block(case), case.input("ties", np.array([[1, 3, 1, 3, 2, np.nan, 1]], "float32"))
    return [
        *paddle.topk(x, 2, 0, largest=False),
        *paddle.topk(x[0, 0, 0], 1),
        *paddle.kthvalue(x, 2, 1, keepdim=True),
        *paddle.kthvalue(x[0, 0], 3),
        paddle.sort(x, 1, descending=True),
        paddle.argsort(x[0, 0, 0]),
        paddle.argsort(ties),
        paddle.argsort(ties, descending=True),
        paddle.topk(ties, 2)[1],
    ]


@recipe("v3")
def medians(case, paddle):
    x = _block(case)
    roots = paddle.sqrt(x + 1)
    results = [paddle.median(x), paddle.median(x, keepdim=True), paddle.median(x, -1), paddle.median(roots, 0, True)]
    return [*results, *paddle.median(x, 0, mode="min"), *paddle.median(roots, 1, mode="min")]


@recipe("v2", "v3")
def searching(case, paddle):
    x = _few_values(case)
    edges = paddle.sort(x)
    return [
        paddle.searchsorted(edges, x, right=True),
        paddle.searchsorted(edges, x.astype("float32") + 0.5, out_int32=True),
        paddle.searchsorted(edges[0], x),
    ]


@recipe("v2", "v3", variant="int64", dtype="int64")
@recipe("v2", "v3", variant="float32", dtype="float32")
def weighted_bincount(case, paddle, dtype):
    x = case.input("x", case.integers(0, 9, 6), case.integers(0, 2, 3))
    return paddle.bincount(x, (x + 1).astype(dtype), minlength=4)


@recipe("v1", "v2")
def unique_in_order_of_occurrence(case, paddle):
    x = case.input("x", case.integers(0, 5, 9), case.integers(-2, 0, 3))
    outputs = {"Out": "int64", "Index": "int32"}
    return [
        *case.operator("unique", {"X": x}, outputs, dtype=2),
        *case.operator("unique_with_counts", {"X": x}, {**outputs, "Count": "int32"}, dtype=2),
    ]


@recipe("v2", "v3", variant="elements", axis=None, dtype="int64")
@recipe("v2", "v3", variant="rows", axis=0, dtype="int32")
@recipe("v2", "v3", variant="columns", axis=1, dtype="int64")
def unique(case, paddle, axis, dtype):
    x = _few_values(case)
    return [
        *paddle.unique(x, True, True, True, axis, dtype),
        paddle.unique(x, axis=axis),
        *paddle.unique_consecutive(x, True, True, axis, dtype),
    ]


@recipe("v2", "v3")
def selecting(case, paddle):
    x = _block(case)
    return paddle.nonzero(x > 1), paddle.masked_select(x, x[:, :1] > 0), paddle.masked_fill(x, x[0] > 0, 2.0)
