"""Losses that compare each element or row with its label. An exported model may still hold them."""

from __future__ import annotations

from typing import Literal

import numpy as np

from upcreek.errors import ModelError
from upcreek.frontends.common.formulas import truncate
from upcreek.frontends.common.indices import gather_along
from upcreek.frontends.common.values import Tensor
from upcreek.frontends.paddle.lowering import Lowering
from upcreek.frontends.paddle.operators.activations import log_softmax, softplus
from upcreek.frontends.paddle.operators.elements import require_float
from upcreek.frontends.paddle.operators.reductions import at_least_vector
from upcreek.frontends.paddle.registry import operator
from upcreek.ir import prod
from upcreek.ops import Cumsum, Softmax
from upcreek.ops.indexing import INT64
from upcreek.ops.movement import with_size

_LOG_OF_ZERO = -1e20
"""What Paddle's cross-entropy takes in place of minus infinity."""


def logistic_loss(g: Lowering, logits: Tensor, label: Tensor | float) -> Tensor:
    """The binary cross-entropy of `sigmoid(logits)`, without overflow."""
    return g.maximum(logits, 0) - logits * label + softplus(g, -g.apply("abs", logits))


def _like(g: Lowering, label: Tensor, x: Tensor) -> Tensor:
    """A label for each element of `x`."""
    require_float(g, x)
    g.require(label.size == x.size, "the labels are {}, but the predictions {}", label.shape, x.shape)
    return g.reshape(g.cast(label, x.dtype), x.shape)


def _rows(g: Lowering, x: Tensor) -> Tensor:
    g.require(x.rank > 0, "a scalar has no rows")
    return g.reshape(x, (x.shape[0], prod(x.shape[1:])))


# Classes


def _classes(g: Lowering, label: Tensor, x: Tensor, axis: int) -> Tensor:
    """A class for each line of `x` along `axis`, where the result has size 1."""
    shape = with_size(x.shape, g.axis(axis, x.rank), 1)
    g.require(
        label.size == prod(shape), "the labels {} do not name one class along axis {} of {}", label.shape, axis, x.shape
    )
    return g.reshape(g.indices(label), shape)


def _cross_entropy(g: Lowering, logs: Tensor, label: Tensor, axis: int, soft: bool, ignored: int) -> Tensor:
    if soft:
        return -g.reduce("sum", _like(g, label, logs) * logs, [axis], keep=True)
    classes = _classes(g, label, logs, axis)
    is_ignored = g.equal(classes, ignored)
    return g.where(is_ignored, 0, -gather_along(g, logs, g.where(is_ignored, 0, classes), axis))


@operator("cross_entropy", "cross_entropy2", inputs=["X", "Label"], outputs=["Y"], offsets="x")
def cross_entropy(
    g: Lowering, x: Tensor, label: Tensor, *, soft_label: bool = False, ignore_index: int = -100
) -> Tensor:
    """Minus the logarithm of each label's probability along the last axis, or 0 where it is `ignore_index`.

    A `soft_label` is a distribution over the classes, which weighs the logarithms.
    """
    loss = _cross_entropy(g, g.maximum(g.apply("log", x), _LOG_OF_ZERO), label, -1, soft_label, ignore_index)
    return loss if label.rank == x.rank else g.squeeze(loss, -1)


@operator(
    "softmax_with_cross_entropy",
    inputs=["Logits", "Label"],
    outputs=["Loss", "Softmax"],
    pir="cross_entropy_with_softmax -> Softmax, Loss",
    ignores="numeric_stable_mode",
    offsets="x",
)
def softmax_cross_entropy(
    g: Lowering,
    x: Tensor,
    label: Tensor,
    *,
    soft_label: bool = False,
    use_softmax: bool = True,
    ignore_index: int = -100,
    axis: int = -1,
) -> tuple[Tensor, Tensor]:
    """`cross_entropy` of the softmax along `axis`, and that softmax. Without `use_softmax`, `x` is one already."""
    require_float(g, x)
    if use_softmax:
        logs, probabilities = log_softmax(g, x, axis=axis), g.emit(Softmax(g.axis(axis, x.rank)), x)
    else:
        logs, probabilities = g.maximum(g.apply("log", x), _LOG_OF_ZERO), x
    return _cross_entropy(g, logs, label, axis, soft_label, ignore_index), probabilities


