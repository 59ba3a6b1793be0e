"""The settings of a Config that matter, and how they become a loaded model."""

from __future__ import annotations

import os
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from upcreek.backends import backend_class, fallback_order, open_backends
from upcreek.compat.enums import PrecisionType
from upcreek.compat.shape_ranges import read_ranges
from upcreek.compat.tensorrt import TensorRT, read_converted
from upcreek.engine.opening import open_bytes, open_files
from upcreek.engine.options import Ranges, checked_range, operator_names
from upcreek.engine.plan_cache import stores_plans
from upcreek.engine.random_keys import RandomKeys
from upcreek.errors import ModelError
from upcreek.frontends.source import ModelSource
from upcreek.model import Model
from upcreek.runtime import Options
from upcreek.runtime.cores import usable_cores
from upcreek.runtime.forking import delaying_forks

_PRECISIONS = {
    PrecisionType.Float32: "fp32",
    PrecisionType.Half: "fp16",
    PrecisionType.Bfloat16: "bf16",
    PrecisionType.Int8: "int8",
}

PREDICTOR_KEYS = RandomKeys()
"""All predictors share them, as Paddle's share its global generator, and `paddle.seed` restarts them."""


class Choices(NamedTuple):
    device: str
    threads: int | None
    precision: PrecisionType
    shapes: Ranges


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

    @delaying_forks()
    def open_model(self) -> Model:
        """Every setting reaches the engine through here."""
        device, threads, precision, shapes = self.choices()
        if _PRECISIONS[precision] not in backend_class(device.partition(":")[0]).precisions:
            open_backends(device, Options())  # an absent device is the first thing to put right
        options = Options(threads=threads, precision=_PRECISIONS[precision], in_memory=bool(self.buffers))
        if tensorrt := self._chosen_tensorrt():
            options = replace(
                options,
                smallest_segment=max(tensorrt.min_subgraph_size, 1),
                exclude=operator_names("the disabled operators", tensorrt.excluded_operators),
                keep_fp32=operator_names("the operators kept in float", tensorrt.fp32_operators),
            )
        source = self._open_source(cached=stores_plans(fallback_order(device, options)))
        ranges = {name: checked_range(name, *shapes[name]) for name in shapes if name in source.summary.inputs}
        return Model(source, open_backends(device, replace(options, shapes=ranges or None)), PREDICTOR_KEYS)

    def choices(self) -> Choices:
        # Programs ask for ten threads on any machine, and more threads than cores are slower.
        threads = self.threads and min(self.threads, usable_cores())
        if tensorrt := self._chosen_tensorrt():
            return Choices(f"tensorrt:{self.index}", threads, tensorrt.precision, self._tuned() | tensorrt.shapes)
        device = self.device if self.device == "cpu" else f"{self.device}:{self.index}"
        return Choices(device, threads, self.precision, {})

    def _chosen_tensorrt(self) -> TensorRT | None:
        """None unless the Config enables TensorRT, or the model was converted for it."""
        if self.tensorrt.enabled:
            return self.tensorrt
        return read_converted(self.graph_file) if self.device == "cuda" and self.graph_file else None

    def _tuned(self) -> Ranges:
        # PaddleOCR names the file before any run has written it.
        return read_ranges(self.ranges_file) if os.path.exists(self.ranges_file) and not self.collecting else {}

    def _open_source(self, *, cached: bool) -> ModelSource:
        if self.buffers:
            return open_bytes(*self.buffers)
        if self.graph_file:
            return open_files(self.graph_file, self.weights_file or None, cached=cached)
        if not self.folder:
            raise ModelError("the Config names no model: call set_model or set_model_buffer")
        # Of several graphs in a folder, Paddle takes this one.
        fluid = os.path.join(self.folder, "__model__")
        return open_files(fluid if os.path.isfile(fluid) else self.folder, cached=cached)
