"""Puts the memory that `cpu` makes for itself against guard pages, so that a kernel which strays kills the test."""

from collections import defaultdict
from contextlib import contextmanager
from unittest import mock

import numpy as np

from tests.support.kernels import guarded
from upcreek.backends.cpu import emitter
from upcreek.backends.cpu.runner import context, context_pool, executable, memory
from upcreek.backends.cpu.runner.layout import State

_STALE = 0xFF
"""Bytes that read as NaN, and as an index out of range."""
_STALE_BYTES = 2 << 20


class _TightContext(context.ExecutionContext):
    """Each run finds rubbish in the arena, and has no more scratch memory than its kernels have asked for."""

    def run(self, *arguments):
        self._arena[:_STALE_BYTES] = _STALE
        self._set_scratch(0)
        return super().run(*arguments)

    def _set_scratch(self, size):
        size = -(-size // 16) * 8  # the context asks for twice what is needed
        self._scratch = guarded(np.full(max(size * self._threads, 8), _STALE, np.uint8), writable=True)
        self.state[State.SCRATCH], self.state[State.SCRATCH_SIZE] = memory.address_of(self._scratch), size


_idle = defaultdict(list)


@contextmanager
def fenced(at_start=False):
    """For compiling and for running. Weights and outputs end where memory does, or with `at_start` begin there."""
    empty = executable._empty

    def output(*arguments):
        array = empty(*arguments)
        array.reshape(-1).view(np.uint8)[:] = _STALE
        return guarded(array, writable=True, at_start=at_start)

    def weights(store, array):
        store.blocks.append(guarded(np.array(array, np.float32), writable=True, at_start=at_start))
        return store.blocks[-1]

    with (
        mock.patch.object(executable, "_empty", output),
        mock.patch.object(memory.WeightStore, "add", weights),
        mock.patch.object(emitter, "aligned", lambda array: guarded(array, at_start=at_start)),
        mock.patch.multiple(context_pool, ExecutionContext=_TightContext, _idle=_idle),
    ):
        yield
