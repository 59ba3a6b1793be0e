"""Arithmetic on offsets, and the ways from packed rows to padded ones and back, in core operators."""

from __future__ import annotations

from upcreek.frontends.common.values import Sequences, Tensor
from upcreek.ir import Size, prod
from upcreek.ir.sizes import maximum
from upcreek.ops import Builder, Cumsum, SearchSorted
from upcreek.ops.builder import Operand
from upcreek.ops.segments import MISFIT, sequence_numbers


def last_level(g: Builder, x: Sequences, name: str = "its input") -> Tensor:
    """The offsets that index the rows. An operator upstream may have changed the rows, so see `ensure_covers`."""
    g.require(bool(x.offsets), "{} has no offsets: feed the sequences as upcreek.Ragged", name)
    return x.offsets[-1]


def only_level(g: Builder, x: Sequences, name: str = "its input") -> Tensor:
    g.require(len(x.offsets) <= 1, "{} must have one level of offsets, not {}", name, len(x.offsets))
    return last_level(g, x, name)


def flat_tokens(g: Builder, x: Tensor) -> Tensor:
    """Rows of one number each, as a vector."""
    g.require(prod(x.shape[1:]) == 1, "each row must hold one number, but the shape is {}", x.shape)
    return g.reshape(x, x.shape[:1])


def ensure_covers(g: Builder, offsets: Tensor, rows: Size) -> Tensor:
    """Offsets that are known to rise from 0, once they are seen to end at `rows`."""
    return g.ensure(offsets, g.equal(g.slice(offsets, 0, -1), rows), MISFIT)


def ensure_offsets(g: Builder, offsets: Tensor, rows: Size) -> Tensor:
    """Offsets from any integers that the model gives, once they are seen to rise from 0 to `rows`."""
    offsets = g.flatten(g.indices(offsets))
    g.require(offsets.shape[0] > 0, MISFIT)
    rising = g.concat([g.equal(g.slice(offsets, 0, 0, 1), 0), starts_of(g, offsets) <= ends_of(g, offsets)], 0)
    return ensure_covers(g, g.ensure(offsets, rising, MISFIT), rows)


def starts_of(g: Builder, offsets: Tensor) -> Tensor:
    return g.part(offsets, 0, 0, offsets.shape[0] - 1)


def ends_of(g: Builder, offsets: Tensor) -> Tensor:
    return g.part(offsets, 0, 1, offsets.shape[0] - 1)


def lengths_of(g: Builder, offsets: Tensor) -> Tensor:
    return ends_of(g, offsets) - starts_of(g, offsets)


def from_lengths(g: Builder, lengths: Tensor) -> Tensor:
    """The offsets of sequences with these lengths, none of which may be negative."""
    return g.pad(g.emit(Cumsum(0), g.flatten(g.indices(lengths))), [(1, 0)])


def even_offsets(g: Builder, sequences: Size, length: Size) -> Tensor:
    return g.iota(sequences + 1) * length


def largest(g: Builder, numbers: Tensor) -> Size:
    """The largest of some integers, or 0, as a size. Of offsets, that is the number of rows."""
    (size,) = g.sizes_of(g.reduce("max", numbers))
    return maximum(size, 0)


def bounds_of_rows(g: Builder, offsets: Tensor, rows: Size) -> tuple[Tensor, Tensor]:
    """For each row, where its sequence starts and where it ends."""
    owners = sequence_numbers(g, ensure_covers(g, offsets, rows), rows)
    return g.gather(offsets, owners), g.gather(ends_of(g, offsets), owners)


def gather_or(g: Builder, x: Tensor, rows: Tensor, valid: Tensor, fill: Operand = 0) -> Tensor:
    """The given rows of `x`, and `fill`, which is a number or a row, in the place of those that are not `valid`."""
    spare = g.expand(g.tensor(fill, x.dtype), (1, *x.shape[1:]))
    return g.gather(g.concat([x, spare], 0), g.where(valid, rows, x.shape[0]))


def take_ranges(g: Builder, x: Tensor, starts: Tensor, lengths: Tensor, total: Size | None = None) -> Sequences:
    """One sequence for each range of rows. Give their `total` length where it does not depend on data."""
    offsets = from_lengths(g, lengths)
    total = largest(g, offsets) if total is None else total
    shifts = g.gather(starts - starts_of(g, offsets), sequence_numbers(g, offsets, total))
    return Sequences(g.gather(x, g.iota(total) + shifts), (offsets,))


def keep_rows(g: Builder, x: Tensor, offsets: Tensor, kept: Tensor) -> Sequences:
    """The sequences without the rows where the boolean `kept` is false."""
    rows = g.nonzero(kept)
    return Sequences(g.gather(x, rows), (g.emit(SearchSorted(), rows, offsets),))


def pack(g: Builder, padded: Tensor, lengths: Tensor) -> Sequences:
    """The first `lengths` steps of each entry of [sequences, steps, ...], end to end."""
    g.require(padded.rank >= 2, "padded sequences must be [batch, steps, ...], not {}", padded.shape)
    sequences, steps, *row = padded.shape
    g.require(lengths.size == sequences, "there are {} lengths for {} sequences", lengths.size, sequences)
    lengths = g.reshape(g.indices(lengths), (sequences, 1))
    lengths = g.ensure(
        lengths, (lengths >= 0) & (lengths <= steps), "a length is negative or exceeds the padded length"
    )
    rows = g.reshape(padded, (sequences * steps, *row))
    return keep_rows(g, rows, even_offsets(g, sequences, steps), g.iota(steps, axis=1, rank=2) < lengths)


def unpack(g: Builder, x: Tensor, offsets: Tensor, steps: Size, fill: Operand = 0) -> Tensor:
    """The first `steps` rows of each sequence, as [sequences, steps, ...], with `fill` after the shorter ones."""
    rows = g.unsqueeze(starts_of(g, offsets), 1) + g.iota(steps, axis=1, rank=2)
    return gather_or(g, x, rows, rows < g.unsqueeze(ends_of(g, offsets), 1), fill)
