"""Chooses the instruction that serves a precision on this processor."""

from __future__ import annotations

import os
from dataclasses import replace

import llvmlite.binding as llvm

from upcreek.backends.cpu.native.dot_products import DOT_PRODUCTS, DotProduct
from upcreek.backends.cpu.native.features import enable, host_features
from upcreek.backends.cpu.native.loader import toolchain
from upcreek.backends.cpu.native.targets import Target
from upcreek.errors import InputError
from upcreek.runtime import cache
from upcreek.runtime.release import cache_key

EMULATE = "UPCREEK_EMULATE"
"""The environment variable that replaces the instructions by their twins, whether the host has them or not."""

_verdicts: dict[DotProduct, bytes] = {}


def dot_products_of(target: Target, precision: str) -> list[DotProduct]:
    """Those that a processor with this instruction set may have, the best first."""
    return [dot for dot in DOT_PRODUCTS.values() if (dot.isa, dot.precision) == (target.name, precision)]


def choose_dot_product(target: Target, precision: str) -> DotProduct | None:
    if _is_emulating():
        unpadded = (dot for dot in DOT_PRODUCTS.values() if dot.precision == precision and dot.k_multiple == 1)
        return replace(next(unpadded), is_twin=True)
    return next(
        (dot for dot in dot_products_of(target, precision) if enable(dot.features) and _passes_trial(dot, target)), None
    )


def _is_emulating() -> bool:
    if (setting := os.environ.get(EMULATE, "").strip()) not in ("", "0", "1"):
        raise InputError(f"{EMULATE} must be 0 or 1, not {setting!r}")
    return setting == "1"


def _passes_trial(dot: DotProduct, target: Target) -> bool:
    """The cache keeps the verdict of the trial for each kind of processor."""
    if dot not in _verdicts:
        entry = f"trial-{cache_key(dot.name, toolchain(target), llvm.get_host_cpu_name(), sorted(host_features()))}"
        if (verdict := cache.read(entry)) is None:
            from upcreek.backends.cpu import trial

            verdict = b"wrong" if not trial.is_right(dot) else b"passed" if trial.is_faster(dot) else b"slow"
            cache.write(entry, verdict)
        _verdicts.setdefault(dot, verdict)
    return _verdicts[dot] == b"passed"
