"""Each converter against `reference`, on the sizes and elements where runtimes are apt to differ."""

import itertools

import numpy as np
import pytest

from tests.support.exports import every_runtime, in_onnxruntime, operators
from tests.support.graphs import build, channels, convolve, normal
from tests.support.kernels import Compiled, floats, sample, tensor
from upcreek import UnsupportedError, ops
from upcreek.backends.onnx import declines, serialize
from upcreek.backends.onnx.converters.table import TABLE
from upcreek.ir import Op
from upcreek.ir.sizes import ceil_divide, maximum
from upcreek.ops.elementwise import FUNCTIONS
from upcreek.ops.regions import branch, loop

NAN, INF = np.nan, np.inf
BINARY = (
    "add subtract multiply divide floor_divide remainder power maximum minimum atan2 equal less less_equal and or xor"
)
OFFSETS = [[0, 3, 3, 8, 9], [0, 1], [0, 0], [0]]


def in_onnx(runtime, function, *types):
    return Compiled(function, *types, export=serialize, runtime=runtime)


def each(names, *choices):
    return pytest.mark.parametrize(names, list(itertools.product(*choices)) if len(choices) > 1 else choices[0])


def applications(dtype):
    """Every scalar function that takes the type, on `x` or on `x` and `y`."""
    taken = [name for name, function in FUNCTIONS.items() if np.dtype(dtype).kind in function.kinds and name != "where"]
    return lambda g, x, y: [g.apply(name, *[x, y][: 1 + (name in BINARY.split())]) for name in taken]


# Elements


@every_runtime
def test_functions_of_floats(runtime):
    numbers = [-2.5, -0.75, -1e-6, 1e-3, 0.5, 1.5, 3]
    exported = in_onnx(runtime, applications("float32"), floats("n"), floats("n"))
    scale = None if runtime is in_onnxruntime else 1  # OpenVINO computes erf as 1 less a polynomial
    exported.check(*np.array(list(itertools.product(numbers, numbers))).T, scale=scale)


def test_functions_of_special_floats():
    numbers = [-INF, -1, -0.0, 0, 1, INF, NAN]
    exported = in_onnx(in_onnxruntime, applications("float32"), floats("n"), floats("n"))
    exported.check(*np.array(list(itertools.product(numbers, numbers))).T)


@every_runtime
@each("dtype", ["bool", "uint8", "int8", "int16", "int32", "int64"])
def test_functions_of_integers(runtime, dtype):
    x, y = np.array(list(itertools.product([-7, -1, 0, 1, 4], [-2, -1, 1, 2]))).T
    if np.dtype(dtype).kind != "i":
        x, y = abs(x), abs(y) - (dtype == "bool")
    in_onnx(runtime, applications(dtype), tensor(dtype, "n"), tensor(dtype, "n")).check(x, y)


def test_large_integers_stay_exact():
    def compute(g, x, y):
        binary = [g.apply(name, x, y) for name in ("floor_divide", "remainder", "maximum", "minimum")]
        return [*binary, g.apply("power", y, g.full(y.shape, 21, y.dtype)), *(g.reduce(k, x) for k in ("sum", "max"))]

    in_onnx(in_onnxruntime, compute, tensor("int64", "n"), tensor("int64", "n")).check(
        [2**60 + 1, -(2**55) - 3, 2**31 + 5, 2**32 + 1] * 5, [7, 3, -5, 1] * 5
    )


def test_small_logarithms_and_exponentials_keep_their_digits():
    x = np.float32([1e-9, -1e-6, 1e-3, 0.06, -0.08, 0.5])
    exported = in_onnx(in_onnxruntime, lambda g, x: [g.apply("expm1", x), g.apply("log1p", x)], floats("n"))
    np.testing.assert_allclose(exported(x), [np.expm1(x), np.log1p(x)], rtol=1e-5)


