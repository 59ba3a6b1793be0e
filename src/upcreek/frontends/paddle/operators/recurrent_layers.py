"""GRU and LSTM layers over ragged sequences, and their single steps."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from upcreek.errors import ModelError, UnsupportedError
from upcreek.frontends.common.offsets import only_level
from upcreek.frontends.common.values import Sequences, Tensor
from upcreek.frontends.paddle.lowering import Lowering
from upcreek.frontends.paddle.registry import operator
from upcreek.ir import Array, Size
from upcreek.ops import Recurrent
from upcreek.ops.recurrent import ACTIVATIONS, Activation, activate
from upcreek.ops.reduction import require_floats
from upcreek.ops.segments import require_shape, steps

_FUSION_SETTINGS = "use_seq Scale_data Shift_data scale_data shift_data scale_weights"
_SPELLINGS: dict[str | int, Activation] = {name: name for name in ACTIVATIONS}
_SPELLINGS |= {"": "identity", "linear": "identity", 0: "identity", 1: "sigmoid", 2: "tanh", 3: "relu"}


@operator(
    "gru",
    inputs=["Input", "H0", "Weight", "Bias"],
    outputs=["Hidden"],
    pir="gru -> BatchGate, BatchResetHiddenPrev, BatchHidden, Hidden",
)
def gru(
    g: Lowering,
    x: Sequences,
    h0: Tensor | None,
    weight: Tensor,
    bias: Tensor | None,
    *,
    activation: str = "tanh",
    gate_activation: str = "sigmoid",
    is_reverse: bool = False,
    origin_mode: bool = False,
) -> Sequences:
    """A GRU over ragged rows that are already projected to the update, reset and candidate gates.

    The update gate weighs the candidate, or with `origin_mode` the previous state.
    """
    offsets, size = only_level(g, x), _size(g, weight, 3)
    gate, candidate = map(_activation, (gate_activation, activation))
    layer = Recurrent("gru", is_reverse, gate, candidate, update_keeps=origin_mode)
    mix = g.concat(_gru_weights(g, weight), 1)
    hidden = g.emit(layer, _biased(g, x.data, bias, 3 * size), offsets, mix, _initial(g, h0, offsets, weight, size))
    return Sequences(hidden, x.offsets)


@operator("fusion_gru", inputs=["X", "H0", "WeightX", "WeightH", "Bias"], outputs=["Hidden"], ignores=_FUSION_SETTINGS)
def fusion_gru(
    g: Lowering,
    x: Sequences,
    h0: Tensor | None,
    weight_x: Tensor,
    weight_h: Tensor,
    bias: Tensor | None,
    *,
    activation: str = "tanh",
    gate_activation: str = "sigmoid",
    is_reverse: bool = False,
    origin_mode: bool = False,
) -> Sequences:
    """Multiply ragged rows by `weight_x`, then run `gru`.

    `origin_mode` counts as it does in `gru`, although Paddle's plain CPU kernel overlooks it.
    """
    return gru(
        g,
        Sequences(g.matmul(x.data, weight_x), x.offsets),
        h0,
        weight_h,
        bias,
        activation=activation,
        gate_activation=gate_activation,
        is_reverse=is_reverse,
        origin_mode=origin_mode,
    )


@operator(
    "gru_unit",
    inputs=["Input", "HiddenPrev", "Weight", "Bias"],
    outputs=["Gate", "ResetHiddenPrev", "Hidden"],
    pir="gru_unit",
)
def gru_unit(
    g: Lowering,
    x: Tensor,
    hidden: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    *,
    activation: int = 2,
    gate_activation: int = 1,
    origin_mode: bool = False,
) -> tuple[Tensor, Tensor, Tensor]:
    """One step of `gru`. The activations are 0 for none, 1 for sigmoid, 2 for tanh and 3 for relu."""
    size = _size(g, weight, 3)
    gates, candidate = g.split(_biased(g, x, bias, 3 * size), 1, [2 * size, size])
    require_shape(g.require, "HiddenPrev", hidden, (x.shape[0], size))
    gate_weight, candidate_weight = _gru_weights(g, weight)
    gates = activate(g, _activation(gate_activation), gates + g.matmul(hidden, gate_weight))
    update, reset = g.split(gates, 1, [size, size])
    recalled = reset * hidden
    candidate = activate(g, _activation(activation), candidate + g.matmul(recalled, candidate_weight))
    chosen, other = (hidden, candidate) if origin_mode else (candidate, hidden)
    return g.concat([gates, candidate], 1), recalled, other + update * (chosen - other)


@operator("lstm", inputs=["Input", "H0", "C0", "Weight", "Bias"], outputs=["Hidden", "Cell"], pir="lstm")
def lstm(
    g: Lowering,
    x: Sequences,
    h0: Tensor | None,
    c0: Tensor | None,
    weight: Tensor,
    bias: Tensor,
    *,
    use_peepholes: bool = True,
    is_reverse: bool = False,
    gate_activation: str = "sigmoid",
    cell_activation: str = "tanh",
    candidate_activation: str = "tanh",
) -> tuple[Sequences, ...]:
    """An LSTM over ragged rows that are already projected to the candidate, input, forget and output gates.

    With `use_peepholes`, the peepholes' weights follow the gates' biases in `bias`.
    """
    offsets, size = only_level(g, x), _size(g, weight, 4)
    gate, candidate, output = map(_activation, (gate_activation, candidate_activation, cell_activation))
    layer = Recurrent("lstm", is_reverse, gate, candidate, output, peepholes=use_peepholes)
    gates, peepholes = _lstm_bias(g, x.data, bias, size, use_peepholes)
    states = (_initial(g, state, offsets, weight, size) for state in (h0, c0))
    return tuple(Sequences(rows, x.offsets) for rows in g.emit_all(layer, gates, offsets, weight, *states, *peepholes))


@operator(
    "fusion_lstm",
    inputs=["X", "WeightX", "WeightH", "Bias", "H0", "C0"],
    outputs=["Hidden", "Cell"],
    ignores=_FUSION_SETTINGS,
)
def fusion_lstm(
    g: Lowering,
    x: Sequences,
    weight_x: Tensor,
    weight_h: Tensor,
    bias: Tensor,
    h0: Tensor | None,
    c0: Tensor | None,
    *,
    use_peepholes: bool = True,
    is_reverse: bool = False,
    gate_activation: str = "sigmoid",
    cell_activation: str = "tanh",
    candidate_activation: str = "tanh",
) -> tuple[Sequences, ...]:
    """Multiply ragged rows by `weight_x`, then run `lstm`."""
    return lstm(
        g,
        Sequences(g.matmul(x.data, weight_x), x.offsets),
        h0,
        c0,
        weight_h,
        bias,
        use_peepholes=use_peepholes,
        is_reverse=is_reverse,
        gate_activation=gate_activation,
        cell_activation=cell_activation,
        candidate_activation=candidate_activation,
    )


@operator("lstm_unit", inputs=["X", "C_prev"], outputs=["C", "H"])
def lstm_unit(g: Lowering, x: Tensor, state: Tensor, *, forget_bias: float = 0.0) -> tuple[Tensor, Tensor]:
    """One step of an LSTM, from the finished sums of its input, forget, output and candidate gates."""
    g.require(state.rank == 2, "C_prev must be a matrix, not {}", state.shape)
    batch, size = state.shape
    require_shape(g.require, "X", x, (batch, 4 * size))
    admit, forget, emit, candidate = g.split(x, 1, [size] * 4)
    state = g.apply("sigmoid", forget + forget_bias) * state + g.apply("sigmoid", admit) * g.apply("tanh", candidate)
    return state, g.apply("sigmoid", emit) * g.apply("tanh", state)


@operator("lstmp", inputs=["Input", "H0", "C0", "Weight", "ProjWeight", "Bias"], outputs=["Projection", "Cell"])
def lstmp(
    g: Lowering,
    x: Sequences,
    h0: Tensor | None,
    c0: Tensor | None,
    weight: Tensor,
    projection: Tensor,
    bias: Tensor,
    *,
    use_peepholes: bool = True,
    is_reverse: bool = False,
    cell_clip: float = 0.0,
    proj_clip: float = 0.0,
    gate_activation: str = "sigmoid",
    cell_activation: str = "tanh",
    candidate_activation: str = "tanh",
    proj_activation: str = "tanh",
) -> tuple[Sequences, ...]:
    """`lstm` with a projection of each step's output, which is also what the next step sees. It runs in NumPy.

    A positive clip bounds the cell or the projection. As in Paddle, any `proj_activation` but the identity means the
    cell's activation.
    """
    offsets = only_level(g, x)
    g.require(projection.rank == 2, "ProjWeight must be a matrix, not {}", projection.shape)
    size, narrow = projection.shape
    require_shape(g.require, "the weight", weight, (narrow, 4 * size))
    gate, candidate, output = map(_activation, (gate_activation, candidate_activation, cell_activation))
    layer = Recurrent("lstm", is_reverse, gate, candidate, output)
    gates, peepholes = _lstm_bias(g, x.data, bias, size, use_peepholes)
    states = _initial(g, h0, offsets, weight, narrow), _initial(g, c0, offsets, weight, size)
    operands = [gates, weight, projection, *states, *(peepholes or [g.full((3, size), 0, weight.dtype)])]
    require_floats(g.require, *operands)
    squash = "identity" if _activation(proj_activation) == "identity" else output
    limits = tuple(clip if clip > 0 else np.inf for clip in (cell_clip, proj_clip))
    types = [(gates.dtype, (gates.shape[0], width)) for width in (narrow, size)]
    results = g.opaque(_projected_lstm, [offsets, *operands], types, layer, squash, limits)
    return tuple(Sequences(rows, x.offsets) for rows in results)


def _projected_lstm(
    offsets: Array,
    x: Array,
    weight: Array,
    projection: Array,
    hidden: Array,
    state: Array,
    peepholes: Array,
    layer: Recurrent,
    squash: Activation,
    limits: Sequence[float],
) -> list[Array]:
    hidden, state = hidden.copy(), state.copy()
    hiddens, states = (np.zeros((len(x), initial.shape[1]), x.dtype) for initial in (hidden, state))
    for running, rows in steps(offsets, len(x), layer.reverse):
        wide, states[rows] = layer.advance_lstm(
            x[rows] + hidden[running] @ weight, state[running], peepholes, limits[0]
        )
        hiddens[rows] = ACTIVATIONS[squash](wide @ projection).clip(-limits[1], limits[1])
        hidden[running], state[running] = hiddens[rows], states[rows]
    return [hiddens, states]


def _activation(spelling: str | int) -> Activation:
    if spelling not in _SPELLINGS:
        raise UnsupportedError(f"the activation {spelling!r} is not one of {', '.join(ACTIVATIONS)}")
    return _SPELLINGS[spelling]


def _size(g: Lowering, weight: Tensor, gates: int) -> Size:
    if weight.rank != 2:
        raise ModelError(f"its weight must be a matrix, not {list(weight.shape)}")
    size = weight.shape[0]
    require_shape(g.require, "the weight", weight, (size, gates * size))
    return size


def _gru_weights(g: Lowering, weight: Tensor) -> list[Tensor]:
    """Whatever its shape says, the weight holds the gates' matrix whole and then the candidate's."""
    size = weight.shape[0]
    gates, candidate = g.split(g.flatten(weight), 0, [2 * size * size, size * size])
    return [g.reshape(gates, (size, 2 * size)), g.reshape(candidate, (size, size))]


def _biased(g: Lowering, x: Tensor, bias: Tensor | None, width: Size) -> Tensor:
    require_shape(g.require, "its input", x, (*x.shape[:1], width))
    return x if bias is None else x + g.reshape(bias, (1, width))


def _lstm_bias(g: Lowering, x: Tensor, bias: Tensor, size: Size, has_peepholes: bool) -> tuple[Tensor, list[Tensor]]:
    """The input with the gates' bias, and the peepholes, if any."""
    blocks = g.reshape(bias, (7 if has_peepholes else 4, size))
    return _biased(g, x, g.part(blocks, 0, 0, 4), 4 * size), [g.part(blocks, 0, 4, 3)] if has_peepholes else []


def _initial(g: Lowering, state: Tensor | None, offsets: Tensor, weight: Tensor, size: Size) -> Tensor:
    shape = (offsets.shape[0] - 1, size)
    if state is None:
        return g.full(shape, 0, weight.dtype)
    require_shape(g.require, "the initial state", state, shape)
    return state
