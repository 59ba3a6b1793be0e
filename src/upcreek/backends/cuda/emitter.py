"""Turns a fused graph into a program: gives converters their memory, and works out which launches wait for which.

Each element of a buffer is written once. So a launch waits only for the writers of what it reads, and branches of a
network run side by side. A slot of the arena is reused only by a node that waits for all its earlier users anyway.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import reduce
from operator import or_

import numpy as np
from numpy.typing import DTypeLike

from upcreek.backends.codegen.emitter import ViewEmitter
from upcreek.backends.cuda.converters.table import TABLE
from upcreek.backends.cuda.kernel import FLOAT, HALF, INT64, WIDEST_ACCESS, Kernel, KernelCode
from upcreek.backends.cuda.kernels.expression import Epilogue, Map, Operand
from upcreek.backends.cuda.program import FIRST_INPUT, NO_MEMORY, STATUS, WEIGHTS, Failure, Launch, Program
from upcreek.backends.nvidia.memory import aligned
from upcreek.errors import InputError, UnsupportedError
from upcreek.ir import Array, Bindings, DType, Graph, Size, Symbol, Truth, Value, prod, same
from upcreek.ir.op import resolve
from upcreek.ir.sizes import choose, symbols_of, terms_of
from upcreek.ops.elementwise import ZERO_DIVISOR
from upcreek.passes.fusion import ScalarExpression
from upcreek.runtime.views import Address, Buffer, View

_MOST_ELEMENTS = (1 << 31) - (1 << 16)
"""What 32-bit indices reach, less the overhang of a tile."""


@dataclass(eq=False)
class _Allocation:
    """Memory that addresses point into. Each set of launches is a bit mask, and includes those that they wait for."""

    region: int
    byte: Size
    free_after: int = 0
    """The users of its slot's earlier buffers."""
    writers: int = 0
    users: int = 0


