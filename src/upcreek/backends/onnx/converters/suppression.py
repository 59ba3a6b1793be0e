"""Non-maximum suppression (NMS): ONNX's operator where it means the same as ours, and otherwise a loop."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from upcreek.backends.onnx.converters.table import rewrites
from upcreek.backends.onnx.operators import emit, history
from upcreek.ir import Node, Symbol, Type, Value
from upcreek.ir.sizes import maximum, minimum
from upcreek.ops import ArgReduce, Builder, MatrixSuppression, NonMaxSuppression, NonZero, ReadSizes, Scatter, Sort
from upcreek.ops.indexing import INT64
from upcreek.ops.regions import State, branch, loop
from upcreek.passes.decompositions.sequences import pad_rows
from upcreek.passes.rewrite import Rewriter

_Suppression = NonMaxSuppression | MatrixSuppression


@rewrites(NonMaxSuppression)
def suppress(g: Rewriter, op: NonMaxSuppression, node: Node) -> Value:
    boxes, scores = node.inputs
    plain = op.pixel_offset == 0 and 0 <= op.iou_threshold <= (1 if op.eta == 1 else 0.5)
    if plain and boxes.dtype == np.float32:
        # ONNX turns an inverted box around, and never suppresses one that has no area.
        start, end = g.split(boxes, 2, [2, 2])
        all_proper = g.reduce("min", start < end)
        branches = (lambda: {0: _by_operator(g, op, boxes, scores)}), (lambda: {0: _by_loop(g, op, boxes, scores)})
        found = branch(g, all_proper, *branches)[0]
    else:
        found = _by_loop(g, op, boxes, scores)
    g.emit_all(ReadSizes(op.defines), g.sizes(found.shape[:1]))
    return g.reshape(found, node.output.shape)


def _by_operator(g: Builder, op: NonMaxSuppression, boxes: Value, scores: Value) -> Value:
    scores, count = g.where(scores > op.score_threshold, scores, -math.inf), scores.shape[2]
    if op.top_k is not None and (count <= op.top_k) is not True:
        best, places = g.emit_all(Sort(2, minimum(count, op.top_k), descending=True), scores)
        scores = emit(
            g, "ScatterElements", scores.type, g.full(scores.shape, -math.inf, scores.dtype), places, best, axis=2
        )
    kept = Symbol()
    thresholds = (g.constant([number], np.float32) for number in (op.iou_threshold, op.score_threshold))
    # OpenVINO must see that a box has 4 coordinates, and orders its results by nothing but their scores.
    operands = [emit(g, "Reshape", boxes.type, boxes, g.sizes([0, 0, 4])), scores, g.sizes([count]), *thresholds]
    found = emit(g, "NonMaxSuppression", Type(INT64, (kept.size, 3)), *operands, fresh=(kept,))
    image, label = (g.flatten(g.part(found, 1, column, 1)) for column in (0, 1))
    return g.gather(found, g.emit_all(Sort(0, kept.size), image * scores.shape[1] + label)[1])


def _best_of_each_row(g: Builder, scores: Value, threshold: float, top_k: int | None) -> tuple[Value, Value]:
    """Each row's `candidates`, as scores and positions. Minus infinity pads the rows, to at least one column."""
    scores = g.pad(g.where(scores > threshold, scores, -math.inf), [(0, 0), (0, 1)], -math.inf)
    counts = g.reduce("sum", g.cast(scores > -math.inf, INT64), [1])
    (most,) = g.sizes_of(g.maximum(g.reduce("max", g.pad(counts, [(0, 1)])), 1), low=1)
    width = most if top_k is None else minimum(most, max(top_k, 1))
    ranked, order = g.emit_all(Sort(1, width, descending=True), scores)
    return g.full(ranked.shape, -math.inf, ranked.dtype) if top_k == 0 else ranked, order


def _candidates(g: Builder, op: _Suppression, boxes: Value, scores: Value) -> tuple[Value, Value, Value]:
    """The `_best_of_each_row`, with a row for each image and class, and then their boxes."""
    images, classes, count = scores.shape
    ranked, order = _best_of_each_row(g, g.reshape(scores, (images * classes, count)), op.score_threshold, op.top_k)
    boxes = g.reshape(g.pad(boxes, [(0, 0), (0, 1), (0, 0)]), (images * (count + 1), 4))
    image = g.iota(images * classes, rank=2) // maximum(classes, 1)
    return ranked, order, g.gather(boxes, image * (count + 1) + order)


