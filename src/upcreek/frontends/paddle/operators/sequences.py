"""Pooling, rearranging and padding ragged sequences."""

from __future__ import annotations

from functools import reduce
from operator import add
from typing import Literal

from upcreek.errors import ModelError
from upcreek.frontends.common.offsets import (
    bounds_of_rows,
    ends_of,
    ensure_covers,
    ensure_offsets,
    flat_tokens,
    gather_or,
    keep_rows,
    largest,
    last_level,
    lengths_of,
    only_level,
    pack,
    starts_of,
    take_ranges,
    unpack,
)
from upcreek.frontends.common.values import Sequences, Tensor
from upcreek.frontends.paddle.lowering import Lowering
from upcreek.frontends.paddle.registry import operator
from upcreek.ir import DType, Size, prod
from upcreek.ir.sizes import choose
from upcreek.ops import Scatter, SegmentReduce
from upcreek.ops.indexing import INT64
from upcreek.ops.segments import require_shape, sequence_numbers


@operator("sequence_pool", outputs=["Out", "MaxIndex"], pir="sequence_pool")
def sequence_pool(
    g: Lowering,
    x: Sequences,
    *,
    pooltype: Literal["AVERAGE", "SUM", "SQRT", "MAX", "FIRST", "LAST"] = "AVERAGE",
    pad_value: float = 0.0,
) -> Sequences:
    """Reduce each sequence of the last level to one row; the levels above stay.

    SQRT divides the sum by the square root of the length. An empty sequence gives `pad_value`.
    """
    offsets, data = last_level(g, x), x.data
    if pooltype in ("FIRST", "LAST"):
        offsets = ensure_covers(g, offsets, data.shape[0])
        rows = starts_of(g, offsets) if pooltype == "FIRST" else ends_of(g, offsets) - 1
        return Sequences(gather_or(g, data, rows, lengths_of(g, offsets) > 0, pad_value), x.offsets[:-1])
    pooled = g.emit(SegmentReduce("max" if pooltype == "MAX" else "sum"), data, offsets)
    lengths = g.reshape(lengths_of(g, offsets), (pooled.shape[0], *[1] * (data.rank - 1)))
    if pooltype in ("AVERAGE", "SQRT"):
        divisor = g.cast(g.maximum(lengths, 1), data.dtype)
        pooled = pooled / (divisor if pooltype == "AVERAGE" else g.apply("sqrt", divisor))
    return Sequences(g.where(lengths > 0, pooled, pad_value), x.offsets[:-1])


@operator("sequence_softmax", pir="sequence_softmax", ignores="data_format")
def sequence_softmax(g: Lowering, x: Sequences) -> Sequences:
    """Softmax over each sequence of the last level. Each row holds one number."""
    offsets, data = last_level(g, x), flat_tokens(g, x.data)
    owners = sequence_numbers(g, offsets, data.shape[0])
    powers = g.apply("exp", data - g.gather(g.emit(SegmentReduce("max"), data, offsets), owners))
    totals = g.gather(g.emit(SegmentReduce("sum"), powers, offsets), owners)
    return Sequences(g.reshape(powers / totals, x.data.shape), x.offsets)


@operator("sequence_reverse", outputs=["Y"])
def sequence_reverse(g: Lowering, x: Sequences) -> Sequences:
    """Reverse the rows of each sequence."""
    starts, ends = bounds_of_rows(g, only_level(g, x), x.data.shape[0])
    return Sequences(g.gather(x.data, starts + ends - 1 - g.iota(x.data.shape[0])), x.offsets)


@operator("sequence_concat")
def sequence_concat(g: Lowering, parts: list[Sequences]) -> Sequences:
    """Join the first sequences of all inputs, then the second ones, and so on."""
    levels = [_covering(g, part, "each input") for part in parts]
    starts: list[Tensor] = []
    passed: Size = 0
    for part, level in zip(parts, levels):
        counts = level.shape[0] - 1, levels[0].shape[0] - 1
        g.require(counts[0] == counts[1], "one input has {} sequences and another {}", *counts)
        starts.append(starts_of(g, level) + passed)
        passed += part.data.shape[0]
    lengths = g.stack([lengths_of(g, level) for level in levels], 1)
    rows = g.concat([part.data for part in parts], 0)
    return Sequences(take_ranges(g, rows, g.flatten(g.stack(starts, 1)), lengths, passed).data, (reduce(add, levels),))


