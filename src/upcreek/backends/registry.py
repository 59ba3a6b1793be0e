"""The converter registry. Each back end has one `ConverterTable`, which also tells the partitioner what it supports.

    TABLE = ConverterTable(__package__, unless=[dtype_outside("float32", "int32")])

    @TABLE.converts(Softmax, unless=[not_float32])
    def softmax(builder, op: Softmax, node: Node): ...

A graph is converted in two stages. The rules registered with `rewrites` go first, while they can still recognise the
core operators around a node. The converters registered with `converts` then take every node that is left.
"""

from __future__ import annotations

import importlib
import pkgutil
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

import numpy as np

from upcreek.errors import UnsupportedError
from upcreek.ir import Node, Op
from upcreek.ops import Opaque, RandomUniform

if TYPE_CHECKING:
    from upcreek.passes.rewrite import Rules

Function = TypeVar("Function", bound=Callable[..., Any])
Restriction: TypeAlias = Callable[[Node], str | None]
"""Gives the reason why a back end cannot take a node, or None if it can."""
_Stage: TypeAlias = dict[type[Op], list[Callable[[Any, Node], Any]]]


class ConverterTable:
    """The converters that the modules of `package` register. Those modules are imported on first use.

    `unless` holds restrictions on every node. The back end takes the operators in `unconverted` as they are, and
    `missing` explains why it has no converter for some others. The modules in `common` are imported first, and the
    rest only for an operator that those lack, so each operator's converters must then be in one module.
    """

    def __init__(
        self,
        package: str,
        *,
        unless: Sequence[Restriction] = (),
        unconverted: Collection[type[Op]] = (),
        missing: Mapping[type[Op], str] | None = None,
        common: Sequence[str] = (),
    ) -> None:
        self._package, self._common, self._is_loaded = package, common, False
        self._common_operators: set[type[Op]] | None = None
        self._general_restrictions = unless
        self._missing: dict[type[Op], str] = {
            Opaque: "it is computed by NumPy",
            RandomUniform: "it draws random numbers",
            **(missing or {}),
        }
        self._restrictions: dict[type[Op], list[Restriction]] = {op: [] for op in unconverted}
        """It has a key for every supported operator."""
        self._rewrites: _Stage = defaultdict(list)
        self._converters: _Stage = defaultdict(list)

    # Registering

    def converts(self, *ops: type[Op], unless: Sequence[Restriction] = ()) -> Callable[[Function], Function]:
        """Register `function(builder, op, node)`, which gives the node's outputs, or None to leave it to the next one.

        The converters of an operator are tried in the order of registration. A node that fails one of `unless` is
        declined, and so reaches none of them.
        """
        return self._register(self._converters, ops, unless)

    def rewrites(self, *ops: type[Op], unless: Sequence[Restriction] = ()) -> Callable[[Function], Function]:
        """As `converts`, for the first stage. The builder is a `Rewriter`."""
        return self._register(self._rewrites, ops, unless)

    def _register(
        self, stage: _Stage, ops: Sequence[type[Op]], unless: Sequence[Restriction]
    ) -> Callable[[Function], Function]:
        def register(function: Function) -> Function:
            for op in ops:
                stage[op].append(lambda builder, node: function(builder, node.op, node))
                self._restrictions.setdefault(op, []).extend(unless)
            return function

        return register

    def _supports(self, kind: type[Op]) -> bool:
        if self._common_operators is None:
            for module in self._common:
                importlib.import_module(f"{self._package}.{module}")
            self._common_operators = set(self._restrictions) if self._common else set()
        return kind in self._common_operators or kind in self.operators

    def _load(self) -> None:
        # No lock is needed: a thread that imports a module waits for any other that is importing it.
        if not self._is_loaded:
            for module in pkgutil.iter_modules(importlib.import_module(self._package).__path__, f"{self._package}."):
                importlib.import_module(module.name)
            self._is_loaded = True

    # Partitioning

    @property
    def operators(self) -> Collection[type[Op]]:
        """Those of which the back end takes at least some nodes."""
        self._load()
        return self._restrictions.keys()

    def declines(self, node: Node, unless: Sequence[Restriction] = ()) -> str | None:
        """Why the back end cannot take a node, or one in its regions; None if it can. `unless` adds restrictions."""
        if not self._supports(kind := type(node.op)):
            return self._missing.get(kind, f"it has no converter for {node.op.name}")
        for restriction in (*self._general_restrictions, *unless, *self._restrictions[kind]):
            if reason := restriction(node):
                return reason
        for region in node.op.regions:
            for inner in region.nodes:
                if reason := self.declines(inner, unless):
                    return f"in {inner.origin}, {reason}"
        return None

    # Converting

    @property
    def rewrite_rules(self) -> Rules:
        """The first stage, for `passes.rewrite`."""
        self._load()
        return self._rewrites

    @property
    def converter_rules(self) -> Rules:
        """The second stage, for `passes.rewrite`, where a back end's own operators are nodes of our graphs."""
        self._load()
        return self._converters

    def convert(self, builder: Any, node: Node) -> Any:
        """The second stage for one node, where a back end walks the graph itself."""
        kind = self._kind_of(node)
        for converter in self._converters[kind] if self._supports(kind) else ():
            if (outputs := converter(builder, node)) is not None:
                return outputs
        raise AssertionError(f"no converter took {node.op.name}, which was not declined")

    def _kind_of(self, node: Node) -> type[Op]:
        return type(node.op)


def refuse_declined(nodes: Iterable[Node], declines: Restriction, complaint: str) -> None:
    """For an export, which has no fallback: raise one UnsupportedError that lists every declined node and why."""
    if reasons := {node.origin: reason for node in nodes if (reason := declines(node))}:
        raise UnsupportedError(f"{complaint} " + "; ".join(f"{origin}, as {why}" for origin, why in reasons.items()))


def dtype_outside(*names: str) -> Restriction:
    """Declines a node with an input or output of any other element type."""
    dtypes = frozenset(map(np.dtype, names))

    def restriction(node: Node) -> str | None:
        for value in (*node.inputs, *node.outputs):
            if value.dtype not in dtypes:
                return f"it does not compute in {value.dtype}"
        return None

    return restriction
