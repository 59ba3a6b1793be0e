"""Rotary position embeddings (RoPE), which Paddle's GPU builds save as fused operators."""

from __future__ import annotations

import numpy as np

from upcreek.frontends.common.values import Tensor
from upcreek.frontends.paddle.lowering import Lowering
from upcreek.frontends.paddle.registry import operator
from upcreek.ir import Size


@operator(
    "fused_rotary_position_embedding",
    inputs=["q", "k", "v", "sin", "cos", "position_ids"],
    outputs=["out_q", "out_k", "out_v"],
    pir="fused_rotary_position_embedding",
)
def rotary_embedding(
    g: Lowering,
    q: Tensor,
    k: Tensor | None = None,
    v: Tensor | None = None,
    sin: Tensor | None = None,
    cos: Tensor | None = None,
    positions: Tensor | None = None,
    *,
    use_neox_rotary_style: bool = True,
    time_major: bool = False,
    rotary_emb_base: float = 10000.0,
) -> tuple[Tensor | None, ...]:
    """Rotate pairs of features of [batch, length, heads, width] by angles that depend on the position.

    `use_neox_rotary_style` pairs neighbours, and otherwise the two halves are paired. Tables that are narrower than
    the heads leave the last features alone. Without tables, the angles are powers of `rotary_emb_base` times the
    position. `time_major` puts the length before the batch.
    """
    g.require(q.rank == 4, "it takes [batch, length, heads, width], not {}", q.shape)
    length = q.shape[0 if time_major else 1]
    if sin is None or cos is None:
        width = g.pin(q.shape[3])
        frequencies = g.constant(rotary_emb_base ** -(np.arange(width) // 2 * 2 / width), q.dtype)
        steps = g.iota(length, axis=1, rank=2) if positions is None else positions
        angles = g.unsqueeze(g.cast(steps, q.dtype), -1) * frequencies
        tables = [g.apply("sin", angles), g.apply("cos", angles)]
    else:
        tables = [_rows_of(g, g.cast(table, q.dtype), length, positions) for table in (sin, cos)]
    sines, cosines = (g.unsqueeze(g.move_axis(table, 1, 0) if time_major else table, 2) for table in tables)
    return tuple(None if x is None else _rotate(g, x, sines, cosines, use_neox_rotary_style) for x in (q, k, v))


@operator(inputs=["x", "cos", "sin"], pir="fused_partial_rope")
def partial_rotary_embedding(g: Lowering, x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    """Rotate the last features of [batch, length, heads, width], as many as the tables have, in pairs of neighbours.

    The result has the first of every pair, and then the second of every pair.
    """
    g.require(x.rank == cos.rank == 4, "it cannot rotate {} by angles of the shape {}", x.shape, cos.shape)
    width = cos.shape[3]
    kept, turned = g.split(x, 3, [x.shape[3] - width, width])
    halves = g.concat([g.part(turned, 3, start, width // 2, 2) for start in (0, 1)], 3)
    return g.concat([kept, _rotate(g, halves, sin, cos, pairs_neighbours=False)], 3)


def _rows_of(g: Lowering, table: Tensor, length: Size, positions: Tensor | None) -> Tensor:
    """[batch or 1, length, width], from [positions, width] or [1, positions, 1, width]."""
    g.require(table.rank in (2, 4), "the sines and cosines must have 2 or 4 axes, not {}", table.shape)
    table = g.squeeze(table, 0, 2) if table.rank == 4 else table
    return g.unsqueeze(g.part(table, 0, 0, length), 0) if positions is None else g.gather(table, positions)


def _rotate(g: Lowering, x: Tensor, sines: Tensor, cosines: Tensor, pairs_neighbours: bool) -> Tensor:
    g.require(x.rank == sines.rank == 4, "it cannot rotate {} by angles of the shape {}", x.shape, sines.shape)
    width = sines.shape[3]
    g.require(width % 2 == 0, "{} features do not make pairs", width)
    turned = g.part(x, 3, 0, width)
    if pairs_neighbours:
        first, second = (g.part(turned, 3, start, width // 2, 2) for start in (0, 1))
        partners = g.reshape(g.stack([-second, first], 4), turned.shape)
    else:
        first, second = g.split(turned, 3, [width // 2] * 2)
        partners = g.concat([-second, first], 3)
    rotated = turned * cosines + partners * sines
    return rotated if turned is x else g.concat([rotated, g.slice(x, 3, width)], 3)
