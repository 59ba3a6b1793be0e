"""Walks a graph and has each node's converter write its steps. Converters get their views and buffers here."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import DTypeLike

from upcreek.backends.codegen.emitter import ViewEmitter
from upcreek.backends.cpu.converters.table import TABLE
from upcreek.backends.cpu.kernel import Kernel
from upcreek.backends.cpu.kernels.map import Map, conflicting
from upcreek.backends.cpu.kernels.transpose import TransposeKernel
from upcreek.backends.cpu.native.targets import Target
from upcreek.backends.cpu.runner.assembler import Assembler, Failure
from upcreek.backends.cpu.runner.executable import CpuExecutable, Interface, Output
from upcreek.backends.cpu.runner.memory import WeightStore, address_of, aligned
from upcreek.errors import InputError
from upcreek.ir import Array, Bindings, Graph, Node, Size, Symbol, Value, prod
from upcreek.ir.op import resolve
from upcreek.ir.sizes import symbols_of
from upcreek.limits import TENSOR_BYTES, Bound
from upcreek.passes.fusion import ScalarExpression
from upcreek.runtime.views import Address, Buffer, View


@dataclass
class Shared:
    """What the emitters of a segment and of its regions have in common."""

    program: Assembler
    threads: int
    weights: list[Array] = field(default_factory=list)
    store: WeightStore = field(default_factory=WeightStore)
    constants: dict[Value, View] = field(default_factory=dict)
    tensor_bytes: Bound = field(default_factory=TENSOR_BYTES.read)


def compile_partition(graph: Graph, target: Target, threads: int) -> CpuExecutable:
    shared, given = Shared(Assembler(target), threads), graph.free_symbols
    inputs = [Symbol() for _ in graph.inputs]
    outputs = [Output(value.type, Symbol(), not symbols_of(value.shape) <= given) for value in graph.outputs]
    views = [View.dense(Address(value.dtype, at.size), value.shape) for value, at in zip(graph.inputs, inputs)]
    destinations = [View.dense(Address(o.type.dtype, o.address.size), o.type.shape) for o in outputs]
    e = Emitter(shared, graph, views)
    e.destinations.update(
        (value, destination) for value, destination, o in zip(graph.outputs, destinations, outputs) if not o.in_arena
    )
    for result, destination, output in zip(e.run(), destinations, outputs):
        if output.in_arena:
            shared.program.assign([output.address], [e.own(result).address.byte])
        else:
            e.copy(result, destination)
    shared.program.halt()
    found = [symbol for node in graph.nodes for symbol in node.op.defines]
    kept = [*shared.weights, *shared.store.blocks]
    return CpuExecutable(shared.program, Interface(inputs, outputs, list(given), found), kept, threads)


class Emitter(ViewEmitter):
    table = TABLE

    def __init__(self, shared: Shared, graph: Graph, inputs: Sequence[View], owned: int = 0) -> None:
        """The first `owned` inputs are in buffers that this graph may overwrite, and must release."""
        super().__init__(graph, inputs, shared.constants, owned)
        self.shared = shared
        self.program, self.target, self.threads = shared.program, shared.program.target, shared.threads
        for value, view in zip(graph.inputs[:owned], inputs):
            assert view.buffer
            self.plan.adopt(view.buffer)
            self.plan.hold(view.buffer, value)

    @property
    def origin(self) -> str:
        return self.origins[0] if self.origins else ""

    def release(self, buffer: Buffer) -> None:
        self.program.release(buffer.byte)

    # Inputs

    def constant(self, array: Array, *, rarely_read: bool = False) -> View:
        """Keep an array for as long as the program lives. One that is `rarely_read` is not worth copying to align."""
        self.shared.weights.append(
            stored := np.require(array, requirements=["C", "A"]) if rarely_read else aligned(array)
        )
        return View.dense(Address(array.dtype, self.program.known(address_of(stored))), array.shape)

    def weights(self, array: Array) -> Address:
        """Keep floats that a kernel multiplies by. Those too small to be normal would slow it, so they become 0."""
        stored = self.shared.store.add(array)
        stored[np.abs(stored) < np.finfo(np.float32).tiny] = 0
        return Address(stored.dtype, self.program.known(address_of(stored)))

    # Outputs

    def temporary(self, dtype: DTypeLike, shape: Sequence[Size]) -> View:
        dtype = np.dtype(dtype)
        self.limit_size(count := prod(shape) * dtype.itemsize)
        buffer = Buffer(self.program.allocate(count))
        self.plan.adopt(buffer)
        return View.dense(Address(dtype, buffer.byte), shape, buffer)

    def limit_size(self, count: Size) -> None:
        """Sizes that come from data have met no limit before the run."""
        self.program.hold_to(self.shared.tensor_bytes, count, self.origin)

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

    def call(self, kernel: Kernel, message: str = "an integer is divided by zero", *details: Size) -> None:
        """Run a kernel. `message` says why it may `fail`, with a `{}` for the kernel's detail and each of these.

        Any kernel with an expression may fail in the way that the default says.
        """
        self.program.call(kernel, self.origins, self._failure(message, details))

    def map(self, expression: ScalarExpression, operands: Sequence[View], output: View) -> View:
        operands = [operand.broadcast(output.shape) for operand in operands]
        while (index := conflicting([output, *operands])) is not None:
            operands[index - 1] = self.dense(operands[index - 1])
        kernel = Map.of(expression, operands, output)
        self.call(TransposeKernel.instead_of(kernel) or kernel)
        return output

    def _failure(self, message: str, details: tuple[Size, ...]) -> Failure:
        origin = self.origin

        def failure(bindings: Bindings, detail: int) -> InputError:
            return InputError(f"{origin}: {message.format(detail, *resolve(details, bindings))}")

        return failure
