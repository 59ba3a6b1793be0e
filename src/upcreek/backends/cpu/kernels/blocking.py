"""How a GEMM is divided into work items, for the cache and for the threads."""

from __future__ import annotations

from dataclasses import dataclass

from upcreek.ir import Size, same
from upcreek.ir.sizes import ceil_divide, choose, maximum, minimum

_L2_B_BYTES = 256 << 10
"""A B of this size or more is not expected to stay in L2 from one block of rows to the next."""
_MAX_ITEM_B_BYTES = 4 << 20
"""A run can stop only between work items. With this much of B, one takes some 10 ms."""


@dataclass(frozen=True, eq=False)
class Blocking:
    """A work item is a block of `mc` rows of A times a group of `group_panels` panels of B."""

    mc: Size
    m_blocks: Size
    group_panels: Size
    n_groups: Size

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
    ) -> Blocking:
        """Blocks of about `preferred_mc` rows, in whole multiples of `row_multiple`.

        If B does not fit in L2, use at least `min_rows` rows, to amortise loading it. With `produces_a`, each work item
        first computes its rows of A, so items that share a block repeat that work, and N is divided only if need be.
        """
        b_is_large = b_bytes >= _L2_B_BYTES
        mc = maximum(choose(b_is_large, maximum(preferred_mc, min_rows), preferred_mc), row_multiple)
        m_blocks = maximum((dim_m + mc // 2) // mc, 1)
        # Threads that divide M each read all of B, so with few rows some of them divide N instead.
        min_thread_rows = maximum(choose(b_is_large, min_rows // (2 if produces_a else 1), 1), row_multiple)
        m_threads = minimum(maximum(dim_m // min_thread_rows, 1), threads)
        m_blocks = ceil_divide(m_blocks, m_threads) * m_threads
        group_panels = maximum(panels, 1)
        if not same(group_panels, 1):
            n_threads = threads // m_threads
            group_panels = (
                ceil_divide(group_panels, n_threads) if produces_a else choose(n_threads > 1, 1, group_panels)
            )
            if not produces_a:
                min_groups = maximum(ceil_divide(b_bytes, _MAX_ITEM_B_BYTES), 1)
                group_panels = minimum(group_panels, maximum(ceil_divide(panels, min_groups), 1))
        mc = maximum(ceil_divide(ceil_divide(dim_m, m_blocks), row_multiple), 1) * row_multiple
        return Blocking(mc, ceil_divide(dim_m, mc), group_panels, ceil_divide(panels, group_panels))
