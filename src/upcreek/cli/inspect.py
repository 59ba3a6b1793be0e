"""`upcreek inspect`. It reads the files and compiles nothing, so it works on a model that cannot run."""

from __future__ import annotations

from collections import Counter
from typing import Any

from upcreek.cli.text import AsJson, ModelPath, print_json, print_table, printable, reading, show_type
from upcreek.errors import ModelError, UnsupportedError
from upcreek.formats.paddle.program import Program, Variable
from upcreek.formats.places import fetch


def inspect(model: ModelPath, as_json: AsJson = False) -> None:
    """Describe a model, and list anything unsupported.

    \b
    Examples:
      upcreek inspect ppocrv4_det
      upcreek inspect hf://PaddlePaddle/PP-OCRv5_mobile_det
      upcreek inspect mobile/model.nb --json
    """
    from upcreek.formats.paddle.reading import read_program

    with reading(model):
        program = fetch(model, read_program)
    report = _report(program)
    if as_json:
        print_json(report)
    else:
        _print(report)


def _report(program: Program) -> dict[str, Any]:
    weights = program.weights.values()
    return {
        "path": str(program.path),
        "format": program.format,
        "format_version": program.format_version,
        "writer": ".".join(map(str, program.writer)) if any(program.writer) else None,
        "inputs": [_declaration(*item) for item in program.inputs.items()],
        "outputs": [_declaration(*item) for item in program.outputs],
        "weights": {"tensors": len(weights), "bytes": sum(array.nbytes for array in weights)},
        "operators": dict(Counter(operation.type for operation in program.block.walk()).most_common()),
        "unsupported": _unsupported(program),
    }


def _unsupported(program: Program) -> list[str]:
    """What `load` would refuse: all unknown operators and settings, or else the first fault in lowering."""
    from upcreek.engine.compiling import lower_declared
    from upcreek.frontends.paddle.lowering import find_unsupported
    from upcreek.frontends.paddle.source import PaddleSource

    if problems := find_unsupported(program):
        return problems
    try:
        lower_declared(PaddleSource.of(program))
    except (UnsupportedError, ModelError) as error:
        return [str(error)]
    return []


def _declaration(name: str, variable: Variable) -> dict[str, Any]:
    dtype = None if variable.dtype is None else variable.dtype.name
    return {"name": name, "dtype": dtype, "shape": variable.shape, "levels": variable.levels}


def _print(report: dict[str, Any]) -> None:
    version = "" if report["format_version"] is None else f", version {report['format_version']}"
    print(printable(report["path"]))
    print(f"Format:  {report['format']}{version}")
    print(f"Writer:  {'Paddle ' + report['writer'] if report['writer'] else 'not recorded'}")
    print(f"Weights: {report['weights']['tensors']} tensors, {report['weights']['bytes']:,} bytes")
    for heading, key in (("Input", "inputs"), ("Output", "outputs")):
        print()
        rows = [(item["name"], show_type(item["dtype"], item["shape"]), item["levels"]) for item in report[key]]
        print_table([heading, "Declared type", "Levels of offsets"], rows)
    print()
    print_table(["Operator", "Uses"], report["operators"].items())
    print()
    if report["unsupported"]:
        print_table(["Unsupported (upcreek.extend.operator can add an operator)"], zip(report["unsupported"]))
    else:
        print("upcreek has all of these operators.")
