"""Batches of sequences of different lengths: what Paddle calls LoD tensors.

In an export, a .npz file and a request to the server, a ragged `x` is the arrays `x`, `x.offsets0`, `x.offsets1`...
"""

from __future__ import annotations

from collections.abc import Container, Iterable, Mapping, Sequence
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from upcreek.errors import InputError


class Ragged:
    """Sequences stored end to end in the rows of `data`, with levels of `offsets` that mark where each starts.

    Each level indexes the next, and the last indexes rows:

    >>> words = Ragged(np.arange(7), [[0, 3, 7]])
    >>> words.lengths
    [[3, 4]]
    >>> words.to_list()
    [array([0, 1, 2]), array([3, 4, 5, 6])]
    """

    def __init__(self, data: ArrayLike, offsets: Sequence[Sequence[int]]) -> None:
        try:
            self.data: NDArray[Any] = to_array(data)
        except ValueError as error:
            raise InputError(
                "the data must be one array of rows; for separate sequences, use Ragged.from_list"
            ) from error
        self.offsets: list[list[int]] = [level.tolist() for level in _levels(offsets, "offsets")]

    @classmethod
    def from_lengths(cls, data: ArrayLike, lengths: Sequence[Sequence[int]]) -> Ragged:
        """From the length of each sequence, level by level: `[[3, 4]]`."""
        return cls(data, [[0, *accumulate(level.tolist())] for level in _levels(lengths, "lengths")])

    @classmethod
    def from_list(cls, sequences: Iterable[ArrayLike]) -> Ragged:
        """From one array a sequence, or from one `Ragged` each, which adds a level."""
        sequences = list(sequences)
        inner = [item for item in sequences if isinstance(item, Ragged) and item.offsets]
        if inner and (len(inner) < len(sequences) or len({len(item.offsets) for item in inner}) > 1):
            raise InputError("the sequences must all have the same levels of offsets")
        try:
            arrays = [to_array(item) for item in sequences]
            # An empty list says nothing of the rows' shape or type.
            data = np.concatenate([array for array in arrays if array.shape != (0,)] or arrays)
        except ValueError as error:
            raise InputError(f"give one or more sequences whose rows all have one shape: {error}") from error
        if not inner:
            return cls.from_lengths(data, [[len(array) for array in arrays]])
        lower = [[n for level in levels for n in level] for levels in zip(*(item.lengths for item in inner))]
        return cls.from_lengths(data, [[len(item.offsets[0]) - 1 for item in inner], *lower])

    @property
    def lengths(self) -> list[list[int]]:
        return [[end - start for start, end in pairwise(level)] for level in self.offsets]

    def to_list(self) -> list[Any]:
        """One array a sequence, in lists nested as deep as there are levels."""
        items: Any = self.data
        for level in reversed(self.offsets):
            items = [items[start:end] for start, end in pairwise(level)]
        return list(items)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(self.data, dtype) if copy else np.asarray(self.data, dtype)

    def __repr__(self) -> str:
        return f"Ragged({self.data.dtype}{list(self.data.shape)}, offsets={self.offsets})"


def to_array(given: Any) -> NDArray[Any]:
    """`np.asarray`, which by itself does not speak DLPack."""
    foreign = hasattr(given, "__dlpack__") and not isinstance(given, np.ndarray)
    return np.from_dlpack(given) if foreign else np.asarray(given)


def checked_offsets(ragged: Ragged, name: str) -> list[NDArray[np.int64]]:
    """The offsets as arrays, if they describe the data. Each run checks, since a caller may have changed either."""
    levels = _levels(ragged.offsets, f"the offsets of input {name!r}")
    if levels and ragged.data.ndim == 0:
        raise InputError(f"input {name!r} has offsets but no rows")
    for depth, level in enumerate(levels):
        where = f"the offsets of input {name!r} (level {depth})"
        last = depth == len(levels) - 1
        end = len(ragged.data) if last else len(levels[depth + 1]) - 1
        if len(level) == 0 or level[0] != 0:
            raise InputError(f"{where} must start at 0; for lengths, use Ragged.from_lengths")
        if (falls := np.flatnonzero(level[1:] < level[:-1])).size:
            raise InputError(f"{where} decrease from {level[falls[0]]} to {level[falls[0] + 1]}")
        if level[-1] != end:
            counted = "rows" if last else "sequences in the next level"
            raise InputError(f"{where} end at {level[-1]}, but there are {end} {counted}")
    return levels


def array_names(name: str, levels: int) -> list[str]:
    """A tensor's name, followed by those of its offsets."""
    return [name, *(_offsets_name(name, level) for level in range(levels))]


def unique_names(tensors: Iterable[tuple[str, int]], taken: Iterable[str]) -> list[list[str]]:
    """The `array_names` of each (name, levels). A name gets underscores until none of them is taken."""
    used, groups = set(taken), []
    for name, levels in tensors:
        while not used.isdisjoint(group := array_names(name, levels)):
            name += "_"
        used.update(group)
        groups.append(group)
    return groups


def split_offsets(tensors: Mapping[str, Any]) -> dict[str, NDArray[Any]]:
    """Each tensor as an array, followed by any offsets as arrays of their own."""
    arrays = {}
    for name, tensor in tensors.items():
        arrays[name] = np.asarray(tensor)
        for level, offsets in enumerate(tensor.offsets if isinstance(tensor, Ragged) else ()):
            arrays[_offsets_name(name, level)] = np.asarray(offsets, np.int64)
    return arrays


def join_offsets(arrays: Mapping[str, Any], inputs: Container[str]) -> dict[str, Any]:
    """The reverse of `split_offsets`. Offsets that are among the model's `inputs`, as in an export, stay apart."""
    tensors = dict(arrays)
    for name in sorted(arrays, key=len):
        levels: list[Any] = []
        while name in tensors and (key := _offsets_name(name, len(levels))) in tensors and key not in inputs:
            levels.append(tensors.pop(key))
        if levels:
            try:
                tensors[name] = Ragged(tensors[name], levels)
            except InputError as error:
                raise InputError(f"{name}.offsets0 and any later levels do not describe its rows: {error}") from error
    return tensors


def _offsets_name(name: str, level: int) -> str:
    return f"{name}.offsets{level}"


def _levels(levels: Any, what: str) -> list[NDArray[np.int64]]:
    complaint = f"{what} must be a list of levels, each a list of integers, such as [[0, 3, 7]]"
    try:
        arrays = [to_array(level) for level in levels]
    except (TypeError, ValueError) as error:
        raise InputError(complaint) from error
    if any(array.ndim != 1 or (array.size and array.dtype.kind not in "iu") for array in arrays):
        raise InputError(complaint)
    return [array.astype(np.int64) for array in arrays]
