"""The constants of one model, of which all its plans share one copy.

A constant is known by its content. Two plans that fold and pack a weight in the same way so get the same array, with
no record of how it was made, and also when one of them was compiled by another process.
"""

from __future__ import annotations

import hashlib
import io
import pickle
from collections.abc import Iterable
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

import numpy as np

from upcreek.ir import Array, DType, Graph, Value
from upcreek.runtime import cache
from upcreek.runtime.memory import CACHE_LINE, SequentialAllocator
from upcreek.runtime.release import cache_key


class _Key(NamedTuple):
    for_kernels: bool
    digest: bytes
    dtype: DType
    shape: tuple[int, ...]


class _Location(NamedTuple):
    entry: str
    offset: int


class ConstantPool:
    """Its arrays are read-only, and last as long as a plan uses them. One thread at a time may use it."""

    def __init__(self) -> None:
        self._arrays: WeakValueDictionary[_Key, Array] = WeakValueDictionary()
        self._allocator = SequentialAllocator()
        self._locations: dict[_Key, _Location] = {}
        self._mapped: WeakValueDictionary[str, Array] = WeakValueDictionary()

    def share(self, array: Array) -> Array:
        """The pool's array with this content, which is the given one if there is none yet."""
        dense = np.require(array, requirements=["C", "A"]).view()
        dense.flags.writeable = False
        key = _key(dense, for_kernels=False)
        return self._add(key, dense) if (known := self._arrays.get(key)) is None else known

    def share_values(self, values: Iterable[Value]) -> None:
        """Make those of the values that are constants use the pool's arrays."""
        for value in dict.fromkeys(values):
            if value.constant is not None:
                value.constant = self.share(value.constant)

    def share_constants(self, graph: Graph) -> Graph:
        """The same for all the values of a graph and its regions."""
        self.share_values(graph.uses())
        for node in graph.nodes:
            for region in node.op.regions:
                self.share_constants(region)
        return graph

    def place(self, array: Array) -> Array:
        """As `share`, for what kernels stream through. A new array starts on a cache line, after the one before it."""
        key = _key(dense := np.require(array, requirements="C"), for_kernels=True)
        return self._add(key, self._allocator.copy(dense)) if (known := self._arrays.get(key)) is None else known

    def store(self, name: str, thing: Any) -> bool:
        """Write something to the cache, with references for the pool's arrays, and say whether that worked.

        The arrays that are not yet in the cache go into one more entry, in the order in which they came.
        """
        arrays = dict(self._arrays)
        self._locations = {key: location for key, location in self._locations.items() if key in arrays}
        new = sorted((key for key in arrays if key not in self._locations), key=lambda key: not key.for_kernels)
        entry, parts, offset = f"constants-{cache_key(new)}", list[bytes | memoryview](), 0
        locations = dict(self._locations)
        for key in new:
            elements = _bytes_of(arrays[key])
            locations[key], padding = _Location(entry, offset), -len(elements) % CACHE_LINE
            parts += [elements, bytes(padding)]
            offset += len(elements) + padding
        references = {id(array): (key, locations[key]) for key, array in arrays.items()}
        try:
            content = dumps(thing, references)
        except (pickle.PicklingError, AttributeError):  # it holds a local function
            return False
        is_written = not new or cache.map_read_only(entry) is not None or cache.write(entry, *parts)
        return is_written and cache.write(name, content)

    def restore(self, name: str) -> Any:
        """What `store` wrote, with its arrays mapped from the cache. Raises KeyError if a part of it is not there."""
        if (content := cache.read(name)) is None:
            raise KeyError(name)
        self._allocator = SequentialAllocator()  # lets go of memory that the mapped arrays replace
        return _Unpickler(content, self).load()

    def _add(self, key: _Key, array: Array) -> Array:
        self._locations.pop(key, None)  # of an equal array that has been freed
        self._arrays[key] = array
        return array

    def _mapped_array(self, key: _Key, location: _Location) -> Array:
        if key in self._locations and (array := self._arrays.get(key)) is not None:
            return array
        if (whole := self._mapped.get(location.entry)) is None:
            if (content := cache.map_read_only(location.entry)) is None:
                raise KeyError(location.entry)
            whole = self._mapped[location.entry] = np.frombuffer(content, np.uint8)
        array = self._arrays[key] = np.ndarray(key.shape, key.dtype, whole, location.offset)
        self._locations[key] = location
        return array


def dumps(thing: Any, references: dict[int, tuple[_Key, _Location]] | None = None) -> bytes:
    """A pickle for the cache."""
    _Pickler(stream := io.BytesIO(), references or {}).dump(thing)
    return stream.getvalue()


class _Pickler(pickle.Pickler):
    def __init__(self, stream: io.BytesIO, references: dict[int, tuple[_Key, _Location]]) -> None:
        super().__init__(stream, protocol=5)
        self._references = references

    def reducer_override(self, item: Any) -> Any:
        """Element types come back as NumPy's own objects, not as copies, since runs compare them by identity first."""
        return (np.dtype, (item.str,)) if isinstance(item, np.dtype) and item.isbuiltin == 1 else NotImplemented

    def persistent_id(self, item: Any) -> tuple[_Key, _Location] | None:
        return self._references.get(id(item))


class _Unpickler(pickle.Unpickler):
    def __init__(self, content: bytes, pool: ConstantPool) -> None:
        super().__init__(io.BytesIO(content))
        self._pool = pool

    def persistent_load(self, reference: tuple[_Key, _Location]) -> Array:
        return self._pool._mapped_array(*reference)


def _key(dense: Array, *, for_kernels: bool) -> _Key:
    return _Key(for_kernels, hashlib.sha256(_bytes_of(dense)).digest(), dense.dtype, dense.shape)


def _bytes_of(dense: Array) -> memoryview:
    return dense.reshape(-1).view(np.uint8).data
