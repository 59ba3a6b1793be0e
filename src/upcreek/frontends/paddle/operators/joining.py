"""Joining tensors and taking them apart."""

from __future__ import annotations

from upcreek.errors import ModelError
from upcreek.frontends.common.values import Sequences, Tensor
from upcreek.frontends.paddle.lod import with_offsets_of
from upcreek.frontends.paddle.lowering import Lowering
from upcreek.frontends.paddle.operators.reshaping import unless_negative
from upcreek.frontends.paddle.registry import operator
from upcreek.ir import Size


@operator("concat", pir="concat(parts, axis)", aliases={"axis": "AxisTensor"}, ignores="num sections")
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


@operator("stack", outputs=["Y"], pir="stack", offsets="parts")
def stack(g: Lowering, parts: list[Tensor], *, axis: int = 0) -> Tensor:
    """Join tensors of one shape along a new axis."""
    return g.stack(parts, axis)


@operator(
    "split",
    pir=["split(x, sections, axis)", "split_with_num(x, axis)"],
    aliases={"axis": "AxisTensor", "sections": "SectionsTensorList"},
)
def split(g: Lowering, x: Sequences, *, sections: list[Size] | None, num: int = 0, axis: int = 0) -> list[Sequences]:
    """Cut a tensor along `axis` into `num` equal parts, or into `sections`, of which one may be -1 for the rest.

    The parts keep the offsets unless the axis is 0.
    """
    axis = g.axis(axis, x.data.rank)
    size = x.data.shape[axis]
    if sections and num <= 0:
        rest = size - sum(unless_negative(g, section, 0) for section in sections)
        counts = [unless_negative(g, section, rest) for section in sections]
        g.require(sum(counts) == size, "the sections {} do not add up to {}", tuple(sections), size)
    else:
        if not 0 < num == len(g.operation.output_names):
            raise ModelError(f"num is {num}, but it has {len(g.operation.output_names)} outputs")
        counts = [size // num] * num
        g.require(sum(counts) == size, "cannot cut a size of {} into {} equal parts", size, num)
    return [with_offsets_of(x, part, when=axis > 0) for part in g.split(x.data, axis, counts)]


@operator("unstack", "unbind", outputs=["Y", "Out"], pir=["unstack -> Y", "unbind -> Y"], ignores="num")
def unstack(g: Lowering, x: Sequences, *, axis: int = 0) -> tuple[list[Sequences], list[Sequences]]:
    """Each entry along `axis` as a tensor of its own, without that axis."""
    count, size = len(g.operation.output_names), x.data.shape[g.axis(axis, x.data.rank)]
    g.require(size == count, "axis {} has {} entries, not the {} that the model expects", axis, size, count)
    entries = (g.squeeze(part, axis) for part in g.split(x.data, axis, [1] * count))
    parts = [with_offsets_of(x, entry, when=g.spelling == "unbind") for entry in entries]
    return parts, parts


def _same_columns(g: Lowering, matrices: list[Tensor], start: int, length: int) -> list[Tensor]:
    g.require(bool(matrices) and all(x.rank == 2 for x in matrices), "it takes matrices, not {}", matrices)
    tails = [g.slice(x, 1, start) for x in matrices]
    return tails if length < 0 else [g.part(tail, 1, 0, length) for tail in tails]


@operator("partial_concat", pir="partial_concat")
def partial_concat(g: Lowering, matrices: list[Tensor], *, start_index: int = 0, length: int = -1) -> Tensor:
    """Side by side, `length` columns of each matrix from `start_index` on, or for -1 all that follow."""
    return g.concat(_same_columns(g, matrices, start_index, length), 1)


@operator("partial_sum", pir="partial_sum")
def partial_sum(g: Lowering, matrices: list[Tensor], *, start_index: int = 0, length: int = -1) -> Tensor:
    """The sum of the parts that `partial_concat` would join."""
    return g.reduce("sum", g.stack(_same_columns(g, matrices, start_index, length), 0), [0])
