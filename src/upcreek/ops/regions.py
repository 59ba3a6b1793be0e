"""Builds an `If` or a `While` from Python functions, which may use any value around them:

    def halve(state):
        return state["count"] < 9, {"count": state["count"] + 1, "x": state["x"] * rate}

    x = loop(g, g.constant(True), {"count": g.constant(0), "x": x}, halve)["x"]

Values are passed by key. Where one side of a branch leaves a key out, it gets a placeholder that must not be relied on.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from upcreek.errors import UnsupportedError, UpcreekError
from upcreek.ir import Graph, Node, Size, Symbol, Truth, Value, same, same_shape
from upcreek.ir.graph import lone_symbols
from upcreek.ir.op import Check, assumes
from upcreek.ir.sizes import Call, bounds, choose, symbol, symbols_of, terms_of
from upcreek.ops.builder import Builder
from upcreek.ops.captures import emit_if, emit_while, substitute
from upcreek.ops.elementwise import Elementwise
from upcreek.ops.indexing import INT64, ReadSizes
from upcreek.ops.movement import Reshape

State: TypeAlias = Mapping[Any, Value]
Body: TypeAlias = Callable[[State], tuple[Value, State]]
_Range: TypeAlias = tuple[float, float]

_MOST_PEELED_TRIPS = 3


class BranchTypeError(UnsupportedError):
    """The two sides of a branch give different types or ranks for the results in `keys`."""

    keys: Sequence[Any] = ()


class Horizon:
    """A point in time, to tell outer symbols, which existed by then, from those that a region defined later."""

    def __init__(self) -> None:
        self._serial = Symbol().serial

    def sees(self, *sizes: Size) -> bool:
        """Whether the sizes use only outer symbols."""
        return all(found.serial < self._serial for found in symbols_of(sizes))


def equal_values(a: Value, b: Value) -> bool:
    """Whether two values are sure to hold the same."""
    if a is b or a.constant is None or b.constant is None:
        return a is b
    return a.type == b.type and a.constant.tobytes() == b.constant.tobytes()


# Branches


def branch(
    g: Builder, condition: Value, then: Callable[[], State], otherwise: Callable[[], State], *, strict: bool = False
) -> dict[Any, Value]:
    """What `then` gives where the condition holds, and what `otherwise` gives elsewhere.

    A result of one element takes the type and rank of the other side's. If `strict`, that must have one element too.
    """
    condition = _scalar(g, condition)
    if condition.constant is not None:
        return dict(then() if condition.constant else otherwise())
    horizon = Horizon()
    sides: dict[bool, tuple[list[Node], dict[Any, Value]]] = {}
    failures: list[UpcreekError] = []
    for taken, build in ((True, then), (False, otherwise)):
        try:
            with g.nested() as nodes:
                sides[taken] = nodes, dict(build())
        except UpcreekError as error:
            failures.append(error)
    if not sides:
        raise failures[0]
    truth = None if condition.known is None else condition.known.item() >= 1
    if failures:
        (taken,) = sides
        (flag,) = g.sizes_of(condition)
        g.emit_all(Check(flag >= 1 if taken else flag <= 0, "{}", (str(failures[0]),), type(failures[0]), assumed=True))
    elif _with_other_types(sides[True][1], sides[False][1]) and truth is not None and g.can_guard(truth):
        taken = g.decide(truth, likely=True)
    else:
        return _join(g, condition, truth, sides[True], sides[False], horizon, strict)
    g.nodes.extend(sides[taken][0])
    return sides[taken][1]


_Side: TypeAlias = tuple[list[Node], dict[Any, Value]]


def _join(
    g: Builder, condition: Value, truth: Truth | None, then: _Side, otherwise: _Side, horizon: Horizon, strict: bool
) -> dict[Any, Value]:
    for (nodes, own), (_, other) in ((then, otherwise), (otherwise, then)):
        with g.nested() as added:
            for key, value in other.items():
                if key not in own or not strict or same(value.size, 1):
                    own[key] = _conform(g, own.get(key), value, horizon)
        nodes += added
    if keys := _with_other_types(then[1], otherwise[1]):
        a, b = then[1][keys[0]], otherwise[1][keys[0]]
        error = BranchTypeError(f"one branch gives {a} and the other {b}, but a result needs one type and rank")
        error.keys = keys
        raise error
    inner = {value for nodes, _ in (then, otherwise) for node in nodes for value in node.outputs}

    def outside(value: Value) -> Value | None:
        if value not in inner:
            return value
        return (
            g.sizes(value.known, value.dtype) if value.known is not None and horizon.sees(*value.known.flat) else None
        )

    joined, pairs = {}, {}
    for key, a in then[1].items():
        b = otherwise[1][key]
        if equal_values(a, b):
            joined[key] = a
        elif same(a.size, 1) and same(b.size, 1) and (first := outside(a)) and (second := outside(b)):
            joined[key] = g.where(condition, first, second)
        else:
            pairs[key] = a, b
    if not pairs and assumes([*then[0], *otherwise[0]]):
        # No result needs the branch, but its checks do, and not every back end has a branch without results.
        sides = (Graph((), nodes, (g.constant(True),)) for nodes, _ in (then, otherwise))
        emit_if(g, condition, next(sides), next(sides), [()], [])
    fresh: dict[Any, Symbol] = defaultdict(Symbol)

    def common(a: Size, b: Size) -> Size:
        if same(a, b):
            return a
        return choose(truth, a, b) if truth is not None and horizon.sees(a, b) else fresh[terms_of(a), terms_of(b)].size

    if pairs:
        shapes = [tuple(map(common, a.shape, b.shape)) for a, b in pairs.values()]
        graphs = (Graph((), nodes, tuple(own[key] for key in pairs)) for nodes, own in (then, otherwise))
        joined.update(zip(pairs, emit_if(g, condition, next(graphs), next(graphs), shapes, list(fresh.values()))))
    return joined


def _conform(g: Builder, value: Value | None, other: Value, horizon: Horizon) -> Value:
    """A single number, such as the zero that a sum starts from, takes the type and rank of the other side's result."""
    if value is None:
        return _placeholder(g, other, horizon)
    if value.constant is not None and same(value.size, 1):
        converted = g.cast(value, other.dtype)
        value = converted if np.array_equal(converted.constant, value.constant) else value  # type: ignore[arg-type]
    return g.with_rank(value, other.rank) if same(value.size, 1) else value


