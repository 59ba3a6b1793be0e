"""Turning ids into vectors."""

from __future__ import annotations

from upcreek.errors import ModelError
from upcreek.frontends.common.values import FLOAT32, Tensor
from upcreek.frontends.paddle.lowering import Lowering
from upcreek.frontends.paddle.registry import operator
from upcreek.ir import DType, Size

_TRAINING_ONLY = """
    sparse is_sparse is_distributed grad_inplace remote_prefetch trainer_id height_sections epmap table_names
    entry entry_config table_class slot
"""


@operator(
    "lookup_table",
    "lookup_table_v2",
    inputs=["Ids", "W"],
    pir=["embedding", "lookup_table(table, ids)"],
    ignores=_TRAINING_ONLY,
    offsets="ids",
)
def embedding(g: Lowering, ids: Tensor, table: Tensor, *, padding_idx: int = -1) -> Tensor:
    """The row of the table for each id, and zeros for `padding_idx`. Any other id outside the table is an error.

    `lookup_table` wants the ids to end in an axis of size 1, which the rows replace.
    """
    g.require(table.rank == 2, "the table must be a matrix, not {}", table.shape)
    ids = g.indices(without_last_axis(g, ids) if g.spelling == "lookup_table" else ids)
    if padding_idx == -1 or _is_zero_row(table, padding_idx):
        return g.gather(table, ids)
    is_padding = g.equal(ids, padding_idx)
    return g.where(g.unsqueeze(is_padding, -1), 0, g.gather(table, g.where(is_padding, 0, ids)))


@operator("one_hot", "one_hot_v2", pir="one_hot(ids, depth)", aliases={"depth": "depth_tensor"}, offsets="ids")
def one_hot(
    g: Lowering, ids: Tensor, *, depth: Size, dtype: DType = FLOAT32, allow_out_of_range: bool = False
) -> Tensor:
    """For each id, `depth` zeros with a one at that position.

    An id outside them is an error or, with `allow_out_of_range`, gives only zeros. ProgramDesc's `one_hot` wants
    the ids to end in an axis of size 1, which the vectors replace.
    """
    ids = g.indices(without_last_axis(g, ids) if g.spelling == "one_hot" and not g.is_pir else ids)
    if not allow_out_of_range:
        ids = g.ensure(ids, (ids >= 0) & (ids < depth), "an id is outside [0, depth)")
    return g.cast(g.equal(g.unsqueeze(ids, -1), g.iota(depth)), dtype)


def without_last_axis(g: Lowering, ids: Tensor) -> Tensor:
    g.require(ids.rank > 0 and ids.shape[-1] == 1, "the ids must end in an axis of size 1, unlike {}", ids.shape)
    return g.squeeze(ids, -1)


def _is_zero_row(table: Tensor, row: int) -> bool:
    return table.constant is not None and 0 <= row < len(table.constant) and not table.constant[row].any()


@operator("shard_index", pir="shard_index", offsets="x")
def shard_index(
    g: Lowering, x: Tensor, *, index_num: int, nshards: int, shard_id: int, ignore_value: int = -1
) -> Tensor:
    """Each index's place in shard `shard_id` of a table of `index_num` rows, or `ignore_value` if another has it."""
    if not 0 <= shard_id < nshards or index_num < 1:
        raise ModelError(f"there is no shard {shard_id} of {nshards} in a table of {index_num} rows")
    rows = -(-index_num // nshards)
    x = g.ensure(x, (x >= 0) & (x < index_num), f"an index is outside a table of {index_num} rows")
    return g.where(g.equal(x // rows, shard_id), x % rows, ignore_value)