def _by_loop(g: Builder, op: NonMaxSuppression, boxes: Value, scores: Value) -> Value:
    """Each trip keeps the best box still waiting, in every image and class at once."""
    ranked, order, corners = _candidates(g, op, boxes, scores)
    (groups, width), classes = ranked.shape, maximum(scores.shape[1], 1)
    group, rank = g.iota(groups, rank=2), g.iota(width, axis=1, rank=2)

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
        "waiting": ranked > -math.inf,
        "kept": g.full(ranked.shape, False, bool),
        "worst": g.full(ranked.shape, 0, boxes.dtype),
        "threshold": g.constant(op.iou_threshold, boxes.dtype),
    }
    places = g.nonzero(loop(g, g.constant(True), start, trip)["kept"])
    owners = places // width
    return g.stack([owners // classes, owners % classes, g.gather(g.flatten(order), places)], 1)


@rewrites(MatrixSuppression)
def decay_scores(g: Rewriter, op: MatrixSuppression, node: Node) -> Sequence[Value]:
    """One trip for each image and class, as the overlaps of all at once could fill the memory."""
    boxes, scores = node.inputs
    images, classes, count = scores.shape
    ranked, order, corners = _candidates(g, op, boxes, scores)
    groups = ranked.shape[0]
    trips = maximum(groups, 1)
    ranked, order, corners = (pad_rows(g, x, trips) for x in (ranked, order, corners))

    def trip(group: Value, _: Value) -> list[Value]:
        best = g.gather(ranked, group)
        (length,) = g.sizes_of(g.maximum(g.reduce("sum", g.cast(best > -math.inf, INT64)), 1), low=1)
        best, places, own = (g.part(x, 0, 0, length) for x in (best, g.gather(order, group), g.gather(corners, group)))
        decayed = g.where(best > -math.inf, best * _decay(g, op, own), -math.inf)
        return [g.emit(Scatter(), g.full([count + 1], -math.inf, best.dtype), places, decayed)]

    (rows,) = history(g, trips, [g.full([count + 1], 0, scores.dtype)], trip)
    decayed = g.reshape(g.part(g.part(rows, 0, 0, groups), 1, 0, count), (images, classes * count))
    best, places = _best_of_each_row(g, decayed, op.post_threshold, op.keep_top_k)
    kept = g.emit(NonZero(op.count), g.flatten(best > -math.inf))
    place, count = g.gather(g.flatten(places), kept), maximum(count, 1)
    return [g.stack([kept // best.shape[1], place // count, place % count], 1), g.gather(g.flatten(best), kept)]


def _decay(g: Builder, op: MatrixSuppression, ranked: Value) -> Value:
    is_better = g.iota(ranked.shape[0], axis=1, rank=2) < g.iota(ranked.shape[0], rank=2)
    overlaps = _overlap(g, g.unsqueeze(ranked, 1), g.unsqueeze(ranked, 0), op)
    worst = g.reduce("max", g.where(is_better & (overlaps > 0), overlaps, 0), [1])
    if op.sigma is None:
        decay = (1 - overlaps) / (1 - worst)
    else:
        decay = g.apply("exp", (worst * worst - overlaps * overlaps) * op.sigma)
    return g.reduce("min", g.where(is_better & (decay < 1), decay, 1), [1])


def _overlap(g: Builder, a: Value, b: Value, op: _Suppression) -> Value:
    """`ops.detection.overlap`, of tensors of three axes."""

    def area(sides: Value) -> Value:
        return g.reduce("prod", sides + op.pixel_offset, [2])

    (a_start, a_end), (b_start, b_end) = (g.split(box, 2, [2, 2]) for box in (a, b))
    own = [g.where(g.reduce("max", sides < 0, [2]), 0, area(sides)) for sides in (a_end - a_start, b_end - b_start)]
    shared = area(g.minimum(a_end, b_end) - g.maximum(a_start, b_start))
    apart = g.reduce("max", (a_start > b_end) | (b_start > a_end), [2])
    return g.where(apart, 0, shared / (own[0] + own[1] - shared))
