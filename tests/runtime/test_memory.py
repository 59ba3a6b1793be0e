import mmap

import numpy as np

from upcreek.runtime import memory


def test_where_mappings_are_charged_in_full_weights_map_little_more_than_their_size(monkeypatch):
    mapped, real = [], mmap.mmap

    def watched(file, size, access):
        mapped.append((size, access))
        return real(file, size, access=access)

    monkeypatch.setattr(memory, "RESERVING_IS_FREE", False)
    monkeypatch.setattr(mmap, "mmap", watched)
    weights = [np.full(size, size, np.float32) for size in (3 << 20, *[150_001, 600_000] * 6)]
    allocator = memory.SequentialAllocator()
    for weight in weights:
        copy = allocator.copy(weight)
        assert np.array_equal(copy, weight) and memory.address_of(copy) % memory.CACHE_LINE == 0
    sizes, accesses = zip(*mapped)
    assert sum(sizes) < 1.01 * sum(weight.nbytes for weight in weights)
    assert set(accesses) == {mmap.ACCESS_WRITE}
