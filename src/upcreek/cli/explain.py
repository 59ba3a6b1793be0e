"""`upcreek explain`. It plans as `load` does but compiles nothing, so the device need not be there."""

from __future__ import annotations

from collections import Counter
from pathlib import Path
from typing import Annotated, Any

import typer

from upcreek import InputError, TensorInfo
from upcreek.backends import plan_chain
from upcreek.cli.arrays import read_inputs
from upcreek.cli.drawing import draw, prepare_drawing
from upcreek.cli.pictures import Preparation
from upcreek.cli.text import AsJson, Device, Inputs, ModelPath, Precision, print_json, printable, progress, read_model
from upcreek.engine.feed import blame_inputs, flatten, read_feed
from upcreek.engine.options import read_options
from upcreek.engine.plans import Plan, Plans, Target
from upcreek.formats.paddle.program import Program
from upcreek.frontends.paddle import prepare, require_supported
from upcreek.ir import Graph, Node
from upcreek.ops import Opaque
from upcreek.runtime import Backend, Executable, Executor


def explain(
    model: ModelPath,
    inputs: Inputs = None,
    device: Device = "cpu",
    precision: Precision = "fp32",
    drawing: Annotated[
        Path | None,
        typer.Option("--draw", metavar="FILE", help="Draw the graph, coloured by device: .dot, .svg, .png or .pdf."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Show what would run where, and why the rest would fall back.

    The device need not be present. Sample inputs are needed only where the model's file says too little of them.

    \b
    Examples:
      upcreek explain ppocrv4_det
      upcreek explain lac sentences.npz --device reference --json
      upcreek explain picodet --draw plan.svg
    """
    chain = [_DryRun(backend) for backend in plan_chain(device, read_options(None, precision))]
    if drawing:
        prepare_drawing(drawing)
    program = prepare(read_model(model))
    with progress("Planning"):
        plan = _plan(program, Target(chain, fallback=True), inputs)
    if drawing:
        with progress("Drawing"):
            draw(drawing, plan, [name for name, _ in program.outputs], [backend.name for backend in chain])
    counts = _count(plan.executor)
    if as_json:
        print_json({"path": str(program.path), "device": device, "nodes": counts, "segments": _segments(plan.executor)})
    else:
        shares = ", ".join(f"{count} on {name}" for name, count in counts.most_common())
        for line in (f"{program.path} on {device}", *plan.describe(), f"Nodes: {shares or 'none'}"):
            print(printable(line))


class _DryRun(Backend):
    """Takes what another back end would, and compiles none of it."""

    def __init__(self, backend: Backend) -> None:
        super().__init__(backend.options)
        self.name, self.smallest_segment, self._backend = backend.name, backend.smallest_segment, backend

    def declines(self, node: Node) -> str | None:
        return self._backend.declines(node)

    def compile(self, graph: Graph) -> Executable:
        def refuse(*_: object) -> list[Any]:
            raise AssertionError("a dry run has nothing to execute")

        return refuse


def _plan(program: Program, target: Target, arguments: list[str] | None) -> Plan:
    require_supported(program)
    plans = Plans(program, target)
    if not arguments:
        if plan := plans.declared():
            return plan
        raise InputError(f"{program.path} says too little of {list(program.inputs)} to plan by: give sample inputs")
    declared = [TensorInfo(name, item.dtype, item.shape, item.levels) for name, item in program.inputs.items()]
    feed = read_feed(program.inputs, read_inputs(arguments, declared, Preparation()))
    try:
        return plans.select(feed, flatten(feed))[0]
    except InputError as error:
        blame_inputs(error, feed, program.inputs)


def _count(executor: Executor) -> Counter[str]:
    counts = Counter[str]()
    for segment in executor.segments:
        if segment.backend:
            counts[segment.backend.name] += sum(1 for _ in segment.graph.walk())
    return sum((_count(region) for regions in executor.regions.values() for region in regions), counts)


def _segments(executor: Executor) -> list[dict[str, Any]]:
    """A segment with no device is control flow that the runtime drives, and its regions have segments of their own."""
    return [
        {
            "device": segment.backend.name if segment.backend else None,
            "operators": Counter(node.op.name for node in segment.graph.walk()),
            "fallbacks": [
                {"origin": node.origin, "opaque": isinstance(node.op, Opaque), "reasons": reasons}
                for node, reasons in segment.reasons.items()
                if reasons
            ],
            "regions": [_segments(region) for node in segment.graph.nodes for region in executor.regions.get(node, ())],
        }
        for segment in executor.segments
    ]
