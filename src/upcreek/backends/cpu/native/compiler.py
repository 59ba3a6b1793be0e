"""Compiles generated functions with LLVM, or finds them in the cache."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import cache as memoized
from typing import Any

import llvmlite.binding as llvm

from upcreek.backends.cpu.native.code import Code
from upcreek.backends.cpu.native.loader import ObjectCode, new_machine, toolchain
from upcreek.backends.cpu.native.targets import Target
from upcreek.runtime import cache
from upcreek.runtime.forking import inside_llvm
from upcreek.runtime.release import cache_key

Generator = Callable[[str], Code]
"""Writes a function under the name that it is given."""

_machine = memoized(new_machine)


def compile_functions(target: Target, generators: Mapping[str, Generator]) -> dict[str, ObjectCode]:
    """Each generator's key says everything that its code depends on, apart from the target and the release."""
    compiled = {}
    for key, generate in generators.items():
        name = f"kernel_{cache_key(toolchain(target), key)}"
        if (content := cache.read(name)) is None:
            cache.write(name, content := compile_object(generate(name)))
        compiled[key] = ObjectCode(name, content)
    return compiled


def compile_object(code: Code, triple: str | None = None) -> bytes:
    """Object code for this process, or for another system's `triple`."""
    with inside_llvm:
        machine = _machine(code.target.cpu, triple)
        return machine.emit_object(_optimized(code, machine))


def assembly(code: Code) -> str:
    with inside_llvm:
        machine = _machine(code.target.cpu, None)
        return machine.emit_assembly(_optimized(code, machine))


def _optimized(code: Code, machine: Any) -> Any:
    module = llvm.parse_assembly(str(code), llvm.create_context())
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    module.verify()
    # Kernels arrive tiled and vectorised, so a few clean-ups do all that the full pipeline would, far sooner.
    passes = llvm.create_new_module_pass_manager()
    passes.add_sroa_pass()
    passes.add_simplify_cfg_pass()
    passes.add_instruction_combine_pass()
    passes.run(module, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(speed_level=1)))
    return module
