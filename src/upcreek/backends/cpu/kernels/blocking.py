"""How the rows and panels of a product are cut into units, for the cache and for the threads."""

from __future__ import annotations

from dataclasses import dataclass

from upcreek.ir import Size, same
from upcreek.ir.sizes import ceil_divide, choose, maximum, minimum

_CACHED_WEIGHT_BYTES = 256 << 10
"""Weights beyond this come from far away each time, so they should be used for more rows."""


@dataclass(frozen=True, eq=False)
class Blocking:
    """A unit is a block of rows and a group of panels."""

    block: Size
    blocks: Size
    group: Size
    groups: Size

    @staticmethod
    def of(
        rows: Size,
        block: Size,
        reuse: int,
        multiple: Size,
        panels: Size,
        weight_bytes: Size,
        threads: Size,
        *,
        prepares: bool,
    ) -> Blocking:
        """Blocks of about `block` rows, in whole `multiple`s. Distant weights want to be used for `reuse` rows.

        With `prepares`, each unit first computes its rows, so units that share a block repeat that work.
        """
        distant = weight_bytes >= _CACHED_WEIGHT_BYTES
        block = maximum(choose(distant, maximum(block, reuse), block), multiple)
        count = maximum((rows + block // 2) // block, 1)
        group = maximum(panels, 1)
        # With few rows, threads that shared them would each have to read all of the weights.
        least = maximum(choose(distant, reuse // (2 if prepares else 1), 1), multiple)
        sharing = minimum(maximum(rows // least, 1), threads)
        count = ceil_divide(count, sharing) * sharing
        if not same(group, 1):
            parts = threads // sharing
            group = ceil_divide(group, parts) if prepares else choose(parts > 1, 1, group)
        block = maximum(ceil_divide(ceil_divide(rows, count), multiple), 1) * multiple
        return Blocking(block, ceil_divide(rows, block), group, ceil_divide(panels, group))
