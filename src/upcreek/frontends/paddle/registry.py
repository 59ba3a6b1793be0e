"""The table of Paddle operators. One function defines an operator in all its spellings.

Its signature is the schema, its docstring the manual, and its body the shape checks and the lowering:

    @operator("slice", inputs=["Input"], pir="slice(x, starts, ends)", aliases={"starts": "StartsTensor"})
    def slice_(g: Lowering, x: Tensor, *, axes: list[int], starts: list[Size], ends: list[Size]) -> Tensor:

`arguments.py` says which annotations a parameter may have.
"""

from __future__ import annotations

import importlib
import inspect
import pkgutil
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import Any, TypeVar, get_type_hints

Function = TypeVar("Function", bound=Callable[..., Any])

REQUIRED = inspect.Parameter.empty

_PACKAGE = "upcreek.frontends.paddle.operators"
_COMMON_FAMILIES = """activations arithmetic constants convolution fully_connected functions interpolation
joining normalization pooling products reshaping slicing"""
"""The modules that serve most networks. The others are imported only when a name is not found in these."""


@dataclass(frozen=True)
class Parameter:
    name: str
    annotation: Any
    default: Any
    sources: tuple[str, ...]
    """The slots and attributes that may give the argument. The first that a file has wins."""
    is_input: bool


@dataclass(frozen=True)
class Definition:
    function: Callable[..., Any]
    inputs: Sequence[str]
    outputs: Sequence[str]
    aliases: Mapping[str, str]
    ignores: frozenset[str]
    offsets: str | None
    spellings: list[Spelling] = field(default_factory=list, compare=False, repr=False)

    @property
    def documentation(self) -> str:
        return inspect.getdoc(self.function) or ""

    @cached_property
    def parameters(self) -> dict[str, Parameter]:
        hints = get_type_hints(self.function)
        _, *declared = inspect.signature(self.function).parameters.values()
        positional = [item.name for item in declared if item.kind is not item.KEYWORD_ONLY]
        slots = dict(zip(positional, self.inputs, strict=True))
        return {
            item.name: Parameter(
                item.name,
                hints[item.name],
                item.default,
                (*slots.get(item.name, "").split(), *self.aliases.get(item.name, "").split(), item.name.rstrip("_")),
                item.name in slots,
            )
            for item in declared
        }


@dataclass(frozen=True)
class Spelling:
    """One name of an operator. PIR's also say which parameter each operand is, and which output each result is."""

    name: str
    is_pir: bool
    definition: Definition = field(repr=False)
    operands: tuple[str, ...] | None = None
    results: tuple[str, ...] | None = None


Spellings = dict[tuple[str, bool], Spelling]
"""By name, and whether it is PIR's."""

_built_in: Spellings = {}
custom: Spellings = {}
"""What `upcreek.extend` has registered. A model keeps those that it was loaded with."""


def operator(
    *names: str,
    inputs: Sequence[str] = ("X",),
    outputs: Sequence[str] = ("Out",),
    pir: str | Sequence[str] = (),
    aliases: Mapping[str, str] | None = None,
    ignores: str = "",
    offsets: str | None = None,
) -> Callable[[Function], Function]:
    """Register a function as the definition of a Paddle operator.

    Args:
        names: What ProgramDesc and Lite files call it.
        inputs: The slot of each positional parameter after the builder; spaces separate alternatives.
        outputs: The slot of each thing returned. One that is None, or left off the end, may not be read.
        pir: What PIR calls it: `"name(operand, ...) -> Result, ..."`, by parameter and output slot. Without the
            brackets the operands are the positional parameters; without the arrow the results are `outputs`.
            A last operand `*name` takes all that are left.
        aliases: For a parameter, other slots and attributes that give it, best first, separated by spaces.
        ignores: Slots, attributes and PIR operands that do not change what inference computes. Any other that is
            set and unknown is an error.
        offsets: The parameter whose offsets the first output shares.
    """

    def register(function: Function) -> Function:
        definition = Definition(function, inputs, outputs, aliases or {}, frozenset(ignores.split()), offsets)
        found = [Spelling(name, False, definition) for name in names]
        found += [_pir_spelling(text, definition) for text in ([pir] if isinstance(pir, str) else pir)]
        for spelling in found:
            if (spelling.name, spelling.is_pir) in _built_in:
                raise ValueError(f"the operator {spelling.name!r} is already defined")
        definition.spellings.extend(found)
        _built_in.update(keyed(definition))
        return function

    return register


def definition_in(family: str, name: str) -> Definition:
    """The definition that one module of built-in operators has under a ProgramDesc name."""
    return _imported([family])[name, False].definition


def keyed(definition: Definition) -> Spellings:
    return {(spelling.name, spelling.is_pir): spelling for spelling in definition.spellings}


def find(name: str, *, is_pir: bool, own: Mapping[tuple[str, bool], Spelling] | None = None) -> Spelling | None:
    """A model's `own` definitions come before the built-in ones."""
    keys = [(spelt, is_pir) for spelt in names_for(name)[: 1 + is_pir]]
    for built_in in (_common_spellings, spellings):
        if found := next((table[key] for key in keys for table in (own or {}, built_in()) if key in table), None):
            return found
    return None


def names_for(name: str) -> tuple[str, str]:
    """The names that may define an operator. In PIR a trailing underscore marks the form that works in place."""
    return name, name.removesuffix("_")


@cache
def spellings() -> Mapping[tuple[str, bool], Spelling]:
    """Those of the built-in operators."""
    return _imported(module.name for module in pkgutil.iter_modules(importlib.import_module(_PACKAGE).__path__))


@cache
def _common_spellings() -> Mapping[tuple[str, bool], Spelling]:
    return _imported(_COMMON_FAMILIES.split())


def _imported(families: Iterable[str]) -> Spellings:
    for family in families:
        importlib.import_module(f"{_PACKAGE}.{family}")
    return _built_in


def _pir_spelling(text: str, definition: Definition) -> Spelling:
    parts = re.fullmatch(r"([\w.]+)(?:\((.*)\))?(?: -> (.*))?", text)
    if parts is None:
        raise ValueError(f"{text!r} is not of the form 'name(operand, ...) -> Result, ...'")
    operands, results = (None if part is None else tuple(re.findall(r"\*?\w+", part)) for part in parts.groups()[1:])
    return Spelling(parts[1], True, definition, operands, results)
