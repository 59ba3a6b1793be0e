"""Sizes, checks, branches and loops: steps of the program itself.

A region's results, and a loop's carried values, each sit at the start of a buffer of their own, so that handing one
over is a move of its address.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate

from upcreek.backends.cpu.converters.table import converts
from upcreek.backends.cpu.emitter import Emitter
from upcreek.backends.cpu.native.values import INT64
from upcreek.ir import Node, Size, Symbol, Value
from upcreek.ir.sizes import as_symbol, minimum
from upcreek.limits import LOOP_TRIPS
from upcreek.ops import Check, Concat, If, ReadSizes, Sizes, While
from upcreek.runtime.views import Address, Buffer, View


@converts(Sizes)
def sizes(e: Emitter, op: Sizes, node: Node) -> View:
    wide = e.temporary(INT64, op.shape)
    for position, size in enumerate(op.elements):
        e.program.write(wide.address.plus(position).byte, size)
    return wide if op.dtype == INT64 else e.cast(wide, e.output(node.output))


@converts(ReadSizes)
def read_sizes(e: Emitter, op: ReadSizes, node: Node) -> list[View]:
    vector = e.strided(node.inputs[0])
    for position, symbol in enumerate(op.targets):
        e.program.read(symbol, vector.part(0, position, 1).address.byte)
    return []


@converts(Check)
def check(e: Emitter, op: Check, node: Node) -> list[View]:
    e.program.require(op, node.origin)
    return []


@converts(If)
def if_(e: Emitter, op: If, node: Node) -> list[View]:
    condition, *captures = map(e.view, node.inputs)
    flag, results = Symbol(), _Slots(node.outputs, op.fresh)
    e.program.read(flag, condition.address.byte, flag=True)
    for region, test in ((op.then, flag.size - 1), (op.otherwise, -flag.size)):
        with e.program.skipped_if_negative(test):
            inner = Emitter(e.shared, region, captures)
            results.receive(inner, inner.run())
    return results.adopted_by(e)


@converts(While)
def while_(e: Emitter, op: While, node: Node) -> list[View]:
    count = len(node.outputs)
    condition, *operands = map(e.view, node.inputs)
    flag, trips, carried = Symbol(), Symbol(), _Slots(op.body.inputs[:count], op.body.defines)
    e.program.read(flag, condition.address.byte, flag=True)
    symbols, starts = carried.assignments([_writable(e, operands, position) for position in range(count)])
    e.program.assign([*symbols, trips], [*starts, 1])
    with e.program.repeated_while(flag, [*symbols, trips]):
        e.program.hold_to(LOOP_TRIPS, trips.size, node.origin)
        inner = Emitter(e.shared, op.body, [*carried.views, *operands[count:]], owned=count)
        again, *following = inner.run()
        e.program.read(flag, again.address.byte, flag=True)
        carried.receive(inner, following)
        e.program.assign([trips], [trips.size + 1])
    results = _Slots(node.outputs, op.fresh)
    e.program.assign(*results.assignments(carried.views))
    return results.adopted_by(e)


def _writable(e: Emitter, operands: Sequence[View], position: int) -> View:
    """An operand in a buffer that the loop may overwrite: the one it is in, where nothing else needs that."""
    view, others = operands[position], [*operands[:position], *operands[position + 1 :]]
    return e.own(view if e.may_overwrite(view, others) else e.copy(view, e.temporary(view.dtype, view.shape)))


def append(e: Emitter, node: Node) -> View | None:
    """A concat by which a carried value grows, done in that value's buffer if nothing else needs it.

    A full buffer moves to one that is twice what it needs, so that the copying of all trips stays linear.
    """
    assert isinstance(node.op, Concat)
    (first, *others), axis, output = map(e.view, node.inputs), node.op.axis, node.output
    if node not in e.plan.appends or not (first.starts_buffer and e.may_overwrite(first, [])):
        return None
    e.plan.hand_over(first.buffer)
    old, needed, grown = first.address.byte, output.size * output.dtype.itemsize, _Slots([output], ())
    in_the_way = sum(view.size for view in others if view.buffer is first.buffer)
    stays = minimum(e.program.capacity(old) - needed, -in_the_way)
    (whole,) = grown.adopted_by(e)
    e.program.assign(grown.addresses, [old])
    with e.program.skipped_if_negative(-1 - stays):
        e.limit_size(needed)
        e.program.assign(grown.addresses, [e.program.allocate(2 * needed)])
        e.copy(first, whole.part(axis, 0, node.inputs[0].shape[axis]))
    for start, view in zip(accumulate(value.shape[axis] for value in node.inputs), others):
        e.copy(view, whole.part(axis, start, view.shape[axis]))
    with e.program.skipped_if_negative(-1 - stays):
        e.program.release(old)
    return whole


class _Slots:
    """Values whose addresses, and those of whose sizes that are `fresh`, are assigned while the program runs."""

    def __init__(self, values: Sequence[Value], fresh: Sequence[Symbol]) -> None:
        self._values, self._fresh = values, fresh
        self.addresses = [Symbol() for _ in values]
        self.views = [
            View.dense(Address(value.dtype, at.size), value.shape, Buffer(at.size))
            for value, at in zip(values, self.addresses)
        ]

    def assignments(self, sources: Sequence[View]) -> tuple[list[Symbol], list[Size]]:
        found = {at: source.address.byte for at, source in zip(self.addresses, sources, strict=True)}
        for value, source in zip(self._values, sources):
            for size, actual in zip(value.shape, source.shape, strict=True):
                if (symbol := as_symbol(size)) and symbol in self._fresh:
                    found.setdefault(symbol, actual)
        return list(found), list(found.values())

    def receive(self, region: Emitter, results: Sequence[View]) -> None:
        """End a region: take its results, and release what else it holds."""
        owned = [region.own(view) for view in results]
        region.release_spent()
        region.program.assign(*self.assignments(owned))

    def adopted_by(self, e: Emitter) -> list[View]:
        for view in self.views:
            assert view.buffer
            e.plan.adopt(view.buffer)
        return self.views
