"""The interface of every operator, and `Check`. The core operators are in `upcreek.ops`."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, ClassVar, Protocol, TypeVar

from upcreek.errors import InputError, UnsupportedError, UpcreekError
from upcreek.ir.graph import Array, Graph, Node, Type, Value
from upcreek.ir.sizes import Bindings, Condition, Expression, Size, Symbol, Truth, evaluate, holds, symbols_of

Permutation = tuple[int, ...]
SomeOp = TypeVar("SomeOp", bound="Op")


class Require(Protocol):
    def __call__(self, condition: Truth, message: str, *details: Any) -> None:
        """Refuse the inputs unless the condition holds. Each `{}` in `message` shows a detail, sizes as numbers."""


@dataclass(frozen=True)
class Op:
    """An operator with its attributes, which are the fields of a frozen dataclass."""

    moves_elements: ClassVar[bool] = False
    """Whether `compute` only rearranges elements, and so works on arrays of symbolic sizes too."""
    folds: ClassVar[bool] = True
    """Whether a node with constant inputs is replaced by its result."""

    @property
    def has_effect(self) -> bool:
        """Whether a node must run although nothing uses it."""
        return any(assumes(region.nodes) for region in self.regions)

    def infer(self, require: Require, *inputs: Any, **_: Any) -> Type | list[Type]:
        """The type rule. What it requires is all that a back end may take for granted."""
        raise NotImplementedError

    def compute(self, *inputs: Any, **_: Any) -> Array | Sequence[Array]:
        """The meaning, in NumPy. Called on `resolved` operators, and must not change its inputs."""
        raise NotImplementedError

    def permuted(self, permutation: Permutation) -> Op | None:
        """The layout rule: the operator that gives transposed outputs from transposed inputs, if there is one.

        Axis `i` of the new layout is axis `permutation[i]` of the old. Inputs of a lower rank stay as they are.
        """
        return None

    def gradient(self, g: Any, node: Node, *cotangents: Any, **_: Any) -> Sequence[Value | None]:
        """The cotangents of the inputs, from those of the outputs, written in core operators."""
        raise UnsupportedError(f"{node.origin} has no gradient")

    def fold_sizes(self, *inputs: Any, **_: Any) -> Array | None:
        """The output as symbolic sizes, from inputs that are constants or symbolic sizes."""
        return self.compute(*inputs) if self.moves_elements else None  # type: ignore[return-value]

    @property
    def name(self) -> str:
        return re.sub(r"(?<=[a-z])(?=[A-Z])", "_", type(self).__name__).lower()

    @property
    def defines(self) -> tuple[Symbol, ...]:
        """Symbols that get their values when the operator runs: sizes that depend on data."""
        return ()

    @property
    def known(self) -> Array | None:
        """The output's elements as symbolic sizes, if the attributes give them."""
        return None

    def __getstate__(self) -> dict[str, Any]:
        return self.attributes

    @cached_property
    def attributes(self) -> dict[str, Any]:
        return {item.name: getattr(self, item.name) for item in fields(self)}

    @cached_property
    def symbols(self) -> frozenset[Symbol]:
        """The symbols that the attributes use."""
        return symbols_of(sizes_in(tuple(self.attributes.values())))

    @cached_property
    def regions(self) -> tuple[Graph, ...]:
        return tuple(value for value in self.attributes.values() if isinstance(value, Graph))

    def map_regions(self: SomeOp, change: Callable[[Graph], Graph]) -> SomeOp:
        changed: dict[str, Any] = {name: change(v) for name, v in self.attributes.items() if isinstance(v, Graph)}
        return replace(self, **changed) if changed else self

    def resolved(self: SomeOp, bindings: Bindings) -> SomeOp:
        """The operator with numbers for its symbolic sizes."""
        if not self.symbols:
            return self
        return replace(self, **{name: resolve(value, bindings) for name, value in self.attributes.items()})


@dataclass(frozen=True)
class Check(Op):
    """Stops the run unless a condition on sizes holds."""

    condition: Truth
    message: str
    details: tuple[Any, ...] = ()
    error: type[UpcreekError] = InputError
    assumed: bool = False
    """Whether lowering relied on it. Its `if` or `while` must then run even if nothing uses the results."""

    has_effect = True

    def failure(self, bindings: Bindings, origin: str = "") -> UpcreekError:
        """The error for a run with these sizes. Its message starts with the source operator, if that is given."""
        details = (list(item) if isinstance(item, tuple) else item for item in resolve(self.details, bindings))
        message = self.message.format(*details)
        return self.error(f"{origin}: {message}" if origin else message)

    def infer(self, require: Require) -> list[Type]:
        return []

    def compute(self) -> list[Array]:
        if not self.condition:
            raise self.failure({})
        return []


def assumes(nodes: Sequence[Node]) -> bool:
    """Whether the nodes, or their regions, hold a check that lowering took for granted."""
    return any(node.op.assumed if isinstance(node.op, Check) else node.op.has_effect for node in nodes)


def sizes_in(attribute: Any) -> Iterator[Size]:
    """The symbolic sizes in an attribute, which may be nested in tuples."""
    if isinstance(attribute, tuple):
        for item in attribute:
            yield from sizes_in(item)
    elif isinstance(attribute, Condition):
        yield attribute.expression
    elif isinstance(attribute, Expression):
        yield attribute


def resolve(attribute: Any, bindings: Bindings) -> Any:
    """An attribute with numbers for those of its sizes that `bindings` settles."""
    if isinstance(attribute, tuple):
        return tuple(resolve(item, bindings) for item in attribute)
    try:
        if isinstance(attribute, Condition):
            return holds(attribute, bindings)
        return evaluate(attribute, bindings) if isinstance(attribute, Expression) else attribute
    except KeyError:
        return attribute
