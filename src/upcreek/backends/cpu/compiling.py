"""From a partition's graph to its artifact. A start from the cache imports none of this."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator

from upcreek.backends.cpu.converters.producer_consumer import fuse_producers
from upcreek.backends.cpu.converters.table import TABLE
from upcreek.backends.cpu.emitter import NarrowLayer, emit_program
from upcreek.backends.cpu.native.compiler import assembly
from upcreek.backends.cpu.native.dot_products import DotProduct
from upcreek.backends.cpu.native.targets import Target
from upcreek.backends.cpu.precision import policy
from upcreek.backends.cpu.runner.artifact import Artifact
from upcreek.backends.cpu.runner.disassembler import disassemble
from upcreek.backends.cpu.runner.native import loading_meanwhile
from upcreek.ir import Graph, Value
from upcreek.passes.decompositions.float16 import widen_float16
from upcreek.passes.dots import fuse_dots
from upcreek.passes.fusion import fuse
from upcreek.passes.layout import to_channels_last
from upcreek.passes.lookups import tabulate_products
from upcreek.passes.precision import Choice
from upcreek.passes.quantized import Steps, decompose_quantizers, quantized_layers
from upcreek.passes.windows import unfold_computed_filters
from upcreek.runtime import Options
from upcreek.runtime.constants import ConstantPool


def compile_partition(
    graph: Graph, target: Target, pool: ConstantPool, options: Options, dot: DotProduct | None
) -> Artifact:
    """`dot` is the instruction for the precision of `options`, or for quantised layers, if there is one."""
    with loading_meanwhile():
        graph, steps = _after_passes(graph, options)
        narrow = _narrow_layers(graph, options, dot, steps)
        program, interface = emit_program(fuse_producers(graph), target, pool, narrow)
        return program.finish(interface)


def explain_precisions(graph: Graph, options: Options, dot: DotProduct | None) -> Iterable[Choice]:
    graph, steps = _after_passes(graph, options)
    return policy(options, dot, steps).explain(graph)


def dump_partition(graph: Graph, target: Target, options: Options, dot: DotProduct | None) -> Iterator[tuple[str, str]]:
    stages: list[tuple[str, str]] = []
    graph, steps = _after_passes(graph, options, lambda name, result: stages.append((name, str(result))))
    narrow = _narrow_layers(graph, options, dot, steps)
    stages.append(("producer_consumer", str(fuse_producers(graph))))
    yield from ((f"{number}-{name}.txt", text) for number, (name, text) in enumerate(stages, 1))
    program, _ = emit_program(graph, target, ConstantPool(), narrow)
    names = {}
    for number, (kernel, register) in enumerate(program.functions.values()):
        names[register] = name = f"kernel{number}_{type(kernel).__name__}"
        code = kernel.code(target, name)
        yield f"{name}.ll", str(code)
        yield f"{name}.s", assembly(code)
    yield "bytecode.txt", disassemble(program, names)


def _after_passes(
    graph: Graph, options: Options, show: Callable[[str, Graph], None] = lambda name, graph: None
) -> tuple[Graph, Steps]:
    """With each layer still a node of its own, as precisions are chosen for. `show` gets each pass's result."""
    show("windows", graph := unfold_computed_filters(widen_float16(graph)))
    show("lookups", tabulate_products(graph))
    show("layout", graph := to_channels_last(graph))
    # Decomposing hides which layers are quantised, and gives them new inputs.
    quantized = quantized_layers(graph) if options.narrow_precision == "int8" else {}
    decompose_quantizers(graph)
    steps = {node.inputs: step for node, step in quantized.items()}
    show("fusion", fuse(graph, TABLE.takes_epilogue))
    show("dots", fuse_dots(graph))
    return graph, steps


def _narrow_layers(graph: Graph, options: Options, dot: DotProduct | None, steps: Steps) -> dict[Value, NarrowLayer]:
    if dot is None:
        return {}
    layers = policy(options, dot, steps).layers_in(dot.precision, graph)
    return {output: NarrowLayer(dot, steps.get(tuple(layer.inputs))) for output, layer in layers.items()}
