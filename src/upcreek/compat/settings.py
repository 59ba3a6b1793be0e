"""The settings of a Config that matter, and how they become a loaded model."""

from __future__ import annotations

import os
from dataclasses import dataclass, field
from typing import Any

from upcreek.backends.cpu.cores import usable_cores
from upcreek.compat.enums import PrecisionType
from upcreek.compat.shape_ranges import Ranges, read_ranges
from upcreek.compat.tensorrt import TensorRT, read_converted
from upcreek.errors import ModelError, UnsupportedError
from upcreek.formats import read_program, read_program_from_bytes
from upcreek.formats.program import Program
from upcreek.model import Model, open_target

_PRECISIONS = {PrecisionType.Float32: "fp32", PrecisionType.Half: "fp16"}


@dataclass
class Settings:
    folder: str = ""
    graph_file: str = ""
    weights_file: str = ""
    buffers: tuple[bytes, bytes] | None = field(default=None, repr=False)
    """The contents of the graph file and the weights file."""

    device: str = "cpu"
    index: int = 0
    precision: PrecisionType = PrecisionType.Float32
    threads: int | None = None

    tensorrt: TensorRT = field(default_factory=TensorRT)
    ranges_file: str = ""
    """The shapes that earlier runs saw, for TensorRT."""
    collecting: bool = False
    """Whether `ranges_file` is to be written, not read."""

    def open_model(self) -> Model:
        target = open_target(**self.load_options())
        return Model(self._read_program(), target)

    def load_options(self) -> dict[str, Any]:
        """The arguments of `upcreek.load`. Every setting reaches the engine through here."""
        tensorrt = self.effective_tensorrt()
        device, precision = ("tensorrt", tensorrt.precision) if tensorrt else (self.device, self.precision)
        if precision not in _PRECISIONS:
            raise UnsupportedError(f"there is no precision {precision.name}: use PrecisionType.Float32 or Half")
        return {
            "device": device if device == "cpu" else f"{device}:{self.index}",
            # Programs ask for ten threads on any machine, and more threads than cores are slower.
            "threads": self.threads and min(self.threads, usable_cores()),
            "precision": _PRECISIONS[precision],
            "fallback": True,
        }

    def effective_tensorrt(self) -> TensorRT | None:
        """None unless the model is for TensorRT, by the Config's wish or because it was converted for it."""
        if self.tensorrt.enabled:
            return self.tensorrt.with_shapes(self._tuned_shapes())
        return read_converted(self.graph_file) if self.device == "cuda" and self.graph_file else None

    def _tuned_shapes(self) -> Ranges:
        return read_ranges(self.ranges_file) if self.ranges_file and not self.collecting else {}

    def _read_program(self) -> Program:
        if self.buffers:
            return read_program_from_bytes(*self.buffers)
        if self.graph_file:
            return read_program(self.graph_file, self.weights_file or None)
        if not self.folder:
            raise ModelError("the Config names no model: call set_model or set_model_buffer")
        # Of several graphs in a folder, Paddle takes this one.
        fluid = os.path.join(self.folder, "__model__")
        return read_program(fluid if os.path.isfile(fluid) else self.folder)
