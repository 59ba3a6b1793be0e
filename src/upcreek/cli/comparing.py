"""`upcreek bench --compare`: what each precision gains and loses on the user's own input."""

from __future__ import annotations

import statistics
import timeit
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from upcreek import Model
from upcreek.backends import backend_class
from upcreek.cli.text import print_table, progress
from upcreek.ir import Array


def compare_precisions(
    load: Callable[..., Model], device: str, feed_for: Callable[[Model], dict[str, Any]], runs: int
) -> list[dict[str, Any]]:
    """A row for each precision of the device. They take turns, so that a change in the machine's speed affects all."""
    models, outputs = {}, {}
    for precision in backend_class(device.partition(":")[0]).precisions:
        with progress(f"Loading in {precision}"):
            models[precision] = load(precision=precision)
            if precision == "fp32":
                feed = feed_for(models[precision])
            outputs[precision] = [np.asarray(output) for output in models[precision].run(feed)]
    with progress("Timing"):
        turns = [[timeit.timeit(partial(model.run, feed), number=1) for model in models.values()] for _ in range(runs)]
    seconds = dict(zip(models, map(statistics.median, zip(*turns))))
    return [
        {
            "precision": precision,
            "layers": model.explain().count(f" in {precision}: ") if precision != "fp32" else None,
            "median_seconds": seconds[precision],
            "speedup": seconds["fp32"] / seconds[precision],
            "outputs": [
                {"name": info.name, **_difference(output, exact)}
                for info, output, exact in zip(model.outputs, outputs[precision], outputs["fp32"])
            ],
        }
        for precision, model in models.items()
    ]


def print_comparison(rows: Sequence[dict[str, Any]]) -> None:
    def cells(row: dict[str, Any], output: dict[str, Any]) -> list[str]:
        timing = [f"{1e3 * row['median_seconds']:.3f}", f"{row['speedup']:.2f}x"]
        largest, relative = output["largest_difference"], output["relative_error"]
        errors = ["in shape, NaN or infinity", ""] if largest is None else [f"{largest:.3g}", f"{relative:.3%}"]
        return [row["precision"], "all" if row["layers"] is None else row["layers"], *timing, output["name"], *errors]

    headings = ["precision", "layers in it", "ms", "speed-up", "output", "largest difference", "relative error"]
    print_table(headings, (cells(row, output) for row in rows for output in row["outputs"]))


def _difference(output: Array, exact: Array) -> dict[str, float | None]:
    """The relative error is the norm of the differences over that of the fp32 output."""
    is_finite = np.isfinite(exact)
    if output.shape != exact.shape or not np.array_equal(np.isfinite(output), is_finite):
        return {"largest_difference": None, "relative_error": None}
    output, exact = (array[is_finite].astype(np.result_type(array, np.float64)) for array in (output, exact))
    errors, norm = np.abs(output - exact), np.linalg.norm(exact) or 1
    return {"largest_difference": float(errors.max(initial=0)), "relative_error": float(np.linalg.norm(errors) / norm)}
