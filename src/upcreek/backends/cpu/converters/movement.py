"""Operators that rearrange elements. Most are views; the rest are copies between views."""

from __future__ import annotations

from collections.abc import Sequence

from upcreek.backends.cpu.converters.control import append
from upcreek.backends.cpu.converters.table import converts
from upcreek.backends.cpu.emitter import Emitter
from upcreek.ir import Node, Shape, Size, same
from upcreek.ops import Concat, Expand, Pad, Reshape, Slice, Transpose, UpdateSlice
from upcreek.runtime.views import View


@converts(Reshape)
def reshape(e: Emitter, op: Reshape, node: Node) -> View:
    (x,) = node.inputs
    if view := e.view(x).reshaped(op.shape):
        return view
    output = e.output(node.output)
    e.copy(e.view(x), View.dense(output.address, x.shape, output.buffer))
    return output


@converts(Transpose)
def transpose(e: Emitter, op: Transpose, node: Node) -> View:
    return e.view(node.inputs[0]).transposed(op.permutation)


@converts(Expand)
def expand(e: Emitter, op: Expand, node: Node) -> View:
    (x,) = node.inputs
    unsure = [axis for axis, size in enumerate(x.shape) if not (same(size, 1) or same(size, op.shape[axis]))]
    view = e.strided(x) if unsure else e.view(x)
    for axis in unsure:
        view = view.expanded(axis, op.shape[axis])
    return view.broadcast(op.shape)


def _part(view: View, starts: Shape, steps: tuple[int, ...], shape: Shape) -> View:
    for axis, (start, step, count) in enumerate(zip(starts, steps, shape)):
        view = view.part(axis, start, count, step)
    return view


@converts(Slice)
def slice_(e: Emitter, op: Slice, node: Node) -> View:
    return _part(e.strided(node.inputs[0]), op.starts, op.steps, op.shape)


@converts(UpdateSlice)
def update_slice(e: Emitter, op: UpdateSlice, node: Node) -> View:
    output, update = e.writable_copy(node), node.inputs[1]
    e.copy(e.view(update), _part(output, op.starts, op.steps, update.shape))
    return output


@converts(Concat)
def concat(e: Emitter, op: Concat, node: Node) -> View:
    if grown := append(e, node):
        return grown
    for value, place in zip(node.inputs, e.parts(node)):
        e.copy(e.view(value), place)
    return e.homes[node.output]


@converts(Pad)
def pad(e: Emitter, op: Pad, node: Node) -> View:
    return write_padded(e, e.view(node.inputs[0]), op.pads, op.value, e.output(node.output, strided=True))


def write_padded(e: Emitter, x: View, pads: Sequence[tuple[Size, Size]], value: float, output: View) -> View:
    inside = output
    for axis, (size, (before, after)) in enumerate(zip(x.shape, pads)):
        for start, count in ((0, before), (before + size, after)):
            if not same(count, 0):
                e.fill(inside.part(axis, start, count), value)
        inside = inside.part(axis, before, size)
    e.copy(x, inside)
    return output
