"""A short lowering for each ONNX operator. The onnx package expands those that it defines as functions."""

from upcreek.frontends.onnx.operators import (
    control,
    detection,
    elementwise,
    indexing,
    layers,
    quantization,
    random,
    recurrent,
    reductions,
    resizing,
    shapes,
    windows,
)

__all__ = [
    "control",
    "detection",
    "elementwise",
    "indexing",
    "layers",
    "quantization",
    "random",
    "recurrent",
    "reductions",
    "resizing",
    "shapes",
    "windows",
]
