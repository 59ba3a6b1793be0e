"""Walks a graph and has each node's converter write its steps. Converters get their views and buffers here."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from upcreek.backends.codegen.emitter import ViewEmitter
from upcreek.backends.cpu.converters.table import TABLE
from upcreek.backends.cpu.kernel import Kernel
from upcreek.backends.cpu.kernels.map import Map, conflicting
from upcreek.backends.cpu.kernels.transpose import TransposeKernel
from upcreek.backends.cpu.native.dot_products import DotProduct
from upcreek.backends.cpu.native.targets import Target
from upcreek.backends.cpu.runner.artifact import Failure, Interface, Output
from upcreek.backends.cpu.runner.assembler import Assembler
from upcreek.ir import Array, Graph, Node, Size, Symbol, Value, prod
from upcreek.ir.op import Check
from upcreek.ir.sizes import symbols_of
from upcreek.limits import TENSOR_BYTES
from upcreek.ops.elementwise import ZERO_DIVISOR
from upcreek.passes.fusion import ScalarExpression, anchor
from upcreek.runtime.constants import ConstantPool
from upcreek.runtime.views import Address, Buffer, View


class NarrowLayer(NamedTuple):
    """How a layer that leaves fp32 multiplies."""

    dot: DotProduct
    step: float | None
    """If it was saved quantised, what one level of its input stands for."""


@dataclass
class Shared:
    """What the emitters of a partition and of its regions have in common."""

    program: Assembler
    pool: ConstantPool
    narrow: Mapping[Value, NarrowLayer]
    """By their outputs."""
    constants: dict[Value, View] = field(default_factory=dict)


def emit_program(
    graph: Graph, target: Target, pool: ConstantPool, narrow: Mapping[Value, NarrowLayer]
) -> tuple[Assembler, Interface]:
    program, given = Assembler(target), graph.free_symbols
    inputs, addresses = [Symbol() for _ in graph.inputs], [Symbol() for _ in graph.outputs]
    outputs = [
        Output(value.type, program.symbol_register(address), in_arena=not symbols_of(value.shape) <= given)
        for value, address in zip(graph.outputs, addresses)
    ]
    e = Emitter(Shared(program, pool, narrow), graph, list(map(_view_at, inputs, graph.inputs)))
    destinations = list(map(_view_at, addresses, graph.outputs))
    e.destinations.update((v, view) for v, view, o in zip(graph.outputs, destinations, outputs) if not o.in_arena)
    for result, destination, address, output in zip(e.run(), destinations, addresses, outputs):
        if output.in_arena:
            program.assign([address], [e.own(result).address.byte])
        else:
            e.copy(result, destination)
    program.halt()
    return program, Interface(
        inputs=[program.symbol_register(symbol) for symbol in inputs],
        outputs=outputs,
        given={symbol: program.symbol_register(symbol) for symbol in given},
        found={symbol: program.symbol_register(symbol) for node in graph.nodes for symbol in node.op.defines},
    )


def _view_at(address: Symbol, value: Value) -> View:
    return View.dense(Address(value.dtype, address.size), value.shape)


class Padded(NamedTuple):
    """An image that is computed inside a convolution's padding."""

    inside: View
    pads: tuple[tuple[Size, Size], ...]
    whole: View


PLACERS: dict[type, Callable[[Emitter, Node, list[Node]], View | None]] = {}
"""For an operator, what says where a node's first input is best computed, given a node for each use of that input."""