@each("dtype", ["float16", "float64"])
def test_other_floats_run_or_are_refused(dtype):
    x, exported = sample(dtype, 2, 2, 4, 4), 0
    functions = [lambda g, x, name=name: g.apply(name, *[x] * (1 + (name in BINARY.split()))) for name in FUNCTIONS]
    functions = [f for f, (name, kind) in zip(functions, FUNCTIONS.items()) if "f" in kind.kinds and name != "where"]
    functions += [lambda g, x, op=op: g.emit_all(op, x) for op in ALONG_AXES]
    functions += [
        lambda g, x: g.matmul(x, x),
        lambda g, x: convolve(g, x, x),
        lambda g, x: g.emit(ops.Scatter("add"), x, g.constant([1, 1]), x),
        lambda g, x: g.emit(ops.Scatter("maximum"), x, g.constant([1, 1]), x),
        lambda g, x: g.emit(ops.Pool((2, 3), (2, 2), "mean", (2, 2), (2, 2), (0, 0), ((0, 0),) * 2), x),
        lambda g, x: g.emit(ops.Resize((2, 3), (5, 7), "linear", "centres", (None, None)), x),
        lambda g, x: g.pad(g.where(x > 0, x, 1), [(1, 1)] * 4, 2),
    ]
    for function in functions:
        try:
            model = in_onnx(in_onnxruntime, function, tensor(dtype, *x.shape))
        except UnsupportedError as error:
            assert dtype in str(error)
            continue
        exported += 1
        for actual, expected in zip(model(x), model.reference([x]), strict=True):
            assert actual.dtype == expected.dtype
            np.testing.assert_allclose(actual, expected, rtol=1e-2 if dtype == "float16" else 1e-6, atol=1e-2)
    assert exported > len(functions) * 0.7


@every_runtime
def test_sizes_of_one_broadcast_without_being_expanded(runtime):
    exported = in_onnx(runtime, lambda g, x, y: x + y, floats("a", 3), floats("b", 1))
    assert "Expand" not in operators(exported.content)
    for a, b in [(4, 4), (1, 4), (4, 1), (1, 1)]:
        exported.check(a=a, b=b)


def test_an_expansion_that_no_operand_implies_stays():
    in_onnx(in_onnxruntime, lambda g, x, y: g.expand(x, y.shape) + 1, floats(1), floats("n")).check(n=3)


@every_runtime
def test_layers_keep_the_forms_that_runtimes_fuse(runtime):
    def layers(g, x):
        x = convolve(g, x, normal(4, 3, 3, 3), pad=1) + channels(g, 4)
        x = g.maximum(x * g.clip(x * (1 / 6) + 0.5, 0, 1), 0)
        x = g.emit(ops.Normalize((3,), 1e-5), g.maximum(x - 1, (x - 1) * 0.1))
        return x * g.constant(normal(5)) + g.constant(normal(5))

    exported = in_onnx(runtime, layers, floats("n", 3, "h", 5))
    exported.check(n=2, h=4)
    expected = ["Conv", "HardSwish", "Relu", "Sub", "LeakyRelu", "LayerNormalization", "Identity"]
    assert operators(exported.content) == expected


# Along axes

ALONG_AXES = [
    *(ops.Reduce(kind, (1, 2)) for kind in ("sum", "mean", "prod", "max", "min")),
    *(ops.ArgReduce(1, kind) for kind in ("max", "min")),
    *(ops.Sort(1, 2, descending) for descending in (False, True)),
    *(ops.Cumsum(1, *flags) for flags in itertools.product([False, True], repeat=2)),
    *(ops.Softmax(1, log) for log in (False, True)),
    *(ops.Normalize(axes, 1e-5) for axes in ((1,), (2,), (1, 2))),
]


def along_axes(chosen):
    return lambda g, x: [result for op in chosen for result in g.emit_all(op, x)]


@every_runtime
def test_operators_along_axes(runtime):
    exported = in_onnx(runtime, along_axes(ALONG_AXES), floats("n", 4, "m"))
    exported.check(n=2, m=3)
    exported.check(np.round(sample("float32", 3, 4, 5)))


def test_operators_along_axes_of_nothing():
    in_onnx(in_onnxruntime, along_axes(ALONG_AXES), floats("n", 4, "m")).check(n=0, m=3)
    in_onnx(in_onnxruntime, along_axes(ALONG_AXES[:5]), floats("n", 4, "m")).check(n=2, m=0)
    in_onnx(in_onnxruntime, along_axes(ALONG_AXES[3:5]), tensor("int64", "n", 4, "m")).check(n=2, m=0)
    in_onnx(in_onnxruntime, along_axes(ALONG_AXES[3:5]), tensor("bool", "n", 4, "m")).check(n=2, m=0)