def _placeholder(g: Builder, like: Value, horizon: Horizon) -> Value:
    return g.full([size if horizon.sees(size) and (size >= 0) is True else 0 for size in like.shape], 0, like.dtype)


def _scalar(g: Builder, condition: Value) -> Value:
    g.require(condition.size == 1, "a condition must have one element, but its shape is {}", condition.shape)
    return g.cast(g.reshape(condition, ()), bool)


def _with_other_types(a: State, b: State) -> list[Any]:
    """The keys whose values differ in element type or rank."""
    return [key for key in a if key in b and (a[key].dtype, a[key].rank) != (b[key].dtype, b[key].rank)]


# Loops


def loop(g: Builder, condition: Value, state: State, body: Body, *, peeled: int = 0) -> dict[Any, Value]:
    """Run `body` for as long as the condition holds. It takes the state, and gives the next condition and state.

    It is traced several times, until the types, shapes and counter ranges of the state reach a fixed point.
    """
    condition = _scalar(g, condition)
    if condition.constant is not None and not condition.constant:
        return dict(state)
    guess = _Guess(g, state)
    while True:
        guards = len(g.assumptions.conditions)
        inputs = {key: Value(guess.starts[key].dtype, shape) for key, shape in guess.shapes.items()}
        with g.nested() as nodes:
            again, given = body({key: _as_counter(g, value, guess.counters.get(key)) for key, value in inputs.items()})
            again = _scalar(g, again)
            results = {key: _keep_sizes(g, value, inputs.get(key)) for key, value in {**inputs, **given}.items()}
        if not (changes_type := _with_other_types(inputs, results)) and not guess.revise(again, results):
            return guess.emit(condition, inputs, Graph((), nodes, (again,)), results)
        del g.assumptions.conditions[guards:]
        if changes_type:
            break
    if peeled == _MOST_PEELED_TRIPS:
        raise UnsupportedError("a variable changes its type or rank on every trip of the loop")
    if peeled:
        # The first trip did not settle the types, so any later one may change them, as `return` does to its flag.
        starts = {key: _conform(g, value, results[key], guess.horizon) for key, value in state.items()}
        if _with_other_types(state, starts):
            return loop(g, condition, starts, body, peeled=peeled + 1)

    def first_trip_then_others() -> State:
        again, given = body(state)
        return loop(g, again, {**state, **given}, body, peeled=peeled + 1)

    return branch(g, condition, first_trip_then_others, lambda: state)


