"""Beam search over ragged tensors, as Paddle 1's translation and captioning models do it. It runs in NumPy.

A step has two levels of offsets: the prefixes of each source sentence, and the candidates that extend each prefix.
"""

from __future__ import annotations

from bisect import insort
from itertools import pairwise

import numpy as np

from upcreek.errors import InputError
from upcreek.frontends.common import arrays
from upcreek.frontends.common.arrays import TensorArray
from upcreek.frontends.common.offsets import ensure_covers, even_offsets, flat_tokens, from_lengths
from upcreek.frontends.common.values import Sequences, Tensor
from upcreek.frontends.paddle.lowering import Lowering
from upcreek.frontends.paddle.registry import operator
from upcreek.ir import Array, Symbol, prod
from upcreek.ops import SearchSorted
from upcreek.ops.reduction import require_floats


@operator(
    "beam_search",
    inputs=["pre_ids", "pre_scores", "ids", "scores"],
    outputs=["selected_ids", "selected_scores", "parent_idx"],
    pir="beam_search",
)
def beam_search(
    g: Lowering,
    pre_ids: Tensor,
    pre_scores: Tensor,
    ids: Tensor | None,
    scores: Sequences,
    *,
    beam_size: int,
    end_id: int,
    level: int = 0,
    is_accumulated: bool = True,
) -> tuple[Sequences, Sequences, Tensor]:
    """One step: each source's `beam_size` best candidates, their scores, and the row of the prefix of each.

    A row of `scores` is for one prefix; unless `is_accumulated`, it holds probabilities. A prefix that has ended
    offers only `end_id` again, and a source whose chosen prefixes have all ended gets no rows.
    """
    g.require(0 <= level < len(scores.offsets), "the scores have no level {} of offsets", level)
    g.require(beam_size > 0, "beam_size must be positive, not {}", beam_size)
    require_floats(g.require, scores.data, pre_scores)
    rows, width, sources = scores.data.shape[0], prod(scores.data.shape[1:]), scores.offsets[level]
    for inner in scores.offsets[level + 1 :]:
        sources = g.gather(inner, sources)
    sources = ensure_covers(g, sources, rows)
    pre_ids, pre_scores = (g.reshape(flat_tokens(g, x), (rows, 1)) for x in (g.indices(pre_ids), pre_scores))
    totals = g.reshape(scores.data, (rows, width))
    totals = totals if is_accumulated else pre_scores + g.apply("log", totals)
    words = g.full(totals.shape, 0, np.int64) + g.iota(width) if ids is None else g.indices(ids)
    has_ended = g.equal(pre_ids, end_id)
    words, totals = g.where(has_ended, end_id, g.reshape(words, totals.shape)), g.where(has_ended, pre_scores, totals)
    (chosen,) = g.opaque(_choose, [totals, g.flatten(has_ended), sources], [(np.int64, (Symbol(),))], beam_size)
    parents = chosen // g.maximum(g.sizes(width), 1)
    offsets = sources, g.emit(SearchSorted(), parents, g.iota(rows + 1))
    words, totals = (g.unsqueeze(g.gather(g.flatten(x), chosen), 1) for x in (words, totals))
    return Sequences(words, offsets), Sequences(totals, offsets), g.cast(parents, np.int32)


