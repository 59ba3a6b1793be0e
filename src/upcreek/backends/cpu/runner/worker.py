"""Generates the thread pool's native code: the worker's loop, and how a calling thread gets workers.

`Pool.BUSY` counts calling threads and assigned workers. A run takes an idle worker while that count is below its
limit: the usable cores, or the run's own number of threads if that is more. A worker leaves a run when further
callers push the count above that limit. Calling threads are never held back.

A caller that returns to Python while other runs go on still needs its core, and is likely to be back soon. So for a
moment no worker is given that core.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from upcreek.backends.cpu.native.code import Code
from upcreek.backends.cpu.native.targets import Target
from upcreek.backends.cpu.native.values import INT64, Pointer, SimdValue
from upcreek.backends.cpu.runner import atomics
from upcreek.backends.cpu.runner.clock import has_elapsed, ticks
from upcreek.backends.cpu.runner.layout import Pool, Slot, State, Worker
from upcreek.backends.cpu.runner.parallel_for import NO_ITEM, announced_threads, claimed_chunks, run_chunk, slot_of


def generate_worker(target: Target, name: str) -> Code:
    """`work(worker)` is the whole life of a worker's thread. It returns only if another thread has the block."""
    k = Code(target, name, {"worker": "ptr"})
    worker = Pointer(k, INT64, "%worker")
    pool = k.at(worker[Worker.POOL], INT64)
    with k.when(atomics.exchange(worker + Worker.STARTED, 1).differs(0)):
        k.leave(0)
    with k.loop() as linking:
        worker[Worker.NEXT] = first = atomics.load(pool + Pool.FIRST_WORKER)
        linking.leave_if(atomics.compare_exchange(pool + Pool.FIRST_WORKER, first, worker.address()))
    with k.loop():
        k.name(f"call i32 {k.at(pool[Pool.ACQUIRE_LOCK], INT64).text}({_lock_of(k, worker)}, i32 1)")
        state, thread = k.at(atomics.load(worker + Worker.CONTEXT), INT64), worker[Worker.SLOT]
        _help(k, pool, state, thread)
        atomics.store(slot_of(state, thread) + Slot.TAKEN, 0)
        atomics.add(state + State.HELPERS, -1)
        atomics.store(pool + Pool.STARVED, 0)
        atomics.store(worker + Worker.CONTEXT, 0)
    return k


@contextmanager
def counted_as_busy(k: Code, state: Pointer) -> Iterator[None]:
    """Count the calling thread. Doing so in native code keeps the count right wherever Ctrl-C interrupts Python."""
    pool = k.at(state[State.POOL], INT64)
    atomics.add(pool + Pool.BUSY, 1)
    atomics.add(pool + Pool.CALLERS, 1)
    atomics.store(pool + Pool.VACATED_AT, 0)
    atomics.store(state + State.RUNNING, 1)
    yield
    atomics.add(pool + Pool.CALLERS, -1)
    with k.when(atomics.load(pool + Pool.CALLERS) > 0):
        atomics.store(pool + Pool.VACATED_AT, ticks(k))
    atomics.store(state + State.RUNNING, 0)
    atomics.add(pool + Pool.BUSY, -1)


def assign_workers(k: Code, state: Pointer, threads: SimdValue) -> None:
    """Wake idle workers until the run has `threads`. A lost race is not retried, since this runs before each chunk."""
    pool = k.at(state[State.POOL], INT64)
    link = k.variable((pool + Pool.FIRST_WORKER).address())
    with k.loop() as search:
        search.leave_if(atomics.load(state + State.HELPERS) >= threads - 1)
        busy = atomics.load(pool + Pool.BUSY)
        no_core_is_free = busy >= _limit(k, pool, state)
        with k.when(no_core_is_free & atomics.load(pool + Pool.STARVED).equals(0)):
            atomics.store(pool + Pool.STARVED, 1)
        search.leave_if(no_core_is_free)
        vacated_at = atomics.load(pool + Pool.VACATED_AT)
        is_reserved = vacated_at.differs(0) & ~has_elapsed(k, pool[Pool.RESERVED_TICKS], since=vacated_at)
        search.leave_if(is_reserved & (busy + 1 >= _limit(k, pool, state)))

        address = atomics.load(k.at(link.value, INT64))
        search.leave_if(address.equals(0))
        worker = k.at(address, INT64)
        link.value = (worker + Worker.NEXT).address()
        search.repeat_if(atomics.load(worker + Worker.CONTEXT).differs(0))
        search.leave_if(~atomics.compare_exchange(pool + Pool.BUSY, busy, busy + 1))
        for assigned in k.either(atomics.compare_exchange(worker + Worker.CONTEXT, 0, state.address())):
            if assigned:
                worker[Worker.SLOT] = _take_slot(k, state)
                k.write(f"call void {k.at(pool[Pool.RELEASE_LOCK], INT64).text}({_lock_of(k, worker)})")
            else:
                atomics.add(pool + Pool.BUSY, -1)


def _take_slot(k: Code, state: Pointer) -> SimdValue:
    """One is free: only the calling thread takes slots, and a worker frees its own before it lowers `HELPERS`."""
    thread = k.variable(0)
    with k.loop() as search:
        thread.value += 1
        search.leave_if(atomics.exchange(slot_of(state, thread.value) + Slot.TAKEN, 1).equals(0))
    atomics.add(state + State.HELPERS, 1)
    return thread.value


def _help(k: Code, pool: Pointer, state: Pointer, thread: SimdValue) -> None:
    """Do a context's chunks until the worker should leave it, and then take the worker out of `Pool.BUSY`."""
    limit, last_worked = _limit(k, pool, state), k.variable(ticks(k))
    last_seen = k.variable(0)
    for waiting in atomics.spin(k, state):
        last_item, announcement = k.variable(NO_ITEM), atomics.load(state + State.ANNOUNCEMENT)
        threads = announced_threads(announcement)
        is_invited = announcement.differs(last_seen.value) & (thread < threads)
        last_seen.value = announcement
        with k.when(is_invited), claimed_chunks(k, state, thread, threads) as (chunk, claiming):
            last_item.value = run_chunk(k, state, chunk, thread, last_item.value)
            claiming.leave_if(atomics.load(pool + Pool.BUSY) > limit)
        with k.when(last_item.value.differs(NO_ITEM)):
            last_worked.value = ticks(k)

        # Waking takes longer than many kernels do. So unless another run is starved, a worker stays through the
        # serial parts of a run, and for a moment after it, in case the next run follows at once.
        waited = has_elapsed(k, pool[Pool.SPIN_TICKS], since=last_worked.value)
        stopped = atomics.load(state + State.RUNNING).equals(0)
        starved = atomics.load(pool + Pool.STARVED).differs(0)
        busy = atomics.load(pool + Pool.BUSY)
        with k.when((busy > limit) | (waited & stopped) | (starved & (waited | stopped))):
            waiting.leave_if(atomics.compare_exchange(pool + Pool.BUSY, busy, busy - 1))


def _limit(k: Code, pool: Pointer, state: Pointer) -> SimdValue:
    return k.index(k.maximum(pool[Pool.CORES], state[State.THREADS]))


def _lock_of(k: Code, worker: Pointer) -> Pointer:
    return k.at(worker[Worker.LOCK], INT64)
