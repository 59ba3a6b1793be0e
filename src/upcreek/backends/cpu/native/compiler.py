"""Compiles generated functions with LLVM, or finds them in the cache."""

from __future__ import annotations

import ctypes
from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import Any

import llvmlite.binding as llvm

from upcreek.backends.cpu.native.code import Code
from upcreek.backends.cpu.native.loader import ObjectCode, new_machine, toolchain
from upcreek.backends.cpu.native.targets import Target
from upcreek.runtime import cache
from upcreek.runtime.cores import usable_cores
from upcreek.runtime.forking import delaying_forks
from upcreek.runtime.memory import page_out_code
from upcreek.runtime.release import cache_key
from upcreek.runtime.threads import parallel_map

Generator = Callable[[str], Code]
"""Writes a function under the name that it is given."""

_MAX_THREADS = 8
"""Beyond this, the threads would mostly wait for the GIL and for llvmlite's lock."""

_idle_machines: defaultdict[tuple[str, str | None], list[Any]] = defaultdict(list)
"""By processor and triple. One of LLVM's target machines serves one thread at a time."""


def compile_functions(target: Target, generators: Mapping[str, Generator]) -> dict[str, ObjectCode]:
    """Each generator's key says everything that its code depends on, apart from the target and the release."""
    names = {key: f"kernel_{cache_key(toolchain(target), key)}" for key in generators}
    contents = {key: content for key, name in names.items() if (content := cache.read(name))}

    def compile_function(key: str) -> bytes:
        cache.write(names[key], content := compile_object(generators[key](names[key])))
        return content

    # A longer key describes a larger kernel, as a rule. Those go first, so that the threads finish together.
    if missing := sorted(generators.keys() - contents.keys(), key=len, reverse=True):
        with delaying_forks():
            contents.update(zip(missing, parallel_map(compile_function, missing, min(usable_cores(), _MAX_THREADS))))
        page_out_code("/libllvmlite.")  # some 50 MB, which runs do not use
    return {key: ObjectCode(name, contents[key]) for key, name in names.items()}


def compile_object(code: Code, triple: str | None = None) -> bytes:
    """Object code for this process, or for another system's `triple`."""
    idle = _idle_machines[code.target.cpu, triple]
    try:
        machine = idle.pop()
    except IndexError:
        machine = new_machine(code.target.cpu, triple)
    content = _emit_object(machine, _optimized(code, machine))
    idle.append(machine)
    return content


def assembly(code: Code) -> str:
    machine = new_machine(code.target.cpu)
    return machine.emit_assembly(_optimized(code, machine))


def _emit_object(machine: Any, module: Any) -> bytes:
    """`machine.emit_object`, without the lock that llvmlite holds around every call.

    This step is three quarters of the work, and LLVM needs no lock for it where each thread has its own machine and
    each module its own context.
    """
    library = llvm.ffi.lib
    if (emit := getattr(library.LLVMPY_TargetMachineEmitToMemory, "_cfn", None)) is None:  # private to llvmlite
        return machine.emit_object(module)
    with llvm.ffi.OutputString() as error:
        if not (buffer := emit(machine, module, 1, error)):
            raise RuntimeError(str(error))
    try:
        return ctypes.string_at(library.LLVMPY_GetBufferStart(buffer), library.LLVMPY_GetBufferSize(buffer))
    finally:
        library.LLVMPY_DisposeMemoryBuffer(buffer)


def _optimized(code: Code, machine: Any) -> Any:
    module = llvm.parse_assembly(str(code), llvm.create_context())
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    module.verify()
    # Kernels arrive tiled and vectorised, so two clean-ups and the code generator do what the full pipeline would.
    passes = llvm.create_new_module_pass_manager()
    passes.add_sroa_pass()
    passes.add_simplify_cfg_pass()
    passes.run(module, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(speed_level=1)))
    return module
