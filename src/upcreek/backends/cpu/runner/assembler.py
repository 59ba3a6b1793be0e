"""Writes a program: size arithmetic, allocations, calls of kernels and jumps, over a table of int64 registers."""

from __future__ import annotations

import math
from collections import ChainMap
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from upcreek.backends.cpu.kernel import MAX_ARGUMENTS, Kernel
from upcreek.backends.cpu.native.compiler import compile_functions
from upcreek.backends.cpu.native.targets import Target
from upcreek.backends.cpu.runner import artifact
from upcreek.backends.cpu.runner.artifact import Artifact, Failure, Interface, Relocations
from upcreek.backends.cpu.runner.layout import Opcode
from upcreek.errors import UnsupportedError
from upcreek.ir import Array, Size, Symbol
from upcreek.ir.op import Check, sizes_in
from upcreek.ir.sizes import Atom, Call, Expression, Monomial, margin, symbols_of, terms_of
from upcreek.limits import LOOP_TRIPS, TENSOR_BYTES, Limit

_OPCODES = {"floordiv": Opcode.FLOOR_DIVIDE, "min": Opcode.MINIMUM, "max": Opcode.MAXIMUM, "choose": Opcode.CHOOSE}


@dataclass(frozen=True)
class KernelCall:
    kernel: Kernel
    origins: tuple[str, ...]


@dataclass
class _Loop:
    varying: set[int]
    """The registers that may differ from trip to trip."""
    prelude: list[tuple[int, ...]]
    """Arithmetic on the others, which is done once."""


