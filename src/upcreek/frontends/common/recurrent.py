"""Dense recurrent layers, as the core `Recurrent` over packed rows."""

from __future__ import annotations

from upcreek.frontends.common.offsets import ends_of, even_offsets, pack, starts_of, unpack
from upcreek.frontends.common.values import Tensor
from upcreek.ir import Size
from upcreek.ops import Builder, Recurrent
from upcreek.ops.segments import require_shape


def pack_dense(g: Builder, padded: Tensor, lengths: Tensor | None) -> tuple[Tensor, Tensor]:
    """The rows and offsets of [batch, steps, features]. Without `lengths`, every sequence has all the steps."""
    batch, steps, width = padded.shape
    if lengths is None:
        return g.reshape(padded, (batch * steps, width)), even_offsets(g, batch, steps)
    packed = pack(g, padded, lengths)
    return packed.data, packed.offsets[0]


def unpack_dense(g: Builder, rows: Tensor, offsets: Tensor, batch: Size, steps: Size, *, is_full: bool) -> Tensor:
    return g.reshape(rows, (batch, steps, rows.shape[1])) if is_full else unpack(g, rows, offsets, steps)


def run_layer(
    g: Builder,
    layer: Recurrent,
    order: list[int],
    rows: Tensor,
    offsets: Tensor,
    initial: list[Tensor],
    parameters: list[Tensor],
    *peepholes: Tensor,
) -> tuple[Tensor, ...]:
    """`parameters` are the input's weight, the state's and their biases, with the layer's gates at `order`."""
    size = initial[0].shape[1]
    for parameter, tail in zip(parameters, [rows.shape[1:], (size,), (), ()]):
        require_shape(g.require, "for this input and state, a weight", parameter, (len(order) * size, *tail))
    input_weight, weight, bias, hidden_bias = (
        g.concat([g.part(parameter, 0, gate * size, size) for gate in order], 0) for parameter in parameters
    )
    extra = []
    if layer.reset_after:
        # The reset gate scales the candidate's share of this bias, so that share cannot join the projection's.
        gates_bias, *extra = g.split(hidden_bias, 0, [2 * size, size])
        hidden_bias = g.pad(gates_bias, [(0, size)])
    projected = g.matmul(rows, g.transpose(input_weight, [1, 0])) + (bias + hidden_bias)
    return g.emit_all(layer, projected, offsets, g.transpose(weight, [1, 0]), *initial, *extra, *peepholes)


def last_states(g: Builder, rows: Tensor, initial: Tensor, offsets: Tensor, reverse: bool) -> Tensor:
    """Each sequence's state after its last step. An empty one keeps its initial state."""
    starts, ends = starts_of(g, offsets), ends_of(g, offsets)
    places = g.where(starts < ends, starts if reverse else ends - 1, g.iota(initial.shape[0]) + rows.shape[0])
    return g.gather(g.concat([rows, initial], 0), places)
