"""The words that Python and the runner's native code share. All are int64."""

from __future__ import annotations

from enum import IntEnum, auto


class Opcode(IntEnum):
    """An instruction is its opcode and then its operands, which are registers except for a jump's `target`."""

    MULTIPLY_ADD = auto()  # result, a, b, c
    FLOOR_DIVIDE = auto()  # result, a, b
    MINIMUM = auto()  # result, a, b
    MAXIMUM = auto()  # result, a, b
    CHOOSE = auto()  # result, test, a, b
    READ_FLAG = auto()  # result, address
    READ = auto()  # result, address
    WRITE = auto()  # address, value
    JUMP_IF_NEGATIVE = auto()  # test, target
    REQUIRE = auto()  # test, which fails the run if it is negative
    ALLOCATE = auto()  # result, bytes
    CAPACITY = auto()  # result, address
    RELEASE = auto()  # address
    CALL = auto()  # function, each size of its `Work`, the number of arguments (not a register), arguments
    HALT = auto()


class Status(IntEnum):
    """Why the interpreter returned."""

    DONE = 0
    PAUSED = auto()  # so that Python can handle signals and check the deadline
    NEEDS_WORKERS = auto()
    NEEDS_ARENA = auto()
    NEEDS_SCRATCH = auto()
    FAILED = auto()  # at a REQUIRE or a CALL
    OVERFLOWED = auto()


class State(IntEnum):
    """Offsets into an execution context's state block. The gaps keep groups on separate cache lines."""

    # Used only by the calling thread.
    POSITION = 0
    PAUSE_AFTER = 1  # the clock ticks for which the interpreter may run before it pauses
    NEEDED = 2  # the bytes of arena or scratch that were asked for
    ARENA_END = 3
    HIGH_WATER = 4
    BLOCKS = 5  # the address of (start, end) pairs: the arena's blocks in use, in order
    BLOCK_COUNT = 6
    TALLIES = 7  # 0, or the address of a word for each of the program's, where calls add up their `Tally`
    POSTPONED = 8  # the number of chunks that a paused parallel_for has yet to do
    LACKS_WORKERS = 9  # whether the thread pool has threads to start before work is shared

    # Rarely written, and read by every thread.
    RUNNING = 16  # whether the calling thread is inside the interpreter
    THREADS = 17
    HELPERS = 18  # the number of workers that are assigned to this context
    POOL = 19  # the address of the `Pool` block
    SCRATCH = 20
    SCRATCH_SIZE = 21  # for each thread

    # The current kernel call.
    FINISHED = 32  # the number of chunks done
    ANNOUNCEMENT = 40  # what idle workers watch: a count of the shared calls, above 16 bits for this one's threads
    FAILURE = 48
    FUNCTION = 49
    ITEMS = 50
    CHUNKS = 51
    DETAIL = 52  # just before the arguments, where a failing kernel writes
    ARGUMENTS = 53

    SLOTS = 576  # a `Slot` for each thread, of which the first is the calling thread's


class Slot(IntEnum):
    """Offsets into what a state block holds for one thread. A slot's number also selects its scratch memory."""

    QUEUE = 0  # the chunks not yet claimed: the first in the low half of the word, the end in the high half
    POSTPONED_QUEUE = 1  # what the queue held when the parallel_for paused
    TAKEN = 2  # whether a worker has the slot


class Pool(IntEnum):
    """Offsets into the thread pool's block, of which a process has one."""

    BUSY = 0  # calling threads inside the interpreter, plus workers that are assigned to a context
    STARVED = 1  # whether a run has been refused a worker since one last became idle
    FIRST_WORKER = 2  # 0, or the address of a `Worker` block
    CORES = 3
    SPIN_TICKS = 4  # how long a worker without work waits before it may sleep
    CALLERS = 5  # the calling threads among `BUSY`
    VACATED_AT = 6  # when a calling thread left the interpreter while others stayed, or 0 if one has entered since
    RESERVED_TICKS = 7  # how long its core is then kept from workers

    # The addresses of functions, since generated code imports no symbols.
    YIELD = 8
    ACQUIRE_LOCK = 9
    RELEASE_LOCK = 10


class Worker(IntEnum):
    """Offsets into a worker's block."""

    STARTED = 0  # whether a thread has taken the block
    NEXT = 1  # 0, or the address of another worker's block
    POOL = 2
    LOCK = 3  # the worker sleeps by acquiring it, and is woken by its release
    CONTEXT = 4  # the address of the state block that it is assigned to, or 0 while it is idle
    SLOT = 5  # its number in that context


class Tally(IntEnum):
    """What a profile keeps of a call, as offsets from its position."""

    CALLS = 0
    TICKS = 1
    FLOPS = 2
    BYTES = 3
    CYCLES = 4  # estimated from its `Work`
    BUSIEST_CYCLES = 5  # the part of those that falls to the busiest thread, if all its threads are equally fast


BLOCK_WORDS = 16
"""The size of a `Slot`, a `Pool` and a `Worker`: two cache lines, since processors fetch lines in pairs."""
