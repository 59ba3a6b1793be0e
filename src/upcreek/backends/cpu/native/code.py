"""Writes one function of LLVM IR, so that a kernel reads as its loop nest:

    total = k.variable(k.constant(0, FLOAT32))
    for index in k.range(count):
        total.value += x[index]

The body of a `for` or a `with` runs once, while generating. The IR is written as text, which is several times
quicker than building `llvmlite.ir` objects, and generating is half of a cold start.
"""

from __future__ import annotations

import builtins
import itertools
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, overload

from upcreek.backends.cpu.native.targets import Target
from upcreek.backends.cpu.native.values import (
    BOOL,
    INT64,
    Index,
    Number,
    Pointer,
    SimdValue,
    TailMask,
    literal,
    type_name,
)
from upcreek.ir import DType


class Variable:
    """A mutable value. LLVM keeps it in a register."""

    def __init__(self, initial: SimdValue) -> None:
        self._like, code = initial, initial.code
        self._slot = code.reserve(initial.type)
        self.value = initial

    @property
    def value(self) -> SimdValue:
        return self._like.like(f"load {self._like.type}, ptr {self._slot}")

    @value.setter
    def value(self, number: Number) -> None:
        code = self._like.code
        code.write(f"store {code.unify(self._like, number)[1]}, ptr {self._slot}")


class Loop:
    def __init__(self, code: Code, again: str, done: str) -> None:
        self._code, self._again, self._done = code, again, done

    def leave_if(self, condition: SimdValue) -> None:
        self._code.branch(condition, self._done)

    def repeat_if(self, condition: SimdValue) -> None:
        self._code.branch(condition, self._again)


