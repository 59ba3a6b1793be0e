"""What `upcreek export --verify` does: runs an export in ONNX Runtime or LiteRT, and compares it with the model."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from importlib.util import find_spec
from typing import Any, TypeAlias

import numpy as np

from upcreek import InputError, Model, Ragged, TensorInfo, UnsupportedError, UpcreekError
from upcreek.engine.feed import flatten, read_feed
from upcreek.ir import Array
from upcreek.runtime import Options

Run: TypeAlias = tuple[list[Array], list[Array]]
"""Inputs and outputs, each tensor followed by its offsets."""

RUNTIMES = {".onnx": "ONNX Runtime", ".tflite": "LiteRT"}

_MADE_UP_SIZES = ((1, 64), (2, 96))
"""For each sample, the batch and any other free size. Pyramids of features need multiples of 32."""
_SEQUENCE_LENGTH = 7
_SMALLEST_SCALE = 1e-2
"""An output that is all close to zero is judged against this magnitude, not against its own rounding noise."""


def verify_export(
    content: bytes, runtime: str, model: Model, example: Mapping[str, Any] | None, options: Options, tolerance: float
) -> float:
    """The largest error, on the example or else on made-up inputs. Raises if that is beyond the tolerance."""
    if runtime == "ONNX Runtime" and not find_spec("onnxruntime"):
        raise UnsupportedError("--verify needs ONNX Runtime: pip install 'upcreek[onnx]'")
    runs = [_run(model, example)] if example else _made_up_runs(model, options.shapes or {})
    if any(plan.is_random for plan in model._plans.plans):
        raise UnsupportedError(f"the model draws random numbers, and {runtime}'s would differ: export without --verify")
    execute = _in_onnx_runtime if runtime == "ONNX Runtime" else _in_litert
    try:
        results = list(execute(content, [inputs for inputs, _ in runs]))
    except Exception as error:  # ONNX Runtime's errors have no base of their own
        raise UpcreekError(f"nothing was written, as the export fails in {runtime}: {error}") from error
    return max(
        _compare(f"nothing was written, as in {runtime} the output {name!r}", actual, expected, tolerance)
        for (_, outputs), given in zip(runs, results)
        for (name, actual), expected in zip(given.items(), outputs, strict=True)
    )


def _in_onnx_runtime(content: bytes, feeds: Sequence[Sequence[Array]]) -> Iterator[dict[str, Array]]:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4  # it would print each error as well as raise it
    session = onnxruntime.InferenceSession(content, options, providers=["CPUExecutionProvider"])
    inputs, outputs = ([item.name for item in items] for items in (session.get_inputs(), session.get_outputs()))
    return (dict(zip(outputs, session.run(None, dict(zip(inputs, feed))))) for feed in feeds)


def _in_litert(content: bytes, feeds: Sequence[Sequence[Array]]) -> Iterator[dict[str, Array]]:
    from ai_edge_litert.interpreter import Interpreter

    interpreter = Interpreter(model_content=content)
    inputs, outputs = interpreter.get_input_details(), interpreter.get_output_details()
    for feed in feeds:
        for item, array in zip(inputs, feed):
            interpreter.resize_tensor_input(item["index"], np.array(array.shape, np.int32), strict=True)
        interpreter.allocate_tensors()
        for item, array in zip(inputs, feed):
            interpreter.set_tensor(item["index"], array)
        interpreter.invoke()
        yield {item["name"]: np.asarray(interpreter.get_tensor(item["index"])) for item in outputs}


def _compare(complaint: str, actual: Array, expected: Array, tolerance: float) -> float:
    if (actual.dtype, actual.shape) != (expected.dtype, expected.shape):
        found, wanted = (f"{array.dtype}{list(array.shape)}" for array in (actual, expected))
        raise UpcreekError(f"{complaint} is {found}, not {wanted}")
    inexact = np.isfinite(expected) & (expected.dtype.kind == "f")
    if not np.array_equal(actual[~inexact], expected[~inexact], equal_nan=True):
        raise UpcreekError(f"{complaint} has other integers, infinities or NaNs")
    actual, expected = actual[inexact].astype(float), expected[inexact].astype(float)
    error = np.abs(actual - expected).max(initial=0) / np.abs(expected).max(initial=_SMALLEST_SCALE)
    if not error <= tolerance:
        raise UpcreekError(f"{complaint} is off by {error:.2g} of its magnitude, and --tolerance allows {tolerance:g}")
    return float(error)


def _run(model: Model, inputs: Mapping[str, Any]) -> Run:
    outputs = [np.asarray(part) for item in model.run(inputs) for part in (item, *getattr(item, "offsets", []))]
    return flatten(read_feed(model._source.summary.inputs, inputs)), outputs


def _made_up_runs(model: Model, shapes: Mapping[str, Sequence[Sequence[int]]]) -> list[Run]:
    inputs = [replace(x, shape=tuple(shapes[x.name][1])) if x.name in shapes else x for x in model.inputs]
    runs, random = [], np.random.default_rng(0)
    for batch, size in _MADE_UP_SIZES:
        try:
            runs.append(_run(model, {info.name: _made_up(info, batch, size, random) for info in inputs}))
        except InputError as error:
            refusal = error
    if not runs:
        raise InputError(f"give --verify some inputs, as the model refuses made-up ones: {refusal}")
    return runs


def _made_up(info: TensorInfo, batch: int, size: int, random: np.random.Generator) -> Array | Ragged:
    """Floats between 0 and 1, or integers that are 0 or 1 and so fit any vocabulary."""
    assert info.shape is not None and info.dtype is not None, "an export without an example has had both"
    offsets = np.arange(batch + 1).cumsum() + np.arange(batch + 1) * _SEQUENCE_LENGTH
    rows = offsets[-1] if info.levels else batch
    shape = [(size if axis else rows) if fixed is None else fixed for axis, fixed in enumerate(info.shape)]
    data = np.asarray(random.random(shape) if info.dtype.kind == "f" else random.integers(2, size=shape), info.dtype)
    if not info.levels:
        return data
    return Ragged(data, [np.arange(batch + 1)] * (info.levels - 1) + [offsets * len(data) // rows])
