"""An artifact, loaded: the executable that the `cpu` back end gives the runtime."""

from __future__ import annotations

import math
from collections.abc import Sequence
from contextvars import ContextVar
from dataclasses import replace

import numpy as np

from upcreek.backends.cpu.native.loader import Library
from upcreek.backends.cpu.runner.artifact import Artifact
from upcreek.backends.cpu.runner.context import ExecutionContext
from upcreek.backends.cpu.runner.context_pool import lend_context
from upcreek.backends.cpu.runner.layout import State, Status
from upcreek.backends.cpu.runner.native import native
from upcreek.errors import InputError, UpcreekError
from upcreek.ir import Array, Bindings, Type
from upcreek.ir.sizes import evaluate
from upcreek.limits import LOOP_TRIPS, TENSOR_BYTES, Bound
from upcreek.runtime.memory import address_of, new_output

tallies: ContextVar[dict[CpuExecutable, Array] | None] = ContextVar("tallies", default=None)
"""While a profile is taken, where each executable that runs adds up its calls."""


class CpuExecutable:
    def __init__(self, artifact: Artifact, threads: int) -> None:
        self.artifact, self._threads, self._bound = artifact, threads, TENSOR_BYTES.read()
        native()  # now, so that the first run has nothing to compile
        relocations = artifact.relocations
        self._library = Library(relocations.functions.values())
        self._bytecode = np.require(artifact.bytecode, requirements="A")
        registers = self._registers = artifact.registers.copy()
        for register, function in relocations.functions.items():
            registers[register] = self._library.addresses[function.name]
        for register, constant in relocations.constants.items():
            registers[register] = address_of(constant)
        registers[relocations.threads] = threads
        registers[relocations.tensor_bytes] = self._bound.most
        registers[relocations.loop_trips] = LOOP_TRIPS.read().most

    def __call__(self, inputs: Sequence[Array], bindings: Bindings) -> list[Array]:
        interface, registers = self.artifact.interface, self._registers.copy()
        inputs = [a if a.flags.c_contiguous and a.flags.aligned else a.copy() for a in inputs]
        for register, array in zip(interface.inputs, inputs, strict=True):
            registers[register] = address_of(array)
        for symbol, register in interface.given.items():
            registers[register] = bindings[symbol]
        results = {}
        for output in interface.outputs:
            if not output.in_arena:
                results[output.address] = array = _empty(output.type, bindings, self._bound)
                registers[output.address] = address_of(array)

        def work(context: ExecutionContext) -> None:
            self._run(context, registers)
            bindings.update((symbol, int(registers[register])) for symbol, register in interface.found.items())
            for output in interface.outputs:
                if output.in_arena:
                    results[output.address] = array = _empty(output.type, bindings, self._bound)
                    array.reshape(-1)[:] = context.read(int(registers[output.address]), array.nbytes).view(array.dtype)

        lend_context(self._threads, work)
        return [results[output.address] for output in interface.outputs]

    def _run(self, context: ExecutionContext, registers: Array) -> None:
        profile = tallies.get()
        own = 0 if profile is None else address_of(profile.setdefault(self, np.zeros_like(self._bytecode)))
        # A loop holds its carried buffers while it fills their successors.
        most_blocks = 2 * self.artifact.allocations
        statuses = context.run(address_of(self._bytecode), registers, most_blocks, own)
        status = next(status for status in statuses if status != Status.PAUSED)
        if status == Status.OVERFLOWED:
            raise InputError("these inputs make a size that is too large to count")
        if status == Status.FAILED:
            raise self._error(int(context.state[State.POSITION]), int(context.state[State.DETAIL]), registers)

    def _error(self, position: int, detail: int, registers: Array) -> UpcreekError:
        origin, check = self.artifact.failures[position]
        if position in self.artifact.calls:
            check = replace(check, details=(detail, *check.details))
        sizes: Bindings = {symbol: int(registers[at]) for symbol, at in self.artifact.failure_symbols.items()}
        return check.failure(sizes, origin)


def _empty(type_: Type, bindings: Bindings, bound: Bound) -> Array:
    shape = [evaluate(size, bindings) for size in type_.shape]
    if min(shape, default=0) < 0:
        raise InputError(f"these inputs give a tensor the impossible shape {shape}")
    bound.check(math.prod(filter(None, shape)) * type_.dtype.itemsize, "an output")
    return new_output(shape, type_.dtype)
