"""What `upcreek export --verify` does: runs an export in ONNX Runtime, and compares it with the model."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib.util import find_spec
from typing import Any, TypeAlias

import numpy as np

from upcreek import InputError, Model, Ragged, TensorInfo, UnsupportedError, UpcreekError
from upcreek.feed import flatten, read_feed
from upcreek.ir import Array

Run: TypeAlias = tuple[list[Array], list[Array]]
"""Inputs and outputs, each tensor followed by its offsets."""

_MADE_UP_SIZES = ((1, 64), (2, 96))
"""For each sample, the batch and any other free size. Pyramids of features need multiples of 32."""
_SEQUENCE_LENGTH = 7
_SMALLEST_SCALE = 1e-2
"""An output that is all close to zero is judged against this magnitude, not against its own rounding noise."""


def verify_onnx(content: bytes, model: Model, example: Mapping[str, Any] | None, tolerance: float) -> float:
    """The largest error, on the example or else on made-up inputs. Raises if that is beyond the tolerance."""
    if not find_spec("onnxruntime"):
        raise UnsupportedError("--verify needs ONNX Runtime: pip install 'upcreek[onnx]'")
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    runs = [_run(model, example)] if example else _made_up_runs(model)
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4  # it would print each error as well as raise it
    with _blaming_the_export():
        session = onnxruntime.InferenceSession(content, options, providers=["CPUExecutionProvider"])
        names = [item.name for item in session.get_inputs()]
        results = [session.run(None, dict(zip(names, inputs))) for inputs, _ in runs]
    return max(
        _compare(output.name, actual, expected, tolerance)
        for (_, outputs), given in zip(runs, results)
        for output, actual, expected in zip(session.get_outputs(), given, outputs, strict=True)
    )


@contextmanager
def _blaming_the_export() -> Iterator[None]:
    try:
        yield
    except Exception as error:  # ONNX Runtime's errors have no base of their own
        raise UpcreekError(f"nothing was written, as the export fails in ONNX Runtime: {error}") from error


def _compare(name: str, actual: Array, expected: Array, tolerance: float) -> float:
    complaint = f"nothing was written, as in ONNX Runtime the output {name!r}"
    if (actual.dtype, actual.shape) != (expected.dtype, expected.shape):
        found, wanted = (f"{array.dtype}{list(array.shape)}" for array in (actual, expected))
        raise UpcreekError(f"{complaint} is {found}, not {wanted}")
    inexact = np.isfinite(expected) & (expected.dtype.kind == "f")
    if not np.array_equal(actual[~inexact], expected[~inexact], equal_nan=True):
        raise UpcreekError(f"{complaint} has other integers, infinities or NaNs")
    actual, expected = actual[inexact].astype(float), expected[inexact].astype(float)
    error = np.abs(actual - expected).max(initial=0) / np.abs(expected).max(initial=_SMALLEST_SCALE)
    if not error <= tolerance:
        raise UpcreekError(f"{complaint} is off by {error:.2g} of its range, and --tolerance allows {tolerance:g}")
    return float(error)


def _run(model: Model, inputs: Mapping[str, Any]) -> Run:
    outputs = [np.asarray(part) for item in model.run(inputs) for part in (item, *getattr(item, "offsets", []))]
    return flatten(read_feed(model._program.inputs, inputs)), outputs


def _made_up_runs(model: Model) -> list[Run]:
    runs, random = [], np.random.default_rng(0)
    for batch, size in _MADE_UP_SIZES:
        try:
            runs.append(_run(model, {info.name: _made_up(info, batch, size, random) for info in model.inputs}))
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
