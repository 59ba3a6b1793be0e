"""Loops, branches, tensor arrays and Fluid's RNN programs."""

import numpy as np

from tools.recording import Ragged, recipe


def counts(case, name, *numbers, dtype="int64"):
    return case.input(name, *(np.array([number], dtype) for number in numbers))


class Api:
    """The calls that these recipes need, under one name in every era."""

    def __init__(self, case, paddle):
        old = case.era == "v1"
        flow = paddle.fluid.layers if old else paddle.static.nn
        tensors = paddle.fluid.layers if old else paddle.tensor
        self.cond, self.while_loop, self.case, self.switch_case = (
            flow.cond,
            flow.while_loop,
            flow.case,
            flow.switch_case,
        )
        self.create_array, self.write, self.read = tensors.create_array, tensors.array_write, tensors.array_read
        self.length, self.concat, self.cast = tensors.array_length, tensors.concat, tensors.cast
        self.tanh, self.slice, self.assign = tensors.tanh, tensors.slice, (tensors if old else paddle).assign
        self.increment, self.constant = tensors.increment, tensors.fill_constant
        self._join = (tensors if old else tensors.manipulation).tensor_array_to_tensor
        self._era = case.era

    def join(self, array, **options):
        """The joined tensor and the sizes of its parts, which Paddle 2.6 leaves unset."""
        return self._join(array, **options)[: 1 if self._era == "v2" else 2]

    def number(self, value):
        return self.constant([1], "int64", value)


@recipe("v1", "v2", "v3")
def branches_of_different_shapes(case, paddle):
    api = Api(case, paddle)
    x = case.input("x", case.normal(2, 4), case.normal(3, 4))
    n = counts(case, "n", 0, 5)
    return api.cond(n < 3, lambda: api.concat([x, x], 0), lambda: api.slice(x, [1], [1], [3])) * 2


@recipe("v1", "v2", "v3")
def branch_that_does_not_suit_the_input(case, paddle):
    api = Api(case, paddle)
    x = case.input("x", case.normal(2, 3), case.normal(4, 3))
    y = case.input("y", case.normal(2, 3), case.normal(5, 3))
    return api.cond(counts(case, "n", 0, 5) < 3, lambda: x + y, lambda: api.tanh(y))


@recipe("v1", "v2", "v3")
def switch_case(case, paddle):
    x = case.input("x", case.normal(2, 3))
    which = counts(case, "which", 0, 2, 1, 7, dtype="int32")
    return Api(case, paddle).switch_case(which, {0: lambda: x * 2, 2: lambda: x * x}, lambda: x * -1)


@recipe("v1", "v2", "v3")
def nested_loops(case, paddle):
    api = Api(case, paddle)
    x, n = case.input("x", case.normal(2, 3)), counts(case, "n", 3, 0, 1)

    def outer(i, y):
        def inner(j, z):
            return j + 1, api.cond(j < 1, lambda: z + x, lambda: api.tanh(z))

        return i + 1, api.while_loop(lambda j, z: j <= i, inner, [api.number(0), y * 0.5])[1]

    return api.while_loop(lambda i, y: i < n, outer, [api.number(0), x * 2])


@recipe("v1", "v2", "v3")
def loop_in_a_branch(case, paddle):
    api = Api(case, paddle)
    x, n = case.input("x", case.normal(2, 3)), counts(case, "n", 4, 1)

    def count_down():
        return api.while_loop(lambda i, y: i > 0, lambda i, y: (i - 1, y * x), [api.number(3), x * 2])[1]

    return api.cond(n > 2, count_down, lambda: x * 3)


@recipe("v1", "v2")
def loop_that_counts_in_place(case, paddle):
    api = Api(case, paddle)
    x, n = case.input("x", case.normal(2, 3)), counts(case, "n", 3, 0)
    total = x * 2

    def body(i):
        api.assign(total + x * api.cast(i, "float32"), total)
        return api.increment(i)

    (last,) = api.while_loop(lambda i: i < n, body, [api.number(0)])
    return last, total * 3


