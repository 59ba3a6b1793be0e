"""Compiles generated functions with LLVM, or finds them in the cache, and loads them into the process."""

from __future__ import annotations

import ctypes
import hashlib
import sys
import weakref
from collections.abc import Callable, Mapping
from functools import cache as memoized
from pathlib import Path
from typing import Any

import llvmlite.binding as llvm

from upcreek.backends.cpu.native.code import Code
from upcreek.backends.cpu.native.targets import Target
from upcreek.runtime import cache
from upcreek.runtime.forking import inside_llvm

Generator = Callable[[str], Code]
"""Writes a function under the name that it is given."""

if sys.platform == "win32":
    # The only symbol that any kernel imports: there, a function calls it to grow the stack by more than a page.
    llvm.add_symbol("__chkstk", ctypes.cast(ctypes.windll.ntdll["__chkstk"], ctypes.c_void_p).value)


class Library:
    """Functions in executable memory, which is given back with the library.

    Each generator's key says everything that its code depends on, apart from the target and this package's source.
    """

    def __init__(self, target: Target, generators: Mapping[str, Generator]) -> None:
        names = {key: _function_name(target, key) for key in generators}
        with inside_llvm:
            self._engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), _new_machine(target))
            # At exit, threads may still be running this code.
            weakref.finalize(self, _unload, self._engine).atexit = False
            for key, name in names.items():
                if (content := cache.read(name)) is None:
                    content = compile_object(generators[key](name))
                    cache.write(name, content)
                self._engine.add_object_file(llvm.ObjectFileRef.from_data(content))
            self._engine.finalize_object()
            self.addresses: dict[str, int] = {key: self._engine.get_function_address(n) for key, n in names.items()}


def _unload(engine: Any) -> None:
    with inside_llvm:
        engine.close()


def compile_object(code: Code, triple: str | None = None) -> bytes:
    """Object code for this process, or for another system's `triple`."""
    with inside_llvm:
        machine = _machine(code.target, triple)
        module = llvm.parse_assembly(str(code), llvm.create_context())
        module.triple, module.data_layout = machine.triple, str(machine.target_data)
        module.verify()
        # Kernels arrive tiled and vectorised, so a few clean-ups do all that the full pipeline would, far sooner.
        passes = llvm.create_new_module_pass_manager()
        passes.add_sroa_pass()
        passes.add_simplify_cfg_pass()
        passes.add_instruction_combine_pass()
        passes.run(module, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(speed_level=1)))
        return machine.emit_object(module)


def _new_machine(target: Target, triple: str | None = None) -> Any:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    family = llvm.Target.from_triple(triple or llvm.get_process_triple())
    return family.create_target_machine(cpu=target.cpu, opt=2, jit=True)


_machine = memoized(_new_machine)


@memoized
def _generation() -> bytes:
    """Changes whenever the code for a key might."""
    digest = hashlib.sha256(f"{llvm.llvm_version_info} {llvm.get_process_triple()}".encode())
    for path in sorted(Path(__file__).parents[1].rglob("*.py")):
        digest.update(path.read_bytes())
    return digest.digest()


def _function_name(target: Target, key: str) -> str:
    return f"{target.name}_{hashlib.sha256(_generation() + key.encode()).hexdigest()[:32]}"
