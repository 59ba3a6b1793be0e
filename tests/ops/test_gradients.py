"""Every gradient rule against finite differences in float64, and the conventions where there is no derivative."""

from itertools import product

import numpy as np
import pytest

from tests.support.gradients import assert_agrees_with_differences, gradients_of_sum, random_cotangents, trace
from tests.support.graphs import Runner
from upcreek import ops
from upcreek.backends import open_backends
from upcreek.ir import Op
from upcreek.ops.elementwise import FUNCTIONS
from upcreek.ops.regions import branch
from upcreek.ops.segments import SegmentReduce, Viterbi
from upcreek.passes import optimize
from upcreek.passes.gradient import differentiate
from upcreek.runtime import Options

RANDOM = np.random.default_rng(0)
SAMPLES = {}


def normal(*shape):
    return RANDOM.normal(size=shape)


def inside(*shape):
    """Numbers at which every scalar function but acosh is smooth."""
    return RANDOM.uniform(0.1, 0.9, shape)


def sample(name, function, *arrays):
    """`function` is an operator, or a function of the builder and the inputs."""
    assert name not in SAMPLES
    build = (lambda g, *inputs: g.emit_all(function, *inputs)) if isinstance(function, Op) else function
    SAMPLES[name] = build, [np.asarray(array) for array in arrays]


def with_zeros(array, *indices):
    array.flat[list(indices)] = 0
    return array


BINARY = ["add", "subtract", "multiply", "divide", "remainder", "power", "maximum", "minimum", "atan2"]
for name, function in FUNCTIONS.items():
    if name in BINARY:
        sample(name, ops.Elementwise(name), inside(2, 3), inside(2, 3))
        sample(f"{name} broadcast", ops.Elementwise(name), inside(2, 1, 3), inside(1, 2, 3))
        sample(f"{name} scalar", ops.Elementwise(name), inside(), inside(3))
    elif "f" in function.kinds and not function.predicate and name != "where":
        sample(name, ops.Elementwise(name), inside(2, 3) + (name == "acosh"))
sample("abs of both signs", ops.Elementwise("abs"), [-2.0, 3.0])
sample("remainder of both signs", ops.Elementwise("remainder"), [-2.3, 3.1, -0.4], [1.0, -0.7, -0.3])
sample("square of a negative", lambda g, x: x**2, [-2.0, 0.0, 3.0])
sample("where", lambda g, a, b: g.where(a > 0, a, b), normal(2, 3), normal(1, 3))
sample("where hides an overflow", lambda g, x: g.where(x > 20, x, g.apply("log1p", g.apply("exp", x))), [0.5, 750.0])
sample("cast to integers", lambda g, x: x * g.cast(g.cast(x, np.int64), x.dtype), normal(5) * 3)
sample("quantize", lambda g, x: x * g.emit(ops.Quantize(-7, 7, True), x, g.constant(3, x.dtype)), [-0.9, 0.3, 5.0])
sample("ensure", lambda g, x: g.ensure(x, x > 0, "it is negative"), inside(3))

sample("reshape", lambda g, x: g.flatten(x), normal(2, 3))
sample("transpose", ops.Transpose((1, 2, 0)), normal(2, 3, 4))
sample("expand", lambda g, x: g.expand(x, (2, x.shape[1], 4)), normal(1, 3, 1))
for rows in (1, 3):
    sample(
        f"expand {rows} rows that data picks",
        lambda g, x, mask: g.expand(g.gather(x, g.nonzero(mask)), (3, x.shape[1])),
        normal(4, 2),
        np.arange(4) < rows,
    )
sample("slice", lambda g, x: g.slice(g.slice(x, 0, 1), 1, -1, None, -2), normal(3, 5))
sample("empty slice", lambda g, x: g.slice(x, 0, 7), normal(3, 2))
sample("update slice", lambda g, x, part: g.update(x, part, 1, 4, -2), normal(2, 5), normal(2, 2))
sample("concat", lambda g, a, b, c: g.concat([a, b, c, a], 1), normal(2, 3), normal(2, 0), normal(2, 1))
sample("pad", ops.Pad(((1, 0), (2, 3)), 7), normal(2, 3))

sample("gather", ops.Gather(1), normal(2, 4, 3), [[3, 0], [3, 1]])
sample("gather one", ops.Gather(0), normal(4, 2), 2)
for combine in ("assign", "add", "multiply", "maximum", "minimum"):
    sample(f"scatter {combine}", ops.Scatter(combine), normal(4, 2), [2, 0, 2], normal(3, 2))
