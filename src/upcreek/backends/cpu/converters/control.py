"""Sizes, checks, branches and loops: steps of the program itself.

A region's results, and a loop's carried values, each sit at the start of a buffer of their own, so that handing one
over is a move of its address.
"""

from __future__ import annotations

from collections.abc import Sequence

from upcreek.backends.cpu.converters.table import converts
from upcreek.backends.cpu.emitter import Emitter
from upcreek.backends.cpu.native.terms import INT64
from upcreek.backends.cpu.views import Address, Buffer, View
from upcreek.errors import UpcreekError
from upcreek.ir import Bindings, Node, Size, Symbol, Value
from upcreek.ir.sizes import as_symbol, margin
from upcreek.ops import Check, If, ReadSizes, Sizes, While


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
    origin = node.origin

    def failure(bindings: Bindings, _: int) -> UpcreekError:
        return op.error(f"{origin}: {op.failure(bindings)}")

    e.program.require(margin(op.condition), failure)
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
    flag, carried = Symbol(), _Slots(op.body.inputs[:count], op.body.defines)
    e.program.read(flag, condition.address.byte, flag=True)
    copies = [e.own(e.copy(view, e.temporary(view.dtype, view.shape))) for view in operands[:count]]
    e.program.assign(*carried.assignments(copies))
    with e.program.skipped_if_negative(flag.size - 1, repeat=True):
        inner = Emitter(e.shared, op.body, [*carried.views, *operands[count:]], owned=count)
        again, *following = inner.run()
        e.program.read(flag, again.address.byte, flag=True)
        carried.receive(inner, following)
    results = _Slots(node.outputs, op.fresh)
    e.program.assign(*results.assignments(carried.views))
    return results.adopted_by(e)


class _Slots:
    """Values whose addresses, and those of whose sizes that are `fresh`, are assigned while the program runs."""

    def __init__(self, values: Sequence[Value], fresh: Sequence[Symbol]) -> None:
        self._values, self._fresh = values, fresh
        self._addresses = [Symbol() for _ in values]
        self.views = [
            View.dense(Address(value.dtype, at.size), value.shape, Buffer(at.size))
            for value, at in zip(values, self._addresses)
        ]

    def assignments(self, sources: Sequence[View]) -> tuple[list[Symbol], list[Size]]:
        found = {at: source.address.byte for at, source in zip(self._addresses, sources, strict=True)}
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
