"""A small network as PaddleSlim saves it: two convolutions and a dense layer, each with int8 operands."""

import numpy as np

from tests.support.graphs import normal
from tests.support.programs import declare, op, write_model

FORMS = ("linear", "frozen", "simulated")
"""`quantize_linear` pairs; levels that are scaled after each layer; and float weights with their rounding."""
IMAGE = normal(2, 32, 6, 6)

_LAYERS = {"a": ((48, 32, 3, 3), 3.1), "b": ((64, 48, 1, 1), 2.3), "c": ((64 * 36, 20), 1.9)}
"""The shape of each layer's weights, and the scale of its input."""


def write_quantized(folder, form, outputs=("a", "c")):
    operations, weights, x = [], {}, "x"
    for name, (shape, scale) in _LAYERS.items():
        if len(shape) == 2:
            operations.append(op("flatten_contiguous_range", {"X": x}, {"Out": "flat"}, start_axis=1, stop_axis=3))
            x = "flat"
        operations += _layer(form, name, x, shape, scale, weights)
        weights[f"{name}.bias"] = normal(shape[len(shape) == 2]) / 4
        operations.append(op("elementwise_add", {"X": f"{name}.sum", "Y": f"{name}.bias"}, {"Out": name}, axis=1))
        operations.append(op("relu", {"X": name}, {"Out": (x := f"{name}.relu")}))
    return write_model(folder, operations, {"x": declare([-1, 32, 6, 6])}, list(outputs), weights)


def _layer(form, name, x, shape, scale, weights):
    axis = int(len(shape) == 2)
    real = normal(*shape) / np.float32(np.sqrt(np.prod(shape) / shape[axis]))
    peaks = np.abs(real).max(tuple(n for n in range(len(shape)) if n != axis), keepdims=True)
    w, w_scale, x_scale, total = (f"{name}.{part}" for part in ("w", "w_scale", "x_scale", "sum"))
    weights[w] = real if form == "simulated" else np.rint(real / peaks * 127)
    weights[w_scale], weights[x_scale] = peaks.ravel(), np.float32([scale])
    x_in, w_in = f"{name}.x_in", f"{name}.w_in"

    def multiply(weight, result):
        if axis:
            return op("matmul_v2", {"X": x_in, "Y": weight}, {"Out": result})
        return op("conv2d", {"Input": x_in, "Filter": weight}, {"Output": result}, paddings=[shape[2] // 2] * 2)

    if form == "linear":
        return [
            op("quantize_linear", {"X": x, "Scale": x_scale}, {"Y": f"{name}.levels"}, quant_axis=-1),
            op("dequantize_linear", {"X": f"{name}.levels", "Scale": x_scale}, {"Y": x_in}, quant_axis=-1),
            op("dequantize_linear", {"X": w, "Scale": w_scale}, {"Y": w_in}, quant_axis=axis),
            multiply(w_in, total),
        ]
    if form == "frozen":
        scaling = {"X": f"{name}.levels", "Scales": [w_scale, x_scale]}
        return [
            op("fake_quantize_moving_average_abs_max", {"X": x, "InScale": x_scale}, {"Out": x_in}),
            multiply(w, f"{name}.levels"),
            op("fake_channel_wise_dequantize_max_abs", scaling, {"Out": total}, quant_bits=[8, 8]),
        ]
    return [
        op("fake_quantize_dequantize_moving_average_abs_max", {"X": x, "InScale": x_scale}, {"Out": x_in}),
        op("fake_channel_wise_quantize_dequantize_abs_max", {"X": w}, {"Out": w_in}, quant_axis=axis),
        multiply(w_in, total),
    ]
