"""The fused attention operators of Paddle's GPU builds, lowered to the products and softmax that its CPU build saves.

As in the `dropout` operator, nothing is dropped at inference.
"""

from __future__ import annotations

from functools import reduce
from typing import Literal

import numpy as np

from upcreek.errors import UnsupportedError
from upcreek.frontends.common.values import Tensor
from upcreek.frontends.paddle.lowering import Lowering
from upcreek.frontends.paddle.operators.activations import softmax
from upcreek.frontends.paddle.operators.elements import affine, require_float
from upcreek.frontends.paddle.registry import operator
from upcreek.ir import Size, same

_DROPOUT = "dropout fixed_seed_offset rng_name return_softmax"
_LONGEST = "max_seqlen_q max_seqlen_k"
_SCHEDULING = "num_splits manual_set_pack_gqa pack_gqa pack_gqa_ sm_margin"


def attend(
    g: Lowering,
    q: Tensor,
    k: Tensor,
    v: Tensor,
    mask: Tensor | None = None,
    *,
    scale: float | None = None,
    zero_masked_rows: bool = False,
) -> Tensor:
    """`softmax(scale * q @ k.T + mask) @ v` on [batch, heads, length, width]. Neighbouring heads may share k and v.

    A query whose keys are all masked by minus infinity gives NaN, or with `zero_masked_rows` zeros.
    """
    require_float(g, q)
    g.require(q.rank == k.rank == v.rank == 4, "q, k and v must have 4 axes, not {}, {} and {}", q.rank, k.rank, v.rank)
    k, v = (_repeat_heads(g, x, q.shape[1]) for x in (k, v))
    scale = max(g.pin(q.shape[3]), 1) ** -0.5 if scale is None else scale
    scores = g.matmul(affine(q, scale), g.move_axis(k, 3, 2))
    if mask is None:
        return g.matmul(softmax(g, scores), v)
    g.require(mask.dtype.kind == "f" and mask.rank <= 4, "the mask must be floats with at most 4 axes")
    mask = g.cast(mask, scores.dtype)
    if not zero_masked_rows:
        return g.matmul(softmax(g, scores + mask), v)
    is_masked = g.reduce("min", g.equal(mask, -np.inf), [-1], keep=True)
    return g.where(is_masked, 0, g.matmul(softmax(g, scores + g.where(is_masked, 0, mask)), v))


