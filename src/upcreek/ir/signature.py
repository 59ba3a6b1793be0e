"""The types of a model's inputs, and the graph that a front end makes for them."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple, TypeAlias

from upcreek.ir.assumptions import Assumptions
from upcreek.ir.graph import DType, Graph


class Declaration(NamedTuple):
    """What a model's file says of an input or an output. None means unknown until run time."""

    dtype: DType | None
    shape: tuple[int | None, ...] | None
    levels: int = 0
    """Levels of offsets: 0 for a dense tensor."""


class InputType(NamedTuple):
    """What lowering may take as fixed of one input. A size that is None becomes a symbol."""

    dtype: DType
    shape: tuple[int | None, ...]
    levels: int = 0


Signature: TypeAlias = Mapping[str, InputType]


class OutputChoice(NamedTuple):
    """An output whose rank or element type depends on data. The graph has an output for each that it may have."""

    position: int
    tag_position: int
    """The graph's output, a scalar, that holds one of the keys of `alternatives`."""
    alternatives: Mapping[int, int]
    """For each tag, the position of the output to return. All but `position` come after the model's own outputs."""


class Lowered(NamedTuple):
    """In the graph's inputs and outputs, each tensor is followed by its levels of offsets."""

    graph: Graph
    assumptions: Assumptions
    output_levels: tuple[int, ...]
    output_choices: tuple[OutputChoice, ...] = ()
