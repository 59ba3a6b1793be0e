"""Values in generated code. Python's operators on them write LLVM instructions.

A `SimdValue` is a scalar or a vector of one NumPy element type. In an operation, a Python number takes the type of the
other operand, and a scalar is splatted to its lanes. An `Index` is a Python int or a scalar `SimdValue`, so arithmetic
on sizes that are known at compile time generates no code.
"""

from __future__ import annotations

import struct
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from upcreek.backends.cpu.native import float16
from upcreek.ir import DType

if TYPE_CHECKING:
    from upcreek.backends.cpu.native.code import Code

BOOL, UINT8, UINT32, FLOAT32 = map(np.dtype, ("bool", "uint8", "uint32", "float32"))
INT16, INT32, INT64 = map(np.dtype, ("int16", "int32", "int64"))


@cache
def type_name(dtype: DType, lanes: int = 1) -> str:
    if dtype.kind == "f":
        element = {2: "i16", 4: "float", 8: "double"}[dtype.itemsize]
    else:
        element = "i1" if dtype.kind == "b" else f"i{8 * dtype.itemsize}"
    return element if lanes == 1 else f"<{lanes} x {element}>"


def literal(number: Any, dtype: DType) -> str:
    if dtype == float16.FLOAT16:
        return str(np.float16(number).view(np.int16))
    if dtype.kind == "f":
        # LLVM spells every float as the bits of a double.
        return "0x" + struct.pack(">d", float(dtype.type(number))).hex()
    return str(bool(number)).lower() if dtype.kind == "b" else str(int(number))


def _arithmetic(floats: str, signed: str, unsigned: str = "", neutral: int | None = None) -> Callable[..., SimdValue]:
    def apply(self: SimdValue, other: Number, *, reflected: bool = False) -> SimdValue:
        if (
            self.dtype.kind != "f"
            and isinstance(other, int)
            and other == neutral
            and not (reflected and signed == "sub")
        ):
            return self
        a, b = self.code.unify(other, self) if reflected else self.code.unify(self, other)
        instruction = {"f": floats, "i": signed}.get(a.dtype.kind, unsigned or signed)
        if a.dtype.kind == "f" and self.code.contracting:
            instruction += " contract"
        return a.like(f"{instruction} {a}, {b.text}")

    return apply


def _reflected(method: Callable[..., SimdValue]) -> Callable[[SimdValue, Number], SimdValue]:
    return lambda self, other: method(self, other, reflected=True)


def _comparison(floats: str, signed: str, unsigned: str) -> Callable[[SimdValue, Number], SimdValue]:
    def apply(self: SimdValue, other: Number) -> SimdValue:
        a, b = self.code.unify(self, other)
        test = {"f": f"fcmp {floats}", "i": f"icmp {signed}"}.get(a.dtype.kind, f"icmp {unsigned}")
        return self.code.value(BOOL, a.lanes, f"{test} {a}, {b.text}")

    return apply


