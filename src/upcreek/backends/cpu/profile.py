"""Where the time of a run goes, and what the processor could do at best."""

from __future__ import annotations

import time
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from upcreek.backends.cpu.kernel import Kernel, KernelCode, Work
from upcreek.backends.cpu.native.targets import choose_target
from upcreek.backends.cpu.native.values import FLOAT32, TailMask
from upcreek.backends.cpu.runner.artifact import Failure, Interface
from upcreek.backends.cpu.runner.assembler import Assembler
from upcreek.backends.cpu.runner.executable import CpuExecutable, tallies
from upcreek.backends.cpu.runner.layout import Tally
from upcreek.backends.cpu.runner.native import native
from upcreek.ir import Array
from upcreek.ir.op import Check
from upcreek.runtime.memory import reserve
from upcreek.runtime.views import Address

_ITEMS = 256
_STEPS_PER_ITEM = 20_000
_BYTES_PER_ITEM = 1 << 20


@dataclass(frozen=True)
class Entry:
    """One step of a program, over one run."""

    title: str
    origins: tuple[str, ...]
    calls: float
    seconds: float
    flops: float
    bytes: float
    cycles: float
    busiest_cycles: float
    """Estimates from its work counts: in all, and for the thread that gets most."""


def profile(run: Callable[[], object], runs: int) -> list[Entry]:
    """Each kernel that `run` calls, in the order of the program. Its time is the median of the runs."""
    clock, samples = native().clock, []
    first_tick, start = clock(), time.perf_counter()
    for _ in range(runs):
        sample: dict[CpuExecutable, Array] = {}
        token = tallies.set(sample)
        try:
            run()
        finally:
            tallies.reset(token)
        samples.append(sample)
    tick = (time.perf_counter() - start) / (clock() - first_tick)
    entries = []
    for executable in samples[0]:
        words = np.median([sample[executable] for sample in samples], axis=0)
        for position, call in executable.artifact.calls.items():
            calls, ticks, *amounts = words[position:][: len(Tally)].tolist()
            if calls:
                entries.append(Entry(call.title, call.origins, calls, ticks * tick, *amounts))
    return entries


def peaks(threads: int) -> tuple[float, float]:
    """The best measured rates of arithmetic, in flops a second, and of reading main memory, in bytes a second."""
    program, memory = Assembler(choose_target()), reserve(_ITEMS * _BYTES_PER_ITEM)
    memory[:] = 0
    address = Address(FLOAT32, program.address_of(memory))
    for kernel in (_Multiplying(program.target.lanes), _Reading(address)):
        program.call(kernel, (), Failure("the profile", Check(False, "the processor could not be measured")))
    program.halt()
    executable = CpuExecutable(program.finish(Interface([], [], {}, {})), threads)
    rounds = [profile(lambda: executable([], {}), 1) for _ in range(8)]
    return max(e.flops / e.seconds for e, _ in rounds), max(e.bytes / e.seconds for _, e in rounds)


@dataclass(frozen=True, eq=False)
class _Multiplying(Kernel):
    lanes: int
    chains: int = 12

    @property
    def work(self) -> Work:
        return Work(_ITEMS, _ITEMS * _STEPS_PER_ITEM * self.chains * 2 * self.lanes, 0, scratch=4 * self.lanes)

    def generate(self, k: KernelCode) -> None:
        factor = k.start.to(FLOAT32).splat(self.lanes) + 0.5
        sums = [k.variable(factor + chain) for chain in range(self.chains)]
        for _ in k.range((k.stop - k.start) * _STEPS_PER_ITEM):
            for total in sums:
                total.value = k.intrinsic("fmuladd", total.value, 0.5, factor)
        k.scratch.store(sum((total.value for total in sums), factor))


@dataclass(frozen=True, eq=False)
class _Reading(Kernel):
    address: Address

    @property
    def work(self) -> Work:
        return Work(_ITEMS, 0, _ITEMS * _BYTES_PER_ITEM, scratch=64)

    def generate(self, k: KernelCode) -> None:
        line, count = TailMask(16), _BYTES_PER_ITEM // 4
        total = k.variable(k.constant(0, FLOAT32, line.lanes))
        for offset in k.range(k.start * count, k.stop * count, line.lanes):
            total.value += (k.pointer(self.address) + offset).load(line)
        k.scratch.store(total.value)
