"""From a partition's graph to its artifact. A start from the cache imports none of this."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from upcreek.backends.cpu.converters.producer_consumer import can_fuse
from upcreek.backends.cpu.converters.table import TABLE
from upcreek.backends.cpu.emitter import emit_program
from upcreek.backends.cpu.native.compiler import assembly
from upcreek.backends.cpu.native.targets import Target
from upcreek.backends.cpu.runner.artifact import Artifact
from upcreek.backends.cpu.runner.disassembler import disassemble
from upcreek.backends.cpu.runner.native import loading_meanwhile
from upcreek.ir import Graph
from upcreek.passes.dots import fuse_dots
from upcreek.passes.fusion import fuse
from upcreek.passes.layout import to_channels_last
from upcreek.passes.lookups import tabulate_products
from upcreek.passes.producer_consumer import fuse_pairs
from upcreek.passes.windows import unfold_computed_filters
from upcreek.runtime.constants import ConstantPool

_PASSES: dict[str, Callable[[Graph], Graph]] = {
    "windows": unfold_computed_filters,
    "lookups": tabulate_products,
    "layout": to_channels_last,
    "fusion": lambda graph: fuse(graph, TABLE.takes_epilogue),
    "dots": fuse_dots,
    "producer_consumer": lambda graph: fuse_pairs(graph, can_fuse),
}


def compile_partition(graph: Graph, target: Target, pool: ConstantPool) -> Artifact:
    with loading_meanwhile():
        for run_pass in _PASSES.values():
            graph = run_pass(graph)
        program, interface = emit_program(graph, target, pool)
        return program.finish(interface)


def dump_partition(graph: Graph, target: Target) -> Iterator[tuple[str, str]]:
    for number, (name, run_pass) in enumerate(_PASSES.items(), 1):
        graph = run_pass(graph)
        yield f"{number}-{name}.txt", str(graph)
    program, _ = emit_program(graph, target, ConstantPool())
    names = {}
    for number, (kernel, register) in enumerate(program.functions.values()):
        names[register] = name = f"kernel{number}_{type(kernel).__name__}"
        code = kernel.code(target, name)
        yield f"{name}.ll", str(code)
        yield f"{name}.s", assembly(code)
    yield "bytecode.txt", disassemble(program, names)