sample(
    "scatter zero factors", ops.Scatter("multiply"), with_zeros(normal(3, 2), 4), [2, 2], with_zeros(normal(2, 2), 0, 1)
)

for kind in ("sum", "mean", "prod", "max", "min"):
    sample(f"reduce {kind}", ops.Reduce(kind, (0, 2)), normal(2, 3, 2))
sample("product with zeros", ops.Reduce("prod", (1,)), with_zeros(normal(3, 3), 0, 3, 4))
sample("sort", lambda g, x: g.emit_all(ops.Sort(0, x.shape[0]), x), normal(4, 2))
sample("top two", ops.Sort(1, 2, descending=True), normal(2, 4, 2))
for flags in product((False, True), repeat=2):
    sample(f"cumsum {flags}", ops.Cumsum(1, *flags), normal(2, 4))
sample("softmax", ops.Softmax(1), normal(2, 3, 2))
sample("log softmax", ops.Softmax(0, log=True), normal(3, 2))
sample("normalize", ops.Normalize((0, 2), 0.1), normal(2, 3, 3))

sample("matmul", ops.MatMul(), normal(2, 3), normal(3, 4))
sample("matmul by one matrix", ops.MatMul(), normal(2, 2, 3), normal(3, 2))
sample("matmul broadcast", ops.MatMul(), normal(2, 1, 2, 3), normal(1, 3, 3, 2))
sample("conv", ops.Conv((1, 1), (1, 1), 1, ((1, 1), (1, 1))), normal(2, 2, 3, 4), normal(3, 2, 3, 3))
sample("conv in groups", ops.Conv((2, 3), (2, 1), 2, ((0, 1), (3, 0))), normal(1, 4, 5, 4), normal(6, 2, 2, 2))
sample("conv with an unread end", ops.Conv((3,), (1,), 2, ((0, 0),)), normal(2, 2, 7), normal(2, 1, 2))
sample("conv in 3d", ops.Conv((1, 2, 1), (1, 1, 1), 1, ((0, 1),) * 3), normal(1, 2, 2, 3, 2), normal(2, 2, 2, 1, 2))
sample("deconv", ops.ConvTranspose((2, 1), (1, 2), 2, ((1, 0), (1, 2))), normal(2, 4, 2, 3), normal(4, 3, 3, 2))
sample("deconv that adds zeros", ops.ConvTranspose((3,), (1,), 1, ((-1, -2),)), normal(1, 2, 3), normal(2, 2, 2))

for kind in ("max", "mean"):
    for counted in ((0, 0), (1, 1)):
        pool = ops.Pool((1, 2), (3, 4), kind, (3, 2), (2, 1), (1, 1), (counted, counted))
        sample(f"{kind} pool counting {counted}", pool, normal(2, 4, 3))
    sample(f"adaptive {kind} pool", ops.AdaptivePool((1, 2), (3, 5), kind), normal(2, 5, 3))
for method, alignment in product(("nearest", "linear", "cubic"), ("origin", "centres", "corners")):
    resize = ops.Resize((0, 1), (7, 3), method, alignment, (None, 1.6))
    sample(f"{method} resize by {alignment}", resize, normal(3, 5, 2))
sample("resize to one", ops.Resize((0,), (1,), "linear", "corners", (None,)), normal(3, 2))
sample(
    "resize to twice the size",
    lambda g, x: g.emit(ops.Resize((1,), (x.shape[1] * 2,), "linear", "centres", (None,)), x),
    normal(2, 3),
)

for kind in ("sum", "max"):
    sample(f"segment {kind}", SegmentReduce(kind), normal(5, 2), [0, 2, 5])
sample("segment sum of nothing", SegmentReduce("sum"), normal(3, 2), [0, 0, 3, 3])
sample("viterbi", Viterbi(), normal(5, 3), [0, 1, 1, 5], normal(3, 3), normal(3), normal(3))
for name, layer, gates, *parameters in [
    ("rnn", ops.Recurrent("rnn", candidate="relu"), 1),
    ("gru", ops.Recurrent("gru", reverse=True), 3),
    ("gru that resets after", ops.Recurrent("gru", reset_after=True, update_keeps=True), 3, normal(2)),
    ("lstm", ops.Recurrent("lstm", output="identity"), 4, normal(3, 2)),
    ("lstm with peepholes", ops.Recurrent("lstm", reverse=True, peepholes=True), 4, normal(3, 2), normal(3, 2)),
]:
    sample(name, layer, normal(4, 2 * gates), [0, 1, 1, 4], normal(2, 2 * gates), normal(3, 2), *parameters)
sample("rnn without rows", ops.Recurrent("rnn"), normal(0, 2), [0, 0], normal(2, 2), normal(1, 2))


