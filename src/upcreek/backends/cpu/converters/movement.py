"""Operators that rearrange elements. Beyond the shared converters, those that write in place."""

from __future__ import annotations

from upcreek.backends.codegen import movement
from upcreek.backends.cpu.converters.control import append
from upcreek.backends.cpu.converters.table import TABLE, converts
from upcreek.backends.cpu.emitter import Emitter
from upcreek.ir import Node
from upcreek.ops import Concat, UpdateSlice
from upcreek.runtime.views import View


@converts(UpdateSlice)
def update_slice(e: Emitter, op: UpdateSlice, node: Node) -> View:
    output, update = e.writable_copy(node), node.inputs[1]
    e.copy(e.view(update), movement.part(output, op.starts, op.steps, update.shape))
    return output


@converts(Concat)
def concat(e: Emitter, op: Concat, node: Node) -> View:
    return append(e, node) or movement.concat(e, op, node)


movement.add_to(TABLE)  # last, so that the concat above is tried first
