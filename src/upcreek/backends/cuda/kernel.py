"""What a kernel is: a description of some work, from which the source of a Triton function is written.

Constant sizes are written into the source and symbolic sizes become arguments, so one function serves every shape.
Indices are 32 bits wide. Known divisors of sizes and addresses are written into the source, so that Triton can
prove that a vector load is aligned.
"""

from __future__ import annotations

import hashlib
import math
import re
import textwrap
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import numpy as np

from upcreek.ir import DType, Size, prod, same
from upcreek.ir.sizes import ceil_divide, terms_of
from upcreek.runtime.views import Address, Axis, View

HALF, FLOAT, INT64 = np.dtype(np.float16), np.dtype(np.float32), np.dtype(np.int64)
WIDEST_ACCESS = 16
"""In bytes. Every allocation starts at a multiple of it."""


@dataclass(frozen=True)
class KernelSource:
    """All that the compiler is given."""

    title: str
    parameters: tuple[tuple[str, str, int], ...]
    """Each one's name, its type as Triton spells it, and what divides it."""
    body: str
    options: tuple[tuple[str, int], ...]

    @cached_property
    def name(self) -> str:
        return f"{self.title}_{hashlib.sha256(repr(self).encode()).hexdigest()[:24]}"

    @property
    def text(self) -> str:
        imports = "import triton\nimport triton.language as tl\nfrom triton.language.extra import libdevice\n"
        names = ", ".join(name for name, _, _ in self.parameters)
        return f"{imports}\n\n@triton.jit\ndef {self.name}({names}):\n{textwrap.indent(self.body, '    ')}\n"


@dataclass(frozen=True, eq=False)
class Kernel:
    allows_fma: ClassVar[bool] = False
    """Whether multiplications and additions may be fused, unless an epilogue has a product that must be rounded."""

    def generate(self, k: KernelCode) -> None:
        """Write the code, starting with `k.grid`."""
        raise NotImplementedError


class TileRange(NamedTuple):
    """A dimension of a kernel's work. Each thread block takes `tile` indices along it, or one if `tile` is 0."""

    extent: Size
    tile: int = 0
    axes: int = 1
    """How many neighbouring axes of a view it covers, taken as one."""


class Index(NamedTuple):
    """The code for indices along a `TileRange`, and for the mask of those that are in bounds."""

    code: str
    mask: str = ""
    axes: int = 1

    def transposed(self) -> Index:
        """A column as a row, or a row as a column."""
        swaps = {"[:, None]": "[None, :]", "[None, :]": "[:, None]"}
        code, mask = (re.sub(r"\[.*?\]", lambda found: swaps[found[0]], text) for text in (self.code, self.mask))
        return Index(code, mask, self.axes)


