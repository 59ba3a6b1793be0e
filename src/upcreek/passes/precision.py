"""Which layers compute in a reduced precision, and why the others stay in fp32.

A precision is a permission. The rules here, which protect accuracy, hold on every device, and each back end adds its
own objections, such as that fp32 is as fast. No rule looks at the size of an input, so a result does not depend on the
rest of its batch. The graph stays float32: a back end narrows a chosen layer's operands as it reads them.

A layer that was saved quantised needs no permission for int8, in which its result is the same.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from upcreek import ops
from upcreek.ir import Array, Graph, Node, Op, Size, Value
from upcreek.passes.fusion import Fused

MIN_INT8_CHANNELS = 16
"""With fewer, as in the layer that reads a picture, rounding errors do not average out."""
MIN_INT8_CONVOLUTION_TERMS = 64
"""Every pixel of a flat background has the same rounding error, which later layers add up instead of averaging."""
MAX_INT8_TERMS = (2**31 - 1) // (255 * 128)
"""So many products of an activation and a weight always fit in an int32."""

_HALF = np.finfo(np.float16)
_WEIGHT_RANGES = {"fp16": (float(_HALF.smallest_normal), float(_HALF.max)), "bf16": (0, 3.38e38), "int8": (0, math.inf)}
"""Where the largest magnitude among a layer's weights must lie, unless all are zero."""


@dataclass(frozen=True, eq=False)
class Layer:
    """A convolution, a matrix product or a recurrent layer, without its post-ops."""

    op: Op
    inputs: Sequence[Value]

    @property
    def weights(self) -> Array | None:
        """The filter or the right operand, if that is constant."""
        return self.inputs[1].constant

    @property
    def channels(self) -> Size:
        """The input channels that each output reads."""
        if isinstance(self.op, ops.ConvTranspose):
            return self.inputs[1].shape[0] // self.op.groups
        return self.inputs[1].shape[1 if isinstance(self.op, ops.Conv) else -2]

    @property
    def terms(self) -> Size:
        """The products that are summed for each output, at most: the K of its GEMM."""
        window = self.inputs[1].shape[2:] if isinstance(self.op, ops.Conv | ops.ConvTranspose) else ()
        return math.prod(window, start=self.channels)


class Choice(NamedTuple):
    origin: str
    precision: str
    reason: str


@dataclass(frozen=True)
class Policy:
    """Chooses each layer's precision, from the one that the user permits and a back end's objections."""

    precision: str
    is_kept: Callable[[Node], bool]
    objection: Callable[[Layer], str | None] = lambda layer: None
    benefit: str = "the device is faster in it"
    """The reason that is given where nothing objects."""
    quantized: Collection[tuple[Value, ...]] = ()
    """The operands of each layer that was saved quantised, if the back end can run such layers in int8."""

    def choose(self, node: Node) -> Choice | None:
        """None unless the node is a float32 layer, and a reduced precision is permitted or was saved with it."""
        if not (layer := _layer_of(node)):
            return None
        if tuple(layer.inputs) in self.quantized:
            precision, risk, benefit = "int8", _overflow(layer), f"it was saved quantised, and {self.benefit}"
        elif self.precision == "fp32":
            return None
        else:
            precision, risk, benefit = self.precision, _risk(layer, self.precision), self.benefit
        reason = "keep_fp32 names it" if self.is_kept(node) else risk or self.objection(layer)
        return Choice(node.origin, "fp32" if reason else precision, reason or benefit)

    def explain(self, graph: Graph) -> list[Choice]:
        return list(filter(None, map(self.choose, graph.walk())))

    def layers_in(self, precision: str, graph: Graph) -> dict[Value, Layer]:
        """By its first output, each layer that gets this precision."""
        chosen = (node for node in graph.walk() if (choice := self.choose(node)) and choice.precision == precision)
        return {node.outputs[0]: layer for node in chosen if (layer := _layer_of(node))}


def _layer_of(node: Node) -> Layer | None:
    op, inputs = node.op, node.inputs
    if isinstance(node.op, Fused) and node.op.anchor:
        op, inputs = node.op.anchor, inputs[: node.op.arity]
    is_layer = isinstance(op, ops.Conv | ops.ConvTranspose | ops.MatMul | ops.Recurrent)
    return Layer(op, inputs) if is_layer and inputs[0].dtype == np.float32 else None


def _risk(layer: Layer, precision: str) -> str | None:
    if isinstance(layer.op, ops.Recurrent):
        return "rounding errors would build up from step to step"
    low, high = _WEIGHT_RANGES[precision]
    for weights in (value.constant for value in layer.inputs if value.constant is not None):
        peak = max(float(weights.max(initial=0)), -float(weights.min(initial=0)))
        if peak and not (low <= peak <= high and math.isfinite(peak)):
            return f"{precision} cannot hold its weights"
    if precision == "int8":
        if layer.weights is None:
            return "its right operand is computed, so it has no weights to quantise"
        if (layer.channels < MIN_INT8_CHANNELS) is True:
            return f"with fewer than {MIN_INT8_CHANNELS} input channels for each output, it would lose accuracy"
        if isinstance(layer.op, ops.Conv) and (layer.terms < MIN_INT8_CONVOLUTION_TERMS) is True:
            return f"with fewer than {MIN_INT8_CONVOLUTION_TERMS} weights for each output, it would lose accuracy"
        return _overflow(layer)
    return None


def _overflow(layer: Layer) -> str | None:
    return None if (layer.terms <= MAX_INT8_TERMS) is True else "its sums could overflow int32"
