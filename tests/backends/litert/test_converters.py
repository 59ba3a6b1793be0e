"""Each converter against `reference`, on the device and as a file that is resized."""

import itertools
from functools import partial

import numpy as np
import pytest

from tests.support.graphs import build, channels, convolve, normal
from tests.support.kernels import Compiled, floats, sample, spoiled, tensor
from tests.support.tflite import builtins, in_litert, versioned_builtins
from upcreek import InputError, ops
from upcreek.backends.litert.converters import declines
from upcreek.backends.litert.standalone import serialize
from upcreek.ir.sizes import ceil_divide
from upcreek.runtime import Options

NAN, INF = np.nan, np.inf
UNARY = "negative abs floor round sqrt exp expm1 log log1p sigmoid tanh erf sin cos tan"
BINARY = "add subtract multiply remainder maximum minimum equal less less_equal"
IMAGE = floats("n", 4, "h", "w")
on_device = partial(Compiled, device="litert", threads=1)
in_file = partial(Compiled, export=lambda *arguments: serialize(*arguments, Options()), runtime=in_litert)
both_ways = pytest.mark.parametrize("way", [on_device, in_file])


def each(names, *choices):
    return pytest.mark.parametrize(names, list(itertools.product(*choices)) if len(choices) > 1 else choices[0])


def pairs(first, second, dtype):
    return np.array(list(itertools.product(first, second))).T.astype(dtype)


def on_images(offloaded):
    for n, h, w in [(1, 7, 8), (2, 10, 9), (1, 7, 8)]:
        offloaded.check(n=n, h=h, w=w)


# Elements


@each("name", UNARY.split())
def test_a_function_of_one_float(name):
    function = on_device(lambda g, x: g.apply(name, x), floats("n"))
    for numbers in ([-2.5, -0.75, -0.49, 0.5, 1.5, 3], [-1e-6, 1e-3], [-80, 88.5], [1e4], [-INF, -0.0, 0, INF, NAN]):
        function.check(np.float32(numbers))


@each("name", [*BINARY.split(), "divide", "power"])
def test_a_function_of_two_floats(name):
    function = on_device(lambda g, x, y: g.apply(name, x, y), floats("n"), floats("n"))
    for numbers in ([-2.5, -1, 0.5, 2, 3], [-INF, -1, 0, 1, INF, NAN]):
        function.check(*pairs(numbers, numbers, "float32"))


@each("scale", [1, 1 << 20])
@each("name", [*BINARY.split(), "floor_divide"])
def test_a_function_of_integers(name, scale, dtype="int32"):
    function = on_device(lambda g, x, y: g.apply(name, x, y), tensor(dtype, "n"), tensor(dtype, "n"))
    function.check(*pairs([-7 * scale - 1, -1, 0, 4 * scale + 1], [-2, -1, 1, 3], dtype))


def test_int64_keeps_all_its_bits():
    def network(g, x, y):
        sums = [g.reduce(kind, x) for kind in ("sum", "max", "min")] + [g.emit(ops.Cumsum(0), x)]
        return [x + y, x - y, x * y, x % y, -x, g.apply("abs", x), g.maximum(x, y), x < x + y, *sums]

    on_device(network, tensor("int64", "n"), tensor("int64", "n")).check(
        *pairs([-(2**55) - 1, 2**56 + 1], [-3, 1], "i8")
    )


def test_booleans():
    def network(g, x, y):
        moved = [g.pad(x, [(1, 0), (0, 2)], 1), g.concat([x, y], 0), g.flip(x, 1), g.transpose(x, [1, 0])]
        return [x & y, x | y, x ^ y, ~x, x < y, g.where(x, y, ~y), g.reduce("max", x, [0]), *moved]

    on_device(network, tensor("bool", "n", 3), tensor("bool", 1, 3)).check(n=4)


@each("source", ["float32", "int32", "int64", "bool", "uint8"])
def test_casts(source):
    targets = ["float32", "int32", "int64", "bool"]
    casts = on_device(lambda g, x: [g.cast(x, dtype) for dtype in targets], tensor(source, "n"))
    casts.check(np.abs([0, 0.5, 2.7, 200]).astype(source))
    casts.check(n=9)


@each("rank", [4, 5, 6])
def test_broadcasting_in_many_axes(rank):
    first, second = ([2 if axis % 2 == side else 1 for axis in range(rank)] for side in (0, 1))
    on_device(lambda g, x, y: [x - y, x / y, x < y, g.maximum(x, y)], floats(*first), floats(*second)).check()


