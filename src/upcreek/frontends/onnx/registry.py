"""The table of ONNX operators. A definition's signature says what it takes:

    @operator("Squeeze")
    def squeeze(g: Lowering, x: Tensor, axes: Tensor | None = None) -> Tensor: ...

Inputs come by position, and attributes as keywords, with the schema's defaults. Many attributes became inputs in a
later opset, so one that has the name of a positional parameter arrives there, as a constant. Any other attribute that
differs from its default is unsupported, unless the definition `ignores` it.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from upcreek.formats.onnx.model import Node

NEWEST_OPSET = 29
"""The definitions were checked against this one. A later version of an operator may mean something else."""

Function = TypeVar("Function", bound=Callable[..., Any])


class Definition(NamedTuple):
    function: Callable[..., Any]
    inputs: list[inspect.Parameter]
    attributes: frozenset[str]
    ignored: frozenset[str]

    def unknown_settings(self, node: Node) -> list[str]:
        known = self.attributes | self.ignored | {parameter.name for parameter in self.inputs}
        return [name for name in node.changed if name not in known]


DEFINITIONS: dict[str, Definition] = {}


def operator(*names: str, ignores: str = "") -> Callable[[Function], Function]:
    def register(function: Function) -> Function:
        _, *parameters = inspect.signature(function).parameters.values()
        inputs = [parameter for parameter in parameters if parameter.kind != parameter.KEYWORD_ONLY]
        attributes = frozenset(parameter.name for parameter in parameters[len(inputs) :])
        DEFINITIONS.update(dict.fromkeys(names, Definition(function, inputs, attributes, frozenset(ignores.split()))))
        return function

    return register


def problems_of(node: Node) -> list[str]:
    """What keeps a node from being lowered: its operator, or each attribute that its definition does not know."""
    if node.version is not None and node.version <= NEWEST_OPSET and (definition := DEFINITIONS.get(node.type)):
        return [f"{node.type} with {name}" for name in definition.unknown_settings(node)]
    return [] if node.expand else [node.type]
