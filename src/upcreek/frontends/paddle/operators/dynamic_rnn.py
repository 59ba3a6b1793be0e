"""The operators of Fluid's DynamicRNN and IfElse, which deal a batch of sequences out and collect it again.

DynamicRNN sorts sequences by length, longest first, so those that are still running at any step come first.
"""

from __future__ import annotations

from dataclasses import dataclass

from upcreek.frontends.common import arrays
from upcreek.frontends.common.arrays import ElementType, Packed, TensorArray
from upcreek.frontends.common.offsets import from_lengths, largest, lengths_of, take_ranges
from upcreek.frontends.common.values import Sequences, Tensor
from upcreek.frontends.paddle.lowering import Lowering
from upcreek.frontends.paddle.operators.joining import concat
from upcreek.frontends.paddle.registry import operator
from upcreek.ir import Size
from upcreek.ops import Cumsum, SearchSorted, Sort
from upcreek.ops.indexing import INT64
from upcreek.ops.segments import sequence_numbers


@dataclass(frozen=True)
class RankTable:
    offsets: tuple[Tensor, ...]
    """The levels down to the one whose sequences are ranked."""
    order: Tensor
    """The numbers of the sequences, longest first."""
    lengths: Tensor
    """Their lengths, in that order."""
    steps: Size


@operator("lod_rank_table")
def lod_rank_table(g: Lowering, x: Sequences, *, level: int = 0) -> RankTable:
    """Rank the sequences at one level of offsets by length, longest first. Equal ones keep their order."""
    g.require(0 <= level < len(x.offsets), "its input has no level {} of offsets: feed it as upcreek.Ragged", level)
    lengths = lengths_of(g, x.offsets[level])
    ranked, order = g.emit_all(Sort(0, lengths.shape[0], descending=True), lengths)
    return RankTable(x.offsets[: level + 1], order, ranked, largest(g, lengths))


@operator("max_sequence_len", inputs=["RankTable"])
def max_sequence_len(g: Lowering, table: RankTable) -> Tensor:
    """The length of the longest sequence in a rank table, as an int64 vector of one."""
    return g.sizes([table.steps])


@operator("lod_tensor_to_array", inputs=["X", "RankTable"])
def lod_tensor_to_array(g: Lowering, x: Sequences, table: RankTable) -> TensorArray:
    """A tensor array whose element `t` holds step `t` of each sequence that has one, in the table's order."""
    depth = len(table.offsets)
    g.require(len(x.offsets) >= depth, "its input has no level {} of offsets: feed it as upcreek.Ragged", depth - 1)
    offsets, items = x.offsets[depth - 1], Sequences(x.data, x.offsets[depth:])
    complaint = "its input's sequences differ in length from those that were ranked"
    g.require(offsets.size == table.offsets[-1].size, complaint)
    offsets = g.ensure(offsets, g.equal(offsets, table.offsets[-1]), complaint)
    edges = _step_edges(g, table)
    steps = sequence_numbers(g, edges, _count(items))
    ranks = g.iota(_count(items)) - g.gather(edges, steps)
    dealt = _take(g, items, g.gather(offsets, g.gather(table.order, ranks)) + steps)
    levels = []
    for level in dealt.offsets:
        levels.append(arrays.column_of(g, lengths_of(g, level), lengths_of(g, edges)))
        edges = g.gather(level, edges)
    type_ = ElementType(x.data.dtype, (None, *x.data.shape[1:]), len(levels))
    return Packed(type_, (arrays.column_of(g, dealt.data, lengths_of(g, edges)), *levels))


