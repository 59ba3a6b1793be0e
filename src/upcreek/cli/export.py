"""`upcreek export`."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Annotated

import typer

import upcreek
from upcreek.cli.arrays import read_inputs
from upcreek.cli.parameters import AsJson, Inputs, ModelPath, Precision, read_model
from upcreek.cli.pictures import Preparation
from upcreek.cli.text import print_json, printable, progress
from upcreek.cli.verification import RUNTIMES, verify_export
from upcreek.engine.export import check_destination, describe_limits, serialize
from upcreek.engine.options import read_options
from upcreek.engine.writing import write_whole
from upcreek.model import open_device


def export(
    model: ModelPath,
    file: Annotated[
        Path, typer.Argument(metavar="FILE", help="What to write. Its name ends in .onnx, .tflite or .engine.")
    ],
    inputs: Inputs = None,
    shapes: Annotated[
        list[str] | None,
        typer.Option("--shape", metavar="NAME=SHAPE", help="As x=1x3x48x320, or for a range x=MIN,OPT,MAX."),
    ] = None,
    precision: Precision = "fp32",
    verify: Annotated[bool, typer.Option("--verify", help="First compare the export with the model.")] = False,
    tolerance: Annotated[
        float, typer.Option(min=0, help="The error that --verify allows, as a share of an output's largest magnitude.")
    ] = 1e-3,
    as_json: AsJson = False,
) -> None:
    """Write a model as ONNX, for LiteRT or as a TensorRT engine.

    Sizes that the model leaves free stay free, and an engine needs a range for them.

    Inputs, given as for `upcreek run`, settle the types, ranks and offsets that the model leaves open. --verify runs
    upcreek and ONNX Runtime or LiteRT on them, or without any on made-up ones. After a failure no file is written.

    \b
    Examples:
      upcreek export ppocrv4_det det.onnx
      upcreek export ppocrv4_det det.onnx page.png --verify
      upcreek export lac lac.onnx sentences.npz --verify --json
      upcreek export ppocr_cls cls.tflite --shape x=1x3x48x192 --verify
      upcreek export ppocrv4_rec rec.engine --shape x=1x3x48x16,8x3x48x320,32x3x48x2000
    """
    check_destination(file)  # first, as the model may be a long download
    runtime = RUNTIMES.get(file.suffix.lower(), "")
    if verify and not runtime:
        raise upcreek.InputError(f"--verify checks only {' and '.join(RUNTIMES)} files")
    options = read_options(None, precision, shapes=dict(map(_read_shape, shapes)) if shapes else None)
    source = read_model(model)
    with progress("Exporting"):
        loaded = upcreek.Model(source, open_device("reference", None, "fp32"))
        example = read_inputs(inputs, loaded.inputs, Preparation(multiple=32)) if inputs else None
        content, limits = serialize(source, file, example, options)
    error = None
    if verify:
        with progress("Verifying"):
            error = verify_export(content, runtime, loaded, example, options, tolerance)
    write_whole(file, content)
    if as_json:
        print_json({"file": str(file), "bytes": len(content), "limits": limits, "largest_error": error})
        return
    print(printable(f"Wrote {file} ({len(content):,} bytes)"))
    if limits:
        print(printable(f"Note: {describe_limits(limits)}"))
    if verify:
        origin = "the given inputs" if example else "made-up inputs"
        print(f"{runtime} agrees with upcreek on {origin}: the largest error is {error:.1g} of an output's magnitude")


def _read_shape(text: str) -> tuple[str, list[list[int]]]:
    name, _, listed = text.rpartition("=")
    shapes = [re.split("[xX×]", shape) for shape in listed.split(",")]
    if not (name and len(shapes) in (1, 3) and all(size.strip().isdecimal() for shape in shapes for size in shape)):
        raise upcreek.InputError(f"--shape takes NAME=1x3x48x320, or three such shapes with commas, not {text!r}")
    return name.strip(), [list(map(int, shape)) for shape in shapes] * (3 // len(shapes))