class Code:
    """A function that returns an int64. `parameters` gives each one's name and LLVM type."""

    def __init__(self, target: Target, name: str, parameters: Mapping[str, str]) -> None:
        self.target = target
        self.contracting = True
        """Whether LLVM may contract a multiplication and an addition into an FMA, which rounds once."""
        self.features: Sequence[str] = ()
        """Extensions of the target's instruction set that this function uses."""
        self._header = f"define i64 @{name}({', '.join(f'{kind} %{key}' for key, kind in parameters.items())})"
        self._slots: list[str] = []
        self._lines: list[str] = []
        self._declarations: dict[str, str] = {}
        self._numbers = itertools.count(1)  # 0 is the first block

    def __str__(self) -> str:
        # Without "no-builtins" LLVM turns loops into calls of memcpy and memset.
        features = ",".join(f"+{feature}" for feature in self.features)
        header = f'{self._header} nounwind "no-builtins" "target-features"="{features}" {{'
        return "\n".join([*self._declarations.values(), header, *self._slots, *self._lines, "ret i64 0", "}"])

    # Instructions

    def write(self, line: str) -> None:
        self._lines.append(line)

    def name(self, instruction: str) -> str:
        name = f"%{next(self._numbers)}"  # LLVM keeps no table of numbered values, as it does of named ones
        self._lines.append(f"{name} = {instruction}")
        return name

    def value(self, dtype: DType, lanes: int, instruction: str) -> SimdValue:
        return SimdValue(self, dtype, lanes, self.name(instruction))

    def reserve(self, kind: str) -> str:
        name = f"%t{next(self._numbers)}"
        self._slots.append(f"{name} = alloca {kind}, align 64")
        return name

    def call(self, intrinsic: str, result: str, arguments: Sequence[Any], *overloads: SimdValue | Pointer) -> str:
        """Call `llvm.<intrinsic>`, whose name also spells the types of `overloads`."""
        name = ".".join([f"@llvm.{intrinsic}", *map(_mangle, overloads)])
        kinds = (item.type if isinstance(item, SimdValue) else str(item).rpartition(" ")[0] for item in arguments)
        self._declarations[name] = f"declare {result} {name}({', '.join(kinds)})"
        instruction = f"call {result} {name}({', '.join(map(str, arguments))})"
        if result != "void":
            return self.name(instruction)
        self.write(instruction)
        return ""

    def intrinsic(self, name: str, *operands: Number) -> SimdValue:
        """An intrinsic whose operands and result have one type: "sqrt", "fabs", "fmuladd"."""
        values = self.unify(*operands)
        return SimdValue(self, values[0].dtype, values[0].lanes, self.call(name, values[0].type, values, values[0]))

    def free_vector_registers(self) -> None:
        """Have LLVM keep no vector in a register past this point, for a loop that needs them all.

        It may otherwise hold on to a constant of some other loop, and spill this one's accumulators instead.
        """
        prefix = "xmm" if self.target.architecture == "x86_64" else "v"
        clobbered = ",".join(f"~{{{prefix}{number}}}" for number in builtins.range(self.target.registers))
        self.write(f'call void asm sideeffect "", "{clobbered}"()')

    # Values

    def constant(self, number: float, dtype: DType, lanes: int = 1) -> SimdValue:
        text = literal(number, dtype)
        return SimdValue(self, dtype, lanes, text if lanes == 1 else f"splat ({type_name(dtype)} {text})")

    def index(self, index: Index) -> SimdValue:
        return index if isinstance(index, SimdValue) else self.constant(index, INT64)

    def lane_numbers(self, dtype: DType, lanes: int) -> SimdValue:
        elements = ", ".join(str(self.constant(lane, dtype)) for lane in builtins.range(lanes))
        return SimdValue(self, dtype, lanes, f"<{elements}>") if lanes > 1 else self.constant(0, dtype)

    def vector(self, scalars: Sequence[SimdValue]) -> SimdValue:
        if len(scalars) == 1:
            return scalars[0]
        vector = SimdValue(self, scalars[0].dtype, len(scalars), "poison")
        for lane, scalar in enumerate(scalars):
            vector = vector.like(f"insertelement {vector}, {scalar}, i32 {lane}")
        return vector

    def unify(self, *numbers: Number) -> list[SimdValue]:
        """The operands as values of one type and one number of lanes."""
        dtype, lanes = None, 1
        for number in numbers:
            if isinstance(number, SimdValue):
                assert dtype is None or dtype == number.dtype, f"cannot mix {dtype} and {number.dtype}"
                dtype, lanes = number.dtype, max(lanes, number.lanes)
        dtype = INT64 if dtype is None else dtype
        return [n.splat(lanes) if isinstance(n, SimdValue) else self.constant(n, dtype, lanes) for n in numbers]

    def variable(self, initial: Index) -> Variable:
        return Variable(self.index(initial))

    def array(self, dtype: DType, count: int) -> Pointer:
        """A few elements on the stack. Anything over a few kilobytes belongs in scratch memory."""
        return Pointer(self, dtype, self.reserve(f"[{count * dtype.itemsize} x i8]"))

    def at(self, address: SimdValue, dtype: DType) -> Pointer:
        return Pointer(self, dtype, self.name(f"inttoptr {address} to ptr"))

    @overload
    def select(self, condition: SimdValue, a: Pointer, b: Pointer) -> Pointer: ...
    @overload
    def select(self, condition: SimdValue, a: Number, b: Number) -> SimdValue: ...
    def select(self, condition: SimdValue, a: Any, b: Any) -> SimdValue | Pointer:
        if isinstance(a, Pointer):
            return Pointer(self, a.dtype, self.name(f"select {condition}, {a}, {b}"))
        a, b = self.unify(a, b)
        if condition.lanes > 1:
            a, b = a.splat(condition.lanes), b.splat(condition.lanes)
        return a.like(f"select {condition}, {a}, {b}")

    def minimum(self, a: Index, b: Index) -> Index:
        """For floats it is `b` where either is NaN, which is one instruction on x86."""
        return min(a, b) if isinstance(a, int) and isinstance(b, int) else self.select(self._less(a, b), a, b)

    def maximum(self, a: Index, b: Index) -> Index:
        return max(a, b) if isinstance(a, int) and isinstance(b, int) else self.select(self._less(b, a), a, b)

    def _less(self, a: Index, b: Index) -> SimdValue:
        first, second = self.unify(a, b)
        return first < second

    # Control

    def _label(self) -> str:
        return f"b{next(self._numbers)}"

    def _enter(self, label: str, *, via: str = "") -> None:
        self.write(f"br label %{via or label}\n{label}:")

    def branch(self, condition: SimdValue, label: str) -> None:
        onward = self._label()
        self.write(f"br {condition}, label %{label}, label %{onward}\n{onward}:")

    def leave(self, result: Index) -> None:
        """Return from the function."""
        self.write(f"ret {self.index(result)}\n{self._label()}:")

    @contextmanager
    def when(self, condition: SimdValue | bool) -> Iterator[None]:
        if condition is True:
            yield
            return
        onward, done = self._label(), self._label()
        test = condition if isinstance(condition, SimdValue) else self.constant(condition, BOOL)
        self.write(f"br {test}, label %{onward}, label %{done}\n{onward}:")
        yield
        self._enter(done)

    def either(self, condition: SimdValue | bool) -> Iterator[bool]:
        """Both sides of a branch: `for inside in k.either(test):` is written once as True and once as False."""
        if not isinstance(condition, SimdValue):
            yield condition
            return
        otherwise, done = self._label(), self._label()
        self.branch(~condition, otherwise)
        yield True
        self._enter(otherwise, via=done)
        yield False
        self._enter(done)

    def switch(self, selector: SimdValue, cases: Sequence[int]) -> Iterator[int]:
        """One branch for each case, one of which `selector` must be."""
        labels, done = [self._label() for _ in cases], self._label()
        table = " ".join(f"{selector.type} {int(case)}, label %{label}" for case, label in zip(cases, labels))
        self.write(f"switch {selector}, label %{done} [{table}]")
        for case, label in zip(cases, labels):
            self.write(f"{label}:")
            yield case
            self.write(f"br label %{done}")
        self.write(f"{done}:")

    @contextmanager
    def loop(self) -> Iterator[Loop]:
        """Repeats until told to leave."""
        again, done = self._label(), self._label()
        self._enter(again)
        yield Loop(self, again, done)
        self._enter(done, via=again)

    def range(self, start: Index, stop: Index | None = None, step: Index = 1) -> Iterator[Index]:
        """A loop like Python's, for a positive step. One of no trips, or of one, is written without the loop."""
        if stop is None:
            start, stop = 0, start
        if isinstance(start, int) and isinstance(stop, int) and isinstance(step, int) and start + step >= stop:
            yield from builtins.range(start, stop, step)
            return
        counter = self.variable(start)
        with self.when(start < stop), self.loop() as loop:
            index = counter.value
            yield index
            counter.value = following = index + step
            loop.leave_if(following >= stop)

    def vectors(self, count: Index, lanes: int | None = None) -> Iterator[tuple[Index, TailMask]]:
        """Cover `count` elements: a loop over full vectors, then the tail. Gives each one's offset and mask."""
        lanes = lanes or self.target.lanes
        tail = count % lanes
        for offset in self.range(0, count - tail, lanes):
            yield offset, TailMask(lanes)
        if isinstance(tail, SimdValue):
            with self.when(tail > 0):
                yield count - tail, TailMask(lanes, tail)
        elif tail:
            yield count - tail, TailMask.of(tail)


def _mangle(operand: SimdValue | Pointer) -> str:
    if isinstance(operand, Pointer):
        return "p0"
    element = f"f{8 * operand.dtype.itemsize}" if operand.dtype.kind == "f" else type_name(operand.dtype)
    return element if operand.lanes == 1 else f"v{operand.lanes}{element}"