class Emitter(ViewEmitter):
    table = TABLE

    def __init__(
        self, graph: Graph, fp16_values: Collection[Value] | None, kept: Collection[Value], multiprocessors: int
    ) -> None:
        """`fp16_values` are the values to store in fp16, or None if everything is to be fp32.

        `kept` are the outputs of the layers that multiply in fp32 all the same.
        """
        self.fp16_values, self.kept, self.multiprocessors = fp16_values, kept, multiprocessors
        inputs, outputs = ([value.type for value in values] for values in (graph.inputs, graph.outputs))
        self.program = Program(list(graph.free_symbols), inputs, outputs)
        self._allocations: dict[Symbol, _Allocation] = {}
        self._weights, self._status, self._weight_bytes = self._allocate(WEIGHTS), self._allocate(STATUS), 0
        self._free: list[_Allocation] = []
        self._limited: set[object] = set()
        views = [
            View.dense(Address(value.dtype, self._allocate(region).byte), value.shape)
            for region, value in enumerate((*graph.inputs, *graph.outputs), FIRST_INPUT)
        ]
        super().__init__(graph, views[: len(graph.inputs)], {})
        self._results = views[len(graph.inputs) :]
        self.destinations.update(zip(graph.outputs, self._results))

    def finish(self) -> Program:
        for view, result in zip(self.run(), self._results):
            self.copy(view, result)
        return self.program

    # Memory

    def constant(self, array: Array) -> View:
        start = self._weight_bytes
        self._weight_bytes += aligned(array.nbytes)
        self.program.weights.append((start, array))
        return View.dense(Address(array.dtype, self._weights.byte + start), array.shape)

    def temporary(self, dtype: DTypeLike, shape: Sequence[Size]) -> View:
        dtype, slots = np.dtype(dtype), self.program.slots
        first = FIRST_INPUT + len(self.graph.inputs) + len(self.graph.outputs)
        inputs = (value for value in self.graph.nodes[self.plan.position].inputs if value.constant is None)
        awaited = reduce(or_, (self._allocation_at(self.view(value).address.byte).writers for value in inputs), 0)
        if earlier := next(
            (allocation for allocation in reversed(self._free) if not allocation.users & ~awaited), None
        ):
            self._free.remove(earlier)
            allocation = self._allocate(earlier.region, earlier.users | earlier.free_after)
        else:
            allocation = self._allocate(first + len(slots))
            slots.append([])
        slots[allocation.region - first].append(prod(shape) * dtype.itemsize)
        self._limit(prod(shape))
        self.plan.adopt(buffer := Buffer(allocation.byte))
        return View.dense(Address(dtype, allocation.byte), shape, buffer)

    def release(self, buffer: Buffer) -> None:
        self._free.append(self._allocation_at(buffer.byte))

    def stored_type(self, value: Value) -> DType:
        return HALF if self.fp16_values and value in self.fp16_values else value.dtype

    def destination(self, value: Value) -> View | None:
        destination = super().destination(value)
        return None if destination and destination.dtype == HALF != self.stored_type(value) else destination

    @property
    def multiplied_type(self) -> DType:
        """What the operands of this node's GEMM are rounded to."""
        return FLOAT if self.fp16_values is None or self.results[0] in self.kept else HALF

    def operand(self, value: Value, shape: Sequence[Size]) -> Operand:
        """An operand of an expression whose result has this shape."""
        if value.constant is not None and value.constant.size == 1 and value.dtype == FLOAT:
            return float(value.constant.item())
        return self.view(value).broadcast(shape)

    # Launches

    def call(self, kernel: Kernel, message: str = ZERO_DIVISOR, *details: Size, when: Truth = True) -> None:
        """Launch a kernel. `message` says why it may `fail`, with a `{}` for the kernel's detail and each of these."""
        launches, failures = self.program.launches, self.program.failures
        k = KernelCode(kernel, Address(INT64, self._status.byte + 2 * INT64.itemsize * len(failures)))
        if same(blocks := choose(when, k.blocks, 0), 0):
            return
        if k.may_fail:
            failures.append(self._failure(message, details))
        read, written = (
            [self._allocation_at(address.byte) for address in addresses] for addresses in (k.reads, k.writes)
        )
        after = reduce(
            or_, [*(allocation.writers for allocation in read), *(allocation.free_after for allocation in written)], 0
        )
        done = after | 1 << len(launches)
        for allocation in (*read, *written):
            allocation.users |= done
        for allocation in written:
            allocation.writers |= done
        launches.append(Launch(k.source, blocks, [*map(self._locate, k.arguments)], after, self.origins))

    def map(self, expression: ScalarExpression, operands: Sequence[View], output: View) -> View:
        self.call(Map(Epilogue(expression, tuple(view.broadcast(output.shape) for view in operands)), output))
        return output

    def require(self, condition: Truth, failure: Failure) -> None:
        if condition is not True:
            self.program.checks.append((condition, failure))

    def _put(self, value: Value, view: View) -> None:
        self._limit(value.size)
        super()._put(value, view)

    def _limit(self, elements: Size) -> None:
        if terms_of(elements) not in self._limited:
            self._limited.add(terms_of(elements))
            message = f"{self.origins[0]}: the cuda device cannot index 2**31 elements or more: run a smaller batch"
            self.require(elements <= _MOST_ELEMENTS, lambda *_: UnsupportedError(message))

    def _allocate(self, region: int, free_after: int = 0) -> _Allocation:
        symbol = Symbol()
        self._allocations[symbol] = _Allocation(region, symbol.size * WIDEST_ACCESS, free_after)
        return self._allocations[symbol]

    def _allocation_at(self, byte: Size) -> _Allocation:
        (symbol,) = self._allocations.keys() & symbols_of([byte])
        return self._allocations[symbol]

    def _locate(self, argument: Size) -> tuple[int, Size]:
        if self._allocations.keys().isdisjoint(symbols_of([argument])):
            return NO_MEMORY, argument
        allocation = self._allocation_at(argument)
        return allocation.region, argument - allocation.byte

    def _failure(self, message: str, details: tuple[Size, ...]) -> Failure:
        origin = self.origins[0]

        def failure(bindings: Bindings, detail: int) -> InputError:
            return InputError(f"{origin}: {message.format(detail, *resolve(details, bindings))}")

        return failure
