"""Writes a program: size arithmetic, allocations, calls of kernels and jumps, over a table of int64 registers."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from upcreek.backends.cpu.kernel import MOST_ARGUMENTS, Kernel
from upcreek.backends.cpu.native.targets import Target
from upcreek.backends.cpu.runner.layout import Opcode
from upcreek.errors import UnsupportedError, UpcreekError
from upcreek.ir import Bindings, Size, Symbol
from upcreek.ir.sizes import Atom, Call, Expression, Monomial

Failure = Callable[[Bindings, int], UpcreekError]
"""Makes the error of a step, from the values of the symbols and the detail that its kernel reported."""

_OPCODES = {"floordiv": Opcode.FLOOR_DIVIDE, "min": Opcode.MINIMUM, "max": Opcode.MAXIMUM, "choose": Opcode.CHOOSE}


@dataclass(frozen=True)
class KernelCall:
    kernel: Kernel
    origins: tuple[str, ...]


class Assembler:
    def __init__(self, target: Target) -> None:
        self.target = target
        self.words: list[int] = []
        self.registers: list[int] = []
        """What each register holds when a run starts."""
        self.symbols: dict[Symbol, int] = {}
        self.functions: dict[str, tuple[Kernel, int]] = {}
        """By signature, a kernel and the register for the address of its code."""
        self.calls: dict[int, KernelCall] = {}
        self.failures: dict[int, Failure] = {}
        self.allocations = 0
        self._numbers: dict[int, int] = {}
        self._computed: ChainMap[Any, int] = ChainMap()

    def register(self, size: Size) -> int:
        """A register that holds the size from here on."""
        if not isinstance(size, Expression):
            if size not in self._numbers:
                if abs(size) >= 1 << 63:
                    raise UnsupportedError(f"the size {size} is too large")
                self._numbers[size] = self._new_register(size)
            return self._numbers[size]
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
        """A number, such as the address of a weight, as a symbol: so that it is not compiled into a kernel."""
        symbol = Symbol()
        self.registers[self.symbol_register(symbol)] = number
        return symbol.size

    def assign(self, symbols: Sequence[Symbol], sizes: Sequence[Size]) -> None:
        """Give symbols new values, all at once. Nothing that was computed from them may be used after this."""
        zero, one = self.register(0), self.register(1)
        copies = [self._compute(Opcode.MULTIPLY_ADD, self.register(size), one, zero) for size in sizes]
        for symbol, copy in zip(symbols, copies, strict=True):
            self.words += [Opcode.MULTIPLY_ADD, self.symbol_register(symbol), copy, one, zero]

    def read(self, symbol: Symbol, byte: Size, *, flag: bool = False) -> None:
        """Give a symbol the int64, or the bool, at an address."""
        self._add(Opcode.READ_FLAG if flag else Opcode.READ, self.symbol_register(symbol), self.register(byte))

    def write(self, byte: Size, size: Size) -> None:
        self._add(Opcode.WRITE, self.register(byte), self.register(size))

    def allocate(self, count: Size) -> Size:
        """The address of `count` bytes of the arena."""
        symbol = Symbol()
        self._add(Opcode.ALLOCATE, self.symbol_register(symbol), self.register(count))
        self.allocations += 1
        return symbol.size

    def release(self, byte: Size) -> None:
        self._add(Opcode.RELEASE, self.register(byte))

    def require(self, margin: Size, failure: Failure) -> None:
        self.failures[self._add(Opcode.REQUIRE, self.register(margin))] = failure

    def call(self, kernel: Kernel, origins: tuple[str, ...], failure: Failure) -> None:
        (key, arguments), work = kernel.signature, kernel.work
        assert len(arguments) <= MOST_ARGUMENTS
        if key not in self.functions:
            self.functions[key] = kernel, self._new_register()
        sizes = map(self.register, (work.units, work.flops, work.bytes, work.scratch, work.serial_steps))
        position = self._add(
            Opcode.CALL, self.functions[key][1], *sizes, len(arguments), *map(self.register, arguments)
        )
        self.calls[position] = KernelCall(kernel, origins)
        self.failures[position] = failure

    def halt(self) -> None:
        self._add(Opcode.HALT)

    @contextmanager
    def skipped_if_negative(self, test: Size, *, repeat: bool = False) -> Iterator[None]:
        """An `if`, or with `repeat` a `while`, around the steps written in the block."""
        top = len(self.words)
        self._computed = self._computed.new_child()
        jump = self._add(Opcode.JUMP_IF_NEGATIVE, self.register(test), 0)
        yield
        if repeat:
            self._add(Opcode.JUMP_IF_NEGATIVE, self.register(-1), top)
        self.words[jump + 2] = len(self.words)
        self._computed = self._computed.parents

    def _add(self, *words: int) -> int:
        self.words += words
        return len(self.words) - len(words)

    def _new_register(self, initial: int = 0) -> int:
        self.registers.append(initial)
        return len(self.registers) - 1

    def _compute(self, opcode: Opcode, *operands: int) -> int:
        result = self._new_register()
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