@recipe("v1", "v2", "v3", variant="stack", axis=1, use_stack=True)
@recipe("v1", "v2", "v3", variant="concat", axis=1, use_stack=False)
def array_with_constant_indices(case, paddle, **options):
    api = Api(case, paddle)
    x = case.input("x", case.normal(2, 3), case.normal(4, 3))
    array = api.create_array("float32")
    for index, item in ((0, x), (1, x * 2), (0, x * x), (2, api.tanh(x))):
        api.write(item, api.number(index), array)
    return (*api.join(array, **options), api.length(array), api.read(array, counts(case, "n", 2, 0)))


@recipe("v1", "v2", variant="rows", axis=0)
@recipe("v1", "v2", variant="columns", axis=1)
def array_of_growing_elements(case, paddle, axis):
    api = Api(case, paddle)
    x = case.input("x", case.normal(2, 3, 2), case.normal(3, 1, 2))
    n = counts(case, "n", 3, 1)
    array = api.write(x, api.number(0))

    def body(i):
        previous = api.read(array, i)
        api.write(api.concat([previous * 2, x], axis), i + 1, array)
        return i + 1

    (last,) = api.while_loop(lambda i: i < n, body, [api.number(0)])
    return (*api.join(array, axis=axis), api.read(array, last))


@recipe("v1", "v2", "v3")
def array_filled_backwards(case, paddle):
    api = Api(case, paddle)
    x, n = case.input("x", case.normal(2, 3)), counts(case, "n", 3, 1)
    array = api.write(x, n)

    def body(i):
        api.write(api.tanh(api.read(array, i)), i - 1, array)
        return i - 1

    (last,) = api.while_loop(lambda i: i > 0, body, [n * 1])
    return api.join(array, axis=2, use_stack=True)[0], last


@recipe("v1", "v2")
def array_of_ragged_elements(case, paddle):
    api = Api(case, paddle)
    x = case.input("x", Ragged(case.normal(5, 2), [[0, 2, 5]]), Ragged(case.normal(4, 2), [[0, 1, 3, 4]]))
    n = counts(case, "n", 2, 1)
    array = api.write(x, api.number(0))

    def body(i):
        api.write(case.operator("sequence_concat", {"X": [api.read(array, i) * 2, x]}), i + 1, array)
        return i + 1

    (last,) = api.while_loop(lambda i: i < n, body, [api.number(0)])
    return api.read(array, last), api.join(array, axis=0)[0]


@recipe("v1")
def fluid_switch(case, paddle):
    layers = paddle.fluid.layers
    x, n = case.input("x", case.normal(2, 3)), counts(case, "n", 0, 3, 9)
    y = x * 2
    with layers.Switch() as switch:
        with switch.case(n < 2):
            layers.assign(x * x, y)
        with switch.case(n < 5):
            layers.assign(layers.tanh(x), y)
    return y + x


@recipe("v1")
def fluid_if_else(case, paddle):
    layers = paddle.fluid.layers
    x = case.input("x", case.normal(6, 1), np.abs(case.normal(3, 1)))
    choice = layers.IfElse(x > 0)
    with choice.true_block():
        choice.output(choice.input(x) * 2)
    with choice.false_block():
        choice.output(choice.input(x) - 5)
    return choice()


@recipe("v1", variant="forward", reverse=False)
@recipe("v1", variant="reverse", reverse=True)
def static_rnn(case, paddle, reverse):
    layers = paddle.fluid.layers
    x, y = case.input("x", case.normal(4, 2, 3)), case.input("y", case.normal(4, 2, 2))
    rnn = layers.StaticRNN()
    with rnn.step():
        word, extra = rnn.step_input(x), rnn.step_input(y)
        hidden, total = rnn.memory(shape=[-1, 5], batch_ref=word), rnn.memory(shape=[-1, 2], batch_ref=extra)
        following = layers.fc([word, hidden], 5, act="tanh")
        rnn.update_memory(hidden, following)
        rnn.update_memory(total, total + extra)
        rnn.output(following, total * 2)
    paddle.fluid.default_main_program().global_block().ops[-1]._set_attr("reverse", reverse)
    return rnn()


