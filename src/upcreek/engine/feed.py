"""Turns a caller's inputs into the arrays that a graph takes, and a graph's results into the caller's outputs."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np

from upcreek.errors import DeviceError, InputError, UnsupportedError
from upcreek.ir import Array, DType, Value
from upcreek.ir.signature import Declaration
from upcreek.ragged import Ragged, checked_offsets, to_array
from upcreek.runtime import Backend


@dataclass(slots=True)
class Input:
    """A contiguous, aligned array of the declared type, with offsets that describe it."""

    data: Array
    offsets: Sequence[Array] = ()

    def __str__(self) -> str:
        return f"{self.data.dtype}{list(self.data.shape)}" + " with offsets" * bool(self.offsets)


def read_feed(declared: Mapping[str, Declaration], given: Any, device: Backend | None = None) -> dict[str, Input]:
    """The inputs in the model's order. Those that lie on the `device` stay there."""
    if not isinstance(given, (dict, Mapping)):
        if len(declared) != 1:
            raise InputError(f"give the inputs as a dictionary with the keys {list(declared)}")
        given = dict.fromkeys(declared, given)
    if given.keys() != declared.keys():
        problems = [f"the model has no input {name!r}" for name in given if name not in declared]
        problems += [f"the input {name!r} is missing" for name in declared if name not in given]
        raise InputError(f"{'; '.join(problems)}. The model's inputs are {list(declared)}")
    return {name: _read_input(name, given[name], variable, device) for name, variable in declared.items()}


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
    if not any(levels):
        return [[item] for item in items]
    remaining = iter(items)
    return [[next(remaining) for _ in range(1 + count)] for count in levels]


def hand_over(results: Iterable[Sequence[Any]], inputs: Sequence[Array]) -> list[Any]:
    """From tensors with their offsets, outputs that share memory with no weight, input or other output."""
    taken = set(map(id, inputs))
    outputs: list[Any] = []
    for data, *offsets in results:
        flags = data.flags
        if id(data) in taken or not (flags.owndata and flags.carray):
            data = data.copy()
        taken.add(id(data))
        outputs.append(Ragged(data, offsets) if offsets else data)
    return outputs


def hand_over_on(device: Backend, results: Iterable[Sequence[Any]], inputs: Sequence[Any]) -> list[Any]:
    """The same, with the dense outputs on the device."""
    taken = set(map(id, inputs))
    outputs: list[Any] = []
    for data, *offsets in results:
        if offsets:
            data = Ragged(np.array(data), [np.asarray(level).tolist() for level in offsets])
        elif id(data) in taken or isinstance(data, np.ndarray):
            data = device.upload(np.asarray(data))
        taken.add(id(data))
        outputs.append(data)
    return outputs


RUN_FAILURES = (InputError, MemoryError, RecursionError)
"""What `blame_inputs` puts into words."""


def blame_inputs(error: Exception, feed: Mapping[str, Input], declared: Mapping[str, Declaration]) -> NoReturn:
    """Add, to an operator's complaint, the inputs that led to it."""
    if isinstance(error, MemoryError):
        raise DeviceError(f"there is not enough memory for these inputs: {error}") from error
    if isinstance(error, RecursionError):
        raise UnsupportedError("the model works out a size or an axis in too long a chain of operators") from error
    given = (_describe_input(name, item, declared[name]) for name, item in feed.items())
    raise InputError(". ".join([str(error), *given])) from error.__cause__


def show_shape(shape: Sequence[int | None]) -> str:
    """`[?, 3]`."""
    return f"[{', '.join('?' if size is None else str(size) for size in shape)}]"


def _describe_input(name: str, item: Input, variable: Declaration) -> str:
    """Describe an input for an error message, with advice where it differs from its declaration."""
    text, declared, actual = f"Input {name!r} is {item}", variable.shape, item.data.shape
    if declared is not None and not _agrees(actual, declared):
        text += f", where the model declares {show_shape(declared)}"
        if advice := _advise(actual, declared):
            text += f": {advice}"
    if variable.levels != len(item.offsets) and variable.levels:
        text += f"; the model declares {variable.levels} level(s) of offsets, which upcreek.Ragged gives"
    return text


