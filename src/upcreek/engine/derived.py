"""A model of pictures with operators added before and after it, which are then compiled and fused with its own."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from upcreek.errors import ModelError
from upcreek.frontends.source import ModelSource
from upcreek.ir import Array, Graph, Value, same
from upcreek.ir.assumptions import Assumptions
from upcreek.ir.signature import Declaration, Lowered, Signature
from upcreek.runtime.release import cache_key

if TYPE_CHECKING:
    from upcreek.ops import Builder


class Derivation(NamedTuple):
    """The new model takes one picture as bytes, [1, 3, height, width], and gives only the first output."""

    height: int | None
    width: int | None
    scale: tuple[float, ...]
    shift: tuple[float, ...]
    """The old input is `bytes * scale + shift`, with a number for each channel."""
    picks_best: bool = False
    """Instead of probabilities, give the likeliest class along the last axis, its probability, and the count."""


class DerivedSource(ModelSource):
    def __init__(self, base: ModelSource, derivation: Derivation) -> None:
        self._base, self._derivation, self.path = base, derivation, base.path
        self.digest = base.digest and cache_key(base.digest, tuple(derivation))
        (name,), summary = base.summary.inputs, base.summary
        pixels = Declaration(np.dtype(np.uint8), (1, 3, derivation.height, derivation.width))
        best = [(output, Declaration(None, None)) for output in ("best", "probability", "classes")]
        self.summary = summary._replace(
            inputs={name: pixels}, outputs=best if derivation.picks_best else summary.outputs[:1]
        )

    def lower(
        self,
        signature: Signature,
        feed: Sequence[Array] | None = None,
        *,
        for_any_size: bool = False,
        trace: list[Assumptions] | None = None,
    ) -> Lowered:
        from upcreek.ops import Builder
        from upcreek.ops.captures import substitute

        ((name, type_),), derivation = signature.items(), self._derivation
        dtype = self._base.summary.inputs[name].dtype or np.dtype(np.float32)
        floats = None if feed is None else [feed[0].astype(dtype)]
        lowered = self._base.lower({name: type_._replace(dtype=dtype)}, floats, for_any_size=for_any_size, trace=trace)
        graph, (x,) = lowered.graph, lowered.graph.inputs
        if lowered.output_choices or lowered.assumptions.pinned or graph.outputs[0].dtype.kind != "f":
            raise ModelError(f"{self.path} does not give scores for a picture")
        pixels = Value(type_.dtype, x.shape, name=x.name)
        with Builder() as before:
            before.origins = ("normalisation",)
            scale, shift = (np.reshape(numbers, (1, 3, 1, 1)) for numbers in (derivation.scale, derivation.shift))
            scaled = before.cast(pixels, np.float32) * before.constant(scale, np.float32)
            substitute(graph, {x: before.cast(scaled + before.constant(shift, np.float32), dtype)})
        with Builder() as after:
            after.origins = ("argmax",)
            scores = after.cast(graph.outputs[0], np.float32)
            outputs = _best(after, scores) if derivation.picks_best and scores.rank else (scores,)
        whole = Graph((pixels,), [*before.nodes, *graph.nodes, *after.nodes], outputs, graph.defines)
        return Lowered(whole, replace(lowered.assumptions, inputs=(pixels,)), (0,) * len(outputs))

    def origins(self) -> set[str]:
        return self._base.origins()

    def state(self) -> dict[str, Any]:
        return {**self._base.state(), "derivation": self._derivation._asdict()}


def _best(g: Builder, probabilities: Value) -> tuple[Value, ...]:
    """The greatest of a softmax is `1 / sum(exp(x - max(x)))`, so the probabilities themselves are never stored."""
    from upcreek.ops import ArgReduce, Reshape, Softmax

    x, axis, classes = probabilities, probabilities.rank - 1, probabilities.shape[-1]
    while x.producer and isinstance(x.producer.op, Reshape):
        x = x.producer.inputs[0]
    softmax = x.producer if x.producer and x.producer.op == Softmax(x.rank - 1) and same(x.shape[-1], classes) else None
    x = g.reshape(softmax.inputs[0], probabilities.shape) if softmax else probabilities
    best, greatest = g.emit(ArgReduce(axis, "max"), x), g.reduce("max", x, [axis], keep=True)
    if softmax:
        # Written as a product, the sum is fused with the exponential.
        greatest = 1 / g.matmul(g.apply("exp", x - greatest), g.full((classes, 1), 1, x.dtype))
    return g.squeeze(best, axis), g.squeeze(greatest, axis), g.sizes(classes)