def sentences(case, name, width, *offsets):
    return case.input(name, *(Ragged(case.normal(levels[-1][-1], width), levels) for levels in offsets))


@recipe("v1")
def dynamic_rnn_with_attention(case, paddle):
    layers = paddle.fluid.layers
    x = sentences(case, "x", 3, [[0, 2, 6, 8, 9]], [[0, 3]])
    source = sentences(case, "source", 4, [[0, 3, 4, 6, 9]], [[0, 2]])
    rnn = layers.DynamicRNN()
    with rnn.block():
        word, encoded, hidden = rnn.step_input(x), rnn.static_input(source), rnn.memory(shape=[4], value=0.5)
        context = layers.sequence_pool(encoded * layers.sequence_expand(hidden, encoded), "sum")
        following = layers.fc([word, context], 4, act="tanh")
        rnn.update_memory(hidden, following)
        rnn.output(following, context)
    return rnn()


@recipe("v1")
def dynamic_rnn_over_sentences(case, paddle):
    layers = paddle.fluid.layers
    x = sentences(case, "x", 2, [[0, 1, 4, 6], [0, 2, 3, 6, 7, 9, 12]], [[0, 2], [0, 1, 3]])
    rnn = layers.DynamicRNN()
    with rnn.block():
        sentence, total = rnn.step_input(x), rnn.memory(shape=[2])
        following = layers.tanh(total + layers.sequence_pool(sentence, "sum"))
        rnn.update_memory(total, following)
        rnn.output(following, sentence * 2)
    return rnn()


@recipe("v1", variant="outer", level=0)
@recipe("v1", variant="inner", level=1)
def rank_table(case, paddle, level):
    flow = paddle.fluid.layers.control_flow
    x = sentences(case, "x", 2, [[0, 1, 4, 6], [0, 2, 3, 6, 7, 9, 12]], [[0, 2], [0, 1, 3]])
    table = flow.lod_rank_table(x, level)
    array = flow.lod_tensor_to_array(x, table)
    second = flow.array_read(array, Api(case, paddle).number(1))
    return second, flow.array_to_lod_tensor(array, table), flow.max_sequence_len(table)


@recipe("v1")
def split_and_merge_sequences(case, paddle):
    flow = paddle.fluid.layers.control_flow
    x = sentences(case, "x", 2, [[0, 2, 3, 7]], [[0, 1, 3]])
    mask = case.input("mask", np.array([[1], [0], [1]], "int32"), np.array([[0], [1]], "int32")).astype("bool")
    chosen, others = flow.split_lod_tensor(x, mask)
    return chosen, flow.merge_lod_tensor(chosen * 2, others, x, mask)


@recipe("v1", "v2")
def cell_in_a_loop(case, paddle):
    x = case.input("x", case.normal(2, 4, 3), case.normal(3, 2, 3))
    lengths = case.input("lengths", np.array([4, 2]), np.array([1, 2, 2]))
    if case.era == "v1":
        layers = paddle.fluid.layers
        outputs, states = layers.rnn(layers.LSTMCell(2), x, sequence_length=lengths, is_reverse=True)
    else:
        outputs, states = paddle.nn.RNN(paddle.nn.LSTMCell(3, 2), is_reverse=True)(x, sequence_length=lengths)
    return [outputs, *states]


@recipe("v1", "v2")
def beam_search(case, paddle):
    api = paddle.fluid.layers if case.era == "v1" else paddle.nn
    table, projection = case.weight(case.normal(6, 4)), case.weight(case.normal(4, 6))
    decoder = api.BeamSearchDecoder(
        api.GRUCell(4) if case.era == "v1" else api.GRUCell(4, 4),
        *(0, 1, 3),
        lambda ids: case.operator("lookup_table_v2", {"W": table, "Ids": ids}),
        lambda hidden: case.operator("matmul", {"X": hidden, "Y": projection}),
    )
    return api.dynamic_decode(decoder, case.input("x", case.normal(2, 4), case.normal(3, 4)), max_step_num=5)[0]