class SimdValue:
    """`//` and `%` are for sizes, which are not negative, and a zero divisor kills the process."""

    __slots__ = ("code", "dtype", "lanes", "text")

    def __init__(self, code: Code, dtype: DType, lanes: int, text: str) -> None:
        self.code, self.dtype, self.lanes, self.text = code, dtype, lanes, text

    @property
    def type(self) -> str:
        return type_name(self.dtype, self.lanes)

    def __str__(self) -> str:
        return f"{self.type} {self.text}"

    def __bool__(self) -> bool:
        raise TypeError("a SimdValue is not known while code is generated: use Code.when or Code.select")

    @property
    def is_plain_constant(self) -> bool:
        """Whether it is a constant other than NaN."""
        return not self.text.startswith("%") and literal(np.nan, FLOAT32) not in self.text

    def like(self, instruction: str) -> SimdValue:
        """The result of an instruction that has this value's type."""
        return self.code.value(self.dtype, self.lanes, instruction)

    __add__ = _arithmetic("fadd", "add", neutral=0)
    __sub__ = _arithmetic("fsub", "sub", neutral=0)
    __mul__ = _arithmetic("fmul", "mul", neutral=1)
    __truediv__ = _arithmetic("fdiv", "sdiv", "udiv")
    __floordiv__ = _arithmetic("", "udiv")
    __mod__ = _arithmetic("", "urem")
    __and__, __or__, __xor__ = _arithmetic("", "and"), _arithmetic("", "or"), _arithmetic("", "xor")
    __lshift__, __rshift__ = _arithmetic("", "shl"), _arithmetic("", "ashr", "lshr")
    __radd__, __rsub__, __rmul__ = _reflected(__add__), _reflected(__sub__), _reflected(__mul__)
    __rtruediv__, __rfloordiv__, __rmod__ = _reflected(__truediv__), _reflected(__floordiv__), _reflected(__mod__)
    __rand__, __ror__ = _reflected(__and__), _reflected(__or__)
    __lt__, __le__ = _comparison("olt", "slt", "ult"), _comparison("ole", "sle", "ule")
    __gt__, __ge__ = _comparison("ogt", "sgt", "ugt"), _comparison("oge", "sge", "uge")
    equals, differs = _comparison("oeq", "eq", "eq"), _comparison("une", "ne", "ne")

    def __neg__(self) -> SimdValue:
        return self.like(f"fneg {self}") if self.dtype.kind == "f" else 0 - self

    def __invert__(self) -> SimdValue:
        return self ^ -1

    def within(self, limit: Number) -> SimdValue:
        """Whether `0 <= self < limit`, for a limit that is not negative."""
        a, b = self.code.unify(self, limit)
        return self.code.value(BOOL, a.lanes, f"icmp ult {a}, {b.text}")

    def to(self, dtype: DType) -> SimdValue:
        """Convert as C does. A float that the integer type cannot hold gives some number, and no fault."""
        source = self.dtype
        if dtype == source:
            return self
        if source == float16.FLOAT16:
            return float16.widen(self).to(dtype)
        if dtype == float16.FLOAT16:
            return float16.narrow(self.to(FLOAT32))
        if dtype.kind == "b":
            return self.differs(0)
        if dtype.kind == "f":
            wider = "fpext" if dtype.itemsize > source.itemsize else "fptrunc"
            instruction = {"f": wider, "i": "sitofp"}.get(source.kind, "uitofp")
        elif source.kind == "f":
            whole = INT64 if dtype.itemsize == 8 else INT32
            loose = self.code.value(whole, self.lanes, f"fptosi {self} to {type_name(whole, self.lanes)}")
            return loose.like(f"freeze {loose}").to(dtype)
        elif source.kind == "b" or dtype.itemsize > source.itemsize:
            instruction = "sext" if source.kind == "i" else "zext"
        else:
            instruction = "trunc" if dtype.itemsize < source.itemsize else "bitcast"
        return self.code.value(dtype, self.lanes, f"{instruction} {self} to {type_name(dtype, self.lanes)}")

    def bits_as(self, dtype: DType) -> SimdValue:
        return self.code.value(dtype, self.lanes, f"bitcast {self} to {type_name(dtype, self.lanes)}")

    def splat(self, lanes: int) -> SimdValue:
        """A scalar in every lane."""
        if lanes == self.lanes:
            return self
        assert self.lanes == 1, f"cannot mix {self.lanes} and {lanes} lanes"
        vector = type_name(self.dtype, lanes)
        first = self.code.value(self.dtype, lanes, f"insertelement {vector} poison, {self}, i32 0")
        return first.like(f"shufflevector {first}, {vector} poison, <{lanes} x i32> zeroinitializer")

    def lane(self, index: Index) -> SimdValue:
        if self.lanes == 1:
            return self
        return self.code.value(self.dtype, 1, f"extractelement {self}, {self.code.index(index)}")

    def shuffle(self, order: Sequence[int], other: SimdValue | None = None) -> SimdValue:
        """A vector of the chosen lanes. Those of `other`, or else zeros, are numbered after this one's."""
        if len(order) == 1 and order[0] < self.lanes:
            return self.lane(order[0])
        if self.lanes == 1:
            return self.splat(2).shuffle([0 if lane == 0 else 2 for lane in order])
        second = f"{self.type} zeroinitializer" if other is None else other
        lanes = ", ".join(f"i32 {lane}" for lane in order)
        return self.code.value(
            self.dtype, len(order), f"shufflevector {self}, {second}, <{len(order)} x i32> <{lanes}>"
        )

    def resized(self, lanes: int) -> SimdValue:
        """The first lanes, or all of them and then zeros."""
        return self if lanes == self.lanes else self.shuffle([min(lane, self.lanes) for lane in range(lanes)])

    def reduce_lanes(self, combine: Callable[[SimdValue, SimdValue], SimdValue]) -> SimdValue:
        """A horizontal reduction of all lanes to a scalar, pairwise."""
        if self.lanes == 1:
            return self
        half = self.lanes // 2
        return combine(self.shuffle(range(half)), self.shuffle(range(half, self.lanes))).reduce_lanes(combine)