class KernelCode:
    """Calling it adds lines. Most methods give the code of an expression."""

    def __init__(self, kernel: Kernel, status: Address) -> None:
        self.blocks: Size = 0
        self.warps, self.stages = 4, 1
        self.arguments: list[Size] = []
        """An address is its byte, and a float its bits."""
        self.reads: list[Address] = []
        self.writes: list[Address] = []
        self.may_fail = False
        self.allows_fma = kernel.allows_fma
        self._status = status
        self._parameters: dict[Any, tuple[str, str, int]] = {}
        self._lines: list[list[str]] = [[]]
        self._known: list[dict[str, str]] = [{}]
        self._depths: dict[str, int] = {}
        kernel.generate(self)
        options = ("num_warps", self.warps), ("num_stages", self.stages), ("enable_fp_fusion", self.allows_fma)
        title = type(kernel).__name__.lower()
        self.source = KernelSource(title, tuple(self._parameters.values()), "\n".join(self._lines[0]), options)

    # Statements

    def __call__(self, lines: str) -> None:
        self._lines[-1] += textwrap.dedent(lines).strip().splitlines()

    def value(self, code: str, stem: str = "v") -> str:
        """Name an expression, here."""
        return self._assign(stem, code, len(self._lines) - 1)

    def let(self, code: str) -> str:
        """Name a piece of index arithmetic, once, and ahead of the loops that it does not depend on."""
        if re.fullmatch(r"\w+", code):
            return code
        depth = max((self._depths.get(name, 0) for name in re.findall(r"\w+", code)), default=0)
        if code not in self._known[depth]:
            self._known[depth][code] = self._assign("i", code, depth)
        return self._known[depth][code]

    @contextmanager
    def loop(self, *bounds: int | str, unrolled: bool = False) -> Iterator[str]:
        name = f"step{len(self._depths)}"
        self._depths[name] = len(self._lines)
        self._lines.append([])
        self._known.append({})
        yield name
        self._known.pop()
        body = self._lines.pop()
        header = f"for {name} in {'tl.static_range' if unrolled else 'range'}({', '.join(map(str, bounds))}):"
        self._lines[-1] += [header, *("    " + line for line in body or ["pass"])]

    def fail(self, condition: str, detail: str = "0") -> None:
        """Have the run raise, once it is over, if the condition holds anywhere. Later kernels still run."""
        self.may_fail, status = True, self._pointer(self._status)
        failed = self.value(condition)
        zeros = self.value(f"{failed}.to(tl.int64) * 0")
        self(f"tl.store({status} + {zeros}, {zeros} + 1, {failed})")
        self(f"tl.store({status} + {zeros} + 1, {zeros} + {detail}, {failed})")

    # Arguments

    def size(self, size: Size) -> str:
        if isinstance(size, int):
            return str(size) if size >= 0 else f"({size})"
        factor = _power_of_two_in(size)
        name = self._parameter("n", "i32", size // factor)
        return name if factor == 1 else f"({name} * {factor})"

    def wide_size(self, size: Size) -> str:
        return self._parameter("n", "i64", size, shared=False)

    def number(self, number: float) -> str:
        """A float that differs from layer to layer. As an argument it costs no load, and the layers share a kernel."""
        return self._parameter("f", "fp32", int(np.float32(number).view(np.uint32)), shared=False)

    # Indices

    def grid(self, **ranges: TileRange) -> list[Index]:
        """Divide the dimensions among thread blocks, the last one fastest. Two tiled ones give a column and a row."""
        counts = [ceil_divide(along.extent, along.tile or 1) for along in ranges.values()]
        self.blocks = prod(counts)
        tiled = [name for name, along in ranges.items() if along.tile]
        shapes = dict(zip(tiled, ["[:, None]", "[None, :]"])) if len(tiled) > 1 else {}
        places = self.coordinates("tl.program_id(0)", counts)
        return [
            self.tile(f"{place} * {along.tile}", along, shapes.get(name, ""), name)
            if along.tile
            else Index(self.value(place, name), "", along.axes)
            for (name, along), place in zip(ranges.items(), places)
        ]

    def tile(self, start: str, along: TileRange, shape: str = "", stem: str = "i") -> Index:
        """The indices of the tile that begins at `start`, which is a multiple of the tile."""
        code = self.value(f"{start} + tl.arange(0, {along.tile})", stem) + shape
        whole = same(along.extent % along.tile, 0) and not same(along.extent, 0)
        return Index(code, "" if whole else f"({code} < {self.size(along.extent)})", along.axes)

    def coordinates(self, index: str, extents: Sequence[Size]) -> list[str]:
        """The coordinates of a row-major index."""
        found = []
        for axis, extent in reversed(list(enumerate(extents))):
            if same(extent, 1) or same(extent, 0):
                found.append("0")
            elif same(prod(extents[:axis]), 1):
                found.append(self.let(index))
            else:
                found.append(self.let(f"{index} % {self.size(extent)}"))
                index = self.let(f"{index} // {self.size(extent)}")
        return found[::-1]

    def offset(self, axis: Axis, index: str) -> str:
        """How many elements into memory an index along an axis of a view lies. It is "" where that is always 0."""
        if all(same(dimension.stride, 0) for dimension in axis):
            return ""
        terms = [
            place if same(dimension.stride, 1) else f"{place} * {self.size(dimension.stride)}"
            for place, dimension in zip(self.coordinates(index, [dimension.extent for dimension in axis]), axis)
            if place != "0" and not same(dimension.stride, 0)
        ]
        return self.let(" + ".join(terms)) if terms else ""

    # Memory

    def load(self, view: View, *indices: Index, other: float | None = None, raw: bool = False) -> str:
        """Elements of a view, with fp16 widened unless `raw`.

        With `other`, they have the shape of all the indices, and that value where a mask is off. Without, an index
        with a stride of 0 adds neither its shape nor its mask.
        """
        self.reads.append(view.address)
        pointers, mask = self._access(view, indices, everywhere=other is not None)
        rest = f", {mask}, {literal(other or 0, view.dtype)}" if mask else ""
        widen = {"bool": " != 0", "float16": "" if raw else ".to(tl.float32)"}.get(view.dtype.name, "")
        return self.value(f"tl.load({pointers}{rest}){widen}", "x")

    def store(self, view: View, value: str, *indices: Index) -> None:
        self.writes.append(view.address)
        pointers, mask = self._access(view, indices, everywhere=True)
        stored = "tl.int8" if view.dtype == bool else triton_type(view.dtype)
        self(f"tl.store({pointers}, ({value}).to({stored}){', ' * bool(mask)}{mask})")

    def _access(self, view: View, indices: Sequence[Index], everywhere: bool) -> tuple[str, str]:
        offsets, masks, axis = [], [], 0
        for index in indices:
            offset = self.offset(view.dimensions(axis, axis + index.axes), index.code)
            if offset or everywhere:
                offsets.append(offset or self.let(f"{index.code} * 0"))
                masks.append(index.mask)
            axis += index.axes
        assert axis == len(view.axes), "the indices do not cover the view"
        pointer = self._pointer(view.address)
        return f"{pointer} + ({' + '.join(offsets)})" if offsets else pointer, all_of(*masks)

    def _pointer(self, address: Address) -> str:
        kind, bits = address.dtype.kind.replace("b", "i").replace("f", "fp"), 8 * address.dtype.itemsize
        return self._parameter("p", f"*{kind}{bits}", address.byte, min(_power_of_two_in(address.byte), WIDEST_ACCESS))

    def _parameter(self, stem: str, type_: str, argument: Size, divisor: int = 1, *, shared: bool = True) -> str:
        key = (type_, terms_of(argument)) if shared else object()
        if key not in self._parameters:
            self._parameters[key] = f"{stem}{len(self._parameters)}", type_, divisor
            self.arguments.append(argument)
        return self._parameters[key][0]

    def _assign(self, stem: str, code: str, depth: int) -> str:
        name = f"{stem}{len(self._depths)}"
        self._depths[name] = depth
        self._lines[depth].append(f"{name} = {code}")
        return name


def all_of(*masks: str) -> str:
    return " & ".join(dict.fromkeys(filter(None, masks)))


def computed_type(dtype: DType) -> DType:
    """fp16 is only stored and multiplied. All other arithmetic is in fp32."""
    return FLOAT if dtype == HALF else dtype


def triton_type(dtype: DType) -> str:
    return "tl.int1" if dtype.kind == "b" else f"tl.{dtype.name}"


def literal(number: float, dtype: DType) -> str:
    if dtype.kind != "f":
        return str(int(number))
    return repr(float(number)) if math.isfinite(number) else f"float('{float(number)}')"


def full(shape: Sequence[int], number: float, dtype: DType) -> str:
    return f"tl.full({tuple(shape)}, {literal(number, dtype)}, {triton_type(dtype)})"


def tile_for(extent: Size, least: int, most: int) -> int:
    """The least power of two that covers an extent, within bounds."""
    return min(max(1 << (extent - 1).bit_length(), least), most) if isinstance(extent, int) else most


def _power_of_two_in(size: Size) -> int:
    common = math.gcd(*(coefficient for _, coefficient in terms_of(size)))
    return common & -common
