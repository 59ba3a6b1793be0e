"""`upcreek explain`. It plans as `load` does but compiles nothing, so the device need not be there."""

from __future__ import annotations

from collections import Counter
from pathlib import Path
from typing import Annotated, Any

import typer

from upcreek import InputError, TensorInfo
from upcreek.backends import fallback_order
from upcreek.cli.arrays import read_inputs
from upcreek.cli.drawing import draw, prepare_drawing
from upcreek.cli.pictures import Preparation
from upcreek.cli.text import AsJson, Device, Inputs, ModelPath, Precision, print_json, printable, progress, read_model
from upcreek.engine.feed import blame_inputs, flatten, read_feed
from upcreek.engine.options import read_options
from upcreek.engine.plans import DeviceConfig, Plan, Plans
from upcreek.formats.paddle.program import Program
from upcreek.frontends.paddle.lowering import require_supported
from upcreek.frontends.paddle.prepare import prepare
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
    backends = [_DryRun(backend) for backend in fallback_order(device, read_options(None, precision))]
    if drawing:
        prepare_drawing(drawing)
    program = prepare(read_model(model))
    with progress("Planning"):
        plan = _plan(program, DeviceConfig(backends, fallback=True), inputs)
    if drawing:
        with progress("Drawing"):
            draw(drawing, plan, [name for name, _ in program.outputs], [backend.name for backend in backends])
    counts = _count(plan.executor)
    if as_json:
        print_json(
            {"path": str(program.path), "device": device, "nodes": counts, "segments": _partitions(plan.executor)}
        )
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


def _plan(program: Program, config: DeviceConfig, arguments: list[str] | None) -> Plan:
    require_supported(program)
    plans = Plans(program, config)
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
    for partition in executor.partitions:
        if partition.backend:
            counts[partition.backend.name] += sum(1 for _ in partition.graph.walk())
    return sum((_count(region) for regions in executor.regions.values() for region in regions), counts)


def _partitions(executor: Executor) -> list[dict[str, Any]]:
    """A partition with no device is control flow that the runtime drives. Its regions are partitioned in turn."""
    return [
        {
            "device": partition.backend.name if partition.backend else None,
            "operators": Counter(node.op.name for node in partition.graph.walk()),
            "fallbacks": [
                {"origin": node.origin, "opaque": isinstance(node.op, Opaque), "reasons": reasons}
                for node, reasons in partition.reasons.items()
                if reasons
            ],
            "regions": [
                _partitions(region) for node in partition.graph.nodes for region in executor.regions.get(node, ())
            ],
        }
        for partition in executor.partitions
    ]
