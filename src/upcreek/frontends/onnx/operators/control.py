"""Branches and loops, and the sequences of tensors that loops build."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial, reduce
from itertools import chain, repeat
from typing import Any, TypeAlias

from upcreek.errors import ModelError, UnsupportedError
from upcreek.formats.onnx.model import Declared, Graph
from upcreek.frontends.common import arrays, regions
from upcreek.frontends.common.arrays import Column, ElementType, Listed, Packed, TensorArray
from upcreek.frontends.common.values import Sequences, Tensor
from upcreek.frontends.onnx.lowering import Content, Lowering
from upcreek.frontends.onnx.registry import operator
from upcreek.ir import Size, same
from upcreek.ir.sizes import choose
from upcreek.ops.movement import with_size

_MOST_PARTS = 4096

_Step: TypeAlias = Callable[[Tensor, Sequence[Content]], Sequence[Content]]
"""From the trip's number and the carried values: the next condition, those values, and the trip's own outputs."""


def _variables(g: Lowering, count: int) -> list[str]:
    """Names of variables that carry the node's results through its regions."""
    return [f"{g.origins[0]} at {g.path}, {len(g.trips)}, result {position}" for position in range(count)]


def _assign(g: Lowering, names: Sequence[str], contents: Sequence[Content]) -> None:
    if len(names) != len(contents):
        raise ModelError(f"one of its graphs gives {len(contents)} results, and it needs {len(names)}")
    for name, content in zip(names, contents):
        g.set(name, content)


def _tensor(content: Content) -> Tensor:
    if not isinstance(content, Tensor):
        raise UnsupportedError("one of its graphs must give a tensor of one type and rank, and does not")
    return content


@operator("If")
def if_(g: Lowering, condition: Tensor, *, then_branch: Graph, else_branch: Graph) -> list[Content]:
    names = _variables(g, len(g.node.outputs))

    def take(graph: Graph) -> None:
        _assign(g, names, g.call(graph))

    regions.fork(g, condition, names, partial(take, then_branch), partial(take, else_branch))
    return list(map(g.get, names))


def _repeat(
    g: Lowering, limit: Size | None, condition: Tensor, starts: Sequence[Content], step: _Step, own: Sequence[Declared]
) -> list[Content]:
    """The last carried values, and then each of the trips' `own` outputs, stacked."""
    names, count = _variables(g, len(starts) + len(own)), len(starts)
    _assign(g, names, [*starts, *[Listed()] * len(own)])

    def may_start(trip: Size, wanted: Tensor) -> Tensor:
        wanted = g.cast(g.scalar(wanted), bool)
        return wanted if limit is None else wanted & (g.sizes(trip) < limit)

    def make_trip() -> Tensor:
        contents, trip = list(map(g.get, names)), g.trips[-1]
        results = step(g.sizes(trip), contents[:count])
        if len(results) != 1 + len(names):
            raise ModelError(f"its body gives {len(results)} results, and it needs {1 + len(names)}")
        again, *following = results
        for position, earlier in enumerate(contents[count:], count):
            assert isinstance(earlier, TensorArray)
            following[position] = arrays.chain(g, earlier, _listed(_tensor(following[position])))
        _assign(g, names, following)
        return may_start(trip + 1, _tensor(again))

    regions.repeat(g, may_start(0, condition), names, make_trip)
    contents = list(map(g.get, names))
    return [*contents[:count], *map(partial(_history, g), contents[count:], own)]


def _history(g: Lowering, array: Content, declared: Declared) -> Tensor:
    assert isinstance(array, TensorArray)
    if type_ := array.element_type():
        return arrays.stacked(g, arrays.pack(g, array, type_))
    if declared.dtype is None:
        raise UnsupportedError("it makes no trip, and does not declare the type of its results")
    return g.full([0, *(size if isinstance(size, int) else 0 for size in declared.shape or ())], 0, declared.dtype)


@operator("Loop")
def loop(
    g: Lowering, limit: Tensor | None = None, condition: Tensor | None = None, *starts: Content, body: Graph
) -> list[Content]:
    def step(trip: Tensor, carried: Sequence[Content]) -> Sequence[Content]:
        return g.call(body, [trip, g.constant(True), *carried])

    most = None if limit is None else g.sizes_of(g.scalar(limit))[0]
    return _repeat(g, most, condition or g.constant(True), starts, step, body.outputs[1 + len(starts) :])


@operator("Scan")
def scan(
    g: Lowering,
    *operands: Tensor | None,
    body: Graph,
    num_scan_inputs: int,
    directions: list[int] | None = None,
    scan_input_axes: list[int] | None = None,
    scan_input_directions: list[int] | None = None,
    scan_output_axes: list[int] | None = None,
    scan_output_directions: list[int] | None = None,
) -> list[Content]:
    """In opset 8, the first input gives lengths, and all the others have a batch axis in front."""
    if g.is_before(9) and operands[0] is not None:
        raise UnsupportedError("sequences of different lengths are not supported")
    tensors = [x for x in operands if x is not None]
    count = len(tensors) - num_scan_inputs
    if not 0 <= count < len(tensors) or len(body.outputs) < count:
        raise ModelError(f"it cannot scan {num_scan_inputs} of {len(tensors)} inputs")

    def each(settings: list[int] | None) -> Iterator[int]:
        return chain(settings or (), repeat(0))

    def scan_one(*given: Tensor) -> list[Content]:
        ways = zip(given[count:], each(scan_input_axes), each(scan_input_directions or directions))
        scanned = [g.move_axis(g.flip(x, axis) if backwards else x, axis, 0) for x, axis, backwards in ways]
        results = _over_rows(g, given[:count], scanned, partial(g.call, body), body.outputs[count:])
        ways = zip(map(_tensor, results[count:]), each(scan_output_axes), each(scan_output_directions))
        return [*results[:count], *(g.move_axis(g.flip(x, 0) if back else x, 0, axis) for x, axis, back in ways)]

    if g.is_before(9):
        return _over_rows(g, [], tensors, lambda entries: scan_one(*entries), body.outputs)
    return scan_one(*tensors)