@operator("sequence_slice", inputs=["X", "Offset", "Length"])
def sequence_slice(g: Lowering, x: Sequences, offset: Tensor, length: Tensor) -> Sequences:
    """Take `length` rows from `offset` on in each sequence. Both hold one integer for each sequence."""
    level = _covering(g, x)
    count = level.shape[0] - 1
    for given in (offset, length):
        g.require(given.size == count, "it needs an offset and a length for each of {} sequences", count)
    offset, length = (g.reshape(g.indices(given), [count]) for given in (offset, length))
    inside = (offset >= 0) & (length >= 0) & (length <= lengths_of(g, level) - offset)
    length = g.ensure(length, inside, "a slice lies outside its sequence")
    return take_ranges(g, x.data, starts_of(g, level) + offset, length)


@operator("sequence_expand", inputs=["X", "Y"], pir="sequence_expand")
def sequence_expand(g: Lowering, x: Sequences, y: Sequences, *, ref_level: int = -1) -> Sequences:
    """Repeat each sequence of `x` as many times as the matching sequence at level `ref_level` of `y` is long.

    If `x` has no offsets, its rows are repeated and the result has none either.
    """
    last_level(g, y, "Y")
    g.require(-1 <= ref_level < len(y.offsets), "Y has no level {} of offsets", ref_level)
    below = y.offsets[ref_level:][1:]
    copies = below[0].shape[0] - 1 if below else y.data.shape[0]
    if not x.offsets:
        return Sequences(_repeat(g, x.data, y.offsets[ref_level], copies))
    level = _covering(g, x, "X")
    starts, lengths = (_repeat(g, of(g, level), y.offsets[ref_level], copies) for of in (starts_of, lengths_of))
    return take_ranges(g, x.data, starts, lengths)


@operator("sequence_expand_as", inputs=["X", "Y"])
def sequence_expand_as(g: Lowering, x: Tensor, y: Sequences) -> Sequences:
    """Repeat each row of `x` to the length of the matching sequence of `y`, whose offsets the result takes."""
    return Sequences(_repeat(g, x, only_level(g, y, "Y"), y.data.shape[0]), y.offsets)


def _repeat(g: Lowering, x: Tensor, offsets: Tensor, total: Size) -> Tensor:
    g.require(x.rank > 0, "X is a scalar")
    count = offsets.shape[0] - 1
    g.require(x.shape[0] == count, "X has {} items to repeat, but Y has {} sequences", x.shape[0], count)
    return g.gather(x, sequence_numbers(g, ensure_covers(g, offsets, total), total))