def _choose(totals: Array, has_ended: Array, sources: Array, beam_size: int) -> Array:
    """Positions in `totals`, by row and then best first."""
    width, chosen = totals.shape[1], []
    is_offered = ~has_ended[:, None] | (np.arange(width) == 0)
    for start, end in pairwise(sources):
        offered = start * width + np.flatnonzero(is_offered[start:end])
        scores = totals.ravel()[offered]
        if len(offered) > beam_size:
            offered = offered[~(scores < np.partition(scores, -beam_size)[-beam_size])]
        beam: list[tuple[float, int, int]] = []
        for position in offered.tolist():
            # As in Paddle, of equal scores the later prefix wins, and a full beam's last place goes to the later word.
            entry = (-totals.flat[position], -(position // width), position)
            if len(beam) < beam_size or entry[:2] <= beam[-1][:2]:
                del beam[beam_size - 1 :]
                insort(beam, entry)
        best = np.array([position for *_, position in beam], np.int64)
        if not has_ended[best // max(width, 1)].all():
            chosen += best[np.argsort(best // width, kind="stable")].tolist()
    return np.array(chosen, np.int64)


@operator(
    "beam_search_decode",
    inputs=["Ids", "Scores"],
    outputs=["SentenceIds", "SentenceScores"],
    pir="beam_search_decode",
)
def beam_search_decode(
    g: Lowering, ids: TensorArray, scores: TensorArray, *, beam_size: int, end_id: int
) -> tuple[Sequences, Sequences]:
    """Trace the steps of `beam_search` back into `beam_size` sentences for each source, best first.

    It gives their words and the score at each word, with offsets for the sources and for the sentences.
    """
    id_type, score_type = ids.element_type(), scores.element_type()
    g.require(id_type is not None and score_type is not None, "there are no steps")
    assert id_type and score_type
    g.require(id_type.levels == 2, "each step must have two levels of offsets, not {}", id_type.levels)
    g.require(beam_size > 0, "beam_size must be positive, not {}", beam_size)
    words, prefixes, candidates = arrays.pack(g, ids, id_type).columns
    totals = arrays.pack(g, scores, score_type).columns[0].elements
    g.require(totals.size == words.elements.size, "there are {} scores for {} ids", totals.size, words.elements.size)
    levels = [part for column in (prefixes, candidates) for part in (column.elements, column.bounds(g))]
    types = [(np.int64, (Symbol(),)), (np.int64, (Symbol(), beam_size))]
    path, lengths = g.opaque(_trace_back, [words.elements, totals, words.bounds(g), *levels], types, beam_size, end_id)
    offsets = even_offsets(g, lengths.shape[0], beam_size), from_lengths(g, lengths)
    return Sequences(g.gather(words.elements, path), offsets), Sequences(g.gather(totals, path), offsets)


def _trace_back(
    words: Array,
    totals: Array,
    word_bounds: Array,
    prefix_counts: Array,
    prefix_bounds: Array,
    candidate_counts: Array,
    candidate_bounds: Array,
    beam_size: int,
    end_id: int,
) -> list[Array]:
    """The positions in `words` of all sentences' words, and each sentence's length. Bounds divide among steps."""
    sources = int(prefix_bounds[1]) if len(prefix_bounds) > 1 else 0
    paths: list[list[list[int]]] = [[] for _ in range(sources)]
    rows = [np.empty(0, np.int64)] * sources
    for step in reversed(range(len(word_bounds) - 1)):
        prefixes = prefix_counts[prefix_bounds[step] : prefix_bounds[step + 1]]
        candidates = candidate_counts[candidate_bounds[step] : candidate_bounds[step + 1]]
        count = word_bounds[step + 1] - word_bounds[step]
        fits = (len(prefixes), prefixes.sum(), candidates.sum()) == (sources, len(candidates), count)
        if not fits or any((followed >= count).any() for followed in rows):
            raise InputError(f"the offsets of step {step} are not those of a beam search")
        parents = np.repeat(np.arange(len(candidates)), candidates)
        owners = np.repeat(np.arange(sources), prefixes)[parents]
        for source in range(sources):
            if not paths[source]:
                rows[source] = np.flatnonzero(owners == source)
                paths[source] = [[] for _ in rows[source]]
            for path, position in zip(paths[source], word_bounds[step] + rows[source]):
                if words[position] != end_id or not path:
                    path.append(position)
            rows[source] = parents[rows[source]]
    lengths, positions = np.zeros((sources, beam_size), np.int64), []
    for source, found in enumerate(paths):
        if len(found) > beam_size:
            raise InputError(f"a source has {len(found)} sentences, but beam_size is {beam_size}")
        for rank, path in enumerate(sorted(found, key=lambda path: -totals[path[0]])):
            lengths[source, rank] = len(path)
            positions += path[::-1]
    return [np.array(positions, np.int64), lengths]
