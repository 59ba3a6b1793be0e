"""What is computed once for each shape: checks, sizes of memory, grids and arguments."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import accumulate

import numpy as np

from upcreek.backends.cuda.program import NO_MEMORY, Program
from upcreek.backends.cuda.worker import SCRATCH_PARAMETERS
from upcreek.backends.nvidia.memory import aligned
from upcreek.ir import Array, Bindings, DType, Size
from upcreek.ir.op import resolve
from upcreek.ir.sizes import evaluate, holds, terms_of


@dataclass(frozen=True, eq=False)
class LaunchConfig:
    bindings: Bindings
    outputs: list[tuple[DType, tuple[int, ...]]]
    slots: list[int]
    """Each slot's offset in the arena, and then the arena's size."""
    grids: dict[int, int]
    """The number of thread blocks of each launch that has any."""
    offsets: Array
    """Every launch's arguments, end to end, before the addresses of their regions are added."""


class LaunchConfigs:
    """Makes a program's `LaunchConfig` for each shape. A size that occurs many times is evaluated once."""

    def __init__(self, program: Program) -> None:
        self._program, self._sizes = program, dict[object, tuple[int, Size]]()
        rows = [launch.arguments + [(NO_MEMORY, 0)] * SCRATCH_PARAMETERS for launch in program.launches]
        self.starts = list(accumulate(map(len, rows), initial=0))
        """Where each launch's arguments start."""
        self.owners = np.repeat(np.arange(len(rows)), np.diff(self.starts))
        self.regions = np.array([region for row in rows for region, _ in row], np.intp)
        self._offsets = np.array(self._numbers(size for row in rows for _, size in row), np.intp)
        self._grids = self._numbers(launch.blocks for launch in program.launches)
        self._slots = [set(self._numbers(sizes)) for sizes in program.slots]

    def make(self, sizes: Sequence[int]) -> LaunchConfig:
        program = self._program
        bindings: Bindings = dict(zip(program.symbols, sizes))
        for condition, failure in program.checks:
            if not holds(condition, bindings):
                raise failure(bindings, 0)
        values = [evaluate(size, bindings) for _, size in self._sizes.values()]
        slots = accumulate((aligned(max(values[number] for number in slot)) for slot in self._slots), initial=0)
        grids = {launch: values[number] for launch, number in enumerate(self._grids) if values[number] > 0}
        outputs = [(dtype, resolve(shape, bindings)) for dtype, shape in program.outputs]
        return LaunchConfig(bindings, outputs, list(slots), grids, np.array(values, np.int64)[self._offsets])

    def _numbers(self, sizes: Iterable[Size]) -> list[int]:
        return [self._sizes.setdefault(terms_of(size), (len(self._sizes), size))[0] for size in sizes]
