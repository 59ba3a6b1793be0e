"""From a partition's graph to its artifact. A start from the cache imports none of this."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator

from upcreek.backends.cpu.converters.producer_consumer import can_fuse
from upcreek.backends.cpu.converters.table import TABLE
from upcreek.backends.cpu.emitter import emit_program
from upcreek.backends.cpu.native.compiler import assembly
from upcreek.backends.cpu.native.dot_products import DotProduct
from upcreek.backends.cpu.native.targets import Target
from upcreek.backends.cpu.precision import policy
from upcreek.backends.cpu.runner.artifact import Artifact
from upcreek.backends.cpu.runner.disassembler import disassemble
from upcreek.backends.cpu.runner.native import loading_meanwhile
from upcreek.ir import Graph, Value
from upcreek.passes.dots import fuse_dots
from upcreek.passes.fusion import fuse
from upcreek.passes.layout import to_channels_last
from upcreek.passes.lookups import tabulate_products
from upcreek.passes.precision import Choice
from upcreek.passes.producer_consumer import fuse_pairs
from upcreek.passes.windows import unfold_computed_filters
from upcreek.runtime import Options
from upcreek.runtime.constants import ConstantPool

_PASSES: dict[str, Callable[[Graph], Graph]] = {
    "windows": unfold_computed_filters,
    "lookups": tabulate_products,
    "layout": to_channels_last,
    "fusion": lambda graph: fuse(graph, TABLE.takes_epilogue),
    "dots": fuse_dots,
}


def compile_partition(
    graph: Graph, target: Target, pool: ConstantPool, options: Options, dot: DotProduct | None
) -> Artifact:
    """`dot` is the instruction for the precision of `options`, if there is one."""
    with loading_meanwhile():
        graph = _after_passes(graph)
        dots = _dots(graph, options, dot)
        program, interface = emit_program(fuse_pairs(graph, can_fuse), target, pool, dots)
        return program.finish(interface)


def explain_precisions(graph: Graph, options: Options, dot: DotProduct | None) -> Iterable[Choice]:
    return policy(options, dot).explain(_after_passes(graph))


def dump_partition(graph: Graph, target: Target, options: Options, dot: DotProduct | None) -> Iterator[tuple[str, str]]:
    for number, (name, run_pass) in enumerate(_PASSES.items(), 1):
        graph = run_pass(graph)
        yield f"{number}-{name}.txt", str(graph)
    dots = _dots(graph, options, dot)
    yield f"{len(_PASSES) + 1}-producer_consumer.txt", str(fuse_pairs(graph, can_fuse))
    program, _ = emit_program(graph, target, ConstantPool(), dots)
    names = {}
    for number, (kernel, register) in enumerate(program.functions.values()):
        names[register] = name = f"kernel{number}_{type(kernel).__name__}"
        code = kernel.code(target, name)
        yield f"{name}.ll", str(code)
        yield f"{name}.s", assembly(code)
    yield "bytecode.txt", disassemble(program, names)


def _after_passes(graph: Graph) -> Graph:
    """With each layer still a node of its own, as precisions are chosen for."""
    for run_pass in _PASSES.values():
        graph = run_pass(graph)
    return graph


def _dots(graph: Graph, options: Options, dot: DotProduct | None) -> dict[Value, DotProduct]:
    return dict.fromkeys(policy(options, dot).outputs_in(dot.precision, graph), dot) if dot else {}
