"""`paddle.io.BatchSampler` and `DataLoader`, as inference uses them: in order, and in the calling process."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import islice
from numbers import Number
from typing import Any

import numpy as np

from upcreek.compat.eager import EagerTensor
from upcreek.compat.refusals import refusal
from upcreek.compat.shim.absent import absent
from upcreek.errors import UnsupportedError


class BatchSampler:
    def __init__(
        self,
        dataset: Any = None,
        sampler: Any = None,
        shuffle: bool = False,
        batch_size: int = 1,
        drop_last: bool = False,
    ) -> None:
        self.dataset, self.sampler, self.shuffle = dataset, sampler, shuffle
        self.batch_size, self.drop_last = batch_size, drop_last

    def __iter__(self) -> Iterator[list[Any]]:
        if self.shuffle:
            raise UnsupportedError(refusal("Shuffling a data set"))
        indices = iter(self._indices())
        while len(batch := list(islice(indices, self.batch_size))) >= (self.batch_size if self.drop_last else 1):
            yield batch

    def __len__(self) -> int:
        return (len(self._indices()) + (0 if self.drop_last else self.batch_size - 1)) // self.batch_size

    def _indices(self) -> Any:
        return range(len(self.dataset)) if self.sampler is None else self.sampler


class DataLoader:
    """It takes a data set that can be indexed, and ignores the settings for workers."""

    def __init__(
        self,
        dataset: Any,
        feed_list: object = None,
        places: object = None,
        return_list: bool = True,
        batch_sampler: Any = None,
        batch_size: int = 1,
        shuffle: bool = False,
        drop_last: bool = False,
        collate_fn: Callable[[list[Any]], Any] | None = None,
        *arguments: Any,
        **keywords: Any,
    ) -> None:
        self.dataset, self.collate_fn = dataset, collate_fn or _collate
        in_order = BatchSampler(dataset, None, shuffle, batch_size, drop_last)
        self.batch_sampler = in_order if batch_sampler is None else batch_sampler
        is_stream = isinstance(dataset, absent("paddle.io", "IterableDataset")._class)
        self._is_usual = return_list and batch_size is not None and not is_stream

    def __iter__(self) -> Iterator[Any]:
        if not self._is_usual:
            raise UnsupportedError(
                refusal("A DataLoader that has an iterable data set, no batches or return_list=False")
            )
        for indices in self.batch_sampler:
            yield _as_tensors(self.collate_fn([self.dataset[index] for index in indices]))

    __call__ = __iter__

    def __len__(self) -> int:
        return len(self.batch_sampler)


def _collate(samples: Iterable[Any]) -> Any:
    first, *_ = samples = list(samples)
    if isinstance(first, Mapping):
        return {key: _collate(sample[key] for sample in samples) for key in first}
    if isinstance(first, list | tuple):
        return [_collate(field) for field in zip(*samples, strict=True)]
    return np.stack(samples) if isinstance(first, np.ndarray | EagerTensor | Number) else samples


def _as_tensors(batch: Any) -> Any:
    if isinstance(batch, Mapping):
        return {key: _as_tensors(item) for key, item in batch.items()}
    if isinstance(batch, list | tuple):
        return [_as_tensors(item) for item in batch]
    return EagerTensor(batch) if isinstance(batch, np.ndarray) else batch
