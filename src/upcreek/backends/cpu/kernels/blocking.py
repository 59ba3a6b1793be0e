"""How a GEMM is divided into work items, for the cache and for the threads."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from upcreek.backends.cpu.kernel import KernelCode
from upcreek.backends.cpu.native.values import Index, SimdValue
from upcreek.backends.cpu.runner.parallel_for import CHUNKS_PER_THREAD
from upcreek.ir import Size, same
from upcreek.ir.sizes import ceil_divide, choose, maximum, minimum

_L2_B_BYTES = 256 << 10
"""A B of this size or more is not expected to stay in L2 from one block of rows to the next."""
_MAX_ITEM_B_BYTES = 4 << 20
"""A run can stop only between work items. With this much of B, one takes some 10 ms."""
_MIN_ITEM_FLOPS = 1 << 18
MIN_STRIP_WIDTH = 96
"""No row of so few pixels is cut."""
_STRIP_MULTIPLE = 24
"""Tiles of 4, 6, 8 and 12 pixels all divide it."""


@dataclass(frozen=True, eq=False)
class Strips:
    """Pixels, in `bands` of `band` each, cut into `count` vertical strips of `width`. A block is a band's part of one.

    A band is one or more whole rows of an image. Blocks go down one strip and then the next, so that the input rows
    which their windows share stay in the cache however wide the image is.
    """

    band: Size
    bands: Size
    width: Size
    count: Size

    @staticmethod
    def of(band: Size, bands: Size, row_width: Size, preferred_width: Size) -> Strips:
        """There are several only if a row is far over the preferred width. A band must then be one row."""
        preferred_width = maximum(preferred_width, MIN_STRIP_WIDTH)
        count = maximum((row_width + preferred_width // 2) // preferred_width, 1)
        if same(count, 1):
            return Strips(band, bands, band, 1)
        width = choose(count > 1, ceil_divide(row_width, count * _STRIP_MULTIPLE) * _STRIP_MULTIPLE, band)
        return Strips(band, bands, width, ceil_divide(band, width))

    def block(self, k: KernelCode, index: Index, pixels: Index) -> tuple[Index, Index]:
        """The first pixel of a block and its number of pixels, out of so many in all."""
        band, bands, width = k.sizes([self.band, self.bands, self.width])
        if same(self.count, 1):
            return index * band, k.minimum(band, pixels - index * band)
        strip, band_index = k.coordinates(index, [0, bands])
        first = band_index * band + strip * width
        return first, k.minimum(k.minimum(width, band - strip * width), pixels - first)


class Item(NamedTuple):
    """A work item: one block of rows, times the panels from `first_panel` to `stop_panel`."""

    block: Index
    first_panel: Index
    stop_panel: Index
    is_new: SimdValue | bool
    """False if the thread's previous item had the same block, whose rows of A are then still in scratch memory."""


@dataclass(frozen=True, eq=False)
class Blocking:
    """A work item is a block of `mc` rows of A times a group of `group_panels` panels of B."""

    strips: Strips
    """The blocks. There is one strip unless A is produced from the rows of a wide image."""
    m_blocks: Size
    group_panels: Size
    n_groups: Size

    @property
    def mc(self) -> Size:
        return self.strips.width

    def items(self, k: KernelCode) -> Iterator[Item]:
        """A loop over the work items that a kernel is asked to do."""
        n_groups, group_panels = k.sizes([self.n_groups, self.group_panels])
        previous = k.variable(k.previous)
        for item in k.range(k.start, k.stop):
            block, group = k.coordinates(item, [0, n_groups])
            is_new = same(self.n_groups, 1) or ~(previous.value - (item - group)).within(n_groups)
            yield Item(block, group * group_panels, (group + 1) * group_panels, is_new)
            previous.value = item

    @staticmethod
    def of(
        dim_m: Size,
        *,
        preferred_mc: Size,
        min_rows: int,
        row_multiple: Size,
        panels: Size,
        b_bytes: Size,
        threads: Size,
        produces_a: bool,
        in_strips: bool = False,
    ) -> Blocking:
        """Blocks of about `preferred_mc` rows, in whole multiples of `row_multiple`.

        If B does not fit in L2, use at least `min_rows` rows, to amortise loading it. N is divided where the blocks are
        too few to share evenly. With `produces_a`, each thread that works on a block first computes its rows of A.
        With `in_strips`, `row_multiple` is the width of an image, whose rows may be cut if they are far too long.
        """
        b_is_large = b_bytes >= _L2_B_BYTES
        preferred_mc = choose(b_is_large, maximum(preferred_mc, min_rows), preferred_mc)
        mc = maximum(preferred_mc, row_multiple)
        m_blocks = maximum((dim_m + mc // 2) // mc, 1)
        # Threads that divide M each read all of B, so with few rows some of them divide N instead.
        min_thread_rows = maximum(choose(b_is_large, min_rows // (2 if produces_a else 1), 1), row_multiple)
        m_threads = minimum(maximum(dim_m // min_thread_rows, 1), threads)
        m_blocks = ceil_divide(m_blocks, m_threads) * m_threads
        group_panels = maximum(panels, 1)
        if not same(group_panels, 1):
            items = minimum(dim_m * b_bytes // (2 * _MIN_ITEM_FLOPS), CHUNKS_PER_THREAD * threads)
            for_threads = maximum(choose(threads > 1, items // m_blocks, 1), threads // m_threads)
            group_panels = ceil_divide(group_panels, maximum(for_threads, ceil_divide(b_bytes, _MAX_ITEM_B_BYTES)))
            if not produces_a:
                group_panels = choose(m_threads < threads, 1, group_panels)
        mc = maximum(ceil_divide(ceil_divide(dim_m, m_blocks), row_multiple), 1) * row_multiple
        bands = ceil_divide(dim_m, mc)
        strips = Strips.of(mc, bands, row_multiple, preferred_mc) if in_strips else Strips(mc, bands, mc, 1)
        return Blocking(strips, strips.bands * strips.count, group_panels, ceil_divide(panels, group_panels))
