"""Which layers compute in a reduced precision, and why the others stay in fp32.

A precision is a permission. The rules here, which protect accuracy, hold on every device, and each back end adds its
own objections, such as that fp32 is as fast. No rule looks at the size of an input, so a result does not depend on the
rest of its batch. The graph stays float32: a back end narrows a chosen layer's operands as it reads them.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from upcreek import ops
from upcreek.ir import Array, Graph, Node, Op, Size, Value
from upcreek.passes.fusion import Fused

MIN_INT8_CHANNELS = 16
"""With fewer, as in the layer that reads a picture, rounding errors do not average out."""
MAX_INT8_TERMS = (2**31 - 1) // (255 * 127)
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


def choose_precisions(
    graph: Graph,
    precision: str,
    *,
    is_kept: Callable[[Node], bool],
    objection: Callable[[Layer], str | None] = lambda layer: None,
    means: str = "it is permitted",
) -> dict[Value, Choice]:
    """The choice for each float32 layer, by its first output. `means` is the reason given where nothing objects."""
    choices = {}
    for node in graph.walk() if precision != "fp32" else ():
        if layer := _layer_of(node):
            reason = "keep_fp32 names it" if is_kept(node) else _risk(layer, precision) or objection(layer)
            choices[node.outputs[0]] = Choice(node.origin, "fp32" if reason else precision, reason or means)
    return choices


def narrowed(choices: dict[Value, Choice]) -> Iterable[Value]:
    """The outputs of the layers that left fp32."""
    return (value for value, choice in choices.items() if choice.precision != "fp32")


def _layer_of(node: Node) -> Layer | None:
    op, inputs = node.op, node.inputs
    if isinstance(op, Fused) and op.anchor:
        op, inputs = op.anchor, inputs[: op.arity]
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
        if (layer.terms <= MAX_INT8_TERMS) is not True:
            return "its sums could overflow int32"
    return None
