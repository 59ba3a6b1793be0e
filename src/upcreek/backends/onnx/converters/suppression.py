"""Non-maximum suppression: ONNX's operator where it means the same as ours, and otherwise a loop."""

from __future__ import annotations

import math

import numpy as np

from upcreek.backends.onnx.converters.table import COMPOUND, converts
from upcreek.backends.onnx.operators import emit
from upcreek.ir import Node, Symbol, Type, Value
from upcreek.ir.sizes import maximum, minimum
from upcreek.ops import ArgReduce, Builder, NonMaxSuppression, ReadSizes, Sort
from upcreek.ops.indexing import INT64
from upcreek.ops.regions import State, branch, loop
from upcreek.passes.rewrite import Rewriter


@converts(COMPOUND, NonMaxSuppression)
def suppress(g: Rewriter, op: NonMaxSuppression, node: Node) -> Value:
    boxes, scores = node.inputs
    scores = g.where(scores > op.score_threshold, scores, -math.inf)
    plain = op.pixel_offset == 0 and 0 <= op.iou_threshold <= (1 if op.eta == 1 else 0.5)
    if plain and boxes.dtype == np.float32:
        # ONNX turns an inverted box around, and never suppresses one that has no area.
        start, end = g.split(boxes, 2, [2, 2])
        all_proper = g.reduce("min", start < end)
        ways = (lambda: {0: _by_operator(g, op, boxes, scores)}), (lambda: {0: _by_loop(g, op, boxes, scores)})
        found = branch(g, all_proper, *ways)[0]
    else:
        found = _by_loop(g, op, boxes, scores)
    g.emit_all(ReadSizes(op.defines), g.sizes(found.shape[:1]))
    return g.reshape(found, node.output.shape)


def _by_operator(g: Builder, op: NonMaxSuppression, boxes: Value, scores: Value) -> Value:
    count = scores.shape[2]
    if op.top_k is not None and (count <= op.top_k) is not True:
        best, places = g.emit_all(Sort(2, minimum(count, op.top_k), descending=True), scores)
        scores = emit(
            g, "ScatterElements", scores.type, g.full(scores.shape, -math.inf, scores.dtype), places, best, axis=2
        )
    kept = Symbol()
    thresholds = (g.constant([number], np.float32) for number in (op.iou_threshold, op.score_threshold))
    operands = [boxes, scores, g.sizes([count]), *thresholds]
    return emit(g, "NonMaxSuppression", Type(INT64, (kept.size, 3)), *operands, fresh=(kept,))


def _by_loop(g: Builder, op: NonMaxSuppression, boxes: Value, scores: Value) -> Value:
    """Each trip keeps the best box still waiting, in every image and class at once."""
    images, classes, count = scores.shape
    groups = images * classes
    # One more box, which is never a candidate, keeps every axis from being empty.
    scores = g.pad(g.reshape(scores, (groups, count)), [(0, 0), (0, 1)], -math.inf)
    boxes = g.reshape(g.pad(boxes, [(0, 0), (0, 1), (0, 0)]), (images * (count + 1), 4))
    candidates = g.reduce("sum", g.cast(scores > -math.inf, INT64), [1])
    (most,) = g.sizes_of(g.maximum(g.reduce("max", candidates), 1), low=1)
    width = most if op.top_k is None else minimum(most, max(op.top_k, 1))
    ranked, order = g.emit_all(Sort(1, width, descending=True), scores)
    group, rank = g.iota(groups, rank=2), g.iota(width, axis=1, rank=2)
    corners = g.gather(boxes, group // maximum(classes, 1) * (count + 1) + order)

    def trip(state: State) -> tuple[Value, State]:
        first = g.emit(ArgReduce(1, "max"), state["waiting"])
        chosen = g.equal(rank, first) & state["waiting"]
        overlaps = _overlap(g, g.gather(g.reshape(corners, (groups * width, 4)), group * width + first), corners, op)
        threshold = g.where(state["threshold"] > 0.5, state["threshold"] * op.eta, state["threshold"])
        waiting = state["waiting"] & ~chosen & (overlaps <= threshold) & (state["worst"] <= threshold)
        worst = g.maximum(state["worst"], overlaps)
        following = {"waiting": waiting, "kept": state["kept"] | chosen, "worst": worst, "threshold": threshold}
        return g.reduce("max", waiting), following

    start = {
        "waiting": (ranked > -math.inf) & g.constant(op.top_k != 0),
        "kept": g.full(ranked.shape, False, bool),
        "worst": g.full(ranked.shape, 0, boxes.dtype),
        "threshold": g.constant(op.iou_threshold, boxes.dtype),
    }
    places = g.nonzero(loop(g, g.constant(True), start, trip)["kept"])
    owners = places // width
    return g.stack([owners // maximum(classes, 1), owners % maximum(classes, 1), g.gather(g.flatten(order), places)], 1)


def _overlap(g: Builder, a: Value, b: Value, op: NonMaxSuppression) -> Value:
    """`ops.detection.overlap`, of boxes [groups, 1, 4] and [groups, width, 4]."""

    def area(sides: Value) -> Value:
        return g.reduce("prod", sides + op.pixel_offset, [2])

    (a_start, a_end), (b_start, b_end) = (g.split(box, 2, [2, 2]) for box in (a, b))
    own = [g.where(g.reduce("max", sides < 0, [2]), 0, area(sides)) for sides in (a_end - a_start, b_end - b_start)]
    shared = area(g.minimum(a_end, b_end) - g.maximum(a_start, b_start))
    apart = g.reduce("max", (a_start > b_end) | (b_start > a_end), [2])
    return g.where(apart, 0, shared / (own[0] + own[1] - shared))
