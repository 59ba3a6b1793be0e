"""Turns what a caller passes to `run` into the arrays that a graph takes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from upcreek.errors import InputError
from upcreek.formats.program import Variable
from upcreek.ir import Array, DType
from upcreek.ragged import Ragged, checked_offsets


@dataclass(frozen=True)
class Input:
    """A contiguous, aligned array of the declared type, with offsets that describe it."""

    data: Array
    offsets: Sequence[Array] = ()

    def __str__(self) -> str:
        return f"{self.data.dtype}{list(self.data.shape)}" + " with offsets" * bool(self.offsets)


def read_feed(declared: Mapping[str, Variable], given: Any) -> dict[str, Input]:
    """The inputs in the model's order."""
    if not isinstance(given, Mapping):
        if len(declared) != 1:
            raise InputError(f"give the inputs as a dictionary with the keys {list(declared)}")
        given = dict.fromkeys(declared, given)
    if given.keys() != declared.keys():
        problems = [f"the model has no input {name!r}" for name in given if name not in declared]
        problems += [f"the input {name!r} is missing" for name in declared if name not in given]
        raise InputError(f"{'; '.join(problems)}. The model's inputs are {list(declared)}")
    return {name: read_input(name, given[name], variable.dtype) for name, variable in declared.items()}


def read_input(name: str, given: Any, dtype: DType | None) -> Input:
    if isinstance(given, Ragged):
        return Input(_convert(name, given.data, dtype), checked_offsets(given, name))
    return Input(_convert(name, given, dtype))


def flatten(feed: Mapping[str, Input]) -> list[Array]:
    """Each tensor followed by its offsets."""
    return [array for item in feed.values() for array in (item.data, *item.offsets)]


def _convert(name: str, given: Any, dtype: DType | None) -> Array:
    try:
        foreign = hasattr(given, "__dlpack__") and not isinstance(given, np.ndarray)
        array = np.from_dlpack(given) if foreign else np.asarray(given)
    except (ValueError, TypeError, BufferError, RuntimeError) as error:
        raise InputError(f"input {name!r} is not an array in main memory: {error}") from error
    if array.dtype.kind not in "biufc":
        raise InputError(f"input {name!r} must hold numbers, not {type(given).__name__} of {array.dtype}")
    wanted = array.dtype.newbyteorder("=") if dtype is None else dtype
    if array.size and array.dtype != wanted:
        _refuse_change_of_meaning(name, array, wanted)
    return np.require(array, wanted, ["C_CONTIGUOUS", "ALIGNED", "ENSUREARRAY"])


def _refuse_change_of_meaning(name: str, array: Array, wanted: DType) -> None:
    if array.dtype.kind in "iu" and wanted.kind in "iub":
        if not np.array_equal(array.astype(wanted), array):
            raise InputError(f"input {name!r} takes {wanted}, which cannot hold all of its {array.dtype} values")
    elif not np.can_cast(array.dtype, wanted, "same_kind"):
        raise InputError(
            f"input {name!r} takes {wanted}, not {array.dtype}: if that is what you mean, convert it with astype"
        )