class _Guess:
    """What is thought to hold at the start of every trip. It begins as what holds for the first, and widens.

    An integer that the body only does arithmetic on is a counter. The body sees it as a symbol with a range, so
    that `x[i : i + 1]` is known to be one row, and to lie inside `x`.
    """

    def __init__(self, g: Builder, state: State) -> None:
        self.g, self.horizon = g, Horizon()
        self.starts = dict(state)
        self.shapes = {key: value.shape for key, value in state.items()}
        self.counters = {
            key: (bounds(start)[0], math.inf) for key, value in state.items() if (start := _count(value)) is not None
        }
        self._placeholders: set[Any] = set()
        self._limited = False

    def revise(self, again: Value, results: State) -> bool:
        """Learn from one trip, and say whether anything changed."""
        # Shapes only ever widen, so they wait until the counters are right.
        if self._revise_counters(list(_margins(again)), results):
            return True
        added = [key for key in results if key not in self.starts]
        for key in added:
            self.starts[key] = _placeholder(self.g, results[key], self.horizon)
            self.shapes[key] = self.starts[key].shape
        self._placeholders.update(added)
        return self._revise_shapes(results) or bool(added)

    def _revise_counters(self, margins: Sequence[Size], results: State) -> bool:
        before = dict(self.counters)
        for key, (low, high) in before.items():
            if (following := _count(results[key])) is None:
                del self.counters[key]
                continue
            lowest, highest = self._span(key, _range_given(following, margins))
            if not self._limited:
                high = highest
            self.counters[key] = (low if lowest >= low else -math.inf, high if highest <= high else math.inf)
        self._limited = True
        return self.counters != before

    def _span(self, key: Any, later: _Range) -> _Range:
        low, high = _range_of(self.starts[key])
        return min(low, later[0]), max(high, later[1])

    def _revise_shapes(self, results: State) -> bool:
        """Sizes that start alike and change alike share a symbol."""
        outcomes = defaultdict(set)
        for key, shape in self.shapes.items():
            for size, following in zip(shape, results[key].shape):
                outcomes[terms_of(size)].add(terms_of(following))
        changing: dict[Any, Size] = defaultdict(symbol)

        def widen(size: Size, following: Size) -> Size:
            holds = same(size, following) if self.horizon.sees(size) else len(outcomes[terms_of(size)]) == 1
            return size if holds else changing[terms_of(size), terms_of(following)]

        self.shapes = {key: tuple(map(widen, shape, results[key].shape)) for key, shape in self.shapes.items()}
        return bool(changing)

    def emit(self, condition: Value, inputs: State, body: Graph, results: State) -> dict[Any, Value]:
        leaders = {key: next((other for other in inputs if self._follows(key, other, results)), key) for key in inputs}
        keys = [key for key in inputs if leaders[key] == key]
        body.inputs = tuple(inputs[key] for key in keys)
        body.outputs += tuple(results[key] for key in keys)
        body.defines = tuple(found for found in lone_symbols(*body.inputs) if not self.horizon.sees(found.size))
        substitute(body, {inputs[key]: inputs[leader] for key, leader in leaders.items()})
        fresh = {terms_of(found.size): Symbol() for found in body.defines}
        shapes = [
            tuple(n if self.horizon.sees(n) else fresh[terms_of(n)].size for n in self.shapes[key]) for key in keys
        ]
        outputs = emit_while(
            self.g, [condition, *(self.starts[key] for key in keys)], body, shapes, list(fresh.values())
        )
        last = dict(zip(keys, outputs))
        for key in (key for key in keys if key in self.counters):
            last[key] = _as_counter(self.g, last[key], self._span(key, _range_of(results[key])))
        if condition.constant is not None:
            last.update((key, results[key]) for key in keys if results[key].constant is not None)
        return {key: last[leader] for key, leader in leaders.items()}

    def _follows(self, key: Any, other: Any, results: State) -> bool:
        """Whether `other` always holds what `key` does. A buffer carried twice could not be updated in place."""
        if results[key] is not results[other] or other in self._placeholders:
            return False
        starts_alike = key in self._placeholders or self.starts[key] is self.starts[other]
        return starts_alike and same_shape(self.shapes[key], self.shapes[other])


def _count(value: Value) -> Size | None:
    """The one integer that a value holds, if lowering knows it."""
    if value.known is None or value.known.size != 1 or value.dtype.kind != "i" or value.dtype.itemsize < 4:
        return None
    return value.known.item()


def _range_of(counter: Value) -> _Range:
    count = _count(counter)
    return bounds(0 if count is None else count)


def _as_counter(g: Builder, value: Value, span: _Range | None) -> Value:
    if span is None:
        return value
    counter = Symbol()
    counter.low, counter.high = span
    g.emit_all(ReadSizes((counter,)), g.flatten(g.cast(value, INT64)))
    return g.sizes(np.full(value.shape, counter.size, object), value.dtype)  # type: ignore[type-var]


def _margins(condition: Value) -> Iterator[Size]:
    """Sizes that are not negative wherever the condition holds."""
    node = condition.producer
    if condition.known is not None:
        flag = condition.known.item()
        match terms_of(flag):
            case [[[Call(function="choose", operands=(margin, int(1), int(0)))], 1]]:
                yield margin
            case _:
                yield flag - 1
    elif node and (isinstance(node.op, Reshape) or node.op == Elementwise("and")):
        for operand in node.inputs:
            yield from _margins(operand)


def _range_given(size: Size, margins: Sequence[Size]) -> _Range:
    """The range of a size where no margin is negative."""
    if any(bounds(margin)[1] < 0 for margin in margins):
        return math.inf, -math.inf
    low = max(bounds(size - margin)[0] for margin in (0, *margins))
    return low, min(bounds(size + margin)[1] for margin in (0, *margins))


def _keep_sizes(g: Builder, result: Value, entering: Value | None) -> Value:
    """The result under the sizes that it entered with, where a check or a guard has made them equal."""
    if entering is None or entering.rank != result.rank:
        return result
    return g.reshape(result, [old if g.knows(old == new) else new for old, new in zip(entering.shape, result.shape)])
