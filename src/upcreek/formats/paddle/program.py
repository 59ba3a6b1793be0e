"""A Paddle program as stored, whichever format it came from."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from upcreek.formats.original import Original

Version = tuple[int, int, int]
Weights = dict[str, NDArray[Any]]


@dataclass(frozen=True)
class Variable:
    """What a file declares of a variable. Only a first guess: real files declare wrong shapes and types."""

    name: str
    kind: Literal["tensor", "tensor_array", "other"] = "tensor"
    dtype: np.dtype[Any] | None = None
    shape: tuple[int | None, ...] | None = None
    """An unknown size is None."""
    levels: int = 0
    """Levels of offsets. PIR declares none."""
    persistable: bool = False
    narrow_float: str | None = None
    """The name of its type if that is float16, or bfloat16 or a float8, for which `dtype` is None."""


@dataclass(frozen=True)
class Reference:
    """An attribute whose value is the run-time content of variables (ProgramDesc's VAR and VARS)."""

    names: tuple[str, ...]


@dataclass
class Operation:
    """One use of a Paddle operator.

    ProgramDesc and Lite name their slots: `{"X": ("a", "b")}`. PIR's are positions, `{"0": ("%3", "%4")}`, and
    its tuples are already unpacked into the slot. A slot with no variable is left out.

    Attributes are bools, ints, floats, strings, lists of those, `Reference`s and `Block`s. An element type stays
    as stored: a number or a name, which `dtypes.dtype_of` reads.
    """

    type: str
    inputs: dict[str, tuple[str, ...]] = field(default_factory=dict)
    outputs: dict[str, tuple[str, ...]] = field(default_factory=dict)
    attributes: dict[str, Any] = field(default_factory=dict)

    @property
    def input_names(self) -> list[str]:
        return [name for names in self.inputs.values() for name in names]

    @property
    def output_names(self) -> list[str]:
        return [name for names in self.outputs.values() for name in names]

    @property
    def blocks(self) -> list[Block]:
        return [value for value in self.attributes.values() if isinstance(value, Block)]


@dataclass
class Block:
    """A list of operations, which may read and (except in PIR) assign the variables of enclosing blocks.

    ProgramDesc holds one in the attribute `sub_block`. PIR's `while` holds one in `body`, and its `if` in
    `true_block` and `false_block`; only those have `arguments` and `results` (the operands of their `yield`).
    """

    operations: list[Operation] = field(default_factory=list)
    variables: dict[str, Variable] = field(default_factory=dict)
    arguments: tuple[str, ...] = ()
    results: tuple[str, ...] = ()

    def walk(self) -> Iterator[Operation]:
        """Every operation, those of inner blocks too."""
        for operation in self.operations:
            yield operation
            for block in operation.blocks:
                yield from block.walk()


@dataclass
class Program:
    """A model's operations and weights. Feeds, fetches and parameters are not operations here."""

    path: Path
    """The graph file."""
    format: Literal["ProgramDesc", "PIR", "Lite"]
    format_version: int | None
    """PIR's version or Lite's meta version."""
    writer: Version
    """The Paddle release that saved the model, as near as the file tells; (0, 0, 0) where it does not."""
    block: Block
    inputs: dict[str, Variable]
    """By the name that users feed, in feed order. `Variable.name` is the name that operations read."""
    outputs: list[tuple[str, Variable]]
    """The name that users see and the variable, in fetch order. One variable may be fetched twice."""
    weights: Weights
    """Read-only arrays, by the name that operations read."""
    warning: str | None = None
    """What the reader warned of."""
    definitions: Mapping[tuple[str, bool], Any] = field(default_factory=dict, compare=False, repr=False)
    """The users' own operators that it is lowered with, keyed like the registry."""
    original: Original = field(default=Original([], []), compare=False, repr=False)
