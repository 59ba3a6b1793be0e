"""Resizing and adaptive pooling."""

from __future__ import annotations

from upcreek.backends.codegen.movement import LONGEST_EXACT, repeated
from upcreek.backends.codegen.table import not_float32
from upcreek.backends.cuda.converters.table import converts
from upcreek.backends.cuda.emitter import Emitter
from upcreek.backends.cuda.kernels.resampling import AdaptivePooling, Interpolate
from upcreek.errors import UnsupportedError
from upcreek.ir import Node
from upcreek.ops import AdaptivePool, Resize
from upcreek.runtime.views import View


@converts(Resize)
def resize(e: Emitter, op: Resize, node: Node) -> View:
    if view := repeated(e, op, node):
        error = f"{node.origin}: the cuda device cannot make an image over {LONGEST_EXACT} long"
        for extent in op.extents:
            e.require(isinstance(extent, int) or extent <= LONGEST_EXACT, lambda *_: UnsupportedError(error))
        return view
    output = e.output(node.output, strided=True)
    e.call(Interpolate(op, e.view(node.inputs[0]), output))
    return output


@converts(AdaptivePool, unless=[not_float32])
def adaptive_pool(e: Emitter, op: AdaptivePool, node: Node) -> View:
    output = e.output(node.output, strided=True)
    e.call(AdaptivePooling(op, e.view(node.inputs[0]), output))
    return output
