"""From scores to sequences of labels: CRF, CTC and beam search, and the distance between two such sequences."""

from __future__ import annotations

import numpy as np

from upcreek.frontends.common.offsets import (
    bounds_of_rows,
    ensure_covers,
    flat_tokens,
    gather_or,
    keep_rows,
    largest,
    lengths_of,
    only_level,
    pack,
    unpack,
)
from upcreek.frontends.common.values import Sequences, Tensor
from upcreek.frontends.paddle.lowering import Lowering
from upcreek.frontends.paddle.registry import operator
from upcreek.ir import Array
from upcreek.ir.sizes import maximum
from upcreek.ops import Scatter, Viterbi
from upcreek.ops.regions import State, loop
from upcreek.ops.segments import require_shape


@operator(
    "crf_decoding", inputs=["Emission", "Transition", "Label", "Length"], outputs=["ViterbiPath"], pir="crf_decoding"
)
def crf_decoding(
    g: Lowering, emission: Sequences, transition: Tensor, label: Tensor | None, length: Tensor | None
) -> Sequences:
    """The best tag for each row of ragged scores, or of [batch, steps, tags] with `length`, where padding gets 0.

    The first two rows of `transition` score the first tag and the last. With `label`, the result is instead 1 where the
    tag is that label and 0 elsewhere.
    """
    scores, offsets = _packed(g, emission, length)
    tags = scores.shape[-1]
    require_shape(g.require, "Transition", transition, (tags + 2, tags))
    start, stop, moves = g.split(transition, 0, [1, 1, tags])
    path, _ = g.emit_all(Viterbi(), scores, offsets, moves, g.flatten(start), g.flatten(stop))
    if label is not None:
        truth = label if length is None else pack(g, label, length).data
        path = g.cast(g.equal(path, g.reshape(g.indices(truth), path.shape)), path.dtype)
    if length is None:
        return Sequences(g.unsqueeze(path, 1), emission.offsets)
    return Sequences(unpack(g, path, offsets, emission.data.shape[1]))


@operator("viterbi_decode", inputs=["Input", "Transition", "Length"], outputs=["Scores", "Path"], pir="viterbi_decode")
def viterbi_decode(
    g: Lowering, x: Tensor, transition: Tensor, length: Tensor, *, include_bos_eos_tag: bool = True
) -> tuple[Tensor, Tensor]:
    """The best score and path of tags through each entry of [batch, steps, tags], padded with 0 to the longest.

    With `include_bos_eos_tag`, the last row of `transition` scores the first tag, and the row before it the last tag.
    """
    scores, offsets = _packed(g, Sequences(x), length)
    tags = scores.shape[-1]
    require_shape(g.require, "Transition", transition, (tags, tags))
    if include_bos_eos_tag:
        start, stop = (g.flatten(g.part(transition, 0, tags - back, 1)) for back in (1, 2))
    else:
        start = stop = g.full([tags], 0, x.dtype)
    path, best = g.emit_all(Viterbi(), scores, offsets, transition, start, stop)
    return best, unpack(g, path, offsets, largest(g, lengths_of(g, offsets)))


@operator("ctc_align", inputs=["Input", "InputLength"], outputs=["Output", "OutputLength"], pir="ctc_align")
def ctc_align(
    g: Lowering,
    x: Sequences,
    length: Tensor | None,
    *,
    blank: int = 0,
    merge_repeated: bool = True,
    padding_value: int = 0,
) -> tuple[Sequences, Tensor]:
    """Merge runs of a token and drop the blanks, in ragged sequences or in [batch, steps] with `length`.

    A padded result is filled with `padding_value`. A ragged one with no token left is [[-1]], with offsets of 0.
    """
    tokens, offsets = _tokens(g, x, None if x.offsets else length)
    kept = ~g.equal(tokens, blank)
    if merge_repeated:
        before = g.iota(tokens.shape[0]) - 1
        starts, _ = bounds_of_rows(g, offsets, tokens.shape[0])
        kept &= ~g.equal(tokens, gather_or(g, tokens, before, before >= starts, -1))
    left = keep_rows(g, tokens, offsets, kept)
    lengths = g.unsqueeze(g.cast(lengths_of(g, left.offsets[0]), tokens.dtype), 1)
    if not x.offsets:
        return Sequences(unpack(g, left.data, left.offsets[0], x.data.shape[1], padding_value)), lengths
    column = g.pad(left.data, [(0, maximum(1 - left.data.shape[0], 0))], -1)
    return Sequences(g.unsqueeze(column, 1), left.offsets), lengths


