"""Losses that sum over all alignments of two sequences, by the forward algorithm, for `Opaque` nodes."""

from __future__ import annotations

import numpy as np

from upcreek.errors import InputError
from upcreek.ir import Array


def _targets(labels: Array, length: int, classes: int) -> Array:
    if not 0 <= length <= len(labels):
        raise InputError(f"a label length of {length} is outside 0 to {len(labels)}")
    if ((labels[:length] < 0) | (labels[:length] >= classes)).any():
        raise InputError(f"a label is outside the {classes} classes")
    return labels[:length]


def _frames(scores: Array, length: int) -> Array:
    if not 0 <= length <= len(scores):
        raise InputError(f"an input length of {length} is outside 0 to {len(scores)}")
    return scores[:length].astype(np.float64)


def _ctc(logits: Array, targets: Array, blank: int) -> float:
    if len(targets) + np.count_nonzero(targets[1:] == targets[:-1]) > len(logits):
        return 0.0  # what warp-ctc gives when no alignment exists
    states = np.full(2 * len(targets) + 1, blank)
    states[1::2] = targets
    may_skip = states[2:] != states[:-2]
    alpha = np.where(np.arange(len(states)) == 0, 0, -np.inf)
    for frame in logits - np.logaddexp.reduce(logits, axis=-1, keepdims=True):
        reached = alpha.copy()
        reached[1:] = np.logaddexp(reached[1:], alpha[:-1])
        reached[2:] = np.logaddexp(reached[2:], np.where(may_skip, alpha[:-2], -np.inf))
        alpha = reached + frame[states]
    return -np.logaddexp.reduce(alpha[-2:])


def padded_ctc(logits: Array, labels: Array, frame_counts: Array, label_counts: Array, blank: int) -> Array:
    """`logits` is [batch, frames, classes], and `labels` [batch, labels]."""
    items = zip(logits, labels, frame_counts, label_counts)
    return np.array([_ctc(_frames(x, n), _targets(y, m, x.shape[-1]), blank) for x, y, n, m in items])


def ragged_ctc(logits: Array, labels: Array, frame_offsets: Array, label_offsets: Array, blank: int) -> Array:
    """`logits` is [all frames, classes], and `labels` a vector."""
    items = zip(np.split(logits, frame_offsets)[1:-1], np.split(labels, label_offsets)[1:-1])
    return np.array([_ctc(_frames(x, len(x)), _targets(y, len(y), x.shape[-1]), blank) for x, y in items])


def _transducer(scores: Array, targets: Array, blank: int) -> float:
    positions = np.arange(len(targets) + 1)
    alpha = np.where(positions == 0, 0, -np.inf)
    for frame in scores:
        for u, target in enumerate(targets):
            alpha[u + 1] = np.logaddexp(alpha[u + 1], alpha[u] + frame[u, target])
        alpha = alpha + frame[positions, blank]
    return -alpha[-1]


def transducer(scores: Array, labels: Array, frame_counts: Array, label_counts: Array, blank: int) -> Array:
    """The RNN-T loss. `scores` holds log-probabilities: [batch, frames, labels + 1, classes]."""
    items = zip(scores, labels, frame_counts, label_counts)
    return np.array([_transducer(_frames(x, n), _targets(y, m, x.shape[-1]), blank) for x, y, n, m in items])