def two_branches(g, flag, x, y):
    """The branches give different sizes, and one of them depends on data."""

    def then():
        return {"a": g.gather(x, g.nonzero(x > 0)) * g.reduce("sum", y), "b": x * x}

    return list(branch(g, flag, then, lambda: {"a": g.apply("sin", x), "b": x}).values())


def nested_branches(g, flag, x, y):
    def then():
        return {"a": g.concat(two_branches(g, ~flag, x * 2, y), 0)}

    return branch(g, flag, then, lambda: {"a": y})["a"] * 3


for flag in (False, True):
    sample(f"if {flag}", two_branches, flag, [0.3, -1.2, 0.8], normal(2))
    sample(f"nested if {flag}", nested_branches, flag, [0.3, -1.2, 0.8], normal(2))


@pytest.mark.parametrize("symbolic", [False, True], ids=["fixed", "symbolic"])
@pytest.mark.parametrize("name", SAMPLES)
def test_rule_agrees_with_finite_differences(name, symbolic):
    function, arrays = SAMPLES[name]
    assert_agrees_with_differences(trace(function, arrays, symbolic=symbolic), arrays)


@pytest.mark.parametrize("name", SAMPLES)
def test_the_portable_passes_keep_a_backward_graph_right(name):
    function, arrays = SAMPLES[name]
    graph = trace(function, arrays, symbolic=True)
    cotangents = random_cotangents(Runner(graph)(arrays))
    arrays = [*arrays, *cotangents.values()]
    expected = Runner(differentiate(graph, list(cotangents)))(arrays)
    optimized = optimize(differentiate(optimize(graph), list(cotangents)))
    for actual, wanted in zip(Runner(optimized)(arrays), expected, strict=True):
        np.testing.assert_allclose(actual, wanted, rtol=1e-6, atol=1e-9)


@pytest.mark.slow
@pytest.mark.parametrize("name", SAMPLES)
def test_cpu_runs_a_backward_graph_as_reference_does(name):
    function, arrays = SAMPLES[name]
    arrays = [array.astype(np.float32) if array.dtype.kind == "f" else array for array in arrays]
    graph = trace(function, arrays, symbolic=True)
    cotangents = random_cotangents(Runner(graph)(arrays))
    arrays = [*arrays, *cotangents.values()]
    backward = differentiate(graph, list(cotangents))
    expected = Runner(backward)(arrays)
    on_cpu = Runner(optimize(backward), open_backends("cpu", Options()))
    for actual, wanted in zip(on_cpu(arrays), expected, strict=True):
        np.testing.assert_allclose(actual, wanted, rtol=1e-4, atol=1e-5)


def test_every_rule_has_a_sample():
    def subclasses(kind):
        return {kind}.union(*map(subclasses, kind.__subclasses__()))

    exported = {kind for kind in subclasses(Op) if getattr(ops, kind.__name__, None) is kind}
    sampled = {type(node.op) for function, arrays in SAMPLES.values() for node in trace(function, arrays).nodes}
    assert {kind for kind in exported if kind.gradient is not Op.gradient} <= sampled


def test_a_cast_between_floats_passes_the_cotangent_on():
    assert gradients_of_sum(lambda g, x: g.cast(x, np.float32) * 2, [1, 3]) == [[2, 2]]


def test_relu_clip_and_abs_are_flat_at_their_kinks():
    assert gradients_of_sum(lambda g, x: g.maximum(x, 0), [-1, 0, 1]) == [[0, 0, 1]]
    assert gradients_of_sum(lambda g, x: g.maximum(0, x), [-1, 0, 1]) == [[0, 0, 1]]
    assert gradients_of_sum(lambda g, x: g.clip(x, 0, 6), [0, 3, 6]) == [[0, 1, 0]]
    assert gradients_of_sum(lambda g, x: g.apply("abs", x), [0]) == [[0]]


def test_ties_between_tensors():
    assert gradients_of_sum(lambda g, a, b: g.maximum(a, b), [1], [1]) == [[0], [1]]
    assert gradients_of_sum(lambda g, x: g.reduce("max", x), [2, 1, 2]) == [[0.5, 0, 0.5]]


@pytest.mark.parametrize("axes", [(0, 1), (1, 0)])
def test_max_pooling_picks_the_first_maximum_in_row_major_order(axes):
    pool = ops.Pool(axes, (1, 1), "max", (2, 2), (2, 2), (0, 0), ((0, 0), (0, 0)))
    assert gradients_of_sum(lambda g, x: g.emit(pool, x), [[0, 1], [1, 1]]) == [[[0, 1], [0, 0]]]
