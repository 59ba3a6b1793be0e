"""Reshaping, repeating and padding."""

from __future__ import annotations

from collections.abc import Sequence

from upcreek.frontends.common.values import Tensor
from upcreek.ir import Shape, Size, Value, prod, same
from upcreek.ir.sizes import ceil_divide, choose, floor_divide, maximum
from upcreek.limits import MAX_RANK
from upcreek.ops import Builder
from upcreek.ops.builder import Operand


def resolve_shape(g: Builder, old: Shape, wanted: Sequence[Size], *, zero_keeps: bool = True) -> Shape:
    """A shape with what its -1 stands for and, if `zero_keeps`, with the old size for each 0."""
    g.require(len(wanted) <= MAX_RANK, "a shape cannot have {} axes", len(wanted))
    complaint = ("cannot reshape {} to {}", old, tuple(wanted))
    sizes: list[Size] = []
    is_open: list[Size] = []
    for axis, size in enumerate(wanted):
        kept = old[axis] if zero_keeps and axis < len(old) else 0
        g.require(size >= -1, *complaint)
        if g.can_guard(size) or (size >= 0) is True:
            # A size computed from other shapes is 0 only where tensors are empty, and then it means itself.
            is_open.append(int(not g.decide(size >= 0, likely=True)))
            sizes.append(1 if is_open[-1] else kept if same(size, 0) else size)
        else:
            is_open.append(choose(size < 0, 1, 0))
            sizes.append(choose(size == 0, kept, maximum(size, 1)))
    g.require(sum(is_open) <= 1, *complaint)
    rest = _quotient(old, sizes)
    return tuple(choose(flag >= 1, rest, size) for flag, size in zip(is_open, sizes))


def _quotient(whole: Shape, parts: Sequence[Size]) -> Size:
    """Equal sizes cancel first: that keeps the expression short, and right where one of them is zero."""
    left, divisors = list(whole), []
    for part in parts:
        match = next((position for position, size in enumerate(left) if same(size, part)), None)
        if match is None:
            divisors.append(part)
        else:
            del left[match]
    return floor_divide(prod(left), prod(divisors))


def tiled(g: Builder, x: Tensor, times: Sequence[Size]) -> Tensor:
    x = g.with_rank(x, len(times))
    pairs = list(zip([1] * (x.rank - len(times)) + list(times), x.shape))
    narrow: list[Size] = []
    wide: list[Size] = []
    for count, size in pairs:
        # Only an axis that both repeats and has several entries needs splitting, which keeps the rank low.
        if same(count, 1) or same(size, 1):
            narrow, wide = [*narrow, size], [*wide, count * size]
        else:
            narrow, wide = [*narrow, 1, size], [*wide, count, size]
    return g.reshape(g.expand(g.reshape(x, narrow), wide), [count * size for count, size in pairs])


def pad_sources(g: Builder, size: Size, before: Size, after: Size, mode: str) -> Tensor:
    """For each position on a padded axis, the entry that it copies."""
    g.require(size > 0, "an empty axis has nothing to pad with")
    position = g.iota(before + size + after) - before
    if mode == "circular":
        return position % size
    if mode != "reflect":
        return g.clip(position, 0, size - 1)
    g.require(maximum(before, after) < size, "cannot reflect {} entries of {}", maximum(before, after), size)
    return g.minimum(g.apply("abs", position), 2 * (size - 1) - position)


def fill_around(g: Builder, x: Tensor, pads: Sequence[tuple[Size, Size]], value: Operand) -> Tensor:
    if not isinstance(value, int | float):
        assert isinstance(value, Value)
        inside = fill_around(g, g.full(x.shape, True, bool), pads, False)
        return g.where(inside, fill_around(g, x, pads, 0), g.cast(value, x.dtype))
    grown = g.pad(x, [(_outwards(g, before), _outwards(g, after)) for before, after in pads], value)
    for axis, (before, after) in enumerate(pads):
        grown = g.part(grown, axis, _outwards(g, before) - before, before + x.shape[axis] + after)
    return grown


def _outwards(g: Builder, amount: Size) -> Size:
    # A guard keeps sizes such as `7 - height % 7` simple enough to cancel in the reshapes that follow.
    return amount if g.should_guard(amount) and g.decide(amount >= 0, likely=True) else maximum(amount, 0)


def _whole_range(g: Builder, start: Size, end: Size, step: Size) -> Tensor:
    g.require(step != 0, "the step is zero")
    count = ceil_divide(end - start, step) if (step > 0) is True else -floor_divide(start - end, step)
    numbers = g.iota(maximum(count, 0))
    numbers = numbers if same(step, 1) else numbers * step
    return numbers if same(start, 0) else numbers + start


def stepped_range(g: Builder, start: Tensor, end: Tensor, step: Tensor) -> Tensor:
    """The numbers from `start`, `step` apart, that come before `end`. The three are scalars of one type."""
    bounds, dtype = (start, end, step), start.dtype
    if all(map(g.is_whole, bounds)):
        return g.cast(_whole_range(g, *(g.sizes_of(bound)[0] for bound in bounds)), dtype)
    step = g.ensure(step, ~g.equal(step, 0), "the step of a range is zero")
    (count,) = g.sizes_of(-g.apply("floor", (start - end) / step))
    return start + g.cast(g.iota(maximum(count, 0)), dtype) * step