@operator(
    "margin_cross_entropy",
    inputs=["Logits", "Label"],
    outputs=["Softmax", "Loss"],
    pir="margin_cross_entropy",
    ignores="return_softmax ring_id rank",
)
def margin_cross_entropy(
    g: Lowering,
    cosines: Tensor,
    label: Tensor,
    *,
    margin1: float = 1,
    margin2: float = 0.5,
    margin3: float = 0,
    scale: float = 64,
    nranks: Literal[1] = 1,
) -> tuple[Tensor, Tensor]:
    """ArcFace's softmax and loss. The label's cosine becomes `cos(margin1 * angle + margin2) - margin3`.

    All cosines are then multiplied by `scale`, and serve as logits.
    """
    classes = _classes(g, label, cosines, -1)
    target = gather_along(g, cosines, classes, -1)
    if margin1 != 1 or margin2 != 0:
        target = g.apply("cos", g.apply("acos", target) * margin1 + margin2)
    logits = g.where(g.equal(g.iota(cosines.shape[-1]), classes), target - margin3, cosines) * scale
    logs = g.emit(Softmax(logits.rank - 1, log=True), logits)
    return g.apply("exp", logs), -gather_along(g, logs, classes, -1)


@operator("nll_loss", inputs=["X", "Label", "Weight"], outputs=["Out", "Total_weight"], pir="nll_loss")
def negative_log_likelihood(
    g: Lowering,
    x: Tensor,
    label: Tensor,
    weight: Tensor | None,
    *,
    ignore_index: int = -100,
    reduction: Literal["none", "mean", "sum"] = "mean",
) -> tuple[Tensor, Tensor]:
    """Minus the element that each label names along axis 1, times its class's `weight`, and the sum of the weights.

    Labels that are `ignore_index` weigh nothing. The mean divides by the sum of the weights, unless that is 0.
    """
    classes = _classes(g, label, x, 1)
    counts = ~g.equal(classes, ignore_index)
    weights = g.cast(counts, x.dtype)
    if weight is not None:
        weights = weights * g.gather(g.flatten(weight), g.where(counts, classes, 0))
    loss = _cross_entropy(g, x, classes, 1, False, ignore_index) * weights
    if reduction == "none":
        return g.squeeze(loss, 1), at_least_vector(g, g.tensor(0, x.dtype))
    loss, total = g.reduce("sum", loss), g.reduce("sum", weights)
    if reduction == "mean":
        loss = loss / g.where(g.equal(total, 0), 1, total)
    return at_least_vector(g, loss), at_least_vector(g, total)


@operator("bpr_loss", inputs=["X", "Label"], outputs=["Y"], offsets="x")
def personalised_ranking_loss(g: Lowering, x: Tensor, label: Tensor) -> Tensor:
    """The mean, over the other classes along the last axis, of `-log(sigmoid(label's score - their score))`."""
    classes, count = _classes(g, label, x, -1), x.shape[-1]
    losses = g.where(g.equal(g.iota(count), classes), 0, softplus(g, x - gather_along(g, x, classes, -1)))
    return g.reduce("sum", losses, [-1], keep=True) / (count - 1)


@operator(
    "hierarchical_sigmoid",
    inputs=["X", "Label", "W", "Bias", "PathTable", "PathCode"],
    pir="hsigmoid_loss",
    ignores="is_sparse remote_prefetch trainer_id height_sections epmap table_names",
    offsets="x",
)
def hierarchical_sigmoid(
    g: Lowering,
    x: Tensor,
    label: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    path: Tensor | None,
    code: Tensor | None,
    *,
    num_classes: int = 2,
) -> Tensor:
    """The sum of the logistic losses of the turns from a binary tree's root to each row's class.

    `path` names each turn's row of `weight`, up to the first negative entry, and `code` its direction. By default the
    tree is complete. As in Paddle, each turn by which a path is shorter than the longest adds `log(2)`.
    """
    g.require(x.rank == 2, "it takes a matrix, not {}", x.shape)
    if path is None or code is None:
        leaves = _classes(g, label, x, 1) + num_classes
        ancestors = leaves // g.constant([1 << level for level in range((num_classes - 1).bit_length())], INT64)
        path, code = ancestors // 2 - 1, ancestors % 2
    g.require(path.rank == 2, "the paths must be a matrix, not {}", path.shape)
    on_path = g.equal(g.emit(Cumsum(1), g.cast(path < 0, INT64)), 0)
    nodes = g.where(on_path, path, 0)
    logits = g.reduce("sum", g.gather(weight, nodes) * g.unsqueeze(x, 1), [2])
    if bias is not None:
        logits = logits + g.gather(g.flatten(bias), nodes)
    logits = g.where(on_path, g.clip(logits, -40, 40), 0)
    return g.reduce("sum", logistic_loss(g, logits, g.cast(~g.equal(code, 0), x.dtype)), [1], keep=True)


