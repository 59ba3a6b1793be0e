"""`upcreek run`."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated, Any

import numpy as np
import typer

import upcreek
from upcreek.cli.arrays import gather_inputs, with_pictures_read, write_arrays
from upcreek.cli.parameters import AsJson, Device, Inputs, ModelPath, Precision, Seed, Threads, reading
from upcreek.cli.pictures import Channels, Preparation, open_picture, parse_numbers
from upcreek.cli.predictions import describe, drawn, predictions, prepare, usable_settings
from upcreek.cli.text import print_json, printable, progress, show_type
from upcreek.engine.opening import open_with_settings
from upcreek.engine.plan_cache import stores_plans
from upcreek.engine.random_keys import RandomKeys
from upcreek.engine.writing import InputFiles, check_place, write_whole
from upcreek.model import open_device

_VALUES_SHOWN = 10
_DRAWINGS = {".png": "PNG", ".jpg": "JPEG", ".jpeg": "JPEG"}


def run(
    model: ModelPath,
    inputs: Inputs = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE", help="Save the outputs in this .npz file.")
    ] = None,
    as_json: AsJson = False,
    explain: Annotated[bool, typer.Option("--explain", help="Also say what ran where.")] = False,
    device: Device = "cpu",
    threads: Threads = None,
    precision: Precision = "fp32",
    seed: Seed = None,
    fallback: Annotated[bool, typer.Option(help="Give what the device cannot run to the next back end.")] = True,
    height: Annotated[int | None, typer.Option(min=1, metavar="N", help="Resize pictures to this height.")] = None,
    width: Annotated[int | None, typer.Option(min=1, metavar="N", help="Resize pictures to this width.")] = None,
    multiple: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Round a picture's free sizes to a multiple of N.")
    ] = None,
    mean: Annotated[str | None, typer.Option(metavar="A[,B,C]", help="Subtract this from pixels in 0..1.")] = None,
    std: Annotated[str | None, typer.Option(metavar="A[,B,C]", help="Then divide them by this.")] = None,
    channels: Annotated[
        Channels | None, typer.Option(help="A picture's channels. By default rgb, or grey if the model takes one.")
    ] = None,
    threshold: Annotated[float | None, typer.Option(metavar="SCORE", help="The least score of a box.")] = None,
    draw: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Draw the boxes or the label, as .png or .jpg.")
    ] = None,
) -> None:
    """Run a model on arrays or pictures, and summarise its outputs.

    Files without a name go to the model's inputs in order. A .npz gives inputs by its keys, with NAME.offsets0,
    NAME.offsets1 and so on for a ragged one. A picture takes the height and width that the model declares; a free
    size keeps the picture's proportions.

    If the model has an inference.yml or infer_cfg.yml, a picture is prepared as that says, unless an option here says
    otherwise. A classifier's top labels or a detector's boxes are then printed too.

    \b
    Examples:
      upcreek run classifier batch.npy --output scores.npz
      upcreek run picodet street.jpg --draw found.png
      upcreek run detector image=street.jpg scale_factor=scale.npy
      upcreek run lac sentences.npz --json
      upcreek run ppocrv4_rec line.png --height 48 --channels bgr --mean 0.5 --std 0.5
    """
    numbers = parse_numbers("0" if mean is None else mean), parse_numbers("1" if std is None else std)
    preparation = Preparation(height, width, multiple or 1, *numbers, channels)
    if draw is not None:
        _check_drawing(draw, inputs or [])
    if output is not None:
        if output.suffix.lower() != ".npz":
            raise upcreek.InputError(f"outputs are saved as .npz, so {output} must end in that")
        check_place(output)
    backends = open_device(device, threads, precision, fallback=fallback)
    with reading(model):
        source, settings_file = open_with_settings(model, cached=stores_plans(backends))
    with progress(f"Compiling for {device}"):
        loaded = upcreek.Model(source, backends, RandomKeys(seed))
    given = gather_inputs(inputs or [], loaded.inputs)
    pictures = {name: content for name, content in given.items() if isinstance(content, Path)}
    settings, picture = usable_settings(settings_file) if len(pictures) == 1 else None, None
    if settings:
        ((name, file),) = pictures.items()
        picture = open_picture(file)
        if settings.steps and not any((height, width, multiple, mean, std, channels)):
            given[name], sizes = prepare(picture, settings)
            given = {info.name: sizes[info.name] for info in loaded.inputs if info.name in sizes} | given
    with progress("Running"):
        results = loaded.run(with_pictures_read(given, loaded.inputs, preparation))
    found = predictions(results, settings, threshold) if settings else {}
    if draw is not None:
        if not (found and picture):
            raise upcreek.InputError("--draw needs one picture, and a classifier or a detector that has its settings")
        write_whole(draw, drawn(picture, found, _DRAWINGS[draw.suffix.lower()]))
    named = [(info.name, result) for info, result in zip(loaded.outputs, results)]
    if output is not None:
        write_arrays(output, dict(named))
    summaries = [_summary(*item) for item in named]
    explanation = loaded.explain().splitlines() if explain else []
    if as_json:
        print_json({"outputs": summaries} | found | ({"explanation": explanation} if explain else {}))
    else:
        for line in [*(line for summary in summaries for line in _describe(summary)), *describe(found), *explanation]:
            print(printable(line))


def _check_drawing(draw: Path, arguments: list[str]) -> None:
    if draw.suffix.lower() not in _DRAWINGS:
        raise upcreek.InputError(f"a drawing is saved as {', '.join(_DRAWINGS)}, so {draw} must end in one of those")
    check_place(draw)
    InputFiles(Path(text) for argument in arguments for text in (argument, argument.partition("=")[2])).protect(draw)


def _summary(name: str, result: Any) -> dict[str, Any]:
    array = np.asarray(result)
    finite = array[np.isfinite(array)]
    ordered = finite.size > 0 and array.dtype.kind != "c"
    return {
        "name": name,
        "dtype": array.dtype.name,
        "shape": array.shape,
        "offsets": getattr(result, "offsets", []),
        "min": _plain(finite.min()) if ordered else None,
        "max": _plain(finite.max()) if ordered else None,
        "mean": _plain(finite.mean(dtype=np.float64)) if ordered else None,
        "not_finite": array.size - finite.size,
        "first": [_plain(element) for element in array.flat[:_VALUES_SHOWN]],
    }


def _plain(element: Any) -> Any:
    """A number that JSON can hold, or else its text."""
    return element.item() if np.isfinite(element) and element.dtype.kind != "c" else str(element)


def _describe(summary: dict[str, Any]) -> list[str]:
    def listed(items: list[Any], count: int) -> str:
        shown = [f"{item:.6g}" if isinstance(item, float) else str(item) for item in items[:_VALUES_SHOWN]]
        return " ".join(shown) + " ..." * (count > _VALUES_SHOWN)

    lines = [f"{summary['name']}: {show_type(summary['dtype'], summary['shape'])}"]
    lines += [f"  offsets {listed(level, len(level))}" for level in summary["offsets"]]
    if summary["min"] is not None:
        lines.append("  " + ", ".join(f"{key} {listed([summary[key]], 1)}" for key in ("min", "max", "mean")))
    if summary["not_finite"]:
        lines.append(f"  {summary['not_finite']} NaN or infinite")
    if summary["first"]:
        lines.append(f"  values {listed(summary['first'], int(np.prod(summary['shape'])))}")
    return lines
