"""What a variable holds while a model is lowered."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from upcreek.errors import InputError
from upcreek.ir import Value

FLOAT16, FLOAT32, FLOAT64 = np.dtype(np.float16), np.dtype(np.float32), np.dtype(np.float64)

Tensor: TypeAlias = Value
"""A dense tensor. An operator that asks for one is not shown any offsets that the variable has."""


@dataclass(frozen=True)
class Sequences:
    """A tensor with its levels of offsets, if any. Each is an int64 vector that rises from 0.

    Level k indexes level k + 1, and the last indexes rows. Past the front end they are ordinary values.
    """

    data: Tensor
    offsets: tuple[Tensor, ...] = ()

    def __post_init__(self) -> None:
        if self.offsets and not self.data.rank:
            raise InputError("a tensor with offsets must have rows, not be one number")


@dataclass(frozen=True)
class PerhapsAssigned:
    """The content of a variable that only a branch or a loop's body assigns, and whether this run did."""

    content: Any
    assigned: Tensor


@dataclass(frozen=True)
class Variant:
    """A tensor whose rank or element type depends on the branch that a run took.

    It has an alternative for each `type_tag`. The scalar `tag` says which is meant, and the others are placeholders.
    """

    tag: Tensor
    alternatives: Mapping[int, Sequences]


def map_data(content: Sequences | Variant, change: Callable[[Tensor], Tensor]) -> Sequences | Variant:
    """Change a tensor, or each alternative of a variant, and keep the offsets."""

    def changed(item: Sequences) -> Sequences:
        return Sequences(change(item.data), item.offsets)

    if isinstance(content, Variant):
        return Variant(content.tag, {tag: changed(item) for tag, item in content.alternatives.items()})
    return changed(content)


def type_tag(tensor: Tensor) -> int:
    """A number that stands for a rank and an element type, and rises with the rank."""
    return tensor.rank << 16 | tensor.dtype.num