@operator("kldiv_loss", inputs=["X", "Target"], outputs=["Loss"], pir="kldiv_loss")
def kl_divergence(
    g: Lowering,
    x: Tensor,
    target: Tensor,
    *,
    reduction: Literal["none", "mean", "sum", "batchmean"] = "mean",
    log_target: bool = False,
) -> Tensor:
    """`target * (log(target) - x)`, or 0 where `target` is not positive. With `log_target` it is a logarithm."""
    target = _like(g, target, x)
    if log_target:
        loss = g.apply("exp", target) * (target - x)
    else:
        loss = g.where(target <= 0, 0, target * (g.apply("log", target) - x))
    if reduction == "none":
        return loss
    total = g.reduce("mean" if reduction == "mean" else "sum", loss)
    return at_least_vector(g, total / x.shape[0] if reduction == "batchmean" and x.rank else total)


# Two classes


@operator("bce_loss", inputs=["X", "Label"], pir="bce_loss", offsets="x")
def binary_cross_entropy(g: Lowering, x: Tensor, label: Tensor) -> Tensor:
    """`-label * log(x) - (1 - label) * log(1 - x)`, with neither logarithm below -100. `x` must be a probability."""
    label, x = _like(g, label, x), g.ensure(x, (x >= 0) & (x <= 1), "a probability is outside 0 to 1")
    return (label - 1) * g.maximum(g.apply("log", 1 - x), -100) - label * g.maximum(g.apply("log", x), -100)


@operator("log_loss", inputs=["Predicted", "Labels"], outputs=["Loss"], pir="log_loss", offsets="x")
def log_loss(g: Lowering, x: Tensor, label: Tensor, *, epsilon: float) -> Tensor:
    """`-label * log(x + epsilon) - (1 - label) * log(1 - x + epsilon)`."""
    label = _like(g, label, x)
    return (label - 1) * g.apply("log", 1 - x + epsilon) - label * g.apply("log", x + epsilon)


@operator(
    "sigmoid_cross_entropy_with_logits",
    inputs=["X", "Label", "pos_weight"],
    pir="sigmoid_cross_entropy_with_logits",
    offsets="x",
)
def sigmoid_cross_entropy(
    g: Lowering,
    x: Tensor,
    label: Tensor,
    pos_weight: Tensor | None,
    *,
    normalize: bool = False,
    ignore_index: int = -100,
) -> Tensor:
    """`bce_loss` of `sigmoid(x)`, or 0 where the label is `ignore_index`. `normalize` divides by how many are not.

    `pos_weight` multiplies the term `log(1 + exp(-x))` or, before Paddle 3, the term `log(1 + exp(-abs(x)))`.
    """
    label = _like(g, label, x)
    if pos_weight is None:
        loss = logistic_loss(g, x, label)
    elif g.written_before(3):
        loss = g.maximum(x, 0) - x * label + softplus(g, -g.apply("abs", x)) * pos_weight
    else:
        loss = (1 - label) * x + pos_weight * softplus(g, -x)
    counts = ~g.equal(truncate(g, label), ignore_index)
    loss = g.where(counts, loss, 0)
    return loss / g.reduce("sum", g.cast(~g.equal(label, ignore_index), x.dtype)) if normalize else loss


@operator("sigmoid_focal_loss", inputs=["X", "Label", "FgNum"], offsets="x")
def focal_loss(
    g: Lowering, x: Tensor, label: Tensor, foreground: Tensor, *, gamma: float = 2, alpha: float = 0.25
) -> Tensor:
    """RetinaNet's loss for each row and class, over the number of `foreground` rows.

    Labels count from 1. Label 0 is the background, and a row with label -1 is ignored.
    """
    classes, p = _classes(g, label, x, -1), g.apply("sigmoid", x)
    positive = (1 - p) ** gamma * -g.apply("log", g.maximum(p, float(np.finfo(np.float32).tiny))) * alpha
    negative = g.where(g.equal(classes, -1), 0, p**gamma * softplus(g, x) * (1 - alpha))
    loss = g.where(g.equal(classes, g.iota(x.shape[-1]) + 1), positive, negative)
    return loss / g.maximum(g.cast(g.reshape(foreground, ()), x.dtype), 1)


