"""Generates parallel_for, by which threads share the work items of one kernel call.

The items are cut into chunks. Each thread has a queue of neighbouring chunks, so that from layer to layer it gets the
rows that its own cache holds. When its queue is empty it steals from the far end of the others'. The calling thread
waits only for chunks that have been claimed, never for a worker to arrive. So a slow core only does fewer chunks.

A call is shared among no more threads than its work repays. Idle workers watch one word, which announces each call, so
they do not contend for the queues.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from upcreek.backends.cpu.native.code import Code, Loop
from upcreek.backends.cpu.native.values import BOOL, INT64, Index, Pointer, SimdValue
from upcreek.backends.cpu.runner import atomics
from upcreek.backends.cpu.runner.clock import PauseTimer
from upcreek.backends.cpu.runner.layout import BLOCK_WORDS, Slot, State

NO_ITEM = -1
CYCLES_PER_CHUNK = 100_000
"""The most estimated work in a chunk of several items: 10 ms in a kernel that is 300 times slower than estimated."""
_CYCLES_PER_THREAD = 4_000
"""With less than this to do, a thread costs more than it saves."""
_THREAD_BITS = 16
CHUNKS_PER_THREAD = 16
"""The fewest when work is shared, so that threads finish together."""
_MOST_CHUNKS = 1 << 22
"""Keeps the product of a chunk's number and the number of items within 64 bits."""


def threads_for(k: Code, state: Pointer, items: SimdValue, cycles: SimdValue) -> SimdValue:
    return k.index(k.maximum(k.minimum(k.minimum(state[State.THREADS], items), cycles // _CYCLES_PER_THREAD), 1))


def announced_threads(announcement: SimdValue) -> SimdValue:
    return announcement & ((1 << _THREAD_BITS) - 1)


def parallel_for(
    k: Code, state: Pointer, cycles: SimdValue, threads: SimdValue, timer: PauseTimer, get_help: Callable[[], None]
) -> None:
    """Do the kernel call that `state` describes, or what is left of it. `get_help` runs before each chunk.

    If the timer expires, the unclaimed chunks are postponed, and `State.POSTPONED` says how many there are.
    """
    resuming = state[State.POSTPONED].differs(0)
    fewest = k.select(threads > 1, threads * CHUNKS_PER_THREAD, 1)
    wanted = k.minimum(k.maximum(cycles // CYCLES_PER_CHUNK, fewest), _MOST_CHUNKS)
    chunks = k.index(k.minimum(state[State.ITEMS], wanted))
    with k.when(~resuming):
        state[State.CHUNKS], state[State.FINISHED] = chunks, 0
    for thread in k.range(threads):
        slot = slot_of(state, thread)
        for resumed in k.either(resuming):
            if resumed:
                atomics.store(slot + Slot.QUEUE, slot[Slot.POSTPONED_QUEUE])
            else:
                first, end = chunks * thread // threads, chunks * (thread + 1) // threads
                atomics.store(slot + Slot.QUEUE, first | end << 32)
    state[State.POSTPONED] = 0
    calls = (state[State.ANNOUNCEMENT] >> _THREAD_BITS) + 1
    atomics.store(state + State.ANNOUNCEMENT, calls << _THREAD_BITS | threads)

    cycles_per_chunk = cycles // chunks
    previous = k.variable(NO_ITEM)
    with claimed_chunks(k, state, k.index(0), threads) as (chunk, claiming):
        get_help()
        previous.value = run_chunk(k, state, chunk, 0, previous.value)
        timer.charge(cycles_per_chunk)
        with timer.when_expired():
            _postpone_unclaimed(k, state, threads)
            claiming.leave_if(k.constant(True, BOOL))
    claimed = chunks - state[State.POSTPONED]
    for waiting in atomics.spin(k, state):
        waiting.leave_if(atomics.load(state + State.FINISHED).equals(claimed))


@contextmanager
def claimed_chunks(k: Code, state: Pointer, thread: SimdValue, threads: SimdValue) -> Iterator[tuple[SimdValue, Loop]]:
    """Loop over the chunks that one of `threads` can claim. The body must run its chunk, and may then leave the loop.

    The kernel call cannot end while a claimed chunk is unreported. So the body, and nothing outside it, may read the
    description of the call and touch the run's memory.
    """
    distance, done = k.variable(0), k.variable(0)
    with k.loop() as loop:
        loop.leave_if(distance.value >= threads)
        own, owner = distance.value.equals(0), thread + distance.value
        queue = slot_of(state, k.select(owner < threads, owner, owner - threads)) + Slot.QUEUE
        seen = atomics.load(queue)
        first, end = _bounds(seen)
        distance.value += (first >= end).to(INT64)
        loop.repeat_if(first >= end)
        loop.repeat_if(~atomics.compare_exchange(queue, seen, seen + k.select(own, 1, -(1 << 32))))
        done.value += 1
        yield k.select(own, first, end - 1), loop
    with k.when(done.value > 0):
        atomics.add(state + State.FINISHED, done.value)


def run_chunk(k: Code, state: Pointer, chunk: SimdValue, thread: Index, previous: Index) -> SimdValue:
    """Gives the chunk's last item, which is the `previous` of the thread's next chunk in the same loop of claims."""
    items, chunks = state[State.ITEMS], state[State.CHUNKS]
    stop = items * (chunk + 1) // chunks
    run_items(k, state, items * chunk // chunks, stop, thread, previous)
    return stop - 1


def run_items(k: Code, state: Pointer, start: Index, stop: Index, thread: Index, previous: Index = NO_ITEM) -> None:
    scratch = k.at(state[State.SCRATCH] + state[State.SCRATCH_SIZE] * thread, INT64)
    arguments = f"{state + State.ARGUMENTS}, {k.index(start)}, {k.index(stop)}, {scratch}, {k.index(previous)}"
    result = k.value(INT64, 1, f"call i64 {k.at(state[State.FUNCTION], INT64).text}({arguments})")
    with k.when(result.differs(0)):
        state[State.FAILURE] = result


def slot_of(state: Pointer, thread: Index) -> Pointer:
    return state + (thread * BLOCK_WORDS + int(State.SLOTS))


def _postpone_unclaimed(k: Code, state: Pointer, threads: SimdValue) -> None:
    """Empty the queues, so that workers find nothing to do while Python has control, and the run may be abandoned."""
    for thread in k.range(threads):
        slot = slot_of(state, thread)
        slot[Slot.POSTPONED_QUEUE] = unclaimed = atomics.exchange(slot + Slot.QUEUE, 0)
        first, end = _bounds(unclaimed)
        state[State.POSTPONED] += end - first


def _bounds(queue: SimdValue) -> tuple[SimdValue, SimdValue]:
    return queue & 0xFFFFFFFF, queue >> 32
