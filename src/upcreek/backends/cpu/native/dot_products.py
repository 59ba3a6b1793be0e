"""The instructions that multiply narrow numbers, from which the microkernels of reduced precision are made."""

from __future__ import annotations

from dataclasses import dataclass

from upcreek.backends.cpu.native.targets import TARGETS

_WIDE_TILES = ((4, 6), (3, 8), (2, 12), (1, 12))
"""For 32 vector registers."""


@dataclass(frozen=True)
class DotProduct:
    """An instruction that adds `kr` products of narrow operands to each 32-bit sum."""

    name: str
    precision: str
    isa: str
    """The name of the target that it extends."""
    features: tuple[str, ...]
    """What the processor needs beyond that, by LLVM's names."""
    a_dtype: str
    """How the elements of A are stored. NumPy has no bfloat16, so that is "uint16"."""
    kr: int
    speedup: float
    """Its microkernel's speed over that of fp32, measured for vpmaddwd, and otherwise from peak rates."""
    tiles: tuple[tuple[int, int], ...] = _WIDE_TILES
    """The vectors in a row of a tile, and its `mr`, best first."""
    k_multiple: int = 1
    """K is padded to a multiple of this, and of `kr`."""
    is_twin: bool = False
    """Whether plain LLVM IR does the same arithmetic on the same layouts instead, on any processor."""

    @property
    def lanes(self) -> int:
        return TARGETS[self.isa].lanes

    @property
    def b_dtype(self) -> str:
        return "int8" if self.precision == "int8" else self.a_dtype

    def __str__(self) -> str:
        return f"the emulation of {self.name}" if self.is_twin else self.name


_AMX = ("amx-tile", "avx512bf16")

DOT_PRODUCTS = {
    dot.name: dot
    for dot in [
        DotProduct("amx-int8", "int8", "avx512", (*_AMX, "amx-int8"), "uint8", 4, 10, ((2, 32),), k_multiple=64),
        DotProduct("amx-bf16", "bf16", "avx512", (*_AMX, "amx-bf16"), "uint16", 2, 6, ((2, 32),), k_multiple=32),
        DotProduct("avx512-vnni", "int8", "avx512", ("avx512vnni",), "uint8", 4, 3.4),
        DotProduct("avx512-bf16", "bf16", "avx512", ("avx512bf16",), "uint16", 2, 1.9),
        DotProduct("avx-vnni", "int8", "avx2", ("avxvnni",), "uint8", 4, 3.4, ((3, 4), (2, 6), (1, 12))),
        # vpmaddubsw would take bytes, but it saturates. vpmaddwd needs a register for its products.
        DotProduct("vpmaddwd", "int8", "avx2", (), "int16", 2, 1.4, ((2, 5), (1, 10))),
        DotProduct("smmla", "int8", "neon", ("i8mm",), "int8", 8, 5, ((3, 8), (2, 8), (1, 8))),
        DotProduct("sdot", "int8", "neon", ("dotprod",), "int8", 4, 3.4),
        DotProduct("bfdot", "bf16", "neon", ("bf16",), "uint16", 2, 1.9),
        DotProduct("fmla-fp16", "fp16", "neon", ("fullfp16",), "float16", 2, 1.7),
    ]
}
"""The best first."""
