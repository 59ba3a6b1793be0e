"""The instruction sets that kernels are generated for."""

from __future__ import annotations

import os
import platform
from dataclasses import dataclass
from functools import cache

from upcreek.backends.cpu.native.features import host_architecture, host_features
from upcreek.errors import DeviceError, InputError

SETTING = "UPCREEK_ISA"
"""The environment variable that holds kernels to a lower instruction set than the host's best."""


@dataclass(frozen=True)
class Target:
    name: str
    architecture: str
    cpu: str
    """LLVM's name for the least processor that has the instruction set."""
    features: frozenset[str]
    """What the host must have to run code for that processor."""
    lanes: int
    """The float32 elements in a vector register."""
    registers: int
    fused_multiply_add: bool = True
    rounds: bool = True
    """Whether it has instructions that round floats to whole numbers."""


_LEVEL_3 = frozenset("sse3 ssse3 sse4.1 sse4.2 popcnt avx avx2 bmi bmi2 f16c fma lzcnt movbe".split())  # noqa: SIM905
_LEVEL_4 = _LEVEL_3 | {"avx512f", "avx512bw", "avx512cd", "avx512dq", "avx512vl"}

TARGETS = {
    target.name: target
    for target in [
        Target("avx512", "x86_64", "x86-64-v4", _LEVEL_4, lanes=16, registers=32),
        Target("avx2", "x86_64", "x86-64-v3", _LEVEL_3, lanes=8, registers=16),
        Target("sse", "x86_64", "x86-64", frozenset(), lanes=4, registers=16, fused_multiply_add=False, rounds=False),
        Target("neon", "aarch64", "generic", frozenset(), lanes=4, registers=32),
    ]
}


@cache
def host_targets() -> tuple[Target, ...]:
    """Those that this machine can run, best first."""
    found = (target for target in TARGETS.values() if target.architecture == host_architecture())
    return tuple(target for target in found if target.features <= host_features())


def choose_target() -> Target:
    usable = {target.name: target for target in host_targets()}
    if not usable:
        raise DeviceError(f"the cpu device has no kernels for {platform.machine()}: use device='reference'")
    wanted = os.environ.get(SETTING, "").strip().lower() or next(iter(usable))
    if wanted not in usable:
        raise DeviceError(f"{SETTING} is {wanted!r}, but this processor runs only {', '.join(usable)}")
    return usable[wanted]


def target_named(name: str) -> Target:
    """Any of this architecture's, which this processor need not have."""
    known = {key: target for key, target in TARGETS.items() if target.architecture == choose_target().architecture}
    if (target := known.get(name.strip().lower())) is None:
        raise InputError(f"this architecture has no instruction set {name!r}: choose from {', '.join(known)}")
    return target
