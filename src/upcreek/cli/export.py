"""`upcreek export`."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

import upcreek
from upcreek.cli.arrays import read_inputs
from upcreek.cli.pictures import Preparation
from upcreek.cli.text import AsJson, Inputs, ModelPath, print_json, printable, progress, read_model
from upcreek.cli.verification import verify_onnx
from upcreek.export import check_destination, serialize, write_whole
from upcreek.model import open_target

_PICTURES = Preparation(None, None, 32, (0.0,), (1.0,), None)


def export(
    model: ModelPath,
    file: Annotated[Path, typer.Argument(metavar="FILE", help="What to write. Its name ends in .onnx.")],
    inputs: Inputs = None,
    verify: Annotated[bool, typer.Option("--verify", help="First compare the export with the model.")] = False,
    tolerance: Annotated[
        float, typer.Option(min=0, help="The error that --verify allows, as a share of an output's largest magnitude.")
    ] = 1e-3,
    as_json: AsJson = False,
) -> None:
    """Write a model as ONNX. Sizes that the model leaves free stay free.

    Inputs, given as for `upcreek run`, settle the types, ranks and offsets that the model leaves open. --verify runs
    upcreek and ONNX Runtime on them, or without any on made-up ones. After a failure no file is written.

    \b
    Examples:
      upcreek export ppocrv4_det det.onnx
      upcreek export ppocrv4_det det.onnx page.png --verify
      upcreek export lac lac.onnx sentences.npz --verify --json
    """
    check_destination(file)  # first, as the model may be a long download
    program = read_model(model)
    with progress("Exporting"):
        loaded = upcreek.Model(program, open_target("reference", None, "fp32", fallback=True))
        example = read_inputs(inputs, loaded.inputs, _PICTURES) if inputs else None
        content = serialize(loaded._program, file, example)
    error = None
    if verify:
        with progress("Verifying"):
            error = verify_onnx(content, loaded, example, tolerance)
    write_whole(file, content)
    if as_json:
        print_json({"file": str(file), "bytes": len(content), "largest_error": error})
        return
    print(printable(f"Wrote {file} ({len(content):,} bytes)"))
    if verify:
        source = "the given inputs" if example else "made-up inputs"
        print(f"ONNX Runtime agrees with upcreek on {source}: the largest error is {error:.1g} of an output's range")