class Assembler:
    def __init__(self, target: Target) -> None:
        self.target = target
        self.words: list[int] = []
        self.starts: list[int] = []
        """The position of each instruction."""
        self.registers: list[int] = []
        """What each register holds when a run starts."""
        self.symbols: dict[Symbol, int] = {}
        self.functions: dict[str, tuple[Kernel, int]] = {}
        """By signature, a kernel and the register for the address of its code."""
        self.calls: dict[int, KernelCall] = {}
        self.failures: dict[int, Failure] = {}
        self.allocations = 0
        self.numbers: dict[int, int] = {}
        self._computed: ChainMap[Any, int] = ChainMap()
        self._blocks: list[_Loop | None] = []
        self.threads = Symbol("threads", low=1)
        self._bounds = {limit: Symbol(limit.variable) for limit in (TENSOR_BYTES, LOOP_TRIPS)}
        self._constants: dict[int, Array] = {}

    def finish(self, interface: Interface) -> Artifact:
        """Compile the kernels, and give the whole program as data."""
        generators = {key: partial(kernel.code, self.target) for key, (kernel, _) in self.functions.items()}
        functions = {self.functions[key][1]: code for key, code in compile_functions(self.target, generators).items()}
        settings = self.threads, self._bounds[TENSOR_BYTES], self._bounds[LOOP_TRIPS]
        relocations = Relocations(functions, self._constants, *map(self.symbol_register, settings))
        shown = symbols_of(size for failure in self.failures.values() for size in sizes_in(failure.check.details))
        failure_symbols = {symbol: self.symbol_register(symbol) for symbol in shown}
        return Artifact(
            bytecode=np.array(self.words, np.int64),
            registers=np.array(self.registers, np.int64),
            relocations=relocations,
            interface=interface,
            allocations=self.allocations,
            calls={position: artifact.Call(call.kernel.title, call.origins) for position, call in self.calls.items()},
            failures=self.failures,
            failure_symbols=failure_symbols,
        )

    def register(self, size: Size) -> int:
        """A register that holds the size from here on."""
        if not isinstance(size, Expression):
            if size not in self.numbers:
                if abs(size) >= 1 << 63:
                    raise UnsupportedError(f"the size {size} is too large")
                self.numbers[size] = self._new_register(size)
            return self.numbers[size]
        if size.terms not in self._computed:
            total = self.register(0)
            for monomial, coefficient in reversed(size.terms):
                if not monomial:
                    total = self.register(coefficient)
                elif coefficient == 1 and len(size.terms) == 1:
                    total = self._product(monomial)
                else:
                    total = self._compute(
                        Opcode.MULTIPLY_ADD, self._product(monomial), self.register(coefficient), total
                    )
            self._computed[size.terms] = total
        return self._computed[size.terms]

    def symbol_register(self, symbol: Symbol) -> int:
        if symbol not in self.symbols:
            self.symbols[symbol] = self._new_register()
        return self.symbols[symbol]

    def known(self, number: int) -> Size:
        """A number as a symbol, so that it is not compiled into a kernel."""
        symbol = Symbol()
        self.registers[self.symbol_register(symbol)] = number
        return symbol.size

    def address_of(self, constant: Array) -> Size:
        """Where an array will lie once the program is loaded."""
        symbol = Symbol()
        self._constants[self.symbol_register(symbol)] = constant
        return symbol.size

    def assign(self, symbols: Sequence[Symbol], sizes: Sequence[Size]) -> None:
        """Give symbols new values, all at once. Nothing that was computed from them may be used after this."""
        zero, one = self.register(0), self.register(1)
        copies = [self._compute(Opcode.MULTIPLY_ADD, self.register(size), one, zero) for size in sizes]
        for symbol, copy in zip(symbols, copies, strict=True):
            self._add(Opcode.MULTIPLY_ADD, self._written(symbol), copy, one, zero)

    def read(self, symbol: Symbol, byte: Size, *, flag: bool = False) -> None:
        """Give a symbol the int64, or the bool, at an address."""
        self._add(Opcode.READ_FLAG if flag else Opcode.READ, self._written(symbol), self.register(byte))

    def write(self, byte: Size, size: Size) -> None:
        self._add(Opcode.WRITE, self.register(byte), self.register(size))

    def allocate(self, count: Size) -> Size:
        """The address of `count` bytes of the arena."""
        symbol = Symbol()
        self._add(Opcode.ALLOCATE, self._written(symbol), self.register(count))
        self.allocations += 1
        return symbol.size

    def capacity(self, byte: Size) -> Size:
        """The bytes of the block that starts at an address."""
        symbol = Symbol()
        self._add(Opcode.CAPACITY, self._written(symbol), self.register(byte))
        return symbol.size

    def release(self, byte: Size) -> None:
        self._add(Opcode.RELEASE, self.register(byte))

    def require(self, check: Check, origin: str) -> None:
        position = self._add(Opcode.REQUIRE, self.register(margin(check.condition)))
        self.failures[position] = Failure(origin, replace(check, condition=False))

    def hold_to(self, limit: Limit, amount: Size, origin: str) -> None:
        """Fail where the amount is over the limit, unless a multiple of it has been checked on the way here."""
        terms = terms_of(amount)
        factor = math.gcd(*(coefficient for _, coefficient in terms))
        key = limit, tuple((monomial, coefficient // factor) for monomial, coefficient in terms)
        if self._computed.get(key, 0) < factor:
            self._computed[key], bound = factor, self._bounds[limit].size
            self.require(Check(amount <= bound, limit.message, (amount, bound), limit.error), origin)

    def call(self, kernel: Kernel, origins: tuple[str, ...], failure: Failure) -> None:
        (key, arguments), work = kernel.signature, kernel.work
        assert len(arguments) <= MAX_ARGUMENTS
        if key not in self.functions:
            self.functions[key] = kernel, self._new_register()
        sizes = map(self.register, (work.items, work.flops, work.bytes, work.scratch, work.serial_steps))
        position = self._add(
            Opcode.CALL, self.functions[key][1], *sizes, len(arguments), *map(self.register, arguments)
        )
        self.calls[position] = KernelCall(kernel, origins)
        self.failures[position] = failure

    def halt(self) -> None:
        self._add(Opcode.HALT)

    @contextmanager
    def skipped_if_negative(self, test: Size) -> Iterator[None]:
        """An `if` around the steps written in the block."""
        jump = self._add(Opcode.JUMP_IF_NEGATIVE, self.register(test), 0)
        with self._block(None):
            yield
        self.words[jump + 2] = len(self.words)

    @contextmanager
    def repeated_while(self, count: Symbol, carried: Sequence[Symbol] = ()) -> Iterator[None]:
        """Repeat the block while `count` is positive. Of symbols that have values, it changes that and `carried`."""
        loop = _Loop({self.symbol_register(symbol) for symbol in (count, *carried)}, [])
        counter, minus_one = self.symbol_register(count), self.register(-1)
        never = self._compute(Opcode.MULTIPLY_ADD, counter, self.register(1), minus_one)
        skip, enter = (self._add(Opcode.JUMP_IF_NEGATIVE, test, 0) for test in (never, minus_one))
        top = len(self.words)
        with self._block(loop):
            yield
            again = self._compute(Opcode.MULTIPLY_ADD, counter, minus_one, self.register(0))
        self._add(Opcode.JUMP_IF_NEGATIVE, again, top)
        leave = self._add(Opcode.JUMP_IF_NEGATIVE, minus_one, 0)
        # The prelude is known only now, so it stands after the block and runs before it.
        self.words[enter + 2] = len(self.words)
        for instruction in (*loop.prelude, (Opcode.JUMP_IF_NEGATIVE, minus_one, top)):
            self._add(*instruction)
        self.words[skip + 2] = self.words[leave + 2] = len(self.words)

    @contextmanager
    def _block(self, loop: _Loop | None) -> Iterator[None]:
        self._computed = self._computed.new_child()
        self._blocks.append(loop)
        yield
        self._blocks.pop()
        self._computed = self._computed.parents

    def _written(self, symbol: Symbol) -> int:
        register = self.symbol_register(symbol)
        for loop in filter(None, self._blocks):
            loop.varying.add(register)
        return register

    def _add(self, *words: int) -> int:
        self.starts.append(len(self.words))
        self.words += words
        return self.starts[-1]

    def _new_register(self, initial: int = 0) -> int:
        self.registers.append(initial)
        return len(self.registers) - 1

    def _compute(self, opcode: Opcode, *operands: int) -> int:
        result, loop = self._new_register(), self._blocks[-1] if self._blocks else None
        if loop and loop.varying.isdisjoint(operands):
            loop.prelude.append((opcode, result, *operands))
            return result
        if loop:
            loop.varying.add(result)
        self._add(opcode, result, *operands)
        return result

    def _product(self, factors: Monomial) -> int:
        if len(factors) == 1:
            return self._atom(factors[0])
        if factors not in self._computed:
            operands = self._product(factors[:-1]), self._atom(factors[-1]), self.register(0)
            self._computed[factors] = self._compute(Opcode.MULTIPLY_ADD, *operands)
        return self._computed[factors]

    def _atom(self, atom: Atom) -> int:
        if isinstance(atom, Symbol):
            return self.symbol_register(atom)
        assert isinstance(atom, Call)
        if atom not in self._computed:
            self._computed[atom] = self._compute(_OPCODES[atom.function], *map(self.register, atom.operands))
        return self._computed[atom]
