"""The microkernels of reduced precision, one for each `DotProduct`, and the twin in plain IR that stands for any.

A is a dense block of narrow rows. Packed B is [K / kr, nr, kr], so each 32-bit lane finds its `kr` elements together.
The sums are int32 for int8 and float32 otherwise. A microkernel may compute more rows than it is asked for, up to `mr`.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from upcreek.backends.cpu.kernel import KernelCode
from upcreek.backends.cpu.kernels.prefetcher import Prefetcher
from upcreek.backends.cpu.native import bfloat16
from upcreek.backends.cpu.native.dot_products import DotProduct
from upcreek.backends.cpu.native.values import FLOAT32, INT16, INT32, INT64, UINT8, Index, Pointer, SimdValue, TailMask
from upcreek.ir import DType

_FP16_K_BLOCK = 64
"""A float16 sum takes half so many products, and is then added to a float32 one."""
_MAX_UNROLLED_PRODUCTS = 48
_AMX_ROWS, _AMX_ROW_BYTES = 16, 64


@dataclass(frozen=True)
class Tile:
    """`c` [rows, nr] becomes `a` [rows, dim_k] times the first `vectors` vectors of each row of `b`."""

    a: Pointer
    b: Pointer
    c: Pointer
    rows: SimdValue
    mr: int
    nr: int
    vectors: int
    dim_k: int
    prefetchers: Sequence[Prefetcher]
    """Each advances by a step for each element of K."""


def sum_dtype(dot: DotProduct) -> DType:
    return INT32 if dot.precision == "int8" else FLOAT32


@contextmanager
def prepared(k: KernelCode, dot: DotProduct) -> Iterator[None]:
    """A block around all uses of a microkernel in one function."""
    is_amx = "amx-tile" in dot.features and not dot.is_twin
    k.features = () if dot.is_twin else dot.features
    if is_amx:
        _configure_amx(k)
    yield
    if is_amx:
        k.call("x86.tilerelease", "void", [])


def multiply(k: KernelCode, dot: DotProduct, tile: Tile) -> None:
    if dot.is_twin:
        _twin(k, dot, tile)
    else:
        {"amx-int8": _amx, "amx-bf16": _amx, "smmla": _smmla}.get(dot.name, _by_lanes)(k, dot, tile)


# Instructions that treat each lane by itself


def _as(value: SimdValue, element: str, bits: int) -> str:
    """An operand with the same bits, typed as a vector of these elements."""
    type_ = f"<{value.lanes * value.dtype.itemsize * 8 // bits} x {element}>"
    return f"{type_} {value.code.name(f'bitcast {value} to {type_}')}"


def _intrinsic(name: str, element: str, bits: int) -> Callable[[SimdValue, SimdValue, SimdValue], SimdValue]:
    def add_products(sums: SimdValue, a: SimdValue, b: SimdValue) -> SimdValue:
        text = sums.code.call(name, sums.type, [sums, _as(a, element, bits), _as(b, element, bits)])
        return SimdValue(sums.code, sums.dtype, sums.lanes, text)

    return add_products


def _vpmaddwd(sums: SimdValue, a: SimdValue, b: SimdValue) -> SimdValue:
    products = sums.code.call("x86.avx2.pmadd.wd", sums.type, [_as(a, "i16", 16), b])
    total = sums + SimdValue(sums.code, sums.dtype, sums.lanes, products)
    # LLVM would regroup the additions of an unrolled loop, and spill the sums. Empty assembly keeps their order.
    return total.like(f'call {total.type} asm sideeffect "", "=x,0"({total})')


def _fmla_fp16(sums: SimdValue, a: SimdValue, b: SimdValue) -> SimdValue:
    """A lane holds two float16 sums."""
    halves = [_as(value, "half", 16) for value in (a, b, sums)]
    return sums.like(f"bitcast <8 x half> {sums.code.call('fma.v8f16', '<8 x half>', halves)} to {sums.type}")


_INSTRUCTIONS = {
    # LLVM 22 types the operands of vpdpbusd as bytes, and still reads this older form.
    "avx512-vnni": _intrinsic("x86.avx512.vpdpbusd.512", "i32", 32),
    "avx-vnni": _intrinsic("x86.avx512.vpdpbusd.256", "i32", 32),
    "avx512-bf16": _intrinsic("x86.avx512bf16.dpbf16ps.512", "bfloat", 16),
    "vpmaddwd": _vpmaddwd,
    "sdot": _intrinsic("aarch64.neon.sdot.v4i32.v16i8", "i8", 8),
    "smmla": _intrinsic("aarch64.neon.smmla.v4i32.v16i8", "i8", 8),
    "bfdot": _intrinsic("aarch64.neon.bfdot.v4f32.v8bf16", "bfloat", 16),
    "fmla-fp16": _fmla_fp16,
}


def _by_lanes(k: KernelCode, dot: DotProduct, tile: Tile) -> None:
    """As the fp32 microkernel, but the 32 bits that it broadcasts from a row of A are `kr` elements."""
    lanes, add_products = dot.lanes, _INSTRUCTIONS[dot.name]
    for mr in _tile_heights(k, tile, least=1):
        c_vectors = [[tile.c + (i * tile.nr + j * lanes) for j in range(tile.vectors)] for i in range(mr)]
        for first, count in _k_blocks(k, dot, tile.dim_k, [c for row in c_vectors for c in row], lanes):
            k.free_vector_registers()
            sums = [[k.variable(k.constant(0, tile.c.dtype, lanes)) for _ in row] for row in c_vectors]
            for index in _k_steps(k, dot, tile, mr, first, count):
                b_row = tile.b + index * tile.nr
                b_vectors = [(b_row + j * lanes * dot.kr).load(TailMask(lanes * dot.kr)) for j in range(tile.vectors)]
                b_vectors = [b.to(INT16) if dot.a_dtype == "int16" else b for b in b_vectors]
                for i, row in enumerate(sums):
                    a = (tile.a + i * tile.dim_k + index).to(INT32).load().splat(lanes)
                    for b, total in zip(b_vectors, row):
                        total.value = add_products(total.value, a, b)
            for c_row, row in zip(c_vectors, sums):
                for c, total in zip(c_row, row):
                    c.store(
                        _add_halves(c.load(TailMask(lanes)), total.value) if dot.precision == "fp16" else total.value
                    )


def _add_halves(earlier: SimdValue, pairs: SimdValue) -> SimdValue:
    wide = pairs.code.value(FLOAT32, 8, f"fpext {_as(pairs, 'half', 16)} to <8 x float>")
    return earlier + _sum_groups(wide, 2)


def _smmla(k: KernelCode, dot: DotProduct, tile: Tile) -> None:
    """The instruction multiplies two rows by two columns, eight elements deep, into a 2 x 2 block."""
    for mr in _tile_heights(k, tile, least=2):
        blocks = [[k.variable(k.constant(0, INT32, 4)) for _ in range(2 * tile.vectors)] for _ in range(mr // 2)]
        for index in _k_steps(k, dot, tile, mr, 0, tile.dim_k):
            b_pairs = [(tile.b + index * tile.nr + 16 * j).load(TailMask(16)) for j in range(2 * tile.vectors)]
            for i, row in enumerate(blocks):
                a_pair = k.vector([(tile.a + n * tile.dim_k + index).to(INT64).load() for n in (2 * i, 2 * i + 1)])
                for b_pair, block in zip(b_pairs, row):
                    block.value = _INSTRUCTIONS["smmla"](block.value, a_pair, b_pair)
        for i, row in enumerate(blocks):
            for j, (left, right) in enumerate(zip(row[::2], row[1::2])):
                (tile.c + (2 * i * tile.nr + 4 * j)).store(left.value.shuffle([0, 1, 4, 5], right.value))
                (tile.c + ((2 * i + 1) * tile.nr + 4 * j)).store(left.value.shuffle([2, 3, 6, 7], right.value))


def _tile_heights(k: KernelCode, tile: Tile, least: int) -> Iterator[int]:
    """A branch for each height of tile, of which the run takes the lowest that covers the rows."""
    heights = sorted({least, tile.mr // 2, tile.mr})
    chosen = k.index(tile.mr)
    for height in reversed(heights[:-1]):
        chosen = k.select(tile.rows <= height, height, chosen)
    return k.switch(chosen, heights)


def _k_blocks(
    k: KernelCode, dot: DotProduct, dim_k: int, c_vectors: Sequence[Pointer], lanes: int
) -> Iterator[tuple[Index, Index]]:
    """The start and the length of each part of K that is summed in registers. With several, C starts as zeros."""
    if dot.precision != "fp16":
        yield 0, dim_k
        return
    for c in c_vectors:
        c.store(k.constant(0, FLOAT32, lanes))
    for first in k.range(0, dim_k, _FP16_K_BLOCK):
        yield first, k.minimum(dim_k - first, _FP16_K_BLOCK)


def _k_steps(k: KernelCode, dot: DotProduct, tile: Tile, mr: int, first: Index, count: Index) -> Iterator[Index]:
    """A loop along K in steps of `kr`, which is unrolled for full tiles."""
    steps = (count if isinstance(count, int) else math.gcd(tile.dim_k, _FP16_K_BLOCK)) // dot.kr
    most = _MAX_UNROLLED_PRODUCTS // (mr * tile.vectors) if mr == tile.mr else 1
    unrolled = dot.kr * next((n for n in (4, 3, 2) if steps % n == 0 and n <= most), 1)
    for start in k.range(first, first + count, unrolled):
        for prefetcher in tile.prefetchers if mr == tile.mr else ():
            prefetcher.advance(unrolled)
        yield from (start + extra for extra in range(0, unrolled, dot.kr))


# AMX, whose eight registers each hold 16 rows of 64 bytes: here four of C, two of A and two of B


def _configure_amx(k: KernelCode) -> None:
    configuration = k.array(UINT8, 64)
    configuration.store(k.constant(0, UINT8, 64))
    configuration[0] = 1  # the palette
    (configuration + 16).to(INT16).store(k.constant(_AMX_ROW_BYTES, INT16, 8))
    (configuration + 48).store(k.constant(_AMX_ROWS, UINT8, 8))
    k.call("x86.ldtilecfg", "void", [configuration])


def _amx(k: KernelCode, dot: DotProduct, tile: Tile) -> None:
    def instruction(name: str, *registers: int, at: Pointer | None = None, row_stride: int = 0) -> None:
        memory = [at, k.index(row_stride * at.dtype.itemsize)] if at else []
        k.call(f"x86.{name}", "void", [*(f"i8 {register}" for register in registers), *memory])

    blocks = [(i, j) for i in range(2) for j in range(tile.vectors)]
    for i, j in blocks:
        instruction("tilezero", 2 * i + j)
    for index in k.range(0, tile.dim_k, dot.k_multiple):
        for j in range(tile.vectors):
            b = tile.b + index * tile.nr + j * dot.lanes * dot.kr
            instruction("tileloadd64", 6 + j, at=b, row_stride=tile.nr * dot.kr)
        for i, j in blocks:
            if j == 0:
                instruction("tileloadd64", 4 + i, at=tile.a + i * _AMX_ROWS * tile.dim_k + index, row_stride=tile.dim_k)
            instruction("tdpbusd" if dot.precision == "int8" else "tdpbf16ps", 2 * i + j, 4 + i, 6 + j)
    for i, j in blocks:
        instruction(
            "tilestored64", 2 * i + j, at=tile.c + (i * _AMX_ROWS * tile.nr + j * dot.lanes), row_stride=tile.nr
        )


# The twin


def _twin(k: KernelCode, dot: DotProduct, tile: Tile) -> None:
    """A row at a time, with a sum for each of the `kr` positions in a lane. Integers come out exactly the same."""
    widen = bfloat16.widen if dot.precision == "bf16" else lambda x: x.to(tile.c.dtype)
    is_fp16 = dot.precision == "fp16"
    columns = dot.lanes * (tile.vectors if is_fp16 else 1)  # its rounding is a long chain, so several run together
    width = columns * dot.kr
    for row in k.range(tile.rows):
        for column in k.range(0, tile.vectors * dot.lanes, columns):
            c = tile.c + row * tile.nr + column
            for first, count in _k_blocks(k, dot, tile.dim_k, [c], columns):
                sums = k.variable(k.constant(0, tile.c.dtype, width))
                for index in k.range(first, first + count, dot.kr):
                    a = widen((tile.a + row * tile.dim_k + index).load(TailMask(dot.kr)))
                    b = widen((tile.b + index * tile.nr + column * dot.kr).load(TailMask(width)))
                    total = sums.value + a.shuffle([lane % dot.kr for lane in range(width)]) * b
                    sums.value = _to_11_bits(total) if is_fp16 else total
                total = _sum_groups(sums.value, dot.kr)
                c.store(c.load(TailMask(columns)) + total if is_fp16 else total)


def _to_11_bits(x: SimdValue) -> SimdValue:
    """Rounded as to float16, but with the exponents of float32."""
    bits = x.bits_as(INT32)
    return ((bits + 0xFFF + (bits >> 13 & 1)) & -0x2000).bits_as(FLOAT32)


def _sum_groups(vector: SimdValue, size: int) -> SimdValue:
    """The sum of each group of adjacent lanes."""
    for _ in range(size.bit_length() - 1):
        vector = vector.shuffle(range(0, vector.lanes, 2)) + vector.shuffle(range(1, vector.lanes, 2))
    return vector
