import numpy as np
import pytest

from tests.support.failures import assert_refused_alike
from tests.support.kernels import Compiled, around, best_isa_quickly, every_isa, floats, sample, tensor
from upcreek.backends.cpu.kernels.recurrent import RunSequences, StepBlocks
from upcreek.ops import Recurrent, SegmentReduce, Viterbi
from upcreek.ops.recurrent import GATES

OFFSETS = tensor("int64", "offsets")
BATCHES = [[], [0], [1], [0, 0, 3, 0], [9], [2, 1, 0], list(range(14)), [3, 0, 1, 2] * 60, [1] * 120 + [130]]
CELLS = [
    Recurrent("rnn", candidate="relu"),
    Recurrent("gru"),
    Recurrent("gru", reverse=True, update_keeps=True, reset_after=True),
    Recurrent("lstm", reverse=True),
    Recurrent("lstm", peepholes=True, output="identity", candidate="sigmoid"),
]


def offsets_of(lengths):
    return np.cumsum([0, *lengths])


def pool(kind, dtype, *row, **options):
    return Compiled(lambda g, *a: g.emit(SegmentReduce(kind), *a), tensor(dtype, "rows", *row), OFFSETS, **options)


@every_isa
@pytest.mark.parametrize("kind", ["sum", "max"])
def test_pooling_rows_of_any_width(isa, kind):
    compiled = pool(kind, "float32", "width", isa=isa)
    for width in [0, *around(2, 8, 16)]:
        for lengths in BATCHES:
            x = sample("float32", sum(lengths), width)
            x[1::7, :1] = np.nan
            compiled.check(x, offsets_of(lengths))


@best_isa_quickly
@pytest.mark.parametrize("kind", ["sum", "max"])
@pytest.mark.parametrize(("dtype", "row"), [("uint8", (70,)), ("int64", ()), ("float32", (3, 23)), ("float64", (33,))])
def test_pooling_of_each_type(isa, kind, dtype, row):
    pool(kind, dtype, *row, isa=isa).check(sample(dtype, 30, *row), offsets_of([4, 0, 25, 1]))


def test_a_long_sum_loses_nothing():
    pool("sum", "float32", 2).check(np.full((300_000, 2), 0.1, np.float32), [0, 300_000], tolerance=1e-7)


def decoder(tags, dtype="float32", **options):
    types = tensor(dtype, "rows", tags), OFFSETS, tensor(dtype, tags, tags), tensor(dtype, tags), tensor(dtype, tags)
    return Compiled(lambda g, *inputs: g.emit_all(Viterbi(), *inputs), *types, **options)


def chain(lengths, tags, dtype="float32"):
    """Scores in halves, so that there are ties."""
    emissions, weights = ((2 * sample(dtype, rows, tags)).round() / 2 for rows in (sum(lengths), tags + 2))
    return [emissions, offsets_of(lengths), weights[2:], weights[0], weights[1]]


@every_isa
def test_viterbi_with_any_number_of_tags(isa):
    compiled = decoder("tags", isa=isa)
    for tags in around(2, 8, 16):
        for lengths in BATCHES[:-1]:
            compiled.check(*chain(lengths, tags), tolerance=0)


