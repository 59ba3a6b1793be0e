"""Every converter's network is built by the real library, and gives in the evaluator what `reference` does."""

import itertools
from collections import defaultdict

import numpy as np
import pytest

import upcreek
from tests.support.cases import list_cases, one_in, replay
from tests.support.graphs import convolve, normal
from tests.support.kernels import Compiled, floats, sample, tensor
from tests.support.quantized import FORMS, IMAGE, write_quantized
from tests.support.self_check import check_device
from upcreek import InputError, ops
from upcreek.backends.tensorrt.library import open_library
from upcreek.ir import Graph, Value
from upcreek.ops.captures import emit_if, emit_while
from upcreek.ops.elementwise import FUNCTIONS

pytestmark = [
    pytest.mark.slow,
    pytest.mark.usefixtures("mock"),
    pytest.mark.filterwarnings("ignore:TensorRT builds another engine"),
]

OFFSETS = np.array([0, 3, 3, 8, 9])
RAGGED = tensor("int64", "offsets")


def on_tensorrt(function, *types, low=1):
    """`function(g, *inputs)` as one engine, built for each symbol from `low` to 20."""
    shapes = {size: ([low], [5], [20]) for _, shape in types for size in shape if isinstance(size, str)}
    compiled = Compiled(function, *types, device="tensorrt", shapes=shapes)
    assert len(compiled.runner.executables) == 1
    return compiled


@pytest.mark.parametrize("form", ["CUMULATIVE", "LOOP_OUTPUT"])
@pytest.mark.parametrize("dtype", ["float32", "int32", "int64"])
@pytest.mark.parametrize(("shape", "axis"), [(("n",), 0), ((2, "n", "m"), 1), (("m", "n"), 1)])
def test_cumsum(mock, monkeypatch, form, dtype, shape, axis):
    if form == "LOOP_OUTPUT":
        monkeypatch.delattr(mock.trt, "CumulativeOperation")
    ways = [ops.Cumsum(axis, *flags) for flags in itertools.product([False, True], repeat=2)]
    sums = on_tensorrt(lambda g, x: [g.emit(way, x) for way in ways], tensor(dtype, *shape), low=0)
    for length in (0, 1, 7):
        sums.check(n=length, m=5)
    assert [built.evaluator.count(form) for built in mock.builds] == [4]


@pytest.mark.parametrize("axis", range(4))
@pytest.mark.parametrize("dtype", ["float32", "int64", "bool"])
def test_concat(axis, dtype):
    types = [tensor(dtype, *(name if at == axis else 3 for at in range(4))) for name in "ab"]
    joined = on_tensorrt(lambda g, a, b: g.concat([a, b, a], axis), *types, low=0)
    joined.check(a=2, b=4)
    joined.check(a=0, b=1)


LACKING = {"f": ["remainder"], "i": ["power", "and", "or", "xor", "not"], "b": []}


@pytest.mark.parametrize("dtype", ["float32", "int32", "int64", "bool"])
def test_functions(dtype):
    kind = np.dtype(dtype).kind
    names = [name for name, item in FUNCTIONS.items() if kind in item.kinds and name not in [*LACKING[kind], "where"]]
    arity = defaultdict(lambda: 1, dict.fromkeys(["floor_divide", "remainder", "power"], 2))

    def functions(g, a, b):
        results = [g.apply(name, *[a, b][: getattr(FUNCTIONS[name].compute, "nin", arity[name])]) for name in names]
        return [*results, g.where(a < b, a, b), *(g.cast(a, other) for other in ("bool", "int32", "float32"))]

    a, b = np.array([[-7, -0.5, 0, 0.25, 1, 2.5, 7], [2, -3, 1, 3, 1, -2, -2]]).astype(dtype)
    on_tensorrt(functions, tensor(dtype, "n"), tensor(dtype, "n")).check(a, b)


@pytest.mark.parametrize("dtype", ["float32", "int32", "int64", "bool"])
def test_orders_with_ties(dtype):
    def orders(g, x):
        extremes = [g.emit(ops.ArgReduce(axis, kind), x) for axis in (0, 1) for kind in ("max", "min")]
        return [*extremes, *g.emit_all(ops.Sort(0, 3, True), x), *g.emit_all(ops.Sort(0, 4), x), g.reduce("max", x)]

    on_tensorrt(orders, tensor(dtype, 4, "n")).check((sample("int32", 4, 6) % 3).astype(dtype))


@pytest.mark.parametrize("has_isnan", [True, False], ids=["10.1", "10.0"])
def test_the_position_of_nan(monkeypatch, has_isnan):
    monkeypatch.setattr(open_library(), "has_isnan", has_isnan)
    places = on_tensorrt(lambda g, x: g.emit(ops.ArgReduce(1, "min"), x), floats(2, 4))
    places.check(np.float32([[1, -np.inf, np.nan, np.nan], [2, 1, 1, 3]]))