def _repeat_heads(g: Lowering, x: Tensor, heads: Size) -> Tensor:
    batch, groups, *rest = x.shape
    if same(groups, heads):
        return x
    heads, groups = g.pin(heads), g.pin(groups)
    g.require(groups > 0 and heads % groups == 0, "{} heads of queries cannot share {} heads of keys", heads, groups)
    return g.reshape(g.expand(g.unsqueeze(x, 2), (batch, groups, heads // groups, *rest)), (batch, heads, *rest))


def _swap_heads(g: Lowering, x: Tensor) -> Tensor:
    """Between [batch, length, heads, width] and [batch, heads, length, width]."""
    g.require(x.rank == 4, "it takes [batch, length, heads, width], not {}", x.shape)
    return g.transpose(x, [0, 2, 1, 3])


def _positions(g: Lowering, queries: Size, keys: Size) -> tuple[Tensor, Tensor]:
    """The row and the column of each score."""
    return g.iota(queries, axis=0, rank=2), g.iota(keys, axis=1, rank=2)


def _masked(g: Lowering, mask: Tensor | None, visible: list[Tensor]) -> Tensor | None:
    """An additive mask, with minus infinity wherever one of the conditions is false."""
    if not visible:
        return mask
    return g.where(reduce(lambda a, b: a & b, visible), 0.0 if mask is None else mask, -np.inf)


def _causal(g: Lowering, q: Tensor, k: Tensor, causal: bool) -> list[Tensor]:
    """Query i sees keys 0 to i, however many there are of each. The heads come before the length."""
    if not causal:
        return []
    row, column = _positions(g, q.shape[2], k.shape[2])
    return [column <= row]


def _within_sequences(g: Lowering, starts: Tensor, count: Size, axis: int) -> tuple[Tensor, Tensor, Tensor]:
    """For each of `count` packed tokens, along an axis of the scores: its sequence, its position and its length.

    Tokens after the last sequence have the length 0.
    """
    g.require(starts.rank == 1 and starts.size > 0, "the starts of the sequences must be a vector")
    starts, tokens = g.indices(starts), g.iota(count)
    ends = g.slice(starts, 0, 1)
    sequence = g.reduce("sum", g.cast(ends <= g.unsqueeze(tokens, 1), starts.dtype), [1])
    start = g.gather(starts, sequence)
    length = g.gather(g.concat([ends, g.slice(starts, 0, -1)], 0), sequence) - start
    return g.unsqueeze(sequence, 1 - axis), g.unsqueeze(tokens - start, 1 - axis), g.unsqueeze(length, 1 - axis)


def _packed(g: Lowering, q: Tensor, k: Tensor, starts_q: Tensor, starts_k: Tensor, causal: bool) -> list[Tensor]:
    """Each query sees the keys of its own sequence."""
    sequence_q, row, _ = _within_sequences(g, starts_q, q.shape[2], 0)
    sequence_k, column, keys = _within_sequences(g, starts_k, k.shape[2], 1)
    return [g.equal(sequence_q, sequence_k), keys > 0] + ([column <= row] if causal else [])


def _window(row: Tensor, column: Tensor, causal: bool, left: int, right: int) -> list[Tensor]:
    """Each query sees `left` keys before its own position and `right` after it. A negative number is no limit."""
    right = 0 if causal else right
    return ([column >= row - left] if left >= 0 else []) + ([column <= row + right] if right >= 0 else [])


def _one_batch(g: Lowering, x: Tensor) -> Tensor:
    g.require(x.rank == 3, "it takes [tokens, heads, width], not {}", x.shape)
    return _swap_heads(g, g.unsqueeze(x, 0))


def _unpack_qkv(g: Lowering, qkv: Tensor, rank: int) -> tuple[Tensor, Tensor, Tensor]:
    g.require(qkv.rank == rank, "qkv must have {} axes, not {}", rank, qkv.shape)
    *outer, groups, heads, width = qkv.shape
    g.require(groups >= 3, "qkv {} is too small to hold queries, keys and values", qkv.shape)
    q, k, v = g.split(qkv, -3, [groups - 2, 1, 1])
    return g.reshape(q, (*outer, (groups - 2) * heads, width)), g.squeeze(k, -3), g.squeeze(v, -3)


@operator(
    "flash_attn",
    inputs=["q", "k", "v", "attn_mask"],
    outputs=["out"],
    pir="flash_attn(q, k, v, fixed_seed_offset, mask)",
    ignores=_DROPOUT,
)
def flash_attention(
    g: Lowering, q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None = None, *, causal: bool = False
) -> Tensor:
    """`softmax(q @ k.T / sqrt(width) + mask) @ v` for each head of [batch, length, heads, width].

    Neighbouring heads may share keys and values. With `causal`, query i sees keys 0 to i. A query that sees no key
    gives zeros.
    """
    q, k, v = (_swap_heads(g, x) for x in (q, k, v))
    combined = _masked(g, mask, _causal(g, q, k, causal))
    return _swap_heads(g, attend(g, q, k, v, combined, zero_masked_rows=mask is not None))


@operator(
    "flash_attn_qkvpacked",
    inputs=["qkv", "attn_mask"],
    outputs=["out"],
    pir="flash_attn_qkvpacked(qkv, fixed_seed_offset, mask)",
    ignores=_DROPOUT,
)
def flash_attention_of_one_tensor(
    g: Lowering, qkv: Tensor, mask: Tensor | None = None, *, causal: bool = False
) -> Tensor:
    """`flash_attn` on [batch, length, groups + 2, heads, width], whose last two groups are the keys and the values."""
    return flash_attention(g, *_unpack_qkv(g, qkv, 5), mask, causal=causal)


@operator(
    "flash_attn_unpadded",
    inputs=["q", "k", "v", "cu_seqlens_q", "cu_seqlens_k"],
    outputs=["out"],
    pir="flash_attn_unpadded(q, k, v, starts_q, starts_k, fixed_seed_offset, attn_mask, max_seqlen_q, max_seqlen_k)",
    ignores=f"{_DROPOUT} {_LONGEST}",
)
def packed_flash_attention(
    g: Lowering,
    q: Tensor,
    k: Tensor,
    v: Tensor,
    starts_q: Tensor,
    starts_k: Tensor,
    *,
    scale: float,
    causal: bool = False,
) -> Tensor:
    """`flash_attn` on [tokens, heads, width], in which sequences lie end to end between the given offsets."""
    q, k, v = (_one_batch(g, x) for x in (q, k, v))
    mask = _masked(g, None, _packed(g, q, k, starts_q, starts_k, causal))
    return g.squeeze(_swap_heads(g, attend(g, q, k, v, mask, scale=scale, zero_masked_rows=True)), 0)


@operator(
    "flash_attn_varlen_qkvpacked",
    inputs=["qkv", "cu_seqlens_q", "cu_seqlens_k"],
    outputs=["out"],
    pir="flash_attn_varlen_qkvpacked(qkv, starts_q, starts_k, fixed_seed_offset, attn_mask, "
    "max_seqlen_q, max_seqlen_k)",
    ignores=f"{_DROPOUT} {_LONGEST}",
)
def packed_flash_attention_of_one_tensor(
    g: Lowering, qkv: Tensor, starts_q: Tensor, starts_k: Tensor, *, scale: float, causal: bool = False
) -> Tensor:
    """`flash_attn_unpadded` on [tokens, groups + 2, heads, width], as in `flash_attn_qkvpacked`."""
    return packed_flash_attention(g, *_unpack_qkv(g, qkv, 4), starts_q, starts_k, scale=scale, causal=causal)


@operator(
    inputs=["q", "k", "v"],
    pir="flash_attn_v3(q, k, v, q_v, q_descale, k_descale, v_descale)",
    ignores=_SCHEDULING,
)
def flash_attention_3(
    g: Lowering,
    q: Tensor,
    k: Tensor,
    v: Tensor,
    *,
    softmax_scale: float,
    is_causal: bool = False,
    window_size_left: int = -1,
    window_size_right: int = -1,
) -> Tensor:
    """`flash_attn` with a scale and a sliding window, in which the last query is at the position of the last key."""
    q, k, v = (_swap_heads(g, x) for x in (q, k, v))
    row, column = _positions(g, q.shape[2], k.shape[2])
    visible = _window(row + (k.shape[2] - q.shape[2]), column, is_causal, window_size_left, window_size_right)
    lengths_differ = not same(q.shape[2], k.shape[2])
    result = attend(g, q, k, v, _masked(g, None, visible), scale=softmax_scale, zero_masked_rows=lengths_differ)
    return _swap_heads(g, result)


@operator(
    inputs=["q", "k", "v", "cu_seqlens_q", "cu_seqlens_k"],
    pir="flash_attn_v3_varlen(q, k, v, starts_q, starts_k, seqused_q, seqused_k, qv, q_descale, k_descale, v_descale, "
    "max_seqlen_q, max_seqlen_k)",
    ignores=f"{_SCHEDULING} {_LONGEST}",
)
def packed_flash_attention_3(
    g: Lowering,
    q: Tensor,
    k: Tensor,
    v: Tensor,
    starts_q: Tensor,
    starts_k: Tensor,
    *,
    softmax_scale: float,
    causal: bool = False,
    window_size_left: int = -1,
    window_size_right: int = -1,
) -> Tensor:
    """`flash_attn_v3` on [tokens, heads, width], in which sequences lie end to end between the given offsets."""
    q, k, v = (_one_batch(g, x) for x in (q, k, v))
    sequence_q, row, queries = _within_sequences(g, starts_q, q.shape[2], 0)
    sequence_k, column, keys = _within_sequences(g, starts_k, k.shape[2], 1)
    window = _window(row - queries, column - keys, causal, window_size_left, window_size_right)
    mask = _masked(g, None, [g.equal(sequence_q, sequence_k), keys > 0, *window])
    return g.squeeze(_swap_heads(g, attend(g, q, k, v, mask, scale=softmax_scale, zero_masked_rows=True)), 0)


@operator(
    inputs=["q", "k", "v", "startend_row_indices"],
    pir=["flashmask_attention(q, k, v, bounds, fixed_seed_offset)", "flashmask_attention_v2(q, k, v, bounds, blocks)"],
    aliases={"causal": "is_causal"},
    ignores=_DROPOUT,
)
def flashmask_attention(
    g: Lowering,
    q: Tensor,
    k: Tensor,
    v: Tensor,
    bounds: Tensor,
    *,
    causal: bool = False,
    softmax_scale: float | None = None,
) -> Tensor:
    """`flash_attn` in which each key is hidden from ranges of queries. `bounds` is [batch, heads or 1, keys, n].

    With `causal`, n is 1 for the range from a query on, or 2 for one range. Without, n is 2 for the range from a query
    on and that before a query, or 4 for two ranges.
    """
    q, k, v = (_swap_heads(g, x) for x in (q, k, v))
    g.require(bounds.rank == 4, "the ranges must be [batch, heads, keys, n], not {}", bounds.shape)
    count = g.pin(bounds.shape[3])
    g.require(count in ((1, 2) if causal else (2, 4)), "the ranges cannot have {} bounds for each key", count)
    if g.spelling.endswith("v2") and causal and not g.decide(q.shape[2] == k.shape[2], likely=True):
        raise UnsupportedError("causal attention needs as many queries as keys")
    bounds = g.move_axis(g.indices(bounds), 3, 2)
    first, *others = g.split(
        bounds if same(bounds.shape[1], 1) else _repeat_heads(g, bounds, q.shape[1]), 2, [1] * count
    )
    row, _ = _positions(g, q.shape[2], k.shape[2])
    if count == 1:
        visible = [row < first]
    elif count == 2 and not causal:
        visible = [row < first, row >= others[0]]
    else:
        limits = [first, *others]
        visible = [(row < start) | (row >= end) for start, end in zip(limits[::2], limits[1::2])]
    mask = _masked(g, None, visible + _causal(g, q, k, causal))
    return _swap_heads(g, attend(g, q, k, v, mask, scale=softmax_scale, zero_masked_rows=True))


@operator(
    "memory_efficient_attention",
    inputs=["query", "key", "value", "bias", "cu_seqlens_q", "cu_seqlens_k"],
    outputs=["output"],
    pir="memory_efficient_attention(q, k, v, mask, starts_q, starts_k, causal_diagonal, seqlen_k, "
    "max_seqlen_q, max_seqlen_k)",
    ignores=f"dropout_p {_LONGEST}",
)
def memory_efficient_attention(
    g: Lowering,
    q: Tensor,
    k: Tensor,
    v: Tensor,
    mask: Tensor | None = None,
    starts_q: Tensor | None = None,
    starts_k: Tensor | None = None,
    *,
    causal: bool = False,
    scale: float = -1.0,
) -> Tensor:
    """`softmax(scale * q @ k.T + mask) @ v` for each head of [batch, length, heads, width].

    A negative `scale` stands for `1 / sqrt(width)`. With `causal`, query i sees keys 0 to i. With offsets, sequences
    lie end to end between them.
    """
    q, k, v = (_swap_heads(g, x) for x in (q, k, v))
    if starts_q is None or starts_k is None:
        visible = _causal(g, q, k, causal)
    elif mask is None:
        visible = _packed(g, q, k, starts_q, starts_k, causal)
    else:
        raise UnsupportedError("it has both a bias and the offsets of sequences")
    return _swap_heads(g, attend(g, q, k, v, _masked(g, mask, visible), scale=None if scale < 0 else scale))


@operator(
    "variable_length_memory_efficient_attention",
    inputs=["query", "key", "value", "seq_lens", "kv_seq_lens", "mask"],
    outputs=["out"],
    pir="variable_length_memory_efficient_attention",
)
def padded_attention(
    g: Lowering,
    q: Tensor,
    k: Tensor,
    v: Tensor,
    lengths_q: Tensor,
    lengths_k: Tensor,
    mask: Tensor | None = None,
    *,
    scale: float,
    causal: bool = False,
) -> Tensor:
    """`softmax(scale * q @ k.T + mask) @ v` on [batch, heads, length, width], for sequences padded at their ends.

    The padding of the result is zeros. With `causal`, query i sees keys 0 to i.
    """
    g.require(q.rank == k.rank == 4, "it takes [batch, heads, length, width], not {} and {}", q.shape, k.shape)
    row, column = _positions(g, q.shape[2], k.shape[2])
    queries, keys = (g.reshape(g.indices(lengths), (q.shape[0], 1, 1, 1)) for lengths in (lengths_q, lengths_k))
    if mask is not None:
        # One mask may serve every length up to its own.
        mask = g.part(g.part(mask, -2, 0, q.shape[2]), -1, 0, k.shape[2])
    mask = _masked(g, mask, [row < queries, column < keys, *_causal(g, q, k, causal)])
    return attend(g, q, k, v, mask, scale=scale, zero_masked_rows=True)


@operator(
    "fused_dot_product_attention",
    inputs=["q", "k", "v", "bias"],
    outputs=["out"],
    pir="fused_dot_product_attention(q, k, v, mask, cu_seqlen_q, cu_seqlen_k)",
    ignores="dropout_probability is_training",
)
def cudnn_attention(
    g: Lowering,
    q: Tensor,
    k: Tensor,
    v: Tensor,
    mask: Tensor | None = None,
    *,
    scaling_factor: float,
    mask_type_str: Literal["none", "causal"] = "none",
    bias_type_str: Literal["none", "post_scale_bias"] = "none",
) -> Tensor:
    """`softmax(scaling_factor * q @ k.T + mask) @ v` for each head of [batch, length, heads, width]."""
    q, k, v = (_swap_heads(g, x) for x in (q, k, v))
    mask = _masked(g, None if bias_type_str == "none" else mask, _causal(g, q, k, mask_type_str == "causal"))
    return _swap_heads(g, attend(g, q, k, v, mask, scale=scaling_factor))


@operator("fused_softmax_mask", inputs=["X", "Mask"], pir="fused_softmax_mask")
def masked_softmax(g: Lowering, x: Tensor, mask: Tensor) -> Tensor:
    """The softmax of `x + mask` along the last axis."""
    return softmax(g, x + g.cast(mask, x.dtype))


@operator("fused_softmax_mask_upper_triangle", pir="fused_softmax_mask_upper_triangle")
def causal_softmax(g: Lowering, x: Tensor) -> Tensor:
    """The softmax of elements 0 to i of each row i, and zeros after them."""
    g.require(x.rank >= 2, "it takes matrices, not {}", x.shape)
    row, column = _positions(g, *x.shape[-2:])
    return softmax(g, g.where(column <= row, x, -np.inf))