@best_isa_quickly
@pytest.mark.parametrize(("tags", "dtype"), [(1, "float32"), (49, "float32"), (65, "float32"), (35, "float64")])
def test_viterbi_with_scores_that_are_not_finite(isa, tags, dtype):
    compiled, inputs = decoder(tags, dtype, isa=isa), chain([6] * 8, tags, dtype)
    compiled.check(*inputs, tolerance=0)
    emissions, _, transitions, *_ = inputs
    transitions[::2, ::3], emissions[2], emissions[8, tags // 2], emissions[20, 0] = -np.inf, -np.inf, np.nan, np.inf
    compiled.check(*inputs, tolerance=0)


def weights_of(op, size):
    extra = [sample("float32", size)] * op.reset_after + [sample("float32", 3, size)] * op.peepholes
    return [sample("float32", size, GATES[op.cell] * size) / np.float32(2 * max(size, 1) ** 0.5), *extra]


def layer_inputs(op, size, lengths):
    x, states = sample("float32", sum(lengths), GATES[op.cell] * size), sample("float32", op.states, len(lengths), size)
    return [x, offsets_of(lengths), *states]


def layer(op, size, **options):
    """With constant weights."""

    def build(g, x, offsets, *states):
        weight, *extra = map(g.constant, weights_of(op, size))
        return g.emit_all(op, x, offsets, weight, *states, *extra)

    types = floats("rows", GATES[op.cell] * size), OFFSETS, *[floats("sequences", size)] * op.states
    return Compiled(build, *types, **options)


@best_isa_quickly
@pytest.mark.parametrize(("op", "size"), list(zip(CELLS * 2, [1, 128, 17, 32, 47, 65, 15, 64, 100, 3])))
def test_recurrent_layers(isa, op, size):
    compiled = layer(op, size, isa=isa)
    for lengths in BATCHES:
        compiled.check(*layer_inputs(op, size, lengths))


@every_isa
def test_recurrent_weights_that_are_inputs(isa):
    op = Recurrent("gru", reverse=True)

    def build(g, x, offsets, state, weight):
        return g.emit_all(op, x, offsets, weight, state)

    types = floats("rows", "gates"), OFFSETS, floats("sequences", "size"), floats("size", "gates")
    compiled = Compiled(build, *types, isa=isa)
    for size in [0, *around(2, 8, 32)]:
        compiled.check(*layer_inputs(op, size, list(range(9))), *weights_of(op, size))


@best_isa_quickly
@pytest.mark.parametrize(("op", "size"), [(CELLS[1], 220), (CELLS[3], 192)])
def test_threads_share_the_steps_of_a_large_layer_and_change_no_bit(isa, op, size):
    alone, shared = (layer(op, size, isa=isa, threads=threads) for threads in (1, 3))
    assert any(isinstance(kernel, RunSequences) for kernel in alone.kernels)
    assert any(isinstance(kernel, StepBlocks) for kernel in shared.kernels)
    for lengths in BATCHES[:-1]:
        inputs = layer_inputs(op, size, lengths)
        np.testing.assert_array_equal(shared.check(*inputs), alone(*inputs))


def test_threads_share_sequences_and_change_no_bit():
    inputs = layer_inputs(CELLS[1], 128, [*range(30), 0, 0])
    np.testing.assert_array_equal(*(layer(CELLS[1], 128, threads=threads)(*inputs) for threads in (1, 5)))


def test_two_directions_write_into_their_concat():
    def build(g, x, offsets):
        weight, state = g.constant(weights_of(CELLS[1], 20)[0]), g.full((offsets.size - 1, 20), 0, "float32")
        return g.concat([g.emit(Recurrent("gru", back), x, offsets, weight, state) for back in (False, True)], 1)

    compiled = Compiled(build, floats("rows", 60), OFFSETS)
    compiled.check(*layer_inputs(CELLS[1], 20, [4, 0, 7])[:2])
    assert [kernel.title for kernel in compiled.kernels].count("copy") == 1  # the initial state


@pytest.mark.parametrize("offsets", [[1, 3, 6], [0, 3, 5], [0, 3, 7], [0, 7, 6], [0, -1, 6], [0, 2**62, 6], [-2, 3, 6]])
def test_offsets_that_do_not_fit_are_refused(offsets):
    assert_refused_alike(pool("max", "float32", 2), sample("float32", 6, 2), offsets)
    emissions, _, *weights = chain([3, 3], 1)
    assert_refused_alike(decoder(1), emissions, offsets, *weights)
    x, _, state = layer_inputs(CELLS[0], 1, [3, 3])
    assert_refused_alike(layer(CELLS[0], 1), x, offsets, state)
