"""A builder with variables, which branches and loops may assign."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from upcreek.frontends.common.values import Sequences, Variant
from upcreek.ir import Array, Size, Value
from upcreek.ir.signature import InputType, OutputChoice
from upcreek.ir.sizes import symbol
from upcreek.ops import Builder
from upcreek.ops.indexing import INT64


class ScopedBuilder(Builder):
    def __init__(self, inputs: Sequence[Value], feed: Sequence[Array] | None) -> None:
        super().__init__(inputs, feed)
        self.scope: dict[str, Any] = {}
        """What each variable holds now: `Sequences` for any tensor. Assigning anew makes names single-use."""
        self.trips: tuple[Size, ...] = ()
        """For each loop around the operation, outermost first, how many trips it has made."""

    @property
    def position(self) -> int:
        """A number for the operation at hand, which is the same for every signature."""
        raise NotImplementedError

    def read(self, name: str) -> Any:
        return self.scope[name]

    def load_weights(self, names: Sequence[str]) -> None:
        """Put in the scope those of the variables that start as weights."""

    def is_undefined(self, content: Any) -> bool:
        """Whether it only stands for a variable that has no value yet."""
        return False

    @contextmanager
    def own_scope(self) -> Iterator[None]:
        """Forget afterwards what is assigned inside."""
        outer, self.scope = self.scope, dict(self.scope)
        try:
            yield
        finally:
            self.scope = outer


def declare(name: str, type_: InputType) -> Sequences:
    """An input of a graph, with a symbol for each size that is not fixed."""
    shape = tuple(symbol(f"{name}.{axis}") if size is None else size for axis, size in enumerate(type_.shape))
    labels = [f"{name}.offsets{level}" for level in range(type_.levels)]
    offsets = tuple(Value(INT64, (symbol(f"{label}.0", low=1),), name=label) for label in labels)
    return Sequences(Value(type_.dtype, shape, name=name), offsets)


def spread_variants(contents: Sequence[Sequences | Variant]) -> tuple[list[Sequences], tuple[OutputChoice, ...]]:
    """A variant's first alternative takes its place. Its other alternatives and its tag go after the last output."""
    outputs = [item if isinstance(item, Sequences) else next(iter(item.alternatives.values())) for item in contents]
    choices = []
    for position, content in enumerate(contents):
        if isinstance(content, Variant):
            _, *others = content.alternatives.values()
            places = [position, *range(len(outputs), len(outputs) + len(others))]
            outputs += [*others, Sequences(content.tag)]
            choices.append(OutputChoice(position, len(outputs) - 1, dict(zip(content.alternatives, places))))
    return outputs, tuple(choices)