Index: TypeAlias = int | SimdValue
Number: TypeAlias = float | SimdValue


@dataclass(frozen=True)
class TailMask:
    """The active lanes of a vector: the first `count`, as at the tail of a loop, or all of them if that is None."""

    lanes: int = 1
    count: Index | None = None

    @staticmethod
    def of(count: int) -> TailMask:
        """The narrowest vector that holds a known number of elements."""
        lanes = 1 << (count - 1).bit_length()
        return TailMask(lanes, None if count == lanes else count)

    def predicate(self, code: Code) -> SimdValue:
        """A vector of bools, true in the active lanes."""
        if self.count is None:
            return code.constant(True, BOOL, self.lanes)
        return code.lane_numbers(INT32, self.lanes) < code.index(self.count).to(INT32)


class Pointer:
    """The address of an element. Adding to it, and indexing it, count in elements."""

    __slots__ = ("code", "dtype", "text")

    def __init__(self, code: Code, dtype: DType, text: str) -> None:
        self.code, self.dtype, self.text = code, dtype, text

    def __str__(self) -> str:
        return f"ptr {self.text}"

    @property
    def _stored(self) -> DType:
        return UINT8 if self.dtype.kind == "b" else self.dtype

    def __add__(self, offset: Index) -> Pointer:
        if isinstance(offset, int) and not offset:
            return self
        step = f"getelementptr {type_name(self._stored)}, {self}, {self.code.index(offset)}"
        return Pointer(self.code, self.dtype, self.code.name(step))

    def __getitem__(self, offset: Index) -> SimdValue:
        return (self + offset).load()

    def __setitem__(self, offset: Index, number: Number) -> None:
        (self + offset).store(number if isinstance(number, SimdValue) else self.code.constant(number, self.dtype))

    def to(self, dtype: DType) -> Pointer:
        return Pointer(self.code, dtype, self.text)

    def address(self) -> SimdValue:
        return self.code.value(INT64, 1, f"ptrtoint {self} to i64")

    def load(self, mask: TailMask = TailMask(), step: Index = 1) -> SimdValue:
        """Read elements `step` apart, and nothing past them. Inactive lanes are zero only if `step` is 1."""
        code, stored, count = self.code, self._stored, mask.lanes if mask.count is None else mask.count
        align = stored.itemsize
        if isinstance(step, int) and step == 0:
            return self.load().splat(mask.lanes)
        if not (isinstance(step, int) and step == 1):
            # Lanes past the end read the last element again.
            offsets = [code.minimum(lane, count - 1) * step for lane in range(mask.lanes)]
            return code.vector([self[offset] for offset in offsets])
        if isinstance(count, int):
            loaded = code.value(stored, count, f"load {type_name(stored, count)}, {self}, align {align}")
            return loaded.resized(mask.lanes).to(self.dtype)
        zeros = code.constant(0, stored, mask.lanes)
        call = code.call("masked.load", zeros.type, [self, f"i32 {align}", mask.predicate(code), zeros], zeros, self)
        return SimdValue(code, stored, mask.lanes, call).to(self.dtype)

    def load_repeated(self, count: int, lanes: int) -> SimdValue:
        """A vector that repeats `count` elements."""
        if count == 1:
            return self.load().splat(lanes)
        return self.load(TailMask(count)).shuffle([lane % count for lane in range(lanes)])

    def store(self, value: SimdValue, mask: TailMask | None = None, step: Index = 1) -> None:
        """Write elements `step` apart, and nothing else."""
        assert value.dtype == self.dtype, f"cannot store {value.dtype} as {self.dtype}"
        mask = mask or TailMask(value.lanes)
        code, count = self.code, mask.lanes if mask.count is None else mask.count
        value = value.splat(mask.lanes)
        if not (isinstance(step, int) and step == 1):
            for lane in range(mask.lanes):
                with code.when(lane < count):
                    self[lane * step] = value.lane(lane)
            return
        value, align = value.to(self._stored), self._stored.itemsize
        if isinstance(count, int):
            code.write(f"store {value.resized(count)}, {self}, align {align}")
        else:
            code.call("masked.store", "void", [value, self, f"i32 {align}", mask.predicate(code)], value, self)

    def prefetch(self, level: int = 2) -> None:
        """Prefetch a cache line into L1 or L2. An invalid address does no harm."""
        self.code.call("prefetch", "void", [self, "i32 0", f"i32 {4 - level}", "i32 1"], self)
