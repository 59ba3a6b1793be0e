"""Branches and loops over a model's variables, which may hold offsets, tensor arrays, or nothing yet."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, TypeAlias

from upcreek.errors import UnsupportedError
from upcreek.frontends.common.arrays import Column, ElementType, Listed, Packed, TensorArray, pack, with_levels
from upcreek.frontends.common.scope import ScopedBuilder
from upcreek.frontends.common.values import PerhapsAssigned, Sequences, Tensor, Variant, type_tag
from upcreek.ops.regions import Body, BranchTypeError, Horizon, State, branch, loop

_Form: TypeAlias = int | tuple[int, ...] | ElementType | None
"""How a variable travels: as a tensor with so many levels of offsets, as a list of those, or as a packed array.

None is a packed array whose elements have yet to be seen.
"""

_TRIP = object()


def fork(
    g: ScopedBuilder, condition: Tensor, names: Sequence[str], then: Callable[[], None], otherwise: Callable[[], None]
) -> None:
    """Take one of two branches, which assign variables. Those in `names` keep what they were given."""
    variables = _Variables(g, names)

    def arm(lower: Callable[[], None]) -> Callable[[], State]:
        return lambda: variables.after({}, lower)

    variables.settle(lambda: branch(g, condition, arm(then), arm(otherwise), strict=True))


def switch(g: ScopedBuilder, number: Tensor, names: Sequence[str], arms: Mapping[int, Callable[[], None]]) -> None:
    """Take the branch that has this number, which one of them must. Otherwise like `fork`."""
    (first, arm), *others = arms.items()
    if others:
        fork(g, g.equal(number, first), names, arm, partial(switch, g, number, names, dict(others)))
    else:
        arm()


def for_each_type(g: ScopedBuilder, name: str, names: Sequence[str], lower: Callable[[], None]) -> None:
    """Call `lower` for each alternative of the `Variant` in the variable `name`, which then holds that one."""
    held, variant = g.scope[name], g.read(name)

    def arm(alternative: Sequences) -> None:
        g.scope[name] = alternative
        lower()

    switch(g, variant.tag, names, {tag: partial(arm, item) for tag, item in variant.alternatives.items()})
    if name not in names:
        g.scope[name] = held


def repeat(
    g: ScopedBuilder,
    condition: Tensor,
    names: Sequence[str],
    trip: Callable[[], Tensor],
    replaced: Collection[str] = (),
) -> None:
    """Make trips, which assign variables and give the next condition. Those in `names` are carried.

    Every trip assigns those that are `replaced`, and reads nothing that they held before.
    """
    if condition.constant is not None and condition.constant.all():
        # Such a variable often starts as a dummy of the wrong type, which nothing can see now.
        for name in replaced:
            g.scope.pop(name, None)
    variables = _Variables(g, names)

    def body(state: State) -> tuple[Tensor, State]:
        conditions: list[Tensor] = []
        following = variables.after(state, lambda: conditions.append(trip()))
        return conditions[0], following

    variables.settle(lambda: counted_loop(g, condition, variables.flatten(), body))


def counted_loop(g: ScopedBuilder, condition: Tensor, state: State, body: Body) -> dict[Any, Tensor]:
    """`loop`, with its trip in `g.trips`, so that random operators draw anew. An unused count is optimised away."""
    outer = g.trips

    def counted(state: State) -> tuple[Tensor, State]:
        (trip,) = g.sizes_of(state[_TRIP])
        g.trips = (*outer, trip)
        try:
            again, following = body({key: value for key, value in state.items() if key is not _TRIP})
        finally:
            g.trips = outer
        return again, {**following, _TRIP: g.sizes(trip + 1)}

    last = loop(g, condition, {**state, _TRIP: g.sizes(0)}, counted)
    del last[_TRIP]
    return last


class _Widened(Exception):
    """A variable needs a more general form than the one that it has travelled in so far."""


class _Variables:
    """Turns the contents of some variables into plain values, and back."""

    def __init__(self, g: ScopedBuilder, names: Sequence[str]) -> None:
        self.g, self.names, self.horizon = g, names, Horizon()
        self.forms: dict[str, _Form] = {}
        self.variants: dict[str, dict[int, int]] = {}
        """The variables that travel as a `Variant`, with the levels of offsets of each alternative by its tag."""
        g.load_weights(names)
        self.uncertain = [name for name in names if name not in g.scope or isinstance(g.scope[name], PerhapsAssigned)]

    def settle(self, build: Callable[[], State]) -> None:
        """Build until the forms suit every content, and assign the results."""
        while True:
            try:
                return self._assign(build())
            except _Widened:
                pass
            except BranchTypeError as error:
                names = {name for name, _ in error.keys}
                if not names or not all(isinstance(self.forms.get(name), int) for name in names):
                    raise
                for name in names:
                    del self.forms[name]
                    self.variants[name] = {}

    def after(self, state: State, lower: Callable[[], None]) -> State:
        """What the variables hold after `lower`, which starts from `state` in a scope of its own."""
        with self.g.own_scope():
            if state:
                self._assign(state)
            lower()
            return self.flatten()

    def flatten(self) -> State:
        g = self.g
        state: dict[Any, Tensor] = {(name, "assigned"): g.constant(name in g.scope) for name in self.uncertain}
        contents = {}
        for name in (name for name in self.names if name in g.scope):
            content = g.scope[name]
            if isinstance(content, PerhapsAssigned):
                state[name, "assigned"], content = content.assigned, content.content
            if g.is_undefined(content):
                continue
            if isinstance(content, Variant) or name in self.variants:
                state.update(self._variant_values(name, content))
            else:
                contents[name] = content
        self._widen(contents)
        for name, content in contents.items():
            state.update(((name, index), value) for index, value in enumerate(self._values(content, self.forms[name])))
        return state

    def _variant_values(self, name: str, content: Any) -> Iterator[tuple[Any, Tensor]]:
        if isinstance(content, Sequences):
            content = Variant(self.g.constant(type_tag(content.data)), {type_tag(content.data): content})
        if not isinstance(content, Variant) or not isinstance(self.forms.get(name, 0), int):
            raise UnsupportedError(f"the variable {name!r} changes, and is not always a tensor or always an array")
        levels = self.variants.setdefault(name, {})
        if self.forms.pop(name, None) is not None:
            raise _Widened
        yield (name, "tag"), content.tag
        for tag, item in content.alternatives.items():
            if len(item.offsets) > levels.setdefault(tag, len(item.offsets)):
                levels[tag] = len(item.offsets)
                raise _Widened
            yield from (((name, (tag, index)), value) for index, value in enumerate(self._values(item, levels[tag])))

    def _widen(self, contents: Mapping[str, Any]) -> None:
        before = dict(self.forms)
        self.forms.update((name, self._form(name, content)) for name, content in contents.items())
        if any(self.forms[name] != form for name, form in before.items()):
            raise _Widened

    def _form(self, name: str, content: Any) -> _Form:
        """A form that suits this content, and all that the variable has held before."""
        is_new, form = name not in self.forms, self.forms.get(name)
        if isinstance(content, Sequences) and (is_new or isinstance(form, int)):
            return max(len(content.offsets), form if isinstance(form, int) else 0)
        if not isinstance(content, TensorArray) or isinstance(form, int):
            raise UnsupportedError(f"the variable {name!r} changes, and is not always a tensor or always an array")
        if isinstance(content, Listed):
            levels = tuple(len(item.offsets) for item in content.items)
            if is_new or (isinstance(form, tuple) and len(form) == len(levels)):
                return tuple(map(max, levels, form)) if isinstance(form, tuple) else levels
        known = form if isinstance(form, ElementType) else None
        if (found := content.element_type()) is None:
            return known
        shape = tuple(size if size is not None and self.horizon.sees(size) else None for size in found.shape)
        return known | replace(found, shape=shape) if known else replace(found, shape=shape)

    def _values(self, content: Any, form: _Form) -> Iterator[Tensor]:
        if isinstance(form, int):
            ragged = with_levels(self.g, content, form)
            yield from (ragged.data, *ragged.offsets)
        elif isinstance(form, tuple):
            for item, levels in zip(content.items, form):
                yield from self._values(item, levels)
        elif form:
            for column in pack(self.g, content, form).columns:
                yield from (column.elements, column.shapes)

    def _assign(self, state: State) -> None:
        for name, content in self._contents(state):
            flag = state.get((name, "assigned"))
            is_sure = flag is None or (flag.constant is not None and flag.constant.all())
            self.g.scope[name] = content if is_sure or flag is None else PerhapsAssigned(content, flag)

    def _contents(self, state: State) -> Iterator[tuple[str, Any]]:
        indices = range(len(state))
        for name, form in self.forms.items():
            if (name, 0) in state or form in ((), None):
                yield name, _rebuild(form, (state[name, index] for index in indices))
        for name, levels in self.variants.items():
            tags = [tag for tag in sorted(levels, reverse=True) if (name, (tag, 0)) in state]
            found = {tag: _rebuild(levels[tag], (state[name, (tag, index)] for index in indices)) for tag in tags}
            if found:
                yield name, Variant(state[name, "tag"], found) if len(found) > 1 else found[tags[0]]


def _rebuild(form: _Form, values: Iterator[Tensor]) -> Any:
    if isinstance(form, int):
        return Sequences(next(values), tuple([next(values) for _ in range(form)]))
    if isinstance(form, ElementType):
        return Packed(form, tuple([Column(next(values), next(values)) for _ in range(1 + form.levels)]))
    return Listed(tuple([_rebuild(levels, values) for levels in form or ()]))