@operator("array_to_lod_tensor", inputs=["X", "RankTable"])
def array_to_lod_tensor(g: Lowering, array: TensorArray, table: RankTable) -> Sequences:
    """Collect the steps of each sequence from a tensor array: the reverse of `lod_tensor_to_array`."""
    type_ = array.element_type()
    g.require(type_ is not None and bool(type_.shape), "the tensor array is empty, or holds scalars")
    assert type_ is not None
    packed = arrays.pack(g, array, type_)
    edges = from_lengths(g, packed.columns[min(type_.levels, 1)].sizes_along(g, 0))
    offsets = table.offsets[-1]
    total = largest(g, offsets)
    owners = sequence_numbers(g, offsets, total)
    steps = g.iota(total) - g.gather(offsets, owners)
    ranks = g.gather(g.emit_all(Sort(0, table.order.shape[0]), table.order)[1], owners)
    ranks = g.ensure(ranks, ranks < g.gather(lengths_of(g, edges), steps), "a step lacks one of its sequences")
    dealt = Sequences(arrays.concatenated(g, packed, 0), packed.offsets(g))
    collected = _take(g, dealt, g.gather(edges, steps) + ranks)
    return Sequences(collected.data, table.offsets + collected.offsets)


@operator("reorder_lod_tensor_by_rank", inputs=["X", "RankTable"])
def reorder_by_rank(g: Lowering, x: Sequences, table: RankTable) -> Sequences:
    """Put the outermost sequences of the input, or its rows if it has none, in the order of a rank table."""
    return _take(g, x, table.order)


@operator("shrink_rnn_memory", inputs=["X", "RankTable", "I"])
def shrink_rnn_memory(g: Lowering, x: Sequences, table: RankTable, step: Tensor) -> Sequences:
    """The first rows or sequences of the input: as many as there are sequences still running at step `I`."""
    running = table.lengths > g.reshape(g.indices(step), ())
    (count,) = g.sizes_of(g.reduce("sum", g.cast(running, INT64)), low=0)
    levels = []
    for offsets in x.offsets:
        levels.append(g.part(offsets, 0, 0, count + 1))
        (count,) = g.sizes_of(g.part(offsets, 0, count, 1), low=0)
    return Sequences(g.part(x.data, 0, 0, count), tuple(levels))


@operator("split_lod_tensor", inputs=["X", "Mask"], outputs=["OutTrue", "OutFalse"])
def split_lod_tensor(g: Lowering, x: Sequences, mask: Tensor, *, level: int = 0) -> tuple[Sequences, Sequences]:
    """The sequences at `level`, or the rows, at which `Mask` is true, and those at which it is false."""
    items, chosen = Sequences(x.data, x.offsets[level:]), g.cast(mask, bool)
    return _take(g, items, g.nonzero(chosen)), _take(g, items, g.nonzero(~chosen))


@operator("merge_lod_tensor", "merge_lod_tensor_infer", inputs=["X", "Mask", "InTrue", "InFalse"])
def merge_lod_tensor(
    g: Lowering, x: Sequences, mask: Tensor, chosen: Sequences, others: Sequences, *, level: int = 0
) -> Sequences:
    """Interleave two batches as `Mask` says: the reverse of `split_lod_tensor`. `X` gives the offsets above `level`."""
    flags = g.flatten(g.cast(mask, bool))
    before = g.emit(Cumsum(0, exclusive=True), g.cast(flags, INT64))
    positions = g.where(flags, before, g.iota(flags.size) - before + _count(chosen))
    merged = _take(g, concat(g, [chosen, others]), positions)
    return Sequences(merged.data, x.offsets[:level] + merged.offsets)


def _step_edges(g: Lowering, table: RankTable) -> Tensor:
    """Where each step starts, if the steps of the running sequences are laid end to end."""
    return from_lengths(g, g.emit(SearchSorted(), -table.lengths, -g.iota(table.steps)))


def _count(x: Sequences) -> Size:
    """The number of outermost sequences, or else of rows."""
    return x.offsets[0].size - 1 if x.offsets else (*x.data.shape, 1)[0]


def _take(g: Lowering, x: Sequences, numbers: Tensor) -> Sequences:
    """The outermost sequences, or else the rows, with these numbers."""
    levels: tuple[Tensor, ...] = ()
    for offsets, below in zip(x.offsets, [*x.offsets[1:], x.data]):
        starts, lengths = g.gather(offsets, numbers), g.gather(lengths_of(g, offsets), numbers)
        taken = take_ranges(g, g.iota(below.shape[0]), starts, lengths)
        numbers, levels = taken.data, levels + taken.offsets
    return Sequences(g.gather(x.data, numbers), levels)