def test_nan_is_the_largest_of_all():
    x = np.array([[1, NAN, 3, 0], [NAN, 2, NAN, -1], [INF, NAN, 1, -INF], [-INF, NAN, 1, INF]])[..., None]
    in_onnx(in_onnxruntime, along_axes(ALONG_AXES[3:9]), floats("n", 4, "m")).check(x)


@every_runtime
@each("dtype", ["int8", "int32", "int64"])
def test_integers_along_axes(runtime, dtype):
    chosen = [op for op in ALONG_AXES[:13] if op != ops.Reduce("mean", (1, 2))]
    in_onnx(runtime, along_axes(chosen), tensor(dtype, "n", 4, "m")).check(sample("int8", 2, 4, 1) // 40)


# Moving and indexing


@every_runtime
@each("step", [1, 2, -1, -3])
def test_slices_and_their_updates(runtime, step):
    def cut(g, x):
        parts = [g.slice(x, 1, start, stop, step) for start, stop in [(None, None), (1, -1), (-2, 0), (3, 100)]]
        whole = parts[0].producer.op if parts[0].producer else ops.Slice((0, 0), (1, 1), x.shape)
        return [*parts, g.emit(ops.UpdateSlice(whole.starts, whole.steps), x, -parts[0])]

    exported = in_onnx(runtime, cut, floats(2, "n"))
    for n in (7, 2, 1):
        exported.check(n=n)


def test_empty_tensors_keep_their_other_sizes():
    def move(g, x):
        n, m, _ = x.shape
        moved = [g.reshape(x, shape) for shape in [(n, m * 4), (m, n, 2, 2), (n * m, 4), (n, 2, m, 2)]]
        return [*moved, g.flip(x, 0), g.concat([x, x], 1), g.pad(x, [(1, 0), (0, 1), (0, 0)], 3)]

    exported = in_onnx(in_onnxruntime, move, floats("n", "m", 4))
    for n, m in [(2, 3), (0, 3), (2, 0), (0, 0)]:
        exported.check(n=n, m=m)


@every_runtime
@each("combine", ["assign", "add", "multiply", "maximum", "minimum"])
def test_scatter_takes_repeated_indices_in_turn(runtime, combine):
    types = floats("n", 2), tensor("int64", "k"), floats("k", 2)
    exported = in_onnx(runtime, lambda g, *inputs: g.emit(ops.Scatter(combine), *inputs), *types)
    exported.check(normal(4, 2), [3, 0, 3, 3, 1], normal(5, 2))
    exported.check(normal(4, 2), [], normal(0, 2))


@every_runtime
@each("right", [False, True])
def test_searching(runtime, right):
    def search(g, edges, values):
        found = [g.emit(ops.SearchSorted(right), edges, x) for x in (values, g.iota(values.size))]
        return [*found, g.gather(values, g.nonzero(values > 2))]

    exported = in_onnx(runtime, search, tensor("int64", "n"), tensor("int64", "m"))
    exported.check([-1, 0, 2, 2, 9], [2, -3, 0, 9, 10, 1])


@every_runtime
def test_size_arithmetic_rounds_down(runtime):
    def sizes(g, x):
        n, m = x.shape
        return g.sizes([(n - 5) // 3, (n - 5) % 3, n // (m - 2), ceil_divide(n, 4), maximum(n - m, 0) * m])

    exported = in_onnx(runtime, sizes, floats("n", "m"))
    for n, m in itertools.product([1, 4, 9], [1, 2, 4]):
        exported.check(n=n, m=m)


# Images


@every_runtime
@each("op, extra", [ops.Conv, ops.ConvTranspose], [0, 1])
def test_convolutions(runtime, op, extra):
    def convolution(g, x):
        by_size = x.shape[2] % 2 - (op is ops.ConvTranspose)
        pads = ((1, by_size if extra else 0), (2, 1))
        return g.emit(op((2, 1), (1, 2), 2, pads), x, g.constant(normal(4, 2, 3, 2)))

    exported = in_onnx(runtime, convolution, floats("n", 4, "h", "w"))
    for h in (5, 6):
        exported.check(n=2, h=h, w=4)


@every_runtime
@each("kind, counts, before, after", ["max", "mean"], [False, True], [0, 1], [0, 1, 2])
def test_pooling(runtime, kind, counts, before, after):
    def pool(g, x):
        extents = tuple(maximum(before + size + after - 3, 0) // 2 + 1 for size in x.shape[2:])
        counted = ((before * counts,) * 2,) * 2
        return g.emit(ops.Pool((2, 3), extents, kind, (3, 3), (2, 2), (before, before), counted), x)

    exported = in_onnx(runtime, pool, floats(1, 2, "h", "w"))
    assert {"MaxPool", "AveragePool"} & {*operators(exported.content)}
    for h, w in [(6, 7), (2, 3)]:
        exported.check(h=h, w=w)


@every_runtime
@each("kind", ["max", "mean"])
def test_adaptive_pooling(runtime, kind):
    exported = in_onnx(runtime, lambda g, x: g.emit(ops.AdaptivePool((2, 3), (3, 2), kind), x), floats(1, 2, "h", "w"))
    for h, w in [(6, 4), (7, 5), (2, 1)]:
        exported.check(h=h, w=w)


@every_runtime
@each("method, alignment", ["nearest", "linear", "cubic"], ["origin", "centres", "corners"])
def test_resizing(runtime, method, alignment):
    def resize(g, x, like):
        h, w = x.shape[2:]
        ways = [(like.shape, (None, None)), ((2 * h, 3 * w), (0.5, 1 / 3)), ((2 * h, 2 * w), (0.45, 0.5))]
        return [g.emit(ops.Resize((2, 3), extents, method, alignment, ratios), x) for extents, ratios in ways]

    exported = in_onnx(runtime, resize, floats(1, 2, "h", "w"), floats("a", "b"))
    for h, w, a, b in [(61, 3, 122, 21), (7, 10, 3, 1), (1, 6, 4, 11)]:
        # A weight is a source coordinate less its floor, and runtimes compute the coordinates in float32.
        exported.check(h=h, w=w, a=a, b=b, scale=max(h, w))


@every_runtime
@each("samples, aligned", [0, 2], [False, True])
def test_roi_align(runtime, samples, aligned):
    types = floats(2, 3, "h", "w"), floats("n", 4), tensor("int64", "n")
    exported = in_onnx(runtime, lambda g, *x: g.emit(ops.RoiAlign((2, 3), 0.5, samples, aligned), *x), *types)
    boxes = [[1, 2, 13, 9], [-7, -3, 5, 30], [4, 4, 4.5, 4.5], [40, 40, 50, 50]]
    exported.check(normal(2, 3, 8, 9), boxes, [0, 0, 1, 1])
    exported.check(normal(2, 3, 8, 9), np.zeros((0, 4)), [])


# Detection


def detections(images, classes, count):
    """Crowded boxes, and scores with many ties."""
    random = np.random.default_rng(count)
    corners = random.uniform(0, 6, (images, count, 2))
    boxes = np.concatenate([corners, corners + random.uniform(3, 8, corners.shape)], 2)
    return boxes, random.integers(0, 10, (images, classes, count)) / 10


@every_runtime
@pytest.mark.parametrize(
    "op",
    [
        ops.NonMaxSuppression(0.2, None, 0.4),
        ops.NonMaxSuppression(0.2, 5, 0.4),
        ops.NonMaxSuppression(0.2, 9, 0.8, eta=0.8, pixel_offset=1),
        ops.NonMaxSuppression(0.2, 0, 0.4, pixel_offset=1),
        ops.MatrixSuppression(0.2, 0.15, None, None, None, 0),
        ops.MatrixSuppression(0.2, 0.15, 6, 4, 2.0, 1),
    ],
    ids=range(6),
)
def test_suppression(runtime, op):
    exported = in_onnx(runtime, lambda g, *x: g.emit_all(op, *x), floats("b", "n", 4), floats("b", "c", "n"))
    boxes, scores = detections(2, 3, 20)
    if runtime is not in_onnxruntime and op.top_k:
        scores -= np.arange(20) / 1000  # OpenVINO takes any of the equal scores that `top_k` cuts through
    assert len(exported.check(boxes, scores)[0]) or op.top_k == 0
    exported.check(boxes, scores * 0)
    exported.check(*detections(1, 1, 1))
    exported.check(*detections(1, 2, 0))
    boxes[:, :4, 2:], boxes[:, 4] = boxes[:, :4, :2], boxes[:, 4, ::-1]
    exported.check(boxes, scores)


# Sequences


@every_runtime
@each("kind", ["sum", "max"])
def test_segments(runtime, kind):
    types = floats("n", 2), tensor("int64", "s")
    exported = in_onnx(runtime, lambda g, *inputs: g.emit(ops.SegmentReduce(kind), *inputs), *types)
    for offsets in OFFSETS[:2]:
        exported.check(normal(offsets[-1], 2), offsets)


@every_runtime
@pytest.mark.parametrize(
    "op, states, kind",
    [
        (ops.Recurrent("rnn"), 1, "RNN"),
        (ops.Recurrent("rnn", candidate="relu", reverse=True), 1, "Loop"),
        (ops.Recurrent("gru", reverse=True), 1, "GRU"),
        (ops.Recurrent("gru", reset_after=True, update_keeps=True), 1, "GRU"),
        (ops.Recurrent("gru", reset_after=True, candidate="identity"), 1, "Loop"),
        (ops.Recurrent("lstm", reverse=True), 1, "LSTM"),
        (ops.Recurrent("lstm"), 2, "Loop"),
        (ops.Recurrent("lstm", peepholes=True), 1, "Loop"),
    ],
)
def test_recurrent_layers(runtime, op, states, kind):
    width = 3 * ops.recurrent.GATES[op.cell]

    def layer(g, x, offsets, initial):
        extra = [normal(3)] * op.reset_after + [normal(3, 3)] * op.peepholes
        x = g.matmul(x, g.constant(normal(2, width))) + g.constant(normal(width))
        operands = [g.constant(normal(3, width)), *[initial, -initial][: op.states], *map(g.constant, extra)]
        return g.emit_all(op, x, offsets, *operands)[:states]

    exported = in_onnx(runtime, layer, floats("n", 2), tensor("int64", "s"), floats("b", 3))
    assert kind in operators(exported.content)
    for offsets in OFFSETS:
        exported.check(normal(offsets[-1], 2), offsets, normal(len(offsets) - 1, 3))


@every_runtime
def test_viterbi(runtime):
    def decode(g, *inputs):
        return g.emit_all(ops.Viterbi(), *inputs, *map(g.constant, (normal(4, 4), normal(4), -normal(4))))

    exported = in_onnx(runtime, decode, floats("n", 4), tensor("int64", "s"))
    for offsets in OFFSETS:
        exported.check(normal(offsets[-1], 4), offsets)


# Control


@every_runtime
def test_a_loop_that_grows_a_tensor_around_a_branch(runtime):
    def grow(g, x, limit):
        def trip(state):
            total = g.reduce("sum", state["x"])
            more = branch(g, total > 0, lambda: {0: -x}, lambda: {0: g.concat([x, x], 0)})[0]
            return state["i"] + 1 < limit, {"i": state["i"] + 1, "x": g.concat([state["x"], more], 0)}

        return loop(g, limit > 0, {"i": g.constant(0), "x": x}, trip)["x"]

    exported = in_onnx(runtime, grow, floats("n"), tensor("int64"))
    for limit in (0, 1, 4):
        exported.check([1, 2, -0.5], limit)


@every_runtime
@each("dtype", ["float32", "bool", "uint8"])
def test_what_upcreek_ensures_stops_the_runtime(runtime, dtype):
    exported = in_onnx(runtime, lambda g, x: g.cast(g.ensure(x, x > 0, "too low"), dtype), floats("n"))
    exported.check([1, 2])
    with pytest.raises(Exception, match="too low"):
        exported(np.float32([1, -2]))


# The table


def test_every_core_operator_has_a_converter():
    core = {kind for kind in vars(ops).values() if isinstance(kind, type) and issubclass(kind, Op)}
    # ONNX has no NMS of polygons, so an export of that is refused.
    assert core - set(TABLE.operators) == {ops.Control, ops.Opaque, ops.PolygonSuppression}


def test_a_branch_is_declined_for_what_is_inside():
    def invert(g, x):
        ways = (lambda: {0: g.opaque(np.linalg.inv, [x], [x.type])[0]}), (lambda: {0: x})
        return branch(g, g.reduce("sum", x) > 0, *ways)[0]

    assert declines(build(invert, (2, 2)).nodes[-1]) == "in opaque, it is computed by NumPy"


def test_an_export_leaves_the_graph_as_it_was():
    graph = build(lambda g, x: g.reshape(g.flatten(x) + 1, x.shape[::-1]), ("n", "m"))
    before = str(graph)
    content = serialize(graph, ["x"], ["y"])
    assert str(graph) == before
    assert in_onnxruntime(content)(np.zeros((2, 3), np.float32))[0].tolist() == [[1, 1]] * 3
