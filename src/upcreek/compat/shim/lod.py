"""LoD tensors, which an Executor takes and gives: arrays with levels of offsets."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from upcreek.compat.eager import EagerTensor
from upcreek.compat.shim.program import Program, Variable
from upcreek.errors import InputError
from upcreek.ragged import Ragged, checked_offsets


class LoDTensor(EagerTensor):
    def shape(self) -> list[int]:  # type: ignore[override]
        return list(self._array.shape)

    def __repr__(self) -> str:
        return f"LoDTensor(shape={self.shape()}, dtype={self.dtype}, lod={self._lod},\n{self._array})"

    def recursive_sequence_lengths(self) -> list[list[int]]:
        return Ragged((), self._lod).lengths

    def set_recursive_sequence_lengths(self, lengths: Sequence[Sequence[int]]) -> None:
        self.set_lod(Ragged.from_lengths((), lengths).offsets)

    def has_valid_recursive_sequence_lengths(self) -> bool:
        try:
            checked_offsets(Ragged(self._array, self._lod), self.name)
        except InputError:
            return False
        return True


def as_input(value: Any) -> Any:
    """What `Model.run` takes for a tensor or an array."""
    if not isinstance(value, EagerTensor):
        return value
    return Ragged(value._array, value.lod()) if value.lod() else value._array


def create_lod_tensor(data: Any, recursive_seq_lens: Sequence[Sequence[int]], place: object = None) -> LoDTensor:
    """From an array of rows, or from a list of sequences, whose elements then get a last axis of size 1."""
    if isinstance(data, list):
        if [list(map(len, data))] != [list(level) for level in recursive_seq_lens]:
            raise InputError(f"the sequences have the lengths {list(map(len, data))}, not {recursive_seq_lens}")
        data = np.array([element for sequence in data for element in sequence])[..., None]
    tensor = LoDTensor(data)
    tensor.set_recursive_sequence_lengths(recursive_seq_lens)
    if not tensor.has_valid_recursive_sequence_lengths():
        raise InputError(f"the lengths {recursive_seq_lens} do not describe data of shape {tensor.shape()}")
    return tensor


class DataFeeder:
    """Turns a batch of samples, each with a value for every variable, into the `feed` of `Executor.run`."""

    def __init__(
        self, feed_list: Iterable[Variable | str], place: object = None, program: Program | None = None
    ) -> None:
        self._variables = [
            (program or Program()).global_block().var(item) if isinstance(item, str) else item for item in feed_list
        ]

    def feed(self, iterable: Iterable[Sequence[Any]]) -> dict[str, LoDTensor]:
        samples = list(iterable)
        if any(len(sample) != len(self._variables) for sample in samples):
            raise InputError(f"each sample needs a value for each of {[item.name for item in self._variables]}")
        return {item.name: _batch(item, [row[i] for row in samples]) for i, item in enumerate(self._variables)}


def _batch(variable: Variable, rows: list[Any]) -> LoDTensor:
    lengths = []
    for _ in range(variable.lod_level):
        lengths.append(list(map(len, rows)))
        rows = [row for sequence in rows for row in sequence]
    try:
        data = np.array(rows, variable.dtype)
        if data.ndim != len(variable.shape) and variable.shape.count(-1) <= 1:
            data = data.reshape(variable.shape)
    except ValueError as error:
        raise InputError(f"the samples do not fit {variable!r}: {error}") from error
    return LoDTensor(data, lod=Ragged.from_lengths((), lengths).offsets)
