"""The weight records of ProgramDesc and PIR models, and the arrays that every format's weights become."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from upcreek.errors import ModelError
from upcreek.formats.byte_reader import ByteReader, blame
from upcreek.formats.paddle.dtypes import HELD_IN_FLOAT32, decode, dtype_of, name_of, stored_itemsize
from upcreek.formats.paddle.program import Variable, Weights
from upcreek.formats.signatures import WEIGHT_CONTENTS, recognise, refuse_impostor
from upcreek.limits import MAX_RANK

MAX_LEVELS = 8
_MAX_DESCRIPTION_BYTES = 512
_DTYPE_TAG, _SIZE_TAG, _PACKED_SIZES_TAG = 0x08, 0x10, 0x12


def read_records(reader: ByteReader, declarations: dict[str, Variable]) -> Weights:
    """Read a file of records, one for each declaration.

    Records have no names: they are stored in the order of their names. So their count and shapes are all that shows
    whether the file belongs to this graph.
    """
    refuse_impostor(reader.head)
    content = recognise(reader.head)
    if content not in (*WEIGHT_CONTENTS, None):
        raise ModelError(f"this is {content.value}, not a weights file")
    weights: Weights = {}
    for name in sorted(declarations):
        if not reader.remaining:
            raise ModelError(
                f"it ends after {len(weights)} of the graph's {len(declarations)} weights: "
                "the file is truncated or belongs to another model"
            )
        with blame(f"weight {name!r}"):
            weights[name] = _read_record(reader, declarations[name])
    reader.finish(f"the {len(weights)} weights that the graph needs from it")
    return weights


def _read_record(reader: ByteReader, declared: Variable) -> NDArray[Any]:
    _read_version(reader)
    levels = reader.number("Q")
    if levels > MAX_LEVELS:
        raise ModelError(f"damaged: it claims {levels} levels of offsets")
    # A weight's offsets are left over from training: it is used as a dense tensor.
    for _ in range(levels):
        reader.take(reader.number("Q"))
    _read_version(reader)
    dtype, shape = _read_description(reader)
    size = stored_size(dtype, shape)
    if declared.shape is not None and not _fits(shape, declared.shape):
        raise ModelError(
            f"its shape is {shape}, but the graph declares {list(declared.shape)}: the file belongs to another model"
        )
    return as_weight(reader.buffer(size), dtype, shape)


def _read_version(reader: ByteReader) -> None:
    if reader.number("I") != 0:
        raise ModelError("no tensor starts where it should: the file is damaged, encrypted or not a weights file")


def _read_description(reader: ByteReader) -> tuple[int, list[int]]:
    """A record's type and shape: a protobuf message of two fields, decoded here to spare PIR models that import."""
    length = reader.number("i")
    numbers = list(_varints(reader.take(length))) if length <= _MAX_DESCRIPTION_BYTES else []
    if len(numbers) >= 2 and numbers[0] == _DTYPE_TAG:
        dtype, rest = numbers[1], numbers[2:]
        if rest[:1] == [_PACKED_SIZES_TAG]:
            return dtype, rest[2:]
        if rest[::2] == [_SIZE_TAG] * len(rest[1::2]):
            return dtype, rest[1::2]
    raise ModelError("damaged: its type and shape cannot be parsed")


def _varints(data: bytes) -> Iterator[int]:
    number = shift = 0
    for byte in data:
        number |= (byte & 0x7F) << shift
        shift += 7
        if byte < 0x80:
            yield number
            number = shift = 0


def _fits(shape: Sequence[int], declared: Sequence[int | None]) -> bool:
    if None in declared:
        return len(shape) == len(declared) and all(wanted in (None, size) for size, wanted in zip(shape, declared))
    # Releases disagree on whether a scalar has the shape [] or [1].
    return [size for size in shape if size != 1] == [size for size in declared if size != 1]


def stored_size(dtype: int, shape: Sequence[int]) -> int:
    """The number of bytes that a tensor takes in a file."""
    # NumPy bounds the product of the other sizes even when one is zero.
    if len(shape) > MAX_RANK or any(size < 0 for size in shape) or math.prod(filter(None, shape)) >= 1 << 56:
        raise ModelError(f"damaged: {list(shape[:MAX_RANK])} is not a possible shape")
    return math.prod(shape) * stored_itemsize(dtype)


def as_weight(data: NDArray[np.uint8], dtype: int, shape: Sequence[int]) -> NDArray[Any]:
    """An aligned, read-only array, which shares the memory of `data` where it can."""
    size = stored_size(dtype, shape)
    if data.size != size:
        raise ModelError(f"damaged: it has {data.size} bytes, but its type and shape {list(shape)} need {size}")
    array: NDArray[Any]
    if name_of(dtype) in HELD_IN_FLOAT32:
        array = decode(data, name_of(dtype))
    elif dtype_of(dtype) == np.bool_:
        # Kernels rely on a true byte being exactly 1.
        array = data != 0
    else:
        array = np.require(data.view(dtype_of(dtype)), requirements="A")
    array = array.reshape(shape)
    array.flags.writeable = False
    return array
