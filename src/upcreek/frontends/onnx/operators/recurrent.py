"""Recurrent layers."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from upcreek.frontends.common.recurrent import last_states, pack_dense, run_layer, unpack_dense
from upcreek.frontends.common.values import Tensor
from upcreek.frontends.onnx.lowering import Lowering, choice
from upcreek.frontends.onnx.registry import operator
from upcreek.ops import Recurrent
from upcreek.ops.segments import require_shape

# Each operator's layer, where its weights keep each of that layer's gates, and what its activations apply to.
_LAYERS = {
    "LSTM": (Recurrent("lstm"), [3, 0, 2, 1], ("gate", "candidate", "output")),
    "GRU": (Recurrent("gru", update_keeps=True), [0, 1, 2], ("gate", "candidate")),
    "RNN": (Recurrent("rnn"), [0], ("candidate",)),
}
_DIRECTIONS = {"forward": [False], "reverse": [True], "bidirectional": [False, True]}
_ACTIVATIONS = {"relu": "relu", "sigmoid": "sigmoid", "tanh": "tanh"}


@operator(*_LAYERS, ignores="hidden_size")
def recurrent(
    g: Lowering,
    x: Tensor,
    input_weights: Tensor,
    weights: Tensor,
    biases: Tensor | None = None,
    lengths: Tensor | None = None,
    hidden: Tensor | None = None,
    cell: Tensor | None = None,
    peepholes: Tensor | None = None,
    *,
    direction: str,
    activations: list[str] | None = None,
    layout: int = 0,
    linear_before_reset: int = 0,
) -> list[Tensor]:
    """`x` is [steps, batch, features] and a state [directions, batch, size]. With `layout`, the batch comes first."""
    (layer, order, roles), reversals = _LAYERS[g.node.type], choice("direction", direction, _DIRECTIONS)
    g.require(x.rank == weights.rank == 3, "its input {} and weights {} must have 3 axes", x.shape, weights.shape)
    padded, size = x if layout else g.move_axis(x, 0, 1), weights.shape[2]
    batch, steps, _ = padded.shape
    rows, offsets = pack_dense(g, padded, lengths)
    biases = g.full((len(reversals), 2 * len(order) * size), 0, x.dtype) if biases is None else biases
    states = [
        g.full((len(reversals), batch, size), 0, x.dtype) if state is None else g.move_axis(state, int(layout != 0), 0)
        for state in (hidden, cell)[: layer.states]
    ]
    layer = replace(layer, reset_after=bool(linear_before_reset), peepholes=peepholes is not None)
    outputs = []
    for index, reverse in enumerate(reversals):

        def own(stacked: Tensor, index: int = index) -> Tensor:
            return g.squeeze(g.part(stacked, 0, index, 1), 0)

        named = zip(roles, (activations or [])[index * len(roles) :])
        chosen: dict[str, Any] = {role: choice("the activation", name.lower(), _ACTIVATIONS) for role, name in named}
        initial = list(map(own, states))
        for state in initial:
            require_shape(g.require, "the initial state", state, (batch, size))
        parameters = [own(input_weights), own(weights), *g.split(own(biases), 0, [len(order) * size] * 2)]
        # ONNX's peepholes are for the input, output and forget gates.
        extra = [] if peepholes is None else [g.gather(g.reshape(own(peepholes), (3, size)), g.constant([0, 2, 1]))]
        directed = replace(layer, reverse=reverse, **chosen)
        results = run_layer(g, directed, order, rows, offsets, initial, parameters, *extra)
        # As in ONNX Runtime, a sequence of no steps ends with zeros.
        lasts = [last_states(g, result, g.full((batch, size), 0, x.dtype), offsets, reverse) for result in results]
        outputs.append([unpack_dense(g, results[0], offsets, batch, steps, is_full=lengths is None), *lasts])
    every_step, *finals = zip(*outputs)
    stacked = g.stack(every_step, 2)
    return [stacked if layout else g.move_axis(stacked, 0, 2), *(g.stack(each, int(layout != 0)) for each in finals)]