@operator(
    "teacher_student_sigmoid_loss",
    inputs=["X", "Label"],
    outputs=["Y"],
    ignores="soft_max_up_bound soft_max_lower_bound",
    offsets="x",
)
def teacher_student_loss(g: Lowering, x: Tensor, label: Tensor) -> Tensor:
    """The logistic loss against a click, plus that against a teacher's score if there is one.

    The label is the click (0 or 1) plus the score, or the click minus 2 where there is no score.
    """
    label = _like(g, label, x)
    click = g.cast(g.where(label < 0, label >= -1, label >= 1), x.dtype)
    return logistic_loss(g, x, click) + g.where(label < 0, 0, logistic_loss(g, x, label - click))


@operator("hinge_loss", inputs=["Logits", "Labels"], outputs=["Loss"], pir="hinge_loss")
def hinge_loss(g: Lowering, x: Tensor, label: Tensor) -> Tensor:
    """`max(1 - margin, 0)`, where the margin is `x` for label 1 and `-x` for label 0."""
    return g.maximum(1 - x * (_like(g, label, x) * 2 - 1), 0)


@operator("modified_huber_loss", inputs=["X", "Y"], outputs=["Out", "IntermediateVal"])
def modified_huber_loss(g: Lowering, x: Tensor, label: Tensor) -> tuple[Tensor, Tensor]:
    """The square of `hinge_loss`, or `-4 * margin` where the margin is below -1; and the margin."""
    margin, hinge = x * (_like(g, label, x) * 2 - 1), hinge_loss(g, x, label)
    return g.where(margin < -1, margin * -4, hinge * hinge), margin


@operator("rank_loss", inputs=["Label", "Left", "Right"])
def rank_loss(g: Lowering, label: Tensor, left: Tensor, right: Tensor) -> Tensor:
    """RankNet's loss: the logistic loss of `left - right` against the probability that `left` ranks higher."""
    return logistic_loss(g, left - right, _like(g, label, left))


@operator("margin_rank_loss", inputs=["Label", "X1", "X2"], outputs=["Out", "Activated"])
def margin_rank_loss(
    g: Lowering, label: Tensor, left: Tensor, right: Tensor, *, margin: float = 0
) -> tuple[Tensor, Tensor]:
    """`max(margin - label * (left - right), 0)` for labels of 1 and -1, and 1 where that is positive."""
    loss = g.maximum(margin - _like(g, label, left) * (left - right), 0)
    return loss, g.cast(loss > 0, loss.dtype)


# Regression


def _huber(g: Lowering, error: Tensor, delta: float) -> Tensor:
    size = g.apply("abs", error)
    return g.where(size <= delta, error * error * 0.5, (size - delta / 2) * delta)


@operator("huber_loss", inputs=["X", "Y"], outputs=["Out", "Residual"], pir="huber_loss", offsets="x")
def huber_loss(g: Lowering, x: Tensor, label: Tensor, *, delta: float) -> tuple[Tensor, Tensor]:
    """Half the square of the residual `label - x` up to a magnitude of `delta`, and linear beyond; and the residual."""
    residual = _like(g, label, x) - x
    return _huber(g, residual, delta), residual


@operator("smooth_l1_loss", inputs=["X", "Y", "InsideWeight", "OutsideWeight"], outputs=["Out", "Diff"])
def smooth_l1_loss(
    g: Lowering, x: Tensor, label: Tensor, inside: Tensor | None, outside: Tensor | None, *, sigma: float = 1
) -> tuple[Tensor, Tensor]:
    """Fast R-CNN's box loss, summed over each row, and the errors. It turns from square to linear at `1 / sigma**2`.

    `inside` multiplies the errors and `outside` their losses, if both are given.
    """
    if not sigma:
        raise ModelError("sigma cannot be 0")
    error, factor = x - _like(g, label, x), g.tensor(sigma * sigma, x.dtype)
    if inside is not None and outside is not None:
        error, factor = error * inside, factor * outside
    return g.reduce("sum", _rows(g, _huber(g, error, 1 / sigma / sigma) * factor), [1], keep=True), error


@operator("squared_l2_distance", inputs=["X", "Y"], outputs=["Out", "sub_result"], offsets="x")
def squared_distance(g: Lowering, x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
    """The sum of squares of each row of `x - y`, and those rows. One row of `y` serves all."""
    difference = _rows(g, x) - _rows(g, y)
    return g.reduce("sum", difference * difference, [1], keep=True), difference


@operator("identity_loss", pir="identity_loss")
def identity_loss(g: Lowering, x: Tensor, *, reduction: Literal[0, 1, 2] = 1) -> Tensor:
    """The sum of `x` for `reduction` 0, its mean for 1, and `x` itself for 2."""
    return x if reduction == 2 else at_least_vector(g, g.reduce("mean" if reduction else "sum", x))
