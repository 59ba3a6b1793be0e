"""Recurrent layers over packed rows."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np

from upcreek.ir import Array, Op, Require, Shape, Type, Value
from upcreek.ops.builder import Builder
from upcreek.ops.elementwise import FUNCTIONS
from upcreek.ops.reduction import require_floats
from upcreek.ops.segments import count_sequences, require_shape, steps

Activation: TypeAlias = Literal["identity", "relu", "sigmoid", "tanh"]

ACTIVATIONS: dict[Activation, Callable[[Array], Array]] = {
    "identity": lambda x: x,
    "relu": lambda x: np.maximum(x, 0),
    "sigmoid": FUNCTIONS["sigmoid"].compute,
    "tanh": np.tanh,
}
GATES = {"rnn": 1, "gru": 3, "lstm": 4}


def activate(g: Builder, name: Activation, x: Value) -> Value:
    return x if name == "identity" else g.maximum(x, 0) if name == "relu" else g.apply(name, x)


@dataclass(frozen=True)
class Recurrent(Op):
    """One direction of one recurrent layer. Each sequence runs from its first row, or with `reverse` from its last.

    Every cell takes `x` [rows, gates * size], which is already projected and has its bias; `offsets`; the weight `W`
    [size, gates * size]; and each sequence's initial `h` [sequences, size]. It gives `h'` for every row, [rows, size].
    The gates are blocks of `size` columns of `x` and `W`, in the order in which they are listed here. Below, G is
    `gate`, C is `candidate` and O is `output`.

    "rnn":
        h' = C(x + h W)

    "gru", with gates update, reset and candidate. With `reset_after`, a last input is the bias `b` [size].
        u  = G(x_u + h W_u)
        r  = G(x_r + h W_r)
        c  = C(x_c + (r * h) W_c)           or with `reset_after`:   C(x_c + r * (h W_c + b))
        h' = (1 - u) * h + u * c            or with `update_keeps`:  u * h + (1 - u) * c

    "lstm", with gates candidate, input, forget and output. A fifth input is the initial `s` [sequences, size], and a
    second output is `s'` for every row. With `peepholes`, a last input holds p_i, p_f and p_o, [3, size]; without, they
    are zero.
        c  = C(x_c + h W_c)
        i  = G(x_i + h W_i + p_i * s)
        f  = G(x_f + h W_f + p_f * s)
        s' = f * s + i * c
        o  = G(x_o + h W_o + p_o * s')
        h' = o * O(s')
    """

    cell: Literal["rnn", "gru", "lstm"]
    reverse: bool = False
    gate: Activation = "sigmoid"
    candidate: Activation = "tanh"
    output: Activation = "tanh"
    reset_after: bool = False
    update_keeps: bool = False
    peepholes: bool = False

    @property
    def states(self) -> int:
        """How many initial states it takes, and how many outputs it gives."""
        return 2 if self.cell == "lstm" else 1

    def infer(self, require: Require, x: Value, offsets: Value, weight: Value, *rest: Value) -> list[Type]:
        require_floats(require, x, weight, *rest)
        require(weight.rank == 2, "the weight must be a matrix, not {}", weight.shape)
        sequences, size = count_sequences(require, x, offsets), weight.shape[0]
        require_shape(require, "the weight", weight, (size, GATES[self.cell] * size))
        require_shape(require, "the input", x, (x.shape[0], weight.shape[1]))
        wanted: list[tuple[str, Shape]] = [("the initial state", (sequences, size))] * self.states
        wanted += [("the bias", (size,))] * self.reset_after + [("the peepholes", (3, size))] * self.peepholes
        for value, (name, shape) in zip(rest, wanted, strict=True):
            require_shape(require, name, value, shape)
        return [Type(x.dtype, (x.shape[0], size))] * self.states

    def compute(self, x: Array, offsets: Array, weight: Array, *rest: Array) -> list[Array]:
        states, parameters = np.stack(rest[: self.states]), rest[self.states :]
        outputs = np.zeros((self.states, len(x), len(weight)), x.dtype)
        for running, rows in steps(offsets, len(x), self.reverse):
            advanced = getattr(self, f"_{self.cell}")(x[rows], weight, *states[:, running], *parameters)
            states[:, running] = outputs[:, rows] = advanced
        return list(outputs)

    def _rnn(self, x: Array, weight: Array, hidden: Array) -> list[Array]:
        return [ACTIVATIONS[self.candidate](x + hidden @ weight)]

    def _gru(self, x: Array, weight: Array, hidden: Array, bias: Array | None = None) -> list[Array]:
        gates = 2 * len(weight)
        update, reset = np.split(ACTIVATIONS[self.gate](x[:, :gates] + hidden @ weight[:, :gates]), 2, 1)
        mix = weight[:, gates:]
        recalled = reset * (hidden @ mix + bias) if self.reset_after else (reset * hidden) @ mix
        candidate = ACTIVATIONS[self.candidate](x[:, gates:] + recalled)
        chosen, other = (hidden, candidate) if self.update_keeps else (candidate, hidden)
        return [update * chosen + (1 - update) * other]

    def _lstm(
        self, x: Array, weight: Array, hidden: Array, state: Array, peepholes: Array | None = None
    ) -> list[Array]:
        return self.advance_lstm(x + hidden @ weight, state, peepholes)

    def advance_lstm(self, gates: Array, state: Array, peepholes: Array | None, limit: float = np.inf) -> list[Array]:
        """`h'` and `s'` from `x + h W`, with `s'` held within `limit` of zero."""
        candidate, admit, forget, emit = np.split(gates, 4, 1)

        def gate(total: Array, peephole: int, seen: Array) -> Array:
            return ACTIVATIONS[self.gate](total if peepholes is None else total + peepholes[peephole] * seen)

        state = gate(forget, 1, state) * state + gate(admit, 0, state) * ACTIVATIONS[self.candidate](candidate)
        state = state.clip(-limit, limit)
        return [gate(emit, 2, state) * ACTIVATIONS[self.output](state), state]

    def step(self, g: Builder, x: Value, weight: Value, hidden: Value, *rest: Value) -> list[Value]:
        """The next states in simpler operators, from one row of `x` for each sequence. The gradient goes through it."""
        size, resets_first = weight.shape[0], self.cell == "gru" and not self.reset_after
        # One product for the gates: TensorRT-RTX cannot build a loop with several of one operand.
        direct = GATES[self.cell] - resets_first
        inputs = g.split(x, 1, [size] * GATES[self.cell])
        products = g.split(g.matmul(hidden, g.part(weight, 1, 0, direct * size)), 1, [size] * direct)
        totals = [given + product for given, product in zip(inputs, products)]
        if self.cell == "rnn":
            return [activate(g, self.candidate, totals[0])]
        if self.cell == "gru":
            update, reset = (activate(g, self.gate, total) for total in totals[:2])
            if resets_first:
                recalled = g.matmul(reset * hidden, g.part(weight, 1, 2 * size, size))
            else:
                recalled = reset * (products[2] + rest[0])
            candidate = activate(g, self.candidate, inputs[2] + recalled)
            chosen, other = (hidden, candidate) if self.update_keeps else (candidate, hidden)
            return [update * chosen + (1 - update) * other]

        def gate(peephole: int, seen: Value) -> Value:
            total = totals[1 + peephole]
            return activate(g, self.gate, total + g.part(rest[1], 0, peephole, 1) * seen if self.peepholes else total)

        state = gate(1, rest[0]) * rest[0] + gate(0, rest[0]) * activate(g, self.candidate, totals[0])
        return [gate(2, state) * activate(g, self.output, state), state]