def _over_rows(
    g: Lowering,
    starts: Sequence[Tensor],
    scanned: Sequence[Tensor],
    body: Callable[[list[Any]], Sequence[Content]],
    own: Sequence[Declared],
) -> list[Content]:
    rows = scanned[0].shape[g.axis(0, scanned[0].rank)]
    for x in scanned:
        g.require(x.rank > 0 and x.shape[0] == rows, "it cannot scan {} beside {}", x.shape, scanned[0].shape)

    def step(trip: Tensor, carried: Sequence[Content]) -> Sequence[Content]:
        (row,) = g.sizes_of(trip)
        return [g.constant(True), *body([*carried, *(g.squeeze(g.part(x, 0, row, 1), 0) for x in scanned)])]

    results = _repeat(g, rows, g.constant(True), starts, step, own)
    stacks = map(_tensor, results[len(starts) :])
    return [*results[: len(starts)], *(g.reshape(x, (rows, *x.shape[1:])) for x in stacks)]


# Sequences


def _listed(*tensors: Tensor) -> Listed:
    return Listed(tuple(map(Sequences, tensors)))


def _index(g: Lowering, position: Tensor, length: Size) -> Size:
    (index,) = g.sizes_of(g.scalar(position))
    return choose(index < 0, index + length, index)


@operator("SequenceConstruct", "SequenceEmpty", ignores="dtype")
def sequence_of(g: Lowering, *tensors: Tensor) -> TensorArray:
    return _listed(*tensors)


@operator("SequenceLength")
def sequence_length(g: Lowering, array: TensorArray) -> Tensor:
    return g.sizes(array.length)


@operator("SequenceAt")
def sequence_at(g: Lowering, array: TensorArray, position: Tensor) -> Tensor:
    return arrays.read(g, array, _index(g, position, array.length)).data


@operator("SequenceInsert")
def sequence_insert(g: Lowering, array: TensorArray, x: Tensor, position: Tensor | None = None) -> TensorArray:
    return _splice(g, array, array.length if position is None else _index(g, position, array.length), 0, x)


@operator("SequenceErase")
def sequence_erase(g: Lowering, array: TensorArray, position: Tensor | None = None) -> TensorArray:
    return _splice(g, array, array.length - 1 if position is None else _index(g, position, array.length), 1)


def _splice(g: Lowering, array: TensorArray, index: Size, removed: int, *added: Tensor) -> TensorArray:
    rest = array.length - index - removed
    for inside in (index >= 0, rest >= 0):
        g.require(inside, "position {} is outside a sequence of length {}", index, array.length)
    before, after = arrays.part(g, array, 0, index), arrays.part(g, array, index + removed, rest)
    return arrays.chain(g, before, _listed(*added), after)


@operator("SplitToSequence")
def split_to_sequence(g: Lowering, x: Tensor, split: Tensor | None = None, *, axis: int, keepdims: int) -> TensorArray:
    """`split` lists the lengths, or gives one for all but the last. Without it, each entry is a part."""
    axis, lengths = g.axis(axis, x.rank), [1] if split is None else g.sizes_of(split)
    size = x.shape[axis]
    if split is None or (not split.rank and same(lengths[0], 1)):
        shape = with_size(x.shape, axis, *[1] * bool(keepdims or split))
        shapes = g.expand(g.sizes([1, *shape]), (size, 1 + len(shape)))
        return Packed(ElementType(x.dtype, shape), (Column(g.flatten(g.move_axis(x, axis, 0)), shapes),))
    if not split.rank:
        total, each = g.pin(size), g.pin(lengths[0])
        g.require(each > 0 and total <= each * _MOST_PARTS, "it cannot split {} into parts of {}", total, each)
        lengths = [min(each, total - start) for start in range(0, total, each)]
    g.require(sum(lengths) == size, "it cannot split {} into parts of {}", size, tuple(lengths))
    return _listed(*g.split(x, axis, lengths))


@operator("SequenceMap")
def sequence_map(g: Lowering, first: TensorArray, *others: Content, body: Graph) -> Sequence[Content]:
    """The body takes an element of each sequence, and any tensors whole."""

    def extended(index: Size, results: Sequence[Any]) -> list[Content]:
        arguments = [arrays.read(g, x, index).data if isinstance(x, TensorArray) else x for x in (first, *others)]
        return [arrays.chain(g, array, _listed(_tensor(x))) for array, x in zip(results, g.call(body, arguments))]

    def step(trip: Tensor, results: Sequence[Content]) -> list[Content]:
        return [g.constant(True), *extended(g.sizes_of(trip)[0], results)]

    empty: list[Content] = [Listed()] * len(body.outputs)
    if isinstance(first, Listed):
        return reduce(lambda results, index: extended(index, results), range(first.length), empty)
    return _repeat(g, first.length, g.constant(True), empty, step, [])


@operator("ConcatFromSequence")
def concat_sequence(g: Lowering, array: TensorArray, *, axis: int, new_axis: int) -> Tensor:
    return arrays.to_tensor(g, array, axis, stack=bool(new_axis))
