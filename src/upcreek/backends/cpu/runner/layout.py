"""The words that Python and the native interpreter share. All are int64."""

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
    """Why the interpreter came back."""

    DONE = 0
    PAUSED = auto()  # so that Python can see to signals
    NEEDS_WORKERS = auto()
    NEEDS_ARENA = auto()
    NEEDS_SCRATCH = auto()
    FAILED = auto()  # at a REQUIRE or a CALL
    OVERFLOWED = auto()


class State(IntEnum):
    """Offsets into a machine's block of state."""

    # The caller's alone.
    POSITION = 0
    FUEL = 1  # cycles left before the next pause
    NEEDED = 2  # the bytes of arena or scratch that were asked for
    ARENA_END = 3
    HIGH_WATER = 4
    BLOCKS = 5  # the address of (start, end) pairs: the arena's blocks in use, in order
    BLOCK_COUNT = 6
    TALLIES = 7  # 0, or the address of a word for each of the program's, where calls add up their `Tally`

    # Written between jobs, and read by every thread.
    RUNNING = 16
    THREADS = 17
    YIELD = 18  # the system's function that lets another thread run
    SCRATCH = 19
    SCRATCH_SIZE = 20  # for each thread

    # The job: one call of a kernel, cut into chunks.
    FINISHED = 32  # the chunks done
    FAILURE = 48
    FUNCTION = 49
    UNITS = 50
    CHUNKS = 51
    DETAIL = 52  # just before the arguments, where a failing kernel writes
    ARGUMENTS = 53

    QUEUES = 576  # for each thread, the chunks not yet claimed: the first in the low half, the end in the high


class Tally(IntEnum):
    """What a profile keeps of a call, as offsets from its position."""

    CALLS = 0
    TICKS = 1
    FLOPS = 2
    BYTES = 3


QUEUE_SPACING = 16
"""Two cache lines, since processors fetch lines in pairs."""
