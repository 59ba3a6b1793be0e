"""Which extensions of its instruction set the host has, by LLVM's names."""

from __future__ import annotations

import ctypes
import sys
from functools import cache

import llvmlite.binding as llvm

_AT_HWCAP, _AT_HWCAP2 = 16, 26
_ARM_BITS = {
    "fullfp16": (_AT_HWCAP, 10),
    "dotprod": (_AT_HWCAP, 20),
    "i8mm": (_AT_HWCAP2, 13),
    "bf16": (_AT_HWCAP2, 14),
}
"""Where Linux reports each in the auxiliary vector. LLVM does not look for them."""
_ON_ALL_APPLE_SILICON = frozenset(["fullfp16", "dotprod"])
_ARCH_PRCTL, _REQUEST_PERMISSION, _TILE_DATA = 158, 0x1023, 18


def host_architecture() -> str:
    return llvm.get_process_triple().partition("-")[0].replace("arm64", "aarch64")


@cache
def host_features() -> frozenset[str]:
    match host_architecture(), sys.platform:
        case "x86_64", _:
            return frozenset(name for name, enabled in llvm.get_host_cpu_features().items() if enabled)
        case "aarch64", "linux":
            read = ctypes.CFUNCTYPE(ctypes.c_ulong, ctypes.c_ulong)(("getauxval", ctypes.CDLL(None)))
            return frozenset(name for name, (entry, bit) in _ARM_BITS.items() if read(entry) >> bit & 1)
        case "aarch64", "darwin":
            return _ON_ALL_APPLE_SILICON
    return frozenset()


def enable(features: tuple[str, ...]) -> bool:
    """Whether this process may use them all. Linux kills one that uses AMX without having asked."""
    if not host_features().issuperset(features):
        return False
    if "amx-tile" not in features:
        return True
    request = map(ctypes.c_long, (_ARCH_PRCTL, _REQUEST_PERMISSION, _TILE_DATA))
    return sys.platform == "linux" and ctypes.CDLL(None).syscall(*request) == 0