@pytest.mark.parametrize("combine", ["assign", "add", "multiply", "maximum", "minimum"])
def test_scatter_to_a_repeated_index(combine):
    scatter = on_tensorrt(
        lambda g, *xs: g.emit(ops.Scatter(combine), *xs), floats(4, 2), tensor("int64", 5), floats(5, 2)
    )
    scatter.check(None, [3, 1, 3, 3, 0])
    with pytest.raises(InputError, match="an index is outside"):
        scatter.check(None, [3, 1, 4, 3, 0])


@pytest.mark.parametrize("dtype", ["float32", "int64", "bool"])
def test_movement(dtype):
    def moves(g, x, row):
        parts = [
            g.flip(x, 0),
            g.slice(x, 0, 2, None, 2),
            g.pad(x, [(1, x.shape[0]), (0, 2)], 1),
            g.expand(row, x.shape),
        ]
        return [*parts, g.update(x, g.part(x, 1, 0, 2), 1, 0, 2), g.transpose(x, [1, 0]), g.flatten(x)]

    moved = on_tensorrt(moves, tensor(dtype, "n", 3), tensor(dtype, 1, 3))
    for rows in (1, 6):
        moved.check(n=rows)


def test_images():
    def images(g, x, computed):
        sizes, none, axes = x.shape[2:], (None, None), (2, 3)
        layers = [
            convolve(g, x, kernel, pad=1, stride=2, groups=2, op=op)
            for op in (ops.Conv, ops.ConvTranspose)
            for kernel in (normal(4, 2, 3, 3), computed)
        ]
        for kind, counted in (("max", 0), ("mean", 0), ("mean", 1)):
            layers.append(g.emit(ops.Pool(axes, sizes, kind, (3, 3), (1, 1), (1, 1), ((counted,) * 2,) * 2), x))
        for method, alignment in itertools.product(["nearest", "linear", "cubic"], ["origin", "centres", "corners"]):
            layers += [g.emit(ops.Resize(axes, to, method, alignment, none), x) for to in ((1, 7), (sizes[0] * 2,) * 2)]
        doubled = ops.Resize(axes, tuple(2 * size for size in sizes), "nearest", "origin", none)
        return [*layers, g.emit(doubled, x), g.emit(ops.AdaptivePool(axes, (3, 2), "mean"), x)]

    on_tensorrt(images, floats(2, 4, "h", "w"), floats(4, 2, 3, 3)).check(h=6, w=9)


SCALINGS = {
    "product": lambda g, y: y * 0.5,
    "scalar first": lambda g, y: g.apply("multiply", g.constant(0.5, y.dtype), y),
    "expanded scalar": lambda g, y: y * g.full(y.shape, 0.5, y.dtype),
    "moves that cancel": lambda g, y: g.move_axis(g.move_axis(y, 1, -1), -1, 1) * 0.5,
    "the same product twice": lambda g, y: [y * 0.5, y * 0.5],
    "quotient": lambda g, y: (y + 0.25) / 3 * 0.5,
}


@pytest.mark.parametrize("scaling", SCALINGS)
@pytest.mark.parametrize(
    ("op", "groups", "filter_shape"),
    [
        (ops.Conv, 1, (3, 4, 1, 1)),
        (ops.Conv, 1, (1, 4, 3, 3)),
        (ops.Conv, 2, (6, 2, 3, 3)),
        (ops.Conv, 1, (3, 4, 1, 1, 1)),
        (ops.ConvTranspose, 1, (4, 3, 2, 2)),
    ],
)
def test_a_convolution_scaled_by_a_scalar(op, groups, filter_shape, scaling):
    """In their plain form, the builder of TensorRT-RTX 1.7 fails on the products and crashes on the quotient."""
    ones = (1,) * len(filter_shape[2:])

    def scaled(g, x):
        y = g.emit(op(ones, ones, groups, ((1, 1),) * len(ones)), x, g.constant(normal(*filter_shape)))
        return SCALINGS[scaling](g, y)

    on_tensorrt(scaled, floats("batch", 4, *(5,) * len(ones))).check(batch=2)


def test_a_hard_swish_keeps_the_rank_of_its_convolution(mock):
    """A reshape might keep TensorRT from fusing them."""

    def activated(g, x):
        y = convolve(g, x, normal(3, 4, 1, 1)) + 0.25
        return y * g.clip(y / 6 + 0.5, 0, 1)

    on_tensorrt(activated, floats(1, 4, 5, 5)).check()
    assert mock.builds[0].evaluator.count("SHUFFLE") == 0


