"""Paddle's simulated quantisation."""

import numpy as np

from tools.recording import Ragged, recipe

F = "float32"
HALVES = np.array([[-130, -127.5, -2.5], [-0.5, 0.5, 1.5], [2.5, 126.5, 127]], F)


@recipe("v1", "v2", "v3", variant="levels", name="fake_quantize_abs_max")
@recipe("v2", "v3", variant="values", name="fake_quantize_dequantize_abs_max")
@recipe("v1", variant="channel-levels", name="fake_channel_wise_quantize_abs_max")
@recipe("v2", "v3", variant="channel-values", name="fake_channel_wise_quantize_dequantize_abs_max", quant_axis=1)
def measured(case, paddle, name, **attributes):
    x = case.input("x", case.normal(3, 4), np.zeros((3, 4), F))
    if case.era == "v3":
        return getattr(paddle._C_ops, name)(x, 5, 0, *attributes.values())
    return case.operator(name, {"X": x}, {"Out": F, "OutScale": F}, bit_length=5, **attributes)


@recipe("v1", "v2", "v3", variant="levels", name="fake_quantize_moving_average_abs_max")
@recipe("v2", "v3", variant="values", name="fake_quantize_dequantize_moving_average_abs_max", round_type=0)
@recipe("v1", "v2", variant="range", name="fake_quantize_range_abs_max")
def learned(case, paddle, name, **attributes):
    # How Paddle 1.8 rounds a half depends on whether a vector instruction meets it.
    feeds = [case.normal(2, 3) * 90] + ([] if case.era == "v1" else [HALVES])
    x, scale = case.input("x", *feeds), case.weight(np.array([127], F))
    if case.era == "v3":
        return getattr(paddle._C_ops, name)(x, scale, None, None, 0.9, 8, True, attributes.get("round_type", 1))[0]
    return case.operator(name, {"X": x, "InScale": scale}, {"Out": F, "OutScale": F}, is_test=True, **attributes)[0]


@recipe("v1", "v2")
def ragged_round_trip(case, paddle):
    x = case.input("x", Ragged(case.normal(4, 2), [[0, 1, 4]]))
    seen, _ = case.operator("moving_average_abs_max_scale", {"X": x}, {"Out": F, "OutScale": F}, is_test=True)
    levels, scale = case.operator("fake_quantize_abs_max", {"X": x}, {"Out": F, "OutScale": F})
    return seen, levels, case.operator("fake_dequantize_max_abs", {"X": levels, "Scale": scale}, max_range=127.0)


@recipe("v1", "v2", variant="product", shape=(2, 3, 2, 2), quant_bits=[8, 4])
@recipe("v2", variant="columns", shape=(2, 2, 3), quant_bits=[8, 8], quant_axis=1, x_num_col_dims=2)
@recipe("v2", "v3", variant="axis", shape=(2, 3), quant_bits=[6], quant_axis=1)
def channel_dequantize(case, paddle, shape, **attributes):
    x = case.input("x", case.integers(-100, 100, *shape).astype(F))
    scales = [case.weight(case.uniform(1, 3, size)) for size in (3, 1)[: len(attributes["quant_bits"])]]
    if case.era == "v3":
        return paddle._C_ops.fake_channel_wise_dequantize_max_abs(x, scales, *attributes.values(), 1)
    return case.operator("fake_channel_wise_dequantize_max_abs", {"X": x, "Scales": scales}, **attributes)


@recipe("v2", "v3", variant="zero-point", axis=-1, observer=False, limits=(-128, 127))
@recipe("v2", "v3", variant="observer", axis=-1, observer=True, limits=(-128, 127))
@recipe("v3", variant="narrow", axis=1, observer=False, limits=(-20, 20))
def linear(case, paddle, axis, observer, limits):
    x, size = case.input("x", case.normal(4, 3) * 2), 1 if axis < 0 else 3
    scale, zero = case.weight(case.uniform(1, 2, size)), case.weight(np.full(size, 3, F))
    if case.era == "v3":
        return paddle._C_ops.quantize_linear(x, scale, zero, zero, zero, axis, 8, *limits, 0, True, observer)[0]
    inputs, settings = {"Scale": scale, "ZeroPoint": zero}, {"quant_axis": axis, "only_observer": observer}
    levels = case.operator("quantize_linear", {"X": x, **inputs}, {"Y": F}, **settings)
    return levels, case.operator("dequantize_linear", {"X": levels, **inputs}, {"Y": F}, **settings)


@recipe("v1", "v2")
def dense_layer(case, paddle):
    inputs = {"Input": case.input("x", case.normal(2, 3, 2, 2)), "W": case.weight(case.normal(4, 5))}
    return case.operator(
        "fc", {**inputs, "Bias": case.weight(case.normal(5))}, in_num_col_dims=2, activation_type="relu"
    )