@operator("gather_tree", inputs=["Ids", "Parents"], pir="gather_tree")
def gather_tree(g: Lowering, ids: Tensor, parents: Tensor) -> Tensor:
    """Trace each beam's tokens back from the last step. Both inputs are [steps, batch, beams]."""
    g.require(ids.rank == 3, "Ids must be [steps, batch, beams], not {}", ids.shape)
    require_shape(g.require, "Parents", parents, ids.shape)
    steps, batch, width = ids.shape
    entries = g.iota(batch, rank=2)

    def step_back(state: State) -> tuple[Tensor, State]:
        step, routes = state["step"], state["routes"]
        beams = g.gather_nd(parents, [step, entries, g.gather(routes, step)])
        routes = g.emit(Scatter(), routes, g.flatten(step - 1), g.unsqueeze(g.indices(beams), 0))
        return step > 1, {"step": step - 1, "routes": routes}

    # The routes say, for each step, which of its beams each final beam passed through.
    last = {"step": g.sizes(steps - 1), "routes": g.expand(g.iota(width), ids.shape)}
    routes = loop(g, last["step"] > 0, last, step_back)["routes"]
    return g.gather_nd(ids, [g.iota(steps, rank=3), entries, routes])


@operator(
    "edit_distance",
    inputs=["Hyps", "Refs", "HypsLength", "RefsLength"],
    outputs=["SequenceNum", "Out"],
    pir="edit_distance",
)
def edit_distance(
    g: Lowering,
    hyps: Sequences,
    refs: Sequences,
    hyps_length: Tensor | None,
    refs_length: Tensor | None,
    *,
    normalized: bool = False,
) -> tuple[Tensor, Tensor]:
    """The number of pairs of sequences, ragged or padded, and each pair's Levenshtein distance. It runs in NumPy.

    `normalized` divides by the length of the reference.
    """
    guesses, truths = _tokens(g, hyps, hyps_length), _tokens(g, refs, refs_length)
    count, other = guesses[1].shape[0] - 1, truths[1].shape[0] - 1
    g.require(count == other, "there are {} hypotheses for {} references", count, other)
    (distances,) = g.opaque(_levenshtein, [*guesses, *truths], [(np.float32, [count])])
    if normalized:
        lengths = lengths_of(g, truths[1])
        distances /= g.cast(g.ensure(lengths, lengths > 0, "an empty reference cannot normalise"), np.float32)
    return g.sizes([count]), g.unsqueeze(distances, 1)


def _levenshtein(guesses: Array, guess_offsets: Array, truths: Array, truth_offsets: Array) -> Array:
    distances = []
    for guess, truth in zip(np.split(guesses, guess_offsets)[1:-1], np.split(truths, truth_offsets)[1:-1]):
        costs = places = np.arange(len(truth) + 1)
        for token in guess:
            direct = np.append(costs[0] + 1, np.minimum(costs[1:] + 1, costs[:-1] + (truth != token)))
            # Insertions reach each place from any to its left, at a cost of one a step.
            costs = np.minimum.accumulate(direct - places) + places
        distances.append(costs[-1])
    return np.array(distances)


def _packed(g: Lowering, x: Sequences, length: Tensor | None) -> tuple[Tensor, Tensor]:
    """The rows and the offsets of sequences that are ragged, or else padded and of the given lengths."""
    if length is None:
        return x.data, ensure_covers(g, only_level(g, x), x.data.shape[0])
    packed = pack(g, x.data, length)
    return packed.data, packed.offsets[0]


def _tokens(g: Lowering, x: Sequences, length: Tensor | None) -> tuple[Tensor, Tensor]:
    rows, offsets = _packed(g, x, length)
    return flat_tokens(g, rows), offsets