def test_clamps_keep_infinities_and_nan():
    clamps = on_device(lambda g, x: [g.maximum(x, 0), g.clip(x, 0, 6), g.clip(x, -1, 2), g.minimum(x, 1)], floats("n"))
    clamps.check(np.float32([-INF, -3, 0.5, 7, INF]))
    clamps.check(np.float32([NAN] * 20))


# Movement


@both_ways
def test_slices(way):
    cuts = [(1, None, 1), (None, -1, 2), (None, None, -1), (-2, 0, -2), (3, None, -3)]
    slices = way(lambda g, x: [g.slice(x, axis, *cut) for cut in cuts for axis in (0, 2)], floats("n", 2, "w"))
    for n, w in [(4, 5), (7, 4)]:
        slices.check(n=n, w=w)


@both_ways
def test_shapes_and_sizes(way):
    def network(g, x):
        n, _, w = x.shape
        sized = [g.iota(n * w), g.sizes([n // 2, w % 3]), g.full([w, n], 2, "float32"), g.pad(x, [(n, 1)] * 3, 1.5)]
        updates = [g.update(x, -g.slice(x, 2, 1, None, step), 2, 1, step) for step in (1, 2)]
        return [g.reshape(x, [w, 2 * n]), g.reduce("sum", x), x, g.constant([1.5], "float32"), *sized, *updates]

    shapes = way(network, floats("n", 2, "w"))
    for n, w in [(1, 3), (4, 5)]:
        shapes.check(n=n, w=w)


def test_empty_tensors():
    def network(g, x, y):
        reduced = [g.reduce(kind, x, [0]) for kind in ("sum", "mean", "max")]
        return [x * 2, g.concat([x, y], 0) + 1, g.matmul(g.transpose(x, [1, 0]), x), g.pad(x, [(1, 1)] * 2), *reduced]

    empties = on_device(network, floats("n", 3), floats("m", 3))
    for n, m in [(2, 1), (0, 2), (2, 0), (0, 0), (2, 1)]:
        empties.check(n=n, m=m)


# Layers


@both_ways
@each("groups, outputs, stride, pad", [1, 2, 4], [4, 8], [1, 2], [0, 1])
def test_convolution(way, groups, outputs, stride, pad):
    weights = normal(outputs, 4 // groups, 3, 3)
    on_images(way(lambda g, x: convolve(g, x, weights, groups=groups, stride=stride, pad=pad), IMAGE))


@each("groups", [1, 4])
@each("window, dilation, pads", [(1, 1), (2, 3)], [1, 2], [((0, 1), (1, 1)), ((1, 1), (2, 2)), ((3, 0), (0, 2))])
def test_uneven_convolution(groups, window, dilation, pads):
    op = ops.Conv((1, 1), (dilation, dilation), groups, pads)
    on_images(on_device(lambda g, x: g.emit(op, x, g.constant(normal(4, 4 // groups, *window))), IMAGE))


@both_ways
@each("groups, taps, stride, pad", [1, 2], [1, 2, 3], [1, 2], [-1, 1])
def test_transposed_convolution(way, groups, taps, stride, pad):
    layer = partial(convolve, weights=normal(4, 3, taps, taps), groups=groups, stride=stride, pad=pad)
    on_images(way(lambda g, x: layer(g, x, op=ops.ConvTranspose) + channels(g, 3 * groups), IMAGE))


@pytest.mark.parametrize(
    "function, kind, version",
    [
        (lambda g, x: convolve(g, x, normal(2, 4, 1, 1)), "CONV_2D", 1),
        (lambda g, x: convolve(g, x, normal(2, 2, 1, 1), groups=2), "CONV_2D", 6),
        (lambda g, x: convolve(g, x, normal(4, 2, 2, 2), op=ops.ConvTranspose), "TRANSPOSE_CONV", 3),
        (lambda g, x: g.matmul(x, g.constant(normal(6, 2))), "FULLY_CONNECTED", 5),
        (lambda g, x: g.emit(ops.Resize((2, 3), (12, 12), "linear", "origin", (None,) * 2), x), "RESIZE_BILINEAR", 1),
        (lambda g, x: g.emit(ops.Resize((2, 3), (12, 12), "linear", "centres", (None,) * 2), x), "RESIZE_BILINEAR", 3),
        (lambda g, x: g.cast(x, np.int64) * 3, "MUL", 5),
        (lambda g, x: g.transpose(g.reshape(x, (2, 2, 2, 3, 6)), (4, 3, 2, 1, 0)), "TRANSPOSE", 4),
    ],
)
def test_an_operator_has_the_version_that_its_options_need(function, kind, version):
    content = serialize(build(function, floats(1, 4, 6, 6)), ["x"], ["y"], Options())
    assert (kind, version) in versioned_builtins(content)


def test_lines_and_computed_filters():
    op = ops.Conv((2,), (1,), 1, ((1, 0),))
    lines = on_device(
        lambda g, x, y: [g.emit(op, x, g.constant(normal(2, 4, 3))), g.emit(op, x, y)],
        floats(2, 4, "w"),
        floats(3, 4, 2),
    )
    lines.check(w=9)


def test_layers_keep_infinities_and_nan():
    def network(g, x):
        return [convolve(g, x, normal(2, 4, 1, 1)), g.matmul(x, g.constant(normal(6, 2)))]

    on_device(network, floats(2, 4, 6, 6)).check(spoiled(normal(2, 4, 6, 6), 0.05))


@both_ways
@each("kind, window, stride, before, counted", ["max", "mean"], [1, 3], [1, 2], [0, 1], [0, 1])
def test_pool(way, kind, window, stride, before, counted):
    def pool(g, x):
        front = min(before, window - 1)
        extents = tuple(ceil_divide(size + front - window, stride) + (window > 1) for size in x.shape[2:])
        return g.emit(
            ops.Pool((2, 3), extents, kind, (window,) * 2, (stride,) * 2, (front,) * 2, ((counted,) * 2,) * 2), x
        )

    on_images(way(pool, IMAGE))


@both_ways
@each("method, alignment", ["nearest", "linear", "cubic"], ["origin", "centres", "corners"])
def test_resize(way, method, alignment):
    def network(g, x):
        h, w = x.shape[2:]
        return [
            g.emit(ops.Resize((2, 3), to, method, alignment, (None,) * 2), x)
            for to in [(2 * h, 4 * w), (5, 13), (1, 1)]
        ]

    on_images(way(network, IMAGE))


@each("kind", ["max", "mean"])
def test_adaptive_pool(kind):
    pools = [ops.AdaptivePool((2, 3), extents, kind) for extents in [(2, 3), (4, 5)]]
    on_device(lambda g, x: [g.emit(op, x) for op in pools], floats("n", 3, 6, 9)).check(n=2)


@both_ways
def test_products(way):
    def network(g, x, y):
        matrix = g.constant(normal(4, 5))
        deep = g.reshape(x, (1, 1, *x.shape))
        return [g.matmul(x, matrix) + 1, g.matmul(deep, matrix), g.matmul(x, y), g.matmul(x, g.squeeze(y, 0))]

    products = way(network, floats("n", "m", 4), floats(1, 4, 3))
    for n, m in [(1, 1), (3, 2)]:
        products.check(n=n, m=m)


# Along axes


@both_ways
@each("axis", [0, 1, 2])
def test_operators_along_an_axis(way, axis):
    def network(g, x):
        sums = [ops.Cumsum(axis, *flags) for flags in itertools.product([False, True], repeat=2)]
        reductions = [ops.Reduce(kind, (axis,)) for kind in ("sum", "mean", "prod", "max", "min")]
        others = [ops.Softmax(axis), ops.Softmax(axis, log=True), ops.Normalize((axis,), 1e-5)]
        return [
            g.emit(op, x) for op in (*sums, *reductions, *others, *(ops.ArgReduce(axis, k) for k in ("max", "min")))
        ]

    along = way(network, floats("n", 3, "w"))
    for n, w in [(2, 5), (4, 3)]:
        along.check(n=n, w=w)


@each("op", [*(ops.Reduce(k, (1,)) for k in ("max", "min", "sum")), ops.ArgReduce(1, "max"), ops.ArgReduce(1, "min")])
def test_orders_with_ties_infinities_and_nan(op):
    rows = np.float32(list(itertools.product([-INF, 1, INF, NAN], repeat=3)))
    on_device(lambda g, x: g.emit(op, x), floats("n", 3)).check(rows)


def test_softmax_of_masked_scores():
    on_device(lambda g, x: g.emit(ops.Softmax(1), x), floats(2, 3)).check(np.float32([[-INF, 0, 1], [1e4, -1e4, 0]]))


# Indices


@both_ways
@each("combine", ["assign", "add", "maximum"])
def test_gather_and_scatter(way, combine):
    def network(g, x, indices, rows):
        return [g.emit(ops.Scatter(combine), x, indices, rows), g.gather(x, indices, 1), g.gather(x, g.constant(1))]

    indexed = way(network, floats(4, 5), tensor("int64", "n"), floats("n", 5))
    for indices in ([3, 0, 3], [1]):
        indexed.check(normal(4, 5), np.int64(indices), normal(len(indices), 5))


@each("index", [-1, 4, 2**32])
def test_an_index_outside_its_axis_stops_the_run(index):
    gather = (lambda g, x, indices: g.gather(x, indices)), floats(4, 2), tensor("int64", 2)
    with pytest.raises(InputError, match=r"an index is outside \[0, 4\)"):
        on_device(*gather)(normal(4, 2), np.int64([0, index]))
    with pytest.raises(RuntimeError, match="out of bounds"):
        in_file(*gather)(normal(4, 2), np.int64([0, index]))


def test_an_integer_divided_by_zero_stops_the_run():
    with pytest.raises(InputError, match="divided by zero"):
        on_device(lambda g, x: 7 // x, tensor("int32", 2))(np.int32([1, 0]))


@each("kind", ["sum", "max"])
def test_sequences(kind):
    pool = on_device(lambda g, x, ends: g.emit(ops.SegmentReduce(kind), x, ends), floats("n", 3), tensor("int64", "m"))
    for offsets in ([0, 3, 3, 8, 9], [0, 1], [0, 0], [0]):
        pool.check(spoiled(sample("float32", offsets[-1], 3), 0.3), np.int64(offsets))
    for offsets in ([0, 3], [1, 4], [0, 3, 2, 4]):
        with pytest.raises(InputError, match="offsets must rise"):
            pool(normal(4, 3), np.int64(offsets))


# What is declined


@pytest.mark.parametrize(
    "function, type_, reason",
    [
        (lambda g, x: x + 1, tensor("float64", 2), "it does not compute in float64"),
        (lambda g, x: x // 2, tensor("int64", 2), "it has no floor_divide for int64"),
        (lambda g, x: g.apply("acosh", x), floats(2), "it has no acosh for float32"),
        (lambda g, x: g.emit_all(ops.Sort(0, 1), x), floats(2), "it has no converter for sort"),
        (lambda g, x: g.flip(x, 0), floats(*[2] * 6), "its slice takes up to 5 axes, not 6"),
        (
            lambda g, x: g.emit(ops.ConvTranspose((1,), (2,), 1, ((0, 0),)), x, g.constant(normal(2, 2, 2))),
            floats(1, 2, 5),
            "its transposed convolution has no dilation",
        ),
    ],
)
def test_a_converter_says_why_it_declines(function, type_, reason):
    assert declines(build(function, type_).nodes[-1]) == reason


# Layout and fusion


def operators_after_convolution(function, window=3):
    """Of a network that ends a convolution with `function`, those after the input's transpose and the convolution."""
    network = in_file(lambda g, x: function(g, convolve(g, x, normal(6, 4, window, window))), floats("n", 4, 5, 5))
    network.check(n=2)
    transpose, convolution, *rest = builtins(network.content)
    assert (transpose, convolution) == ("TRANSPOSE", "CONV_2D")
    return rest


def flatten(g, x):
    return g.reshape(x, [x.shape[0], int(np.prod(x.shape[1:]))])


def test_flatten_needs_one_transpose_to_keep_paddles_order():
    assert operators_after_convolution(flatten) == ["TRANSPOSE", "RESHAPE"]


def test_flatten_of_one_pixel_needs_none():
    assert operators_after_convolution(flatten, window=5) == ["RESHAPE"]


def test_flatten_before_a_constant_matrix_needs_none():
    layers = operators_after_convolution(lambda g, x: g.matmul(flatten(g, x), g.constant(normal(54, 2))) + 1)
    assert layers == ["RESHAPE", "FULLY_CONNECTED"]


def test_pixels_become_tokens_without_a_transpose():
    tokens = operators_after_convolution(lambda g, x: g.transpose(g.reshape(x, [x.shape[0], 6, 9]), [0, 2, 1]))
    assert tokens == ["RESHAPE"]


@each("axis", range(4))
def test_concat_and_cumsum_have_their_axes_remapped(axis):
    layers = operators_after_convolution(lambda g, x: g.emit(ops.Cumsum(axis), g.concat([x, -x], axis)))
    assert layers == ["NEG", "CONCATENATION", "CUMSUM", "TRANSPOSE"]


def test_bias_and_activations_are_what_an_npu_knows():
    assert operators_after_convolution(lambda g, x: g.clip(x * 1 + channels(g, 6), 0, 6)) == ["TRANSPOSE"]
    assert operators_after_convolution(lambda g, x: g.maximum(x, 0) + channels(g, 6)) == ["ADD", "TRANSPOSE"]
    hard_swish = operators_after_convolution(lambda g, x: x * g.clip(x * (1 / 6) + 0.5, 0, 1))
    assert hard_swish == ["HARD_SWISH", "TRANSPOSE"]