def _advise(shape: tuple[int, ...], declared: Sequence[int | None]) -> str | None:
    if _agrees((1, *shape), declared):
        return "to add the batch axis, pass x[None]"
    if _has_channels_last(shape, declared):
        if len(shape) == 3:
            return "if it is one picture with its channels last, pass x.transpose(2, 0, 1)[None]"
        return "if its channels are last, pass x.transpose(0, 3, 1, 2)"
    if len(shape) == 4 and _agrees((shape[0], *shape[2:], shape[1]), declared):
        return "if its channels are first, pass x.transpose(0, 2, 3, 1)"
    if shape[:1] == (1,) and _agrees(shape[1:], declared):
        return "pass the array itself, not a list that holds it"
    for axis, size in enumerate(declared):
        if size == 1 and _agrees((*shape[:axis], 1, *shape[axis:]), declared):
            return f"to add the axis of size 1, use np.expand_dims(data, {axis})"
    return None


def _agrees(shape: Sequence[int], declared: Sequence[int | None]) -> bool:
    return len(shape) == len(declared) and all(wanted in (None, size) for wanted, size in zip(declared, shape))


def _has_channels_last(shape: Sequence[int], declared: Sequence[int | None]) -> bool:
    """Whether this looks like one picture or a batch with the channels last, where the model has them first."""
    return len(shape) in (3, 4) and len(declared) == 4 and shape[-1] == declared[1] != shape[-3]


def _channels_first(shape: Sequence[int]) -> tuple[int, ...]:
    *batch, height, width, channels = shape
    return *(batch or [1]), channels, height, width


def _read_input(name: str, given: Any, variable: Declaration, device: Backend | None) -> Input:
    # A fast path: most inputs need no conversion, and the general checks take long beside a small model's run.
    if type(given) is np.ndarray and given.dtype is variable.dtype and given.flags.carray:
        item = Input(given)
    elif isinstance(given, Ragged):
        item = Input(_convert(f"input {name!r}", given.data, variable.dtype), checked_offsets(given, name))
    elif device and (kept := _adopt(name, given, variable, device)) is not None:
        item = Input(kept)
    else:
        item = Input(_convert(f"input {name!r}", given, variable.dtype))
    # Sizes may differ from the declared ones, but a model that flattens its pictures would take these and be wrong.
    shape, declared = item.data.shape, variable.shape or ()
    if shape[-1:] == (3,) and _has_channels_last(shape, declared) and _agrees(_channels_first(shape), declared):
        raise InputError(_describe_input(name, item, variable))
    return item


def _adopt(name: str, given: Any, variable: Declaration, device: Backend) -> Any | None:
    try:
        array = device.adopt(given)
    except InputError as error:
        raise InputError(f"input {name!r} {error}") from error.__cause__
    if array is not None and variable.dtype is not None and array.dtype != variable.dtype:
        raise InputError(f"input {name!r} takes {variable.dtype}, not {array.dtype}: convert it on the device first")
    return array


def _convert(label: str, given: Any, dtype: DType | None) -> Array:
    array = _as_array(label, given)
    wanted = array.dtype.newbyteorder("=") if dtype is None else dtype
    if array.size and array.dtype != wanted:
        array = _cast(label, array, wanted)
    return np.require(array, wanted, ["C_CONTIGUOUS", "ALIGNED", "ENSUREARRAY"])


def _as_array(label: str, given: Any) -> Array:
    if type(given).__name__ == "MaskedArray" and given.mask.any():  # by name, as importing numpy.ma is slow
        raise InputError(f"{label} has masked elements, which a model cannot skip: pass x.filled(value)")
    if isinstance(given, str | bytes | os.PathLike):
        raise InputError(f"{label} must hold numbers, not {type(given).__name__}: decode it into an array first")
    try:
        array = to_array(given)
    except (ValueError, TypeError, BufferError, RuntimeError) as error:
        if isinstance(given, list | tuple) and isinstance(error, ValueError):
            advice = "pad them, or for a ragged input pass upcreek.Ragged.from_list(x)"
            raise InputError(f"{label} has rows of different lengths: {advice}") from error
        raise InputError(f"{label} is not an array in main memory: {error}. Pass a NumPy copy of it") from error
    if array.dtype.kind not in "biufc":
        raise InputError(f"{label} must hold numbers, not {type(given).__name__} of {array.dtype}")
    return array


def _cast(label: str, array: Array, wanted: DType) -> Array:
    """Convert the elements, unless that would change what they mean."""
    whole = array.dtype.kind in "iu" and wanted.kind in "iub"
    if not (whole or np.can_cast(array.dtype, wanted, "same_kind")):
        raise InputError(f"{label} takes {wanted}, not {array.dtype}: if that is what you mean, convert it with astype")
    with suppress(FloatingPointError), np.errstate(all="ignore", over="raise"):
        converted = array.astype(wanted, order="C")
        if not whole or np.array_equal(converted, array):
            return converted
    raise InputError(f"{label} takes {wanted}, which cannot hold all of its {array.dtype} values")
