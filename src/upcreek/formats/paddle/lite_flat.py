"""Lite's flatbuffer tables (meta versions 1 and 2), read with every offset checked.

The Python flatbuffers library has no verifier: it follows a damaged offset to wherever it leads.
"""

from __future__ import annotations

import struct
from typing import Any

from upcreek.errors import ModelError

# Each table's fields in slot order. A type is a `struct` code, "text", "bytes" or a table. A star marks a vector.
_TABLES = {
    "Program": "blocks:*Block version:Version",
    "Version": "number:q",
    "Block": "index:i parent:i variables:*Variable operations:*Op",
    "Variable": "name:text type:Type persistable:?",
    "Type": "kind:i rows:Tensor dense:Dense array:Dense",
    "Dense": "tensor:Tensor levels:i",
    "Tensor": "dtype:i shape:*q",
    "Op": "type:text inputs:*Slot outputs:*Slot attributes:*Attribute",
    "Slot": "name:text variables:*text",
    "Attribute": (
        "name:text type:i int:i float:f string:text ints:*i floats:*f strings:*text bool:? bools:*? "
        "block:i long:q blocks:*i longs:*q double:d doubles:*d"
    ),
    "Parameters": "parameters:*Parameter",
    "Parameter": "version:Version name:text tag:B tensor:Values",
    "Values": "levels:i offsets:*q shape:*q dtype:i data:bytes",
}
_SCALARS = {code: struct.Struct("<" + code) for code in "?BHiIqfd"}
# Tables may share what they point to, so a small file could otherwise unfold into a huge tree.
_MOST_READS_OF_A_BYTE = 8


def root(table: str, data: bytes | memoryview) -> Any:
    buffer = _Buffer(data)
    return _CLASSES[table](buffer, buffer.follow(0))


class _Buffer:
    def __init__(self, data: bytes | memoryview) -> None:
        self._data = memoryview(data)
        self._size = len(data)
        self._budget = _MOST_READS_OF_A_BYTE * self._size

    def scalar(self, code: str, position: int) -> Any:
        layout = _SCALARS[code]
        if not 0 <= position <= self._size - layout.size:
            raise ModelError("truncated or damaged: an offset points outside the data")
        return layout.unpack_from(self._data, position)[0]

    def follow(self, position: int) -> int:
        return position + self.scalar("I", position)

    def vector(self, position: int, item_size: int) -> memoryview:
        """The items of the vector whose length is stored at `position`."""
        size = self.scalar("I", position) * item_size
        if position + 4 + size > self._size:
            raise ModelError("truncated or damaged: a list runs past the end of the data")
        self._budget -= size
        if self._budget < 0:
            raise ModelError("damaged: its tables repeat the same data far more often than any model does")
        return self._data[position + 4 : position + 4 + size]

    def read(self, type_: str, position: int | None) -> Any:
        """The value of a field. An absent one is zero or empty."""
        if type_ in _SCALARS:
            layout = _SCALARS[type_]
            return layout.unpack(bytes(layout.size))[0] if position is None else self.scalar(type_, position)
        target = None if position is None else self.follow(position)
        if type_ in _CLASSES:
            return _CLASSES[type_](self, target)
        if type_ in ("text", "bytes"):
            data = memoryview(b"") if target is None else self.vector(target, 1)
            return data if type_ == "bytes" else bytes(data)
        if target is None:
            return []
        element = type_.removeprefix("*")
        if element in _SCALARS:
            return [item for (item,) in _SCALARS[element].iter_unpack(self.vector(target, _SCALARS[element].size))]
        return [self.read(element, target + 4 + offset) for offset in range(0, len(self.vector(target, 4)), 4)]


class _Table:
    """A table whose fields are decoded when they are asked for, since an attribute uses 3 of its 16."""

    def __init__(self, buffer: _Buffer, position: int | None) -> None:
        self._buffer = buffer
        self._position = self._slots = self._slots_size = 0
        if position is not None:
            self._position = position
            self._slots = position - buffer.scalar("i", position)
            self._slots_size = buffer.scalar("H", self._slots)

    def field(self, slot: int, type_: str) -> Any:
        entry = 4 + 2 * slot
        offset = self._buffer.scalar("H", self._slots + entry) if entry < self._slots_size else 0
        return self._buffer.read(type_, self._position + offset if offset else None)


def _table_class(name: str, fields: str) -> type[_Table]:
    def accessor(slot: int, type_: str) -> property:
        return property(lambda table: table.field(slot, type_))

    pairs = (field.split(":") for field in fields.split())
    return type(name, (_Table,), {field: accessor(slot, type_) for slot, (field, type_) in enumerate(pairs)})


_CLASSES = {name: _table_class(name, fields) for name, fields in _TABLES.items()}
