"""Adds nodes to a graph: checks their types, folds what is already known, and records what it had to assume."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from upcreek.errors import InputError, UnsupportedError
from upcreek.ir.assumptions import Assumptions, FeedNeeded
from upcreek.ir.graph import Array, DType, Graph, Node, Type, Value, lone_symbols
from upcreek.ir.op import Check, Op, Require, sizes_in
from upcreek.ir.sizes import Bindings, Condition, Expression, Size, Truth, evaluate, holds, negate, prod, symbols_of
from upcreek.limits import MAX_RANK

_LARGEST_GROWN_CONSTANT = 1 << 20
"""Folding may make a constant of more elements than its inputs have, up to this many."""
_LARGEST_SYMBOLIC_TENSOR = 64


class ElementTypeError(InputError):
    """An operator does not take an element type. No choice of sizes would help."""


@dataclass(frozen=True)
class Sizes(Op):
    """A small integer or boolean tensor whose elements are symbolic sizes."""

    elements: tuple[Size, ...]
    shape: tuple[int, ...]
    dtype: DType

    @property
    def known(self) -> Array:
        return np.fromiter(self.elements, object).reshape(self.shape)

    def infer(self, require: Require) -> Type:
        return Type(self.dtype, self.shape)

    def compute(self) -> Array:
        return _as_int64(self.elements).astype(self.dtype).reshape(self.shape)


def _as_int64(sizes: Any) -> Array:
    try:
        return np.array(sizes, np.int64)
    except OverflowError:
        raise InputError("a size is too large to count") from None


class GraphBuilder:
    """Builds a graph from its inputs. `ops.Builder` adds a method for each core operator.

    `feed` holds real arrays for the inputs, which decide what lowering cannot prove. A builder made with no inputs
    is for a pass: its nodes replace ones that were checked already, so it drops requirements that it cannot prove.
    """

    for_any_size = False
    """Whether this one graph must serve every size, as in an export: no other is lowered where a guard fails."""

    def __init__(self, inputs: Sequence[Value] | None = None, feed: Sequence[Array] | None = None) -> None:
        self.nodes: list[Node] = []
        self.origins: tuple[str, ...] = ()
        self.inputs = tuple(inputs or ())
        self.assumptions = Assumptions(self.inputs, frozenset(lone_symbols(*self.inputs)))
        self._is_for_pass = inputs is None
        self._feed = feed
        self._hints: Bindings | None = None if feed is None else self.assumptions.bind(feed)
        self._facts: set[Any] = set()
        self._pinned: dict[Value, Array] = {}
        self._depth = 0

    def finish(self, outputs: Sequence[Value]) -> Graph:
        return Graph(self.inputs, self.nodes, tuple(outputs), lone_symbols(*self.inputs))

    def constant(self, elements: ArrayLike, dtype: DTypeLike | None = None) -> Value:
        array = np.asarray(elements, dtype).view()
        array.flags.writeable = False
        return Value(array.dtype, array.shape, constant=array)

    def sizes(self, elements: Size | Sequence[Size] | Array, dtype: DTypeLike = np.int64) -> Value:
        """A tensor of sizes: a scalar from one size, a vector from a list."""
        array = np.array(elements, object)
        if not any(isinstance(element, Expression) for element in array.flat):
            return self.constant(_as_int64(array).astype(dtype))
        items = tuple(element if isinstance(element, Expression) else int(element) for element in array.flat)
        return self.emit(Sizes(items, array.shape, np.dtype(dtype)))

    def emit(self, op: Op, *inputs: Value) -> Value:
        """Add an operator that has one output."""
        (output,) = self.emit_all(op, *inputs)
        return output

    def emit_all(self, op: Op, *inputs: Value) -> tuple[Value, ...]:
        inferred = op.infer(self.require, *inputs)
        types = inferred if isinstance(inferred, list) else [inferred]
        if any(len(type_.shape) > MAX_RANK for type_ in types):
            raise UnsupportedError(f"a tensor would have more than {MAX_RANK} axes")
        if (folded := self.fold(op, inputs, types)) is not None:
            return folded
        node = Node(op, inputs, tuple(Value(*type_) for type_ in types), self.origins)
        self.nodes.append(node)
        return node.outputs

    def fold(self, op: Op, inputs: Sequence[Value], types: Sequence[Type]) -> tuple[Value, ...] | None:
        """The outputs, if they follow from constants and symbolic sizes."""
        arrays = [array for value in inputs if (array := value.known) is not None]
        if len(arrays) < len(inputs) or not op.folds or op.symbols or op.defines or op.regions or op.has_effect:
            return None
        if any(isinstance(size, Expression) for type_ in types for size in type_.shape):
            return None
        count = sum(evaluate(prod(type_.shape), {}) for type_ in types)
        if all(array.dtype != object for array in arrays):
            if count > max(_LARGEST_GROWN_CONSTANT, sum(array.size for array in arrays)):
                return None
            return tuple(map(self.constant, compute(op, arrays, types)))
        if count > _LARGEST_SYMBOLIC_TENSOR or len(types) != 1 or types[0].dtype.kind not in "ib":
            return None
        elements = op.fold_sizes(*arrays)
        return None if elements is None else (self.sizes(elements, types[0].dtype),)

    def require(self, condition: Truth, message: str, *details: Any) -> None:
        """Refuse the inputs, now or in a run, unless the condition holds. Each `{}` in `message` shows a detail.

        A refusal that has an element type among its details is an ElementTypeError.
        """
        if not isinstance(condition, Condition):
            if not condition:
                error = ElementTypeError if any(isinstance(detail, np.dtype) for detail in details) else InputError
                raise Check(False, message, details, error).failure(self._hints or {})
        elif not self._is_for_pass and condition.key not in self._facts:
            self._facts.add(condition.key)
            check = Check(condition, message, details)
            if self._depth or not check.symbols <= self.assumptions.symbols:
                self.emit_all(check)
            elif self._hints is not None and not holds(condition, self._hints):
                self.assumptions.refuse_unless(condition)
                raise check.failure(self._hints)
            else:
                self.assumptions.conditions.append((self.origins[0] if self.origins else "the model", check))

    def decide(self, condition: Truth, *, likely: bool = False) -> bool:
        """Settle a condition as the current inputs do (or as `likely`, before there are any), under a guard.

        No guard can watch a size that depends on data: a run where that is not as `likely` is an error.
        """
        if not isinstance(condition, Condition):
            return bool(condition)
        opposite = negate(condition)
        assert isinstance(opposite, Condition)
        if condition.key in self._facts or opposite.key in self._facts:
            return condition.key in self._facts
        if self.can_guard(condition):
            answer = likely if self._hints is None else holds(condition, self._hints)
            self.assumptions.conditions.append(condition if answer else opposite)
        else:
            answer = likely
            message = "what this operator does here depends on a size that only the run computes"
            self.emit_all(Check(condition if answer else opposite, message, error=UnsupportedError, assumed=True))
        self._facts.add((condition if answer else opposite).key)
        return answer

    def knows(self, condition: Truth) -> bool:
        """Whether a condition is sure to hold here: in itself, or after the checks and guards so far."""
        return condition.key in self._facts if isinstance(condition, Condition) else condition

    def can_guard(self, *things: Size | Truth) -> bool:
        """Whether the inputs' shapes alone settle these sizes or conditions."""
        return symbols_of(sizes_in(things)) <= self.assumptions.symbols

    def should_guard(self, *things: Size | Truth) -> bool:
        """As `can_guard`, for an optional guard: one that only gives a simpler graph than the general one."""
        return not self.for_any_size and self.can_guard(*things)

    def pin(self, size: Size) -> int:
        """The number that a size is for the current inputs, under a guard. Other numbers will lower anew."""
        if not isinstance(size, Expression):
            return size
        if not self.can_guard(size):
            raise UnsupportedError("it needs a fixed number where the model gives one that depends on data")
        if self._hints is None:
            raise FeedNeeded
        number = evaluate(size, self._hints)
        self.decide(size == number)
        return number

    def pin_elements(self, value: Value) -> Array:
        """The elements that a small tensor has for the current inputs, under guards."""
        if value.constant is not None:
            return value.constant
        if value in self._pinned:
            return self._pinned[value]
        node = value.producer
        small = prod(map(self.pin, value.shape)) <= _LARGEST_SYMBOLIC_TENSOR
        if not small or (node.op.regions if node else value not in self.inputs):
            raise UnsupportedError("it needs fixed numbers where the model gives ones that depend on data")
        if self._feed is None or self._hints is None:
            raise FeedNeeded
        if node is None:
            position = self.inputs.index(value)
            return self.assumptions.pinned.setdefault(position, self._feed[position].copy())
        for used in node.op.symbols:
            self.pin(used.size)
        arrays = [self.pin_elements(operand) for operand in node.inputs]
        types = [output.type for output in node.outputs]
        self._pinned.update(zip(node.outputs, compute(node.op.resolved(self._hints), arrays, types)))
        return self._pinned[value]

    @contextmanager
    def nested(self) -> Iterator[list[Node]]:
        """Collect the nodes added inside the block, for a region, instead of adding them to the graph."""
        outer_nodes, outer_facts = self.nodes, self._facts
        self.nodes, self._facts = [], set(outer_facts)
        self._depth += 1
        try:
            yield self.nodes
        finally:
            self.nodes, self._facts = outer_nodes, outer_facts
            self._depth -= 1


def compute(op: Op, arrays: Sequence[Array], types: Sequence[Type]) -> list[Array]:
    """An operator's NumPy meaning, as a list of arrays of the inferred element types."""
    with np.errstate(all="ignore"):
        results = op.compute(*arrays)
        several = isinstance(results, list | tuple)
        return [np.asarray(r, t.dtype) for r, t in zip(results if several else [results], types, strict=True)]
