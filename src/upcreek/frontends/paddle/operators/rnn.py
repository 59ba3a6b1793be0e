"""The dense recurrent network that `paddle.nn.LSTM`, `GRU` and `SimpleRNN` save."""

from __future__ import annotations

from dataclasses import replace
from typing import Literal

from upcreek.errors import ModelError
from upcreek.frontends.common.recurrent import last_states, pack_dense, run_layer, unpack_dense
from upcreek.frontends.common.values import Tensor
from upcreek.frontends.paddle.lowering import Lowering
from upcreek.frontends.paddle.registry import operator
from upcreek.ir import Shape, prod
from upcreek.ops import Recurrent
from upcreek.ops.segments import require_shape

# Each mode's layer, and where its weights keep each of that layer's gates.
_MODES = {
    "LSTM": (Recurrent("lstm"), [2, 0, 1, 3]),
    "GRU": (Recurrent("gru", reset_after=True, update_keeps=True), [1, 0, 2]),
    "RNN_TANH": (Recurrent("rnn"), [0]),
    "RNN_RELU": (Recurrent("rnn", candidate="relu"), [0]),
}


@operator(
    "rnn",
    inputs=["Input", "PreState", "WeightList", "SequenceLength"],
    outputs=["Out", "State"],
    pir="rnn(x, states, weights, lengths, dropout_state_in) -> Out, DropoutState, State",
    ignores="dropout_prob seed input_size hidden_size dropout_state_in",
)
def rnn(
    g: Lowering,
    x: Tensor,
    states: list[Tensor],
    weights: list[Tensor],
    lengths: Tensor | None,
    *,
    mode: Literal["LSTM", "GRU", "RNN_TANH", "RNN_RELU"] = "RNN_TANH",
    num_layers: int = 1,
    is_bidirec: bool = False,
) -> tuple[Tensor, list[Tensor]]:
    """Stacked recurrent layers over [steps, batch, features], in one direction or both, and their last states.

    With `lengths`, each sequence stops at its own end and its later outputs are zero. Dropout does nothing.
    """
    layer, order = _MODES[mode]
    directions = 2 if is_bidirec else 1
    count = num_layers * directions
    if count < 1 or len(weights) != 4 * count or len(states) != layer.states:
        raise ModelError(f"{len(weights)} weights and {len(states)} states do not suit {count} {mode} layers")
    g.require(x.rank == 3, "its input must be [steps, batch, features], not {}", x.shape)
    steps, batch, _ = x.shape
    for state in states:
        require_shape(g.require, "the initial state", state, (count, batch, *weights[1].shape[-1:]))
    rows, offsets = pack_dense(g, g.transpose(x, [1, 0, 2]), lengths)
    finals: list[list[Tensor]] = []
    for first in range(0, count, directions):
        outputs = []
        for index in range(first, first + directions):
            # All the layers' matrices come first, and then all their biases.
            parameters = [*weights[2 * index :][:2], *weights[2 * (count + index) :][:2]]
            initial = [g.squeeze(g.part(state, 0, index, 1), 0) for state in states]
            directed = replace(layer, reverse=index > first)
            results = run_layer(g, directed, order, rows, offsets, initial, parameters)
            outputs.append(results[0])
            finals.append(
                [last_states(g, result, start, offsets, directed.reverse) for result, start in zip(results, initial)]
            )
        rows = g.concat(outputs, 1)
    padded = unpack_dense(g, rows, offsets, batch, steps, is_full=lengths is None)
    return g.transpose(padded, [1, 0, 2]), [g.stack(each, 0) for each in zip(*finals)]


@operator(
    "cudnn_lstm",
    inputs=["Input", "InitH", "InitC", "W", "WeightList", "SequenceLength"],
    outputs=["Out", "LastH", "LastC", "last_h", "last_c"],
    pir="cudnn_lstm -> Out, LastH, LastC",
    ignores="dropout_prob seed input_size hidden_size max_len Cache",
)
def cudnn_lstm(
    g: Lowering,
    x: Tensor,
    hidden: Tensor,
    cell: Tensor,
    packed: Tensor | None = None,
    weights: list[Tensor] | None = None,
    lengths: Tensor | None = None,
    *,
    num_layers: int = 1,
    is_bidirec: bool = False,
) -> tuple[Tensor, ...]:
    """`rnn` in its LSTM mode. The weights are a list, or lie end to end in one vector, as cuDNN keeps them."""
    if not weights:
        if packed is None:
            raise ModelError("it has no weights")
        g.require(x.rank == hidden.rank == 3, "its input and state must have 3 axes: {} and {}", x.shape, hidden.shape)
        size, directions = hidden.shape[2], 2 if is_bidirec else 1
        count = g.pin(hidden.shape[0])
        widths = [x.shape[2] if index < directions else directions * size for index in range(count)]
        shapes = [(4 * size, columns) for width in widths for columns in (width, size)]
        matrices_and_biases: list[Shape] = [*shapes, *[(4 * size,)] * (2 * count)]
        parts = g.split(g.flatten(packed), 0, [prod(shape) for shape in matrices_and_biases])
        weights = [g.reshape(part, shape) for part, shape in zip(parts, matrices_and_biases)]
    out, states = rnn(g, x, [hidden, cell], weights, lengths, mode="LSTM", num_layers=num_layers, is_bidirec=is_bidirec)
    # Paddle 1 spells the slots of the last states in lower case.
    return out, *states, *states