class Emitter(ViewEmitter):
    table = TABLE

    def __init__(self, shared: Shared, graph: Graph, inputs: Sequence[View], owned: int = 0) -> None:
        """The first `owned` inputs are in buffers that this graph may overwrite, and must release."""
        super().__init__(graph, inputs, shared.constants, owned)
        self.shared = shared
        self.program, self.target, self.threads = shared.program, shared.program.target, shared.program.threads.size
        self._readers: dict[Value, list[Node]] = defaultdict(list)
        for node in graph.nodes:
            for value in node.inputs:
                self._readers[value].append(node)
        for value in graph.outputs:
            self._readers.pop(value, None)
        self.padded: dict[Buffer | None, Padded] = {}
        for value, view in zip(graph.inputs[:owned], inputs):
            assert view.buffer
            self.plan.adopt(view.buffer)
            self.plan.hold(view.buffer, value)

    @property
    def origin(self) -> str:
        return self.origins[0] if self.origins else ""

    @property
    def narrow(self) -> NarrowLayer | None:
        """None unless this node is a layer in reduced precision."""
        return self.shared.narrow.get(self.results[0])

    def release(self, buffer: Buffer) -> None:
        self.program.release(buffer.byte)

    # Inputs

    def constant(self, array: Array, *, rarely_read: bool = False) -> View:
        """Keep an array for as long as the program lives. One that is `rarely_read` lies apart from the others."""
        stored = self.shared.pool.share(array) if rarely_read else self.shared.pool.place(array)
        return View.dense(Address(array.dtype, self.program.address_of(stored)), array.shape)

    def weights(self, array: Array) -> Address:
        """Keep floats that a kernel multiplies by. Denormal ones would slow it, so they become 0."""
        floats = np.array(array, np.float32, order="C")
        floats[np.abs(floats) < np.finfo(np.float32).tiny] = 0
        return self.constant(floats).address

    # Outputs

    def destination(self, value: Value) -> View | None:
        """Or else where a node that reads the value wants it."""
        if destination := super().destination(value):
            return destination
        readers = self._readers.pop(value, [])
        for node in readers:
            place = PLACERS.get(type(anchor(node))) if node.inputs[0] is value else None
            if place and (destination := place(self, node, readers)):
                return self.destinations.setdefault(value, destination)
        return None

    def temporary(self, dtype: DTypeLike, shape: Sequence[Size]) -> View:
        dtype = np.dtype(dtype)
        self.limit_size(count := prod(shape) * dtype.itemsize)
        buffer = Buffer(self.program.allocate(count))
        self.plan.adopt(buffer)
        return View.dense(Address(dtype, buffer.byte), shape, buffer)

    def limit_size(self, count: Size) -> None:
        """Sizes that come from data have met no limit before the run."""
        self.program.hold_to(TENSOR_BYTES, count, self.origin)

    def may_overwrite(self, view: View, others: Sequence[View]) -> bool:
        """Whether this node may write its result over a view, while it reads `others`."""
        return view.is_dense and self.plan.is_spent(view.buffer) and all(o.buffer is not view.buffer for o in others)

    def writable_copy(self, node: Node) -> View:
        """A dense output that starts as the node's first input: the input itself, where nothing else needs it."""
        first, *others = map(self.view, node.inputs)
        if self.may_overwrite(first, others):
            return self.dense(first)
        return self.copy(first, self.output(node.output))

    def own(self, view: View) -> View:
        """The elements, dense and at the start of a buffer that this graph will not release."""
        if not (view.is_dense and view.buffer and view.starts_buffer and self.plan.hand_over(view.buffer)):
            view = self.copy(view, self.temporary(view.dtype, view.shape))
            self.plan.hand_over(view.buffer)
        return view

    # Steps

    def call(self, kernel: Kernel, message: str = ZERO_DIVISOR, *details: Size) -> None:
        """Run a kernel. `message` says why it may `fail`, with a `{}` for the kernel's detail and each of these.

        Any kernel with an expression may fail in the way that the default says.
        """
        self.program.call(kernel, self.origins, Failure(self.origin, Check(False, message, details)))

    def map(self, expression: ScalarExpression, operands: Sequence[View], output: View) -> View:
        operands = [operand.broadcast(output.shape) for operand in operands]
        while (index := conflicting([output, *operands])) is not None:
            operands[index - 1] = self.dense(operands[index - 1])
        kernel = Map.of(expression, operands, output)
        self.call(TransposeKernel.instead_of(kernel) or kernel)
        return output
