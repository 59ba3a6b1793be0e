"""A compiled segment: the executable that the `cpu` back end gives the runtime."""

from __future__ import annotations

import math
from collections.abc import Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from functools import partial

import numpy as np

from upcreek.backends.cpu.native.compiler import Library
from upcreek.backends.cpu.runner.assembler import Assembler
from upcreek.backends.cpu.runner.context import ExecutionContext
from upcreek.backends.cpu.runner.context_pool import lend_context
from upcreek.backends.cpu.runner.layout import State, Status
from upcreek.backends.cpu.runner.memory import address_of, new_output
from upcreek.errors import InputError
from upcreek.ir import Array, Bindings, Symbol, Type
from upcreek.ir.sizes import evaluate
from upcreek.limits import TENSOR_BYTES, Bound

tallies: ContextVar[dict[CpuExecutable, Array] | None] = ContextVar("tallies", default=None)
"""While a profile is taken, where each segment that runs adds up its calls."""


@dataclass(frozen=True)
class Output:
    type: Type
    address: Symbol
    in_arena: bool
    """Whether its size depends on data. Otherwise the caller's array exists before the run, and kernels write it."""


@dataclass(frozen=True)
class Interface:
    """The symbols through which a program meets its caller."""

    inputs: Sequence[Symbol]
    outputs: Sequence[Output]
    given: Sequence[Symbol]
    """Sizes that the caller knows."""
    found: Sequence[Symbol]
    """Sizes that the program works out."""


class CpuExecutable:
    def __init__(self, assembler: Assembler, interface: Interface, weights: Sequence[Array], threads: int) -> None:
        self._interface, self._weights, self._threads = interface, weights, threads
        for symbol in (*interface.inputs, *interface.given, *interface.found, *(o.address for o in interface.outputs)):
            assembler.symbol_register(symbol)
        self._symbols, self._failures, self.calls = assembler.symbols, assembler.failures, assembler.calls
        # A loop holds its carried buffers while it fills their successors.
        self._most_blocks = 2 * assembler.allocations
        target, functions = assembler.target, assembler.functions
        self._library = Library(target, {key: partial(kernel.code, target) for key, (kernel, _) in functions.items()})
        self._bound = TENSOR_BYTES.read()
        self._program = np.array(assembler.words, np.int64)
        self._registers = np.array(assembler.registers, np.int64)
        for key, (_, register) in functions.items():
            self._registers[register] = self._library.addresses[key]

    def __call__(self, inputs: Sequence[Array], bindings: Bindings) -> list[Array]:
        interface, symbols, registers = self._interface, self._symbols, self._registers.copy()
        inputs = [a if a.flags.c_contiguous and a.flags.aligned else a.copy() for a in inputs]
        for symbol, array in zip(interface.inputs, inputs, strict=True):
            registers[symbols[symbol]] = address_of(array)
        for symbol in interface.given:
            registers[symbols[symbol]] = bindings[symbol]
        results = {}
        for output in interface.outputs:
            if not output.in_arena:
                results[output.address] = array = _empty(output.type, bindings, self._bound)
                registers[symbols[output.address]] = address_of(array)

        def work(machine: ExecutionContext) -> None:
            self._run(machine, registers)
            bindings.update((symbol, int(registers[symbols[symbol]])) for symbol in interface.found)
            for output in interface.outputs:
                if output.in_arena:
                    results[output.address] = array = _empty(output.type, bindings, self._bound)
                    stored = machine.read(int(registers[symbols[output.address]]), array.nbytes)
                    array.reshape(-1)[:] = stored.view(array.dtype)

        lend_context(self._threads, work)
        return [results[output.address] for output in interface.outputs]

    def _run(self, machine: ExecutionContext, registers: Array) -> None:
        profile = tallies.get()
        own = 0 if profile is None else address_of(profile.setdefault(self, np.zeros_like(self._program)))
        steps = machine.run(address_of(self._program), registers, self._most_blocks, own)
        status = next(status for status in steps if status != Status.PAUSED)
        if status == Status.OVERFLOWED:
            raise InputError("these inputs make a size that is too large to count")
        if status == Status.FAILED:
            values: Bindings = {symbol: int(registers[register]) for symbol, register in self._symbols.items()}
            raise self._failures[int(machine.state[State.POSITION])](values, int(machine.state[State.DETAIL]))


def _empty(type_: Type, bindings: Bindings, bound: Bound) -> Array:
    shape = [evaluate(size, bindings) for size in type_.shape]
    if min(shape, default=0) < 0:
        raise InputError(f"these inputs give a tensor the impossible shape {shape}")
    bound.check(math.prod(filter(None, shape)) * type_.dtype.itemsize, "an output")
    return new_output(shape, type_.dtype)
