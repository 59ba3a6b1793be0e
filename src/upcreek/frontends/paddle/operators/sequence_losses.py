"""The losses of whole sequences: CTC and the RNN transducer's. They run in NumPy."""

from __future__ import annotations

from upcreek.frontends.common.values import Sequences, Tensor
from upcreek.frontends.paddle.lowering import Lowering
from upcreek.frontends.paddle.operators.elements import require_float
from upcreek.frontends.paddle.registry import operator
from upcreek.ops import sequence_losses


def _padded(g: Lowering, scores: Tensor, labels: Tensor, lengths: list[Tensor], blank: int) -> list[Tensor]:
    """The operands of a loss over padded sequences, whose first axis is the batch."""
    batch = scores.shape[0]
    g.require(labels.rank == 2 and labels.shape[0] == batch, "the labels {} are not {} rows", labels.shape, batch)
    _require_scores(g, scores, blank)
    return [scores, g.indices(labels), *(g.reshape(g.indices(length), [batch]) for length in lengths)]


def _require_scores(g: Lowering, scores: Tensor, blank: int) -> None:
    require_float(g, scores)
    g.require(blank >= 0 and scores.shape[-1] > blank, "the blank {} is not a class of {}", blank, scores.shape)


@operator(
    "warpctc",
    inputs=["Logits", "Label", "LogitsLength", "LabelLength"],
    outputs=["Loss"],
    pir="warpctc",
    ignores="norm_by_times",
)
def ctc_loss(
    g: Lowering, logits: Sequences, labels: Sequences, frames: Tensor | None, lengths: Tensor | None, *, blank: int = 0
) -> Tensor:
    """The connectionist temporal classification (CTC) loss of each sequence, or 0 if it is too short for its labels.

    With lengths, the logits are [frames, batch, classes] and the labels [batch, labels]. Without, both are ragged.
    """
    x = logits.data
    if frames is not None and lengths is not None:
        g.require(x.rank == 3, "the logits must be [frames, batch, classes], not {}", x.shape)
        operands = _padded(g, g.move_axis(x, 1, 0), labels.data, [frames, lengths], blank)
        return g.unsqueeze(g.opaque(sequence_losses.padded_ctc, operands, [(x.dtype, x.shape[1:2])], blank)[0], 1)
    g.require(x.rank == 2 and bool(logits.offsets and labels.offsets), "the logits and labels must be ragged rows")
    _require_scores(g, x, blank)
    offsets = [logits.offsets[0], labels.offsets[0]]
    g.require(offsets[0].size == offsets[1].size, "the logits and labels differ in their number of sequences")
    operands = [x, g.flatten(g.indices(labels.data)), *offsets]
    (losses,) = g.opaque(sequence_losses.ragged_ctc, operands, [(x.dtype, [offsets[0].size - 1])], blank)
    return g.unsqueeze(losses, 1)


@operator("warprnnt", inputs=["input", "label", "input_lengths", "label_lengths"], outputs=["loss"], pir="warprnnt")
def transducer_loss(
    g: Lowering,
    x: Tensor,
    labels: Tensor,
    frames: Tensor,
    lengths: Tensor,
    *,
    blank: int = 0,
    fastemit_lambda: float = 0,
) -> Tensor:
    """The RNN transducer's loss of each sequence, from log-probabilities [batch, frames, labels + 1, classes]."""
    g.require(x.rank == 4, "it takes [batch, frames, labels + 1, classes], not {}", x.shape)
    operands = _padded(g, x, labels, [frames, lengths], blank)
    operands[1] = g.slice(operands[1], 1, 0, x.shape[2] - 1)
    g.require(x.shape[2] > 0, "axis 2 of {} is empty", x.shape)
    return g.opaque(sequence_losses.transducer, operands, [(x.dtype, x.shape[:1])], blank)[0]
