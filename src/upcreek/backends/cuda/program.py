"""A partition as launches, with everything that depends on the inputs' shapes still a symbol."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TypeAlias

from upcreek.backends.cuda.kernel import KernelSource
from upcreek.errors import UpcreekError
from upcreek.ir import Array, Bindings, Size, Symbol, Truth, Type

Failure: TypeAlias = Callable[[Bindings, int], UpcreekError]
"""Makes an error from the sizes of a run, and a detail that a kernel gives."""

NO_MEMORY, WEIGHTS, STATUS, FIRST_INPUT = range(4)
"""The regions of memory are these, then the inputs, the outputs and the slots of the arena."""


@dataclass(frozen=True)
class Launch:
    source: KernelSource
    blocks: Size
    """The number of thread blocks. With 0 the launch is skipped, which is how a shape picks one of a node's kernels."""
    arguments: list[tuple[int, Size]]
    """Each is added to the address of a region."""
    after: int
    """The launches that must finish before it starts, as a bit mask."""
    origins: tuple[str, ...]


@dataclass
class Program:
    symbols: list[Symbol]
    inputs: list[Type]
    outputs: list[Type]
    launches: list[Launch] = field(default_factory=list)
    slots: list[list[Size]] = field(default_factory=list)
    """For each, the sizes in bytes of the buffers that use it in turn."""
    weights: list[tuple[int, Array]] = field(default_factory=list)
    """Each with its offset in bytes."""
    checks: list[tuple[Truth, Failure]] = field(default_factory=list)
    """Conditions on sizes, which hold before anything is launched."""
    failures: list[Failure] = field(default_factory=list)
    """For each pair of int64 in the status region: a flag that a kernel sets, and its detail."""
