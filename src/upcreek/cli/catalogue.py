"""The registry's operators as plain data, for `upcreek ops` and the table in the docs."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable
from pathlib import Path
from types import NoneType
from typing import Any, Literal, get_args, get_origin

import numpy as np

from upcreek.frontends.common.values import Sequences, Tensor
from upcreek.frontends.paddle import registry
from upcreek.frontends.paddle.registry import REQUIRED, Definition, Parameter
from upcreek.ir import Size
from upcreek.ops.builder import Operand

COVERAGE = Path(__file__).with_name("coverage.json")
"""For each operator, whether each device takes "all", "some" or "none" of its recorded uses. It is generated."""

COLUMNS = ("Operator", "Formats", "Back ends", "What it does")

_TYPE_NAMES: dict[Any, str] = {
    Tensor: "tensor",
    Sequences: "tensor or ragged",
    Size: "int",
    Operand: "number",
    Any: "any",
}


def key_of(definition: Definition) -> str:
    """The name of a definition in `COVERAGE`."""
    first = definition.spellings[0]
    return f"pd_op.{first.name}" if first.is_pir else first.name


def catalogue(coverage: dict[str, dict[str, str]] | None = None) -> list[dict[str, Any]]:
    """An entry for each definition, in the order of their names."""
    known = json.loads(COVERAGE.read_bytes()) if coverage is None else coverage
    definitions = {key_of(spelling.definition): spelling.definition for spelling in registry.spellings().values()}
    order = sorted(definitions, key=lambda key: (key.removeprefix("pd_op."), key))
    return [_entry(definitions[key], known.get(key)) for key in order]


def rows(entries: Iterable[dict[str, Any]]) -> list[tuple[str, ...]]:
    """The cells under `COLUMNS`, for each name of each entry."""
    found: list[tuple[str, ...]] = []
    for entry in entries:
        summary = re.split(r"(?<=\.) (?=[A-Z`])", " ".join(entry["documentation"].split()))[0]
        for name in {*entry["names"], *entry["pir_names"]}:
            formats = ["ProgramDesc"] * (name in entry["names"]) + ["PIR"] * (name in entry["pir_names"])
            found.append((name, ", ".join(formats), show_back_ends(entry), summary))
    return sorted(found)


def show_back_ends(entry: dict[str, Any]) -> str:
    if entry["back_ends"] is None:
        return "reference (others not measured)"
    shares = entry["back_ends"].items()
    return ", ".join(name + " (partly)" * (share == "some") for name, share in shares if share != "none")


def _entry(definition: Definition, shares: dict[str, str] | None) -> dict[str, Any]:
    parameters = definition.parameters.values()
    return {
        "names": [spelling.name for spelling in definition.spellings if not spelling.is_pir],
        "pir_names": [spelling.name for spelling in definition.spellings if spelling.is_pir],
        "back_ends": None if shares is None else {**shares, "reference": "all"},
        "documentation": definition.documentation,
        "inputs": [_parameter(item) for item in parameters if item.is_input],
        "attributes": [_parameter(item) for item in parameters if not item.is_input],
        "outputs": list(definition.outputs),
        "ignored": sorted(definition.ignores),
    }


def _parameter(parameter: Parameter) -> dict[str, Any]:
    default = parameter.default
    if default is REQUIRED and NoneType in get_args(parameter.annotation):
        default = None
    return {
        "name": parameter.name.rstrip("_"),
        "type": _type_name(parameter.annotation),
        "default": None if default is REQUIRED else str(default) if isinstance(default, np.dtype) else repr(default),
        "stored_as": list(dict.fromkeys(parameter.sources)),
    }


def _type_name(annotation: Any) -> str:
    origin, parts = get_origin(annotation), [part for part in get_args(annotation) if part is not NoneType]
    if annotation in _TYPE_NAMES:
        return _TYPE_NAMES[annotation]
    if origin is list:
        return f"list of {_type_name(parts[0])}"
    if origin is Literal:
        return " or ".join(map(repr, parts))
    if origin is np.dtype:
        return "element type"
    if not parts:
        return annotation.__name__
    aliased = (name for alias, name in _TYPE_NAMES.items() if set(get_args(alias)) == set(parts))
    return next(aliased, None) or " or ".join(map(_type_name, parts))
