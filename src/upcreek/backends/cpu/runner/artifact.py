"""A partition compiled for `cpu`. It is plain data, with no address, thread count or limit in it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from upcreek.backends.cpu.native.loader import ObjectCode
from upcreek.ir import Array, Symbol, Type
from upcreek.ir.op import Check


class Output(NamedTuple):
    type: Type
    address: int
    """The register for its address."""
    in_arena: bool
    """Whether its size depends on data. Otherwise the caller's array exists before the run, and kernels write it."""


class Interface(NamedTuple):
    """The registers through which a program meets its caller."""

    inputs: Sequence[int]
    outputs: Sequence[Output]
    given: Mapping[Symbol, int]
    """Sizes that the caller knows."""
    found: Mapping[Symbol, int]
    """Sizes that the program works out."""


class Relocations(NamedTuple):
    """The registers that are filled in when the program is loaded."""

    functions: Mapping[int, ObjectCode]
    constants: Mapping[int, Array]
    threads: int
    tensor_bytes: int
    loop_trips: int


class Failure(NamedTuple):
    """The error of a step. Where the step is a call, the first `{}` of the message is for what its kernel reports."""

    origin: str
    check: Check


class Call(NamedTuple):
    """What a profile says of a call."""

    title: str
    origins: tuple[str, ...]


class Artifact(NamedTuple):
    bytecode: Array
    registers: Array
    """What each holds when a run starts."""
    relocations: Relocations
    interface: Interface
    allocations: int
    calls: Mapping[int, Call]
    failures: Mapping[int, Failure]
    """Both by position in the bytecode."""
    failure_symbols: Mapping[Symbol, int]
    """The register of each symbol in the failures' messages."""