@operator("sequence_reshape")
def sequence_reshape(g: Lowering, x: Sequences, *, new_dim: int) -> Sequences:
    """Cut each sequence's elements anew into rows of `new_dim`."""
    if new_dim <= 0:
        raise ModelError(f"new_dim must be positive, not {new_dim}")
    elements = _covering(g, x) * prod(x.data.shape[1:])
    message = f"a sequence does not divide into rows of {new_dim}"
    g.require(x.data.size % new_dim == 0, message)
    offsets = g.ensure(elements // new_dim, g.equal(elements % new_dim, 0), message)
    return Sequences(g.reshape(x.data, (x.data.size // new_dim, new_dim)), (offsets,))


@operator("sequence_erase")
def sequence_erase(g: Lowering, x: Sequences, *, tokens: list[int] | None) -> Sequences:
    """Remove the rows that hold one of `tokens`."""
    offsets, column = last_level(g, x), g.unsqueeze(flat_tokens(g, x.data), 1)
    unwanted = g.reduce("max", g.equal(column, g.constant([tokens or []], column.dtype)), [1])
    kept = keep_rows(g, column, ensure_covers(g, offsets, column.shape[0]), ~unwanted)
    return Sequences(kept.data, x.offsets[:-1] + kept.offsets)


@operator("sequence_scatter", inputs=["X", "Ids", "Updates"])
def sequence_scatter(g: Lowering, x: Tensor, ids: Sequences, updates: Tensor) -> Tensor:
    """Add each of `updates` to the matrix `x`, in the row of its sequence and the column that `ids` gives."""
    g.require(x.rank == 2, "X must be a matrix, not {}", x.shape)
    owners = sequence_numbers(g, _covering(g, ids, "Ids"), ids.data.shape[0])
    places = g.flat_index([owners, flat_tokens(g, ids.data)], x.shape)
    return g.reshape(g.emit(Scatter("add"), g.flatten(x), places, g.flatten(updates)), x.shape)


@operator("sequence_pad", inputs=["X", "PadValue"], outputs=["Out", "Length"])
def sequence_pad(g: Lowering, x: Sequences, pad_value: Tensor, *, padded_length: int = -1) -> tuple[Tensor, Tensor]:
    """Lay sequences out as [sequences, padded_length, ...], and give their lengths. -1 pads to the longest.

    `pad_value` is one number or one row.
    """
    offsets = _covering(g, x)
    lengths = lengths_of(g, offsets)
    if padded_length == -1:
        steps = largest(g, lengths)
    else:
        steps = padded_length
        offsets = g.ensure(offsets, lengths <= steps, f"a sequence is longer than the padded length, {steps}")
    if g.decide(pad_value.size == 1, likely=True):
        pad_value = g.reshape(pad_value, ())
    else:
        require_shape(g.require, "PadValue, unless it is one number,", pad_value, x.data.shape[1:])
    return unpack(g, x.data, offsets, steps, pad_value), lengths


@operator("sequence_unpad", inputs=["X", "Length"])
def sequence_unpad(g: Lowering, x: Tensor, length: Tensor) -> Sequences:
    """Keep the first `length` steps of each entry of [sequences, steps, ...], as ragged sequences."""
    return pack(g, g.unsqueeze(x, 2) if x.rank == 2 else x, length)


@operator("sequence_mask", outputs=["Y"], pir="sequence_mask(x, maxlen)", aliases={"maxlen": "MaxLenTensor"})
def sequence_mask(g: Lowering, x: Tensor, *, maxlen: Size = -1, out_dtype: DType = INT64) -> Tensor:
    """For each length in `x`, that many ones and then zeros, along a new last axis of `maxlen`.

    A negative `maxlen` stands for the largest length.
    """
    steps = maxlen if (maxlen >= 0) is True else choose(maxlen < 0, largest(g, g.cast(x, INT64)), maxlen)
    return g.cast(g.cast(g.iota(steps), x.dtype) < g.unsqueeze(x, -1), out_dtype)


@operator("lod_reset", inputs=["X", "Y"], pir="lod_reset")
def lod_reset(
    g: Lowering, x: Sequences, y: Sequences | None, *, target_lod: list[int] | None, append: bool = False
) -> Sequences:
    """Give `x` other offsets: those of `y`, or else the elements of `y`, or else `target_lod`.

    With `append`, elements become a new last level under the levels that `x` has.
    """
    g.require(x.data.rank > 0, "a scalar has no rows")
    rows = x.data.shape[0]
    if y is not None and y.offsets:
        return Sequences(x.data, (*y.offsets[:-1], ensure_covers(g, y.offsets[-1], rows)))
    g.require(y is None or y.data.dtype.kind in "iu", "its second input must have offsets, or hold them as integers")
    level = ensure_offsets(g, g.constant(target_lod or [], INT64) if y is None else y.data, rows)
    if not (append and x.offsets):
        return Sequences(x.data, (level,))
    return Sequences(x.data, (*x.offsets[:-1], ensure_covers(g, x.offsets[-1], level.shape[0] - 1), level))


def _covering(g: Lowering, x: Sequences, name: str = "its input") -> Tensor:
    return ensure_covers(g, only_level(g, x, name), x.data.shape[0])