@pytest.mark.parametrize("kind", ["sum", "max"])
def test_segments(kind):
    totals = on_tensorrt(lambda g, x, offsets: g.emit(ops.SegmentReduce(kind), x, offsets), floats("rows", 3), RAGGED)
    totals.check(None, OFFSETS, rows=9)
    for misfit in ([1, 9], [0, 8], [0, 10], [0, 5, 4, 9]):
        with pytest.raises(InputError, match="offsets must rise"):
            totals.check(None, misfit, rows=9)


@pytest.mark.parametrize(
    ("op", "gates", "more"),
    [
        (ops.Recurrent("rnn"), 1, []),
        (ops.Recurrent("gru", reverse=True, reset_after=True), 3, [(2,)]),
        (ops.Recurrent("lstm", peepholes=True), 4, [(4, 2), (3, 2)]),
    ],
)
def test_recurrent(op, gates, more):
    types = [floats(9, 2 * gates), tensor("int64", 5), floats(2, 2 * gates), floats(4, 2), *(floats(*n) for n in more)]
    on_tensorrt(lambda g, *inputs: g.emit_all(op, *inputs), *types).check(None, OFFSETS)


def test_viterbi():
    paths = on_tensorrt(
        lambda g, *xs: g.emit_all(ops.Viterbi(), *xs), floats("rows", 3), RAGGED, floats(3, 3), floats(3), floats(3)
    )
    paths.check(None, OFFSETS, rows=9)


def test_a_branch_in_a_loop_fails_only_where_it_is_taken(mock):
    def walk(g, table, trips):
        trip, total = carried = Value(trips.dtype, ()), Value(table.dtype, (2,))
        with g.nested() as nodes:
            with g.nested() as inner:
                odd = Graph((), inner, (total + g.gather(table, trip),))
            with g.nested() as inner:
                even = Graph((), inner, (total * 2,))
            (following,) = emit_if(g, g.equal(trip % 2, 1), odd, even, [(2,)], ())
            body = Graph(carried, nodes, (trip + 1 < trips, trip + 1, following))
        return emit_while(g, [trips > 0, g.sizes(0), g.full([2], 1, table.dtype)], body, [(), (2,)], ())

    loop = on_tensorrt(walk, floats("rows", 2), tensor("int64"))
    for trips in (0, 3, 5):
        loop.check(None, trips, rows=4)
    with pytest.raises(InputError, match="an index is outside"):
        loop.check(None, 10**12, rows=4)
    assert mock.builds[0].evaluator.count("CONDITION") == 1


def test_division_by_zero():
    with pytest.raises(InputError, match="divided by zero"):
        on_tensorrt(lambda g, a, b: a // b, tensor("int64", 2), tensor("int64", 2)).check([1, 2], [1, 0])


def test_an_output_whose_size_depends_on_data(mock, monkeypatch):
    """TensorRT-RTX makes this network but cannot build it, so it stands in for TensorRT with the build left out."""

    def positives(g, x):
        return g.gather(x, g.nonzero(x > 0))

    with pytest.raises(upcreek.UnsupportedError, match="builds no layer whose size depends on data"):
        on_tensorrt(positives, floats("n"))
    monkeypatch.setattr(open_library(), "is_rtx", False)
    mock.build = lambda *_: b"not built"
    chosen = on_tensorrt(positives, floats(100))
    for x in (normal(100), -np.ones(100, "f4"), np.ones(100, "f4")):
        chosen.check(x)


def share(family, count):
    return [case for case in list_cases(family) if one_in(count, case)]


@pytest.mark.parametrize("case", share("conformance-core", 2))
def test_the_four_core_operators(mock, case):
    """cumsum, concat, flatten and sequence_conv leave the device only for a type that TensorRT lacks."""
    try:
        replay(case, device="tensorrt", fallback=False, gradients=False)
    except upcreek.UnsupportedError as error:
        assert "TensorRT does not compute in" in str(error)
        replay(case, device="tensorrt")


@pytest.mark.parametrize("case", share("conformance-operators", 8) + share("conformance-gradients", 4))
def test_cases_with_the_rest_on_the_host(case):
    replay(case, device="tensorrt", smallest_segment=1)


@pytest.mark.parametrize("seed", [*range(60), 65, 99, 123])
def test_a_random_graph(mock, seed):
    check_device(seed, "tensorrt")


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_quantised_layers_get_q_and_dq(mock, tmp_path, form, precision):
    folder = write_quantized(tmp_path / "model", form)
    model = upcreek.load(folder, device="tensorrt", precision=precision, fallback=False)
    assert model.explain().count("in int8: it was saved quantised") == 3
    for actual, expected in zip(model.run(IMAGE), upcreek.load(folder, device="reference").run(IMAGE)):
        assert np.linalg.norm(actual - expected) < 0.003 * np.linalg.norm(expected)
    assert [mock.builds[-1].evaluator.count(form) for form in ("QUANTIZE", "DEQUANTIZE")] == [3, 6]
