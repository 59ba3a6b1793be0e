"""`upcreek explain`. It plans as `load` does but loads nothing, so the device need not be there."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

from upcreek import InputError
from upcreek.backends import fallback_order
from upcreek.cli.arrays import read_samples
from upcreek.cli.drawing import check_drawing, draw
from upcreek.cli.parameters import AsJson, Device, Inputs, ModelPath, Precision, read_model
from upcreek.cli.text import print_json, printable, progress
from upcreek.engine.compiling import describe_plan, lower_declared, partition_plan
from upcreek.engine.feed import blame_inputs, flatten
from upcreek.engine.options import read_options
from upcreek.engine.plan import signature_for
from upcreek.engine.writing import write_whole
from upcreek.frontends.source import ModelSource
from upcreek.ir.signature import Lowered, Signature
from upcreek.ops import Opaque
from upcreek.passes import optimize
from upcreek.runtime.partition import Partition, describe


def explain(
    model: ModelPath,
    inputs: Inputs = None,
    device: Device = "cpu",
    precision: Precision = "fp32",
    drawing: Annotated[
        Path | None,
        typer.Option("--draw", metavar="FILE", help="Draw the graph, coloured by device: .dot, .svg, .png or .pdf."),
    ] = None,
    dump: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Write the graph after each pass, the bytecode, LLVM IR and assembly here."),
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
      upcreek explain ppocr_cls --dump stages
    """
    backends = fallback_order(device, read_options(None, precision))
    if drawing:
        check_drawing(drawing)
    if dump and (dump := dump.expanduser()).exists() and (not dump.is_dir() or any(dump.iterdir())):
        raise InputError(f"--dump needs a new or empty folder, and {dump} is not one")
    source = read_model(model)
    with progress("Planning"):
        signature, lowered = _lower(source, inputs)
        stages = {"1-lowered.txt": str(lowered.graph)} if dump else {}
        partitions = partition_plan(optimize(lowered.graph), signature, backends)
    if dump:
        with progress("Dumping"):
            stages |= {"2-optimized.txt": str(lowered.graph), "3-partitions.txt": "\n".join(describe(partitions))}
            for name, text in [*stages.items(), *_dump(partitions)]:
                (dump / name).parent.mkdir(parents=True, exist_ok=True)
                write_whole(dump / name, f"{text}\n".encode())
    if drawing:
        with progress("Drawing"):
            outputs = [name for name, _ in source.summary.outputs]
            draw(drawing, lowered, partitions, outputs, [backend.name for backend in backends])
    counts = _count(partitions)
    if as_json:
        print_json({"path": str(source.path), "device": device, "nodes": counts, "segments": _report(partitions)})
    else:
        shares = ", ".join(f"{count} on {name}" for name, count in counts.most_common())
        for line in (f"{source.path} on {device}", *describe_plan(signature, partitions), f"Nodes: {shares or 'none'}"):
            print(printable(line))


def _lower(source: ModelSource, arguments: list[str] | None) -> tuple[Signature, Lowered]:
    declared = source.summary.inputs
    if not arguments:
        if lowered := lower_declared(source):
            return lowered
        raise InputError(f"{source.path} says too little of {list(declared)} to plan by: give sample inputs")
    feed = read_samples(arguments, declared)
    try:
        return (signature := signature_for(feed, declared)), source.lower(signature, flatten(feed))
    except InputError as error:
        blame_inputs(error, feed, declared)


def _dump(partitions: Sequence[Partition], prefix: str = "") -> Iterator[tuple[str, str]]:
    """A folder for each partition, named by its number and device. No name from the model is part of a path."""
    for number, partition in enumerate(partitions, 1):
        folder = f"{prefix}partition{number}-{partition.backend.name if partition.backend else 'runtime'}/"
        yield f"{folder}0-graph.txt", str(partition.graph)
        if partition.backend:
            yield from ((folder + name, text) for name, text in partition.backend.dump(partition.graph.copy()))
        for position, region in enumerate(_regions(partition), 1):
            yield from _dump(region, f"{folder}region{position}/")


def _regions(partition: Partition) -> list[list[Partition]]:
    return [region for regions in partition.regions.values() for region in regions]


def _count(partitions: Sequence[Partition]) -> Counter[str]:
    counts = Counter[str]()
    for partition in partitions:
        if partition.backend:
            counts[partition.backend.name] += sum(1 for _ in partition.graph.walk())
    return sum((_count(region) for partition in partitions for region in _regions(partition)), counts)


def _report(partitions: Sequence[Partition]) -> list[dict[str, Any]]:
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
            "precisions": [dict(zip(("origin", "precision", "reason"), choice)) for choice in partition.precisions],
            "regions": list(map(_report, _regions(partition))),
        }
        for partition in partitions
    ]
