"""Native code by which threads share a job.

Each thread has a queue of neighbouring chunks, so that from layer to layer it meets the rows that its own cache
holds. When that is empty it takes from the far end of the others'. Nobody waits for a thread to arrive: a chunk is
only ever waited for once it has been claimed.
"""

from __future__ import annotations

from collections.abc import Iterator

from upcreek.backends.cpu.native.code import Code, Loop
from upcreek.backends.cpu.native.targets import Target
from upcreek.backends.cpu.native.values import BOOL, INT64, Index, Pointer, SimdValue
from upcreek.backends.cpu.runner.layout import QUEUE_SPACING, State

_CHUNKS_PER_THREAD = 16
_SPINS_BEFORE_YIELDING = 512


def generate_worker(target: Target, name: str) -> Code:
    """`worker(state, thread)` helps with jobs until the run ends."""
    k = Code(target, name, {"state": "ptr", "thread": "i64"})
    state = Pointer(k, INT64, "%state")
    for loop in _spin(k, state):
        loop.leave_if(_acquire(state + State.RUNNING).equals(0))
        _take_chunks(k, state, SimdValue(k, INT64, 1, "%thread"))
    return k


def parallel_for(k: Code, state: Pointer) -> None:
    """Do the job that `state` describes, with whichever workers turn up."""
    threads = state[State.THREADS]
    chunks = k.index(k.minimum(state[State.UNITS], threads * _CHUNKS_PER_THREAD))
    state[State.CHUNKS], state[State.FINISHED] = chunks, 0
    for thread in k.range(threads):
        first, end = chunks * thread // threads, chunks * (thread + 1) // threads
        k.write(f"store atomic {first | end << 32}, {_queue(state, thread)} release, align 8")
    _take_chunks(k, state, k.index(0))
    for loop in _spin(k, state):
        loop.leave_if(_acquire(state + State.FINISHED).equals(chunks))


def run_units(k: Code, state: Pointer, start: Index, stop: Index, thread: Index) -> None:
    scratch = k.at(state[State.SCRATCH] + state[State.SCRATCH_SIZE] * thread, INT64)
    arguments = f"{state + State.ARGUMENTS}, {k.index(start)}, {k.index(stop)}, {scratch}"
    result = k.term(INT64, 1, f"call i64 {k.at(state[State.FUNCTION], INT64).text}({arguments})")
    with k.when(result.differs(0)):
        state[State.FAILURE] = result


def _take_chunks(k: Code, state: Pointer, thread: SimdValue) -> None:
    threads, done = state[State.THREADS], k.variable(0)
    for distance in k.range(threads):
        own = k.index(distance).equals(0)
        queue = _queue(state, (thread + distance) % threads)
        with k.loop() as loop:
            seen = _acquire(queue)
            first, end = seen & 0xFFFFFFFF, seen >> 32
            loop.leave_if(first >= end)
            exchange = k.name(f"cmpxchg {queue}, {seen}, {seen + k.select(own, 1, -(1 << 32))} acq_rel acquire")
            loop.repeat_if(~k.term(BOOL, 1, f"extractvalue {{i64, i1}} {exchange}, 1"))
            # The job cannot end before this chunk is reported, so only now is it safe to read.
            chunk, units, chunks = k.select(own, first, end - 1), state[State.UNITS], state[State.CHUNKS]
            run_units(k, state, units * chunk // chunks, units * (chunk + 1) // chunks, thread)
            done.value += 1
    with k.when(done.value > 0):
        k.name(f"atomicrmw add {state + State.FINISHED}, {done.value} release")


def _queue(state: Pointer, thread: Index) -> Pointer:
    return state + (thread * QUEUE_SPACING + int(State.QUEUES))


def _acquire(pointer: Pointer) -> SimdValue:
    return pointer.code.term(INT64, 1, f"load atomic i64, {pointer} acquire, align 8")


def _spin(k: Code, state: Pointer) -> Iterator[Loop]:
    """A loop that waits politely, so that more threads than cores still get on."""
    spins = k.variable(0)
    with k.loop() as loop:
        yield loop
        spins.value += 1
        if k.target.architecture == "x86_64":
            k.call("x86.sse2.pause", "void", [])
        else:
            k.call("aarch64.hint", "void", ["i32 1"])
        with k.when((spins.value % _SPINS_BEFORE_YIELDING).equals(0)):
            k.name(f"call i32 {k.at(state[State.YIELD], INT64).text}()")
