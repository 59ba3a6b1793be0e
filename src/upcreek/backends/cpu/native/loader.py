"""Loads object code into the process."""

from __future__ import annotations

import ctypes
import sys
import weakref
from _thread import RLock
from collections.abc import Iterable
from typing import Any, NamedTuple

import llvmlite
import llvmlite.binding as llvm

from upcreek.backends.cpu.native.targets import Target
from upcreek.runtime.forking import inside_llvm, short_locks

_guard: Any = getattr(llvm.ffi.lib, "_lock", None)  # private to llvmlite, which holds it in every call
if hasattr(_guard, "_lock"):
    # If gevent had patched the process when llvmlite was imported, it is a greenlets' lock, which hangs real threads.
    if not isinstance(_guard._lock, RLock):
        _guard._lock = RLock()
    short_locks.append(_guard._lock)
llvm.initialize_all_targets()
llvm.initialize_all_asmprinters()
if sys.platform == "win32":
    # The only symbol that any kernel imports: there, a function calls it to grow the stack by more than a page.
    llvm.add_symbol("__chkstk", ctypes.cast(ctypes.windll.ntdll["__chkstk"], ctypes.c_void_p).value)


class ObjectCode(NamedTuple):
    """One compiled function."""

    name: str
    content: bytes


class Library:
    """Functions in executable memory, which is given back with the library."""

    def __init__(self, functions: Iterable[ObjectCode]) -> None:
        objects = dict(functions)
        with inside_llvm:
            self._engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), new_machine())
            # At exit, threads may still be running this code.
            weakref.finalize(self, _unload, self._engine).atexit = False
            for content in objects.values():
                self._engine.add_object_file(llvm.ObjectFileRef.from_data(content))
            self._engine.finalize_object()
            self.addresses: dict[str, int] = {name: self._engine.get_function_address(name) for name in objects}


def _unload(engine: Any) -> None:
    with inside_llvm:
        engine.close()


def new_machine(cpu: str = "", triple: str | None = None) -> Any:
    """LLVM's code generator for this process, or for another system's `triple`."""
    family = llvm.Target.from_triple(triple or llvm.get_process_triple())
    # The kernels run as fast as at level 2, and compile sooner.
    return family.create_target_machine(cpu=cpu, opt=1, jit=True)


def toolchain(target: Target) -> str:
    """What object code depends on, apart from its source."""
    return f"{target.name} {llvm.get_process_triple()} {llvmlite.__version__} {llvm.llvm_version_info}"
