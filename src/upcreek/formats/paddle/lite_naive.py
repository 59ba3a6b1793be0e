"""Lite's "naive buffer" (meta version 0 and older): every field in order, with no tags and no padding."""

from __future__ import annotations

import struct
from types import SimpleNamespace
from typing import Any

from upcreek.formats.byte_reader import ByteReader

# Each structure's fields. A type is a `struct` code, "enum", "text", "bytes" or a structure. A star marks a list.
_STRUCTURES = {
    "Program": "blocks:*Block version:Version",
    "Version": "number:q",
    "Block": "index:i parent:i variables:*Variable operations:*Op forward:i",
    "Variable": "name:text type:Type persistable:?",
    "Type": "kind:enum rows:Tensor dense:Dense array:Dense reader:*Dense elements:*enum",
    "Dense": "tensor:Tensor levels:i",
    "Tensor": "dtype:enum shape:*q",
    "Op": "type:text inputs:*Slot outputs:*Slot attributes:*Attribute is_target:?",
    "Slot": "name:text variables:*text",
    "Attribute": (
        "name:text type:i int:i float:f string:text ints:*i floats:*f strings:*text bool:? bools:*? "
        "block:i long:q blocks:*i longs:*q"
    ),
    "Parameter": "name:text version:I tensor:Values",
    "Values": "levels:Q offsets:**Q version:I dtype:enum shape:*q data:bytes",
}
_FIELDS = {name: [field.split(":") for field in fields.split()] for name, fields in _STRUCTURES.items()}

# This format numbers types and kinds without Paddle's gaps. These are Paddle's numbers, by Lite's.
_PADDLE_ENUMS = dict(enumerate((0, 1, 2, 3, 4, 5, 6, 19, 20, 21, 7, 8, 9, 10, 11, 12, 13, 14, 15, 17, 18)))


def read(type_: str, reader: ByteReader) -> Any:
    if len(type_) == 1:
        return reader.number(type_)
    if type_ in _FIELDS:
        return SimpleNamespace(**{name: read(field, reader) for name, field in _FIELDS[type_]})
    if type_ == "enum":
        return _PADDLE_ENUMS.get(reader.number("i"), -1)
    count = reader.number("Q")
    if type_ == "text":
        return reader.take(count)
    if type_ == "bytes":
        return reader.buffer(count)
    element = type_.removeprefix("*")
    if len(element) == 1:
        data = reader.take(count * struct.calcsize("<" + element))
        return list(struct.unpack(f"<{count}{element}", data))
    reader.require(count)
    return [read(element, reader) for _ in range(count)]
