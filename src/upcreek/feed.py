"""The border with the caller: turns what is passed into the arrays that a graph takes, and its results back."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from upcreek.errors import InputError
from upcreek.formats.program import Variable
from upcreek.ir import Array, DType, Value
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
        return Input(_convert(f"input {name!r}", given.data, dtype), checked_offsets(given, name))
    return Input(_convert(f"input {name!r}", given, dtype))


def read_cotangents(names: Sequence[str], outputs: Sequence[Value], given: Any) -> dict[int, Array]:
    """Those that are not None, by the position of their output. The backward graph checks their sizes."""
    if not isinstance(given, list | tuple) or len(given) != len(outputs):
        found = len(given) if isinstance(given, list | tuple) else type(given).__name__
        raise InputError(f"give a list with a cotangent, or None, for each of the outputs {list(names)}, not {found}")
    cotangents = {}
    for position, (name, output, item) in enumerate(zip(names, outputs, given)):
        if item is None:
            continue
        label = f"the cotangent of output {name!r}"
        if output.dtype.kind != "f":
            raise InputError(f"{label} must be None, since {output.dtype} has no gradient")
        cotangents[position] = array = _convert(label, item, output.dtype)
        if array.ndim != output.rank:
            raise InputError(f"{label} has the shape {list(array.shape)}, but the output has {output.rank} axes")
    return cotangents


def flatten(feed: Mapping[str, Input]) -> list[Array]:
    """Each tensor followed by its offsets."""
    return [array for item in feed.values() for array in (item.data, *item.offsets)]


def group(items: Sequence[Any], levels: Sequence[int]) -> list[list[Any]]:
    """Each tensor together with its offsets."""
    remaining = iter(items)
    return [[next(remaining) for _ in range(1 + count)] for count in levels]


def hand_over(results: Iterable[Sequence[Any]], inputs: Sequence[Array]) -> list[Any]:
    """From tensors with their offsets, outputs that share memory with no weight, input or other output."""
    taken = set(map(id, inputs))
    outputs: list[Any] = []
    for data, *offsets in results:
        flags = data.flags
        if id(data) in taken or not (flags.owndata and flags.writeable and flags.c_contiguous):
            data = data.copy()
        taken.add(id(data))
        outputs.append(Ragged(data, offsets) if offsets else data)
    return outputs


def compare(name: str, item: Input, variable: Variable) -> str:
    """Describe an input for an error message, with advice where it differs from its declaration."""
    text, declared, actual = f"Input {name!r} is {item}", variable.shape, item.data.shape

    def agrees(shape: Sequence[int]) -> bool:
        return declared is None or (
            len(shape) == len(declared) and all(d in (None, n) for d, n in zip(declared, shape))
        )

    if declared is not None and not agrees(actual):
        text += f", where the model declares [{', '.join('?' if size is None else str(size) for size in declared)}]"
        if len(actual) == 4 and agrees((actual[0], actual[3], *actual[1:3])):
            text += ": if its channels are last, pass x.transpose(0, 3, 1, 2)"
        elif agrees((1, *actual)):
            text += ": to add the batch axis, pass x[None]"
    if variable.levels != len(item.offsets) and variable.levels:
        text += f"; the model declares {variable.levels} level(s) of offsets, which upcreek.Ragged gives"
    return text


def _convert(label: str, given: Any, dtype: DType | None) -> Array:
    try:
        foreign = hasattr(given, "__dlpack__") and not isinstance(given, np.ndarray)
        array = np.from_dlpack(given) if foreign else np.asarray(given)
    except (ValueError, TypeError, BufferError, RuntimeError) as error:
        raise InputError(f"{label} is not an array in main memory: {error}") from error
    if array.dtype.kind not in "biufc":
        raise InputError(f"{label} must hold numbers, not {type(given).__name__} of {array.dtype}")
    wanted = array.dtype.newbyteorder("=") if dtype is None else dtype
    if array.size and array.dtype != wanted:
        _refuse_change_of_meaning(label, array, wanted)
    return np.require(array, wanted, ["C_CONTIGUOUS", "ALIGNED", "ENSUREARRAY"])


def _refuse_change_of_meaning(label: str, array: Array, wanted: DType) -> None:
    if array.dtype.kind in "iu" and wanted.kind in "iub":
        if not np.array_equal(array.astype(wanted), array):
            raise InputError(f"{label} takes {wanted}, which cannot hold all of its {array.dtype} values")
    elif not np.can_cast(array.dtype, wanted, "same_kind"):
        raise InputError(f"{label} takes {wanted}, not {array.dtype}: if that is what you mean, convert it with astype")
