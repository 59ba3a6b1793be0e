"""Puts the memory that `cpu` makes for itself against guard pages, so that a kernel which strays kills the test."""

from collections import defaultdict
from contextlib import contextmanager
from unittest import mock

import numpy as np

from tests.support.kernels import guarded
from upcreek.backends.cpu.runner import context, context_pool, executable
from upcreek.backends.cpu.runner.layout import State
from upcreek.runtime import memory
from upcreek.runtime.constants import ConstantPool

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

    share = ConstantPool.share

    def constant(pool, array):
        return guarded(share(pool, array), at_start=at_start)

    with (
        mock.patch.object(executable, "_empty", output),
        mock.patch.multiple(ConstantPool, place=constant, share=constant),
        mock.patch("upcreek.model.stores_plans", return_value=False),  # a stored plan brings its own memory
        mock.patch.multiple(context_pool, ExecutionContext=_TightContext, _idle=_idle),
    ):
        yield
