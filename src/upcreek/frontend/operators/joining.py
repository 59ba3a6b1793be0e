"""Joining tensors and taking them apart."""

from __future__ import annotations

from upcreek.frontend import Lowering, Sequences, Tensor, operator


@operator("concat", pir="concat(parts, axis)", aliases={"axis": "AxisTensor"})
def concat(g: Lowering, parts: list[Sequences], *, axis: int = 0) -> Sequences:
    """Join tensors along `axis`. Their other sizes must agree, even where one is empty.

    The result has the first input's offsets. Along axis 0, if all have offsets, the others' sequences follow.
    """
    joined = g.concat([part.data for part in parts], axis)
    if g.axis(axis, joined.rank) > 0 or not all(part.offsets for part in parts):
        return Sequences(joined, parts[0].offsets)
    depths = [len(part.offsets) for part in parts]
    g.require(len(set(depths)) == 1, "its inputs have different levels of offsets: {}", depths)
    return Sequences(joined, tuple(_append(g, *level) for level in zip(*(part.offsets for part in parts))))


def _append(g: Lowering, offsets: Tensor, *others: Tensor) -> Tensor:
    for other in others:
        offsets = g.concat([offsets, g.slice(other, 0, 1) + g.slice(offsets, 0, -1)], 0)
    return offsets
