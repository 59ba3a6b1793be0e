"""Top-k selection from a row, in sorted order. With all of the row wanted, it is a sort.

Elements become unsigned keys that rise in the wanted order. A scan, a vector at a time, collects those that may still
be among the best. Whenever there are about twice as many candidates as are wanted they are sorted, and the last wanted
one becomes the threshold for the rest of the scan. Both sorts are stable, so equal elements keep their order.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from upcreek.backends.cpu.kernel import Kernel, KernelCode, Work
from upcreek.backends.cpu.kernels.lanes import MAX_LANES, register_lanes, true_lanes
from upcreek.backends.cpu.kernels.matrix import Matrix
from upcreek.backends.cpu.native.values import INT64, Index, Pointer, SimdValue, TailMask
from upcreek.ir import DType, Size
from upcreek.ir.sizes import minimum
from upcreek.runtime.views import Address

_SLACK = 8
"""Room for candidates beyond twice the number wanted, so that a very small k does not sort again and again."""
_MAX_FOR_INSERTION = 48
_DIGIT_BITS = 8


class _Entries(NamedTuple):
    """Pairs of a key and the position that it came from."""

    words: Pointer
    key_type: DType

    def key(self, index: Index) -> SimdValue:
        return self.words.to(self.key_type)[index * (16 // self.key_type.itemsize)]

    def get(self, index: Index) -> SimdValue:
        return (self.words + 2 * index).load(TailMask(2))

    def put(self, index: Index, entry: SimdValue) -> None:
        (self.words + 2 * index).store(entry)


@dataclass(frozen=True, eq=False)
class TopK:
    """The first `wanted` of up to `length` adjacent elements. NaN is the largest."""

    length: Size
    wanted: Size
    descending: bool

    @property
    def scratch(self) -> Size:
        """The bytes that `select` uses: two lists of entries."""
        return 32 * (minimum(self.length, 2 * self.wanted + _SLACK) + MAX_LANES)

    def select(
        self, k: KernelCode, row: Pointer, length: Index, scratch: Pointer
    ) -> tuple[SimdValue, Callable[[Index], SimdValue]]:
        """How many are chosen, and a function that gives the position of each."""
        wanted, lanes = k.size(self.wanted), register_lanes(k, row.dtype)
        capacity = k.minimum(length, 2 * wanted + _SLACK)
        key_type = np.dtype(f"u{max(row.dtype.itemsize, 4)}")
        entries = _Entries(scratch.to(INT64), key_type)
        spare = _Entries(entries.words + 2 * (capacity + MAX_LANES), key_type)
        scanned, candidates = k.variable(0), k.variable(0)
        threshold = k.variable(k.constant(-1, key_type))
        with k.when(wanted > 0), k.loop() as rounds:
            with k.loop() as scan:
                start = scanned.value
                scan.leave_if((start >= length) | (candidates.value >= capacity))
                for is_full in k.either(start + lanes <= length):
                    mask = TailMask(lanes, None if is_full else length - start)
                    passed = self._keys((row + start).load(mask), key_type) <= threshold.value
                    for lane in true_lanes(passed & mask.predicate(k)):
                        key = self._keys(row[start + lane], key_type)
                        entries.put(candidates.value, k.vector([key.to(INT64), start + lane]))
                        candidates.value += 1
                scanned.value += lanes
            for few in k.either(candidates.value <= _MAX_FOR_INSERTION):
                if few:
                    _insertion_sort(k, entries, candidates.value)
                else:
                    _radix_sort(k, entries, spare, candidates.value)
            candidates.value = k.minimum(candidates.value, wanted)
            rounds.leave_if(scanned.value >= length)
            last = entries.key(wanted - 1)
            rounds.leave_if(last.equals(0))
            threshold.value = last - 1
        return candidates.value, lambda index: entries.words[2 * index + 1]

    def _keys(self, x: SimdValue, key_type: DType) -> SimdValue:
        signed, top = np.dtype(f"i{key_type.itemsize}"), 8 * key_type.itemsize - 1
        if x.dtype.kind == "f":
            bits = (x + 0.0).bits_as(signed)  # which makes -0 equal to 0
            keys = x.code.select(x.differs(x), -1, bits ^ ((bits >> top) | -(1 << top)))
        else:
            keys = x.to(signed) ^ -(1 << top)
        return (~keys if self.descending else keys).to(key_type)


def _insertion_sort(k: KernelCode, entries: _Entries, count: SimdValue) -> None:
    for index in k.range(1, count):
        entry, key, slot = entries.get(index), entries.key(index), k.variable(index)
        with k.loop() as loop:
            loop.leave_if(entries.key(slot.value - 1) <= key)
            entries.put(slot.value, entries.get(slot.value - 1))
            slot.value -= 1
            loop.leave_if(slot.value.equals(0))
        entries.put(slot.value, entry)


def _radix_sort(k: KernelCode, entries: _Entries, spare: _Entries, count: SimdValue) -> None:
    """A radix sort from the lowest digit up, which skips those that all keys share."""
    key_type, digits = entries.key_type, 1 << _DIGIT_BITS
    varying = k.variable(k.constant(0, key_type))
    swapped = k.variable(0)
    buckets = k.array(INT64, digits)
    for index in k.range(1, count):
        varying.value |= entries.key(index) ^ entries.key(0)
    for shift in k.range(0, 8 * key_type.itemsize, _DIGIT_BITS):

        def digit(key: SimdValue, shift: Index = shift) -> SimdValue:
            return (key.to(INT64) >> shift) & (digits - 1)

        with k.when(digit(varying.value).differs(0)):
            source, target = (
                _Entries(k.select(swapped.value.equals(side), entries.words, spare.words), key_type) for side in (0, 1)
            )
            for offset, mask in k.vectors(digits):
                (buckets + offset).store(k.constant(0, INT64), mask)
            for index in k.range(count):
                buckets[digit(source.key(index))] += 1
            total = k.variable(0)
            for value in k.range(digits):
                buckets[value], total.value = total.value, total.value + buckets[value]
            for index in k.range(count):
                slot = buckets + digit(source.key(index))
                taken = slot[0]
                slot[0] = taken + 1
                target.put(taken, source.get(index))
            swapped.value ^= 1
    for index in k.range(count * swapped.value):
        entries.put(index, spare.get(index))


@dataclass(frozen=True, eq=False)
class SortRows(Kernel):
    """Writes the first elements of each row, and their positions, as dense matrices. A work item is a row."""

    source: Matrix
    rows: Size
    top_k: TopK
    values: Address
    positions: Address

    title = "sort"

    @property
    def work(self) -> Work:
        scanned, kept = self.rows * self.top_k.length, self.rows * self.top_k.wanted
        return Work(self.rows, 8 * scanned, scanned * self.values.dtype.itemsize, self.top_k.scratch, 64 * kept)

    def generate(self, k: KernelCode) -> None:
        wanted = k.size(self.top_k.wanted)
        for row in k.range(k.start, k.stop):
            source = self.source.row(k, row)
            count, position = self.top_k.select(k, source, k.size(self.top_k.length), k.scratch)
            for index in k.range(count):
                slot, found = row * wanted + index, position(index)
                k.pointer(self.values)[slot], k.pointer(self.positions)[slot] = source[found], found
