"""`upcreek inspect`. It reads the files and compiles nothing, so it works on a model that cannot run."""

from __future__ import annotations

import textwrap
from collections import Counter
from collections.abc import Callable, Collection
from functools import partial
from typing import Any

import numpy as np

from upcreek.cli.parameters import AsJson, ModelPath, reading
from upcreek.cli.text import print_json, print_table, printable, show_type
from upcreek.engine.opening import read_files
from upcreek.errors import ModelError, UnsupportedError
from upcreek.formats.onnx.model import OnnxModel
from upcreek.formats.paddle.program import Program, Variable
from upcreek.formats.places import SettingsFile, fetch_with_settings
from upcreek.frontends.onnx import source as onnx
from upcreek.frontends.paddle.source import PaddleSource
from upcreek.frontends.source import ModelSource
from upcreek.ir import Array
from upcreek.ir.signature import Declaration
from upcreek.pictures.settings import read_settings

_LABELS_SHOWN = 5


def inspect(model: ModelPath, as_json: AsJson = False) -> None:
    """Describe a model, and list anything unsupported.

    \b
    Examples:
      upcreek inspect ppocrv4_det
      upcreek inspect hf://PaddlePaddle/PP-OCRv5_mobile_det
      upcreek inspect mobile/model.nb --json
    """
    with reading(model):
        found, settings_file = fetch_with_settings(model, read_files)
    report = _onnx_report(found) if isinstance(found, OnnxModel) else _paddle_report(found)
    report["settings"] = settings_file and _settings_report(settings_file)
    if as_json:
        print_json(report)
    else:
        _print(report)


def _paddle_report(program: Program) -> dict[str, Any]:
    from upcreek.frontends.paddle.lowering import find_unsupported

    return {
        "path": str(program.path),
        "format": program.format,
        "format_version": program.format_version,
        "writer": ".".join(map(str, program.writer)) if any(program.writer) else None,
        "inputs": [_declaration(*item) for item in program.inputs.items()],
        "outputs": [_declaration(*item) for item in program.outputs],
        "weights": _measure(program.weights.values()),
        "operators": dict(Counter(operation.type for operation in program.block.walk()).most_common()),
        "unsupported": find_unsupported(program) or _first_fault(partial(PaddleSource.of, program)),
        "metadata": {},
    }


def _onnx_report(model: OnnxModel) -> dict[str, Any]:
    graph, nodes = model.graph, list(model.graph.walk())
    graphs = [graph, *(inner for node in nodes for inner in node.graphs)]
    constants = [value for node in nodes for value in node.attributes.values() if isinstance(value, np.ndarray)]
    return {
        "path": str(model.path),
        "format": "ONNX",
        "format_version": model.opset,
        "writer": model.header["producer_name"] or None,
        "inputs": [_declaration(item.name, onnx.declaration(item)) for item in graph.inputs],
        "outputs": [_declaration(item.name, onnx.declaration(item)) for item in graph.outputs],
        "weights": _measure([*(weight for inner in graphs for weight in inner.weights.values()), *constants]),
        "operators": dict(Counter(node.type for node in nodes).most_common()),
        "unsupported": onnx.find_unsupported(model) or _first_fault(partial(onnx.OnnxSource.of, model)),
        "metadata": model.metadata,
    }


def _settings_report(file: SettingsFile) -> dict[str, Any]:
    try:
        settings = read_settings(*file)
    except ModelError as error:
        return {"file": file.path.name, "error": str(error)}
    return {
        "file": file.path.name,
        "name": settings.name,
        "task": settings.task,
        "channels": "bgr" if settings.is_bgr else "rgb",
        "steps": list(map(str, settings.steps)),
        "unsupported_steps": settings.unknown_steps,
        **settings.numbers,
        "labels": settings.labels,
    }


def _measure(weights: Collection[Array]) -> dict[str, int]:
    return {"tensors": len(weights), "bytes": sum(array.nbytes for array in weights)}


def _first_fault(open_source: Callable[[], ModelSource]) -> list[str]:
    """What else `load` would refuse, in a model whose operators are all known."""
    from upcreek.engine.compiling import lower_declared

    try:
        lower_declared(open_source())
    except (UnsupportedError, ModelError) as error:
        return [str(error)]
    return []


def _declaration(name: str, variable: Variable | Declaration) -> dict[str, Any]:
    dtype = None if variable.dtype is None else variable.dtype.name
    return {"name": name, "dtype": dtype, "shape": variable.shape, "levels": variable.levels}


def _print(report: dict[str, Any]) -> None:
    is_onnx = report["format"] == "ONNX"
    version = (
        "" if report["format_version"] is None else f", {'opset' if is_onnx else 'version'} {report['format_version']}"
    )
    print(printable(report["path"]))
    print(f"Format:  {report['format']}{version}")
    print(f"Writer:  {'Paddle ' * (not is_onnx) + printable(report['writer']) if report['writer'] else 'not recorded'}")
    print(f"Weights: {report['weights']['tensors']} tensors, {report['weights']['bytes']:,} bytes")
    for heading, key in (("Input", "inputs"), ("Output", "outputs")):
        print()
        rows = [(item["name"], show_type(item["dtype"], item["shape"]), item["levels"]) for item in report[key]]
        print_table([heading, "Declared type", "Levels of offsets"], rows)
    if report["metadata"]:
        print()
        print_table(
            ["Metadata", "Value"], [(key, textwrap.shorten(text, 60)) for key, text in report["metadata"].items()]
        )
    if settings := report["settings"]:
        labels = settings.get("labels", [])
        first = labels[:_LABELS_SHOWN] + ["..."] * (len(labels) > _LABELS_SHOWN)
        few = labels and f"{len(labels):,}: {', '.join(first)}"
        shown = ((key, value) for key, value in (settings | {"labels": few}).items() if value not in (None, []))
        print()
        print_table(["Setting", "Value"], [(key, "; ".join(x) if isinstance(x, list) else x) for key, x in shown])
    print()
    print_table(["Operator", "Uses"], report["operators"].items())
    print()
    if report["unsupported"]:
        print_table(
            ["Unsupported" + " (upcreek.extend.operator can add an operator)" * (not is_onnx)],
            zip(report["unsupported"]),
        )
    else:
        print("upcreek has all of these operators.")
