"""Generates atomic operations on int64 words, and spin loops. Loads acquire and stores release."""

from __future__ import annotations

from collections.abc import Iterator

from upcreek.backends.cpu.native.code import Code, Loop
from upcreek.backends.cpu.native.values import BOOL, INT64, Index, Pointer, SimdValue
from upcreek.backends.cpu.runner.layout import Pool, State

_SPINS_BEFORE_YIELDING = 512


def load(word: Pointer) -> SimdValue:
    return word.code.value(INT64, 1, f"load atomic i64, {word} acquire, align 8")


def store(word: Pointer, value: Index) -> None:
    word.code.write(f"store atomic {word.code.index(value)}, {word} release, align 8")


def add(word: Pointer, amount: Index) -> None:
    word.code.name(f"atomicrmw add {word}, {word.code.index(amount)} acq_rel")


def exchange(word: Pointer, value: Index) -> SimdValue:
    """Returns what the word held."""
    return word.code.value(INT64, 1, f"atomicrmw xchg {word}, {word.code.index(value)} acq_rel")


def compare_exchange(word: Pointer, expected: Index, value: Index) -> SimdValue:
    """Returns whether the word held `expected`, and so was written."""
    k = word.code
    outcome = k.name(f"cmpxchg {word}, {k.index(expected)}, {k.index(value)} acq_rel acquire")
    return k.value(BOOL, 1, f"extractvalue {{i64, i1}} {outcome}, 1")


def spin(k: Code, state: Pointer) -> Iterator[Loop]:
    """A loop that yields its core at intervals, in case the thread that it waits for has none."""
    spins = k.variable(0)
    with k.loop() as loop:
        yield loop
        spins.value += 1
        if k.target.architecture == "x86_64":
            k.call("x86.sse2.pause", "void", [])
        else:
            k.call("aarch64.hint", "void", ["i32 1"])
        with k.when((spins.value % _SPINS_BEFORE_YIELDING).equals(0)):
            pool = k.at(state[State.POOL], INT64)
            k.name(f"call i32 {k.at(pool[Pool.YIELD], INT64).text}()")
