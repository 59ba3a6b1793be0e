"""Resizing and adaptive pooling. A thread takes a few neighbouring outputs, and gathers what they need."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass

from upcreek.backends.cuda.kernel import FLOAT, Index, Kernel, KernelCode, TileRange, full, literal
from upcreek.backends.cuda.kernels.reduction import combine
from upcreek.ir.sizes import ceil_divide
from upcreek.ops import AdaptivePool, Resize
from upcreek.ops.image import UNDER_HALF
from upcreek.runtime.views import View

_ELEMENTS = 512


def _outputs(k: KernelCode, output: View) -> tuple[Index, list[Index]]:
    """A thread block's flat indices into the output; and their coordinates, then an index with their shape and mask."""
    (places,) = k.grid(places=TileRange(output.size, _ELEMENTS, len(output.axes)))
    return places, [*map(Index, k.coordinates(places.code, output.shape)), places._replace(axes=0)]


@dataclass(frozen=True, eq=False)
class Interpolate(Kernel):
    op: Resize
    image: View
    output: View

    def generate(self, k: KernelCode) -> None:
        places, indices = _outputs(k, self.output)
        taps = [list(self._taps(k, position, indices[axis].code)) for position, axis in enumerate(self.op.axes)]
        terms = []
        for chosen in itertools.product(*taps):
            for axis, (place, _) in zip(self.op.axes, chosen):
                indices[axis] = Index(place)
            terms.append(" * ".join([k.load(self.image, *indices, other=0), *(w for _, w in chosen if w)]))
        k.store(self.output, " + ".join(terms), places)

    def _taps(self, k: KernelCode, position: int, pixel: str) -> Iterator[tuple[str, str]]:
        """The indices that an output reads along an axis, and their weights."""
        op, size = self.op, self.image.shape[self.op.axes[position]]
        have, want = (k.value(f"{k.size(n)} * 1.0") for n in (size, op.extents[position]))
        if op.alignment == "corners":
            ratio = f"tl.div_rn({have} - 1.0, tl.maximum({want} - 1.0, 1.0))"
        else:
            ratio = f"tl.div_rn({have}, {want})" if (given := op.ratios[position]) is None else k.number(given)
        place = k.value(f"{ratio} * ({pixel} + 0.5) - 0.5" if op.alignment == "centres" else f"{ratio} * {pixel}")
        rounds = op.method == "nearest" and op.alignment == "corners"
        below = k.value(f"libdevice.floor({place} + {literal(UNDER_HALF * rounds, FLOAT)})")
        for step in {"nearest": [0], "linear": [0, 1], "cubic": [-1, 0, 1, 2]}[op.method]:
            index = k.value(f"tl.minimum(tl.maximum({below}.to(tl.int32) + {step}, 0), {k.size(size - 1)})")
            d = k.value(f"tl.abs({place} - {below} - {step})")
            near, far = f"(1.25 * {d} - 2.25) * {d} * {d} + 1", f"((3.75 - 0.75 * {d}) * {d} - 6) * {d} + 3"
            weight = {"nearest": "", "linear": f"1.0 - {d}", "cubic": near if step in (0, 1) else far}[op.method]
            yield index, weight and k.value(weight)


@dataclass(frozen=True, eq=False)
class AdaptivePooling(Kernel):
    op: AdaptivePool
    image: View
    output: View

    def generate(self, k: KernelCode) -> None:
        places, indices = _outputs(k, self.output)
        kind, neutral = ("max", -math.inf) if self.op.kind == "max" else ("sum", 0)
        bins = {}
        for axis, extent in zip(self.op.axes, self.op.extents):
            size, count = k.size(self.image.shape[axis]), k.size(extent)
            edge = k.value(f"({indices[axis].code} + {places.code} * 0).to(tl.int64) * {size}")
            ends = f"{edge} // {count}", f"({edge} + {size} + {count} - 1) // {count}"
            bins[axis] = [k.value(f"({end}).to(tl.int32)") for end in ends]
        k(f"total = {full((_ELEMENTS,), neutral, FLOAT)}")
        with ExitStack() as loops:
            for (axis, (start, end)), extent in zip(bins.items(), self.op.extents):
                step = loops.enter_context(k.loop(k.size(ceil_divide(self.image.shape[axis], extent) + 1)))
                place = k.let(f"{start} + {step}")
                indices[axis] = Index(place, f"({place} < {end})")
            k(f"total = {combine(kind, FLOAT, 'total', k.load(self.image, *indices, other=neutral))}")
        area = " * ".join(f"({end} - {start})" for start, end in bins.values())
        k.store(self.output, "total" if kind == "max" else f"total / ({area} * 1.0)", places)
