"""The fused layers of Paddle's GPU builds, lowered to what their plain forms are. Back ends fuse them again.

As in the `dropout` operator, nothing is dropped at inference.
"""

from __future__ import annotations

from typing import Literal

from upcreek.errors import UnsupportedError
from upcreek.frontends.common.images import affine_along
from upcreek.frontends.common.values import Sequences, Tensor
from upcreek.frontends.paddle.lowering import Lowering
from upcreek.frontends.paddle.operators.activations import gate_and_value, gelu, relu, swiglu
from upcreek.frontends.paddle.operators.attention import attend
from upcreek.frontends.paddle.operators.elements import affine
from upcreek.frontends.paddle.operators.normalization import layer_norm, rms_norm
from upcreek.frontends.paddle.operators.products import matmul
from upcreek.frontends.paddle.registry import operator

DropoutMode = Literal["downgrade_in_infer", "downscale_in_infer", "upscale_in_train"]

_QUANTISATION = "quant_round_type quant_max_bound quant_min_bound"


def _seeds(*dropouts: str) -> str:
    return " ".join(f"{name}_seed {name}_fix_seed" for name in dropouts)


def _norms(*names: str) -> list[str]:
    return [name + part for name in names for part in ("Scale", "Bias")]


def _dropout(x: Tensor, rate: float, mode: DropoutMode) -> Tensor:
    return x if mode == "upscale_in_train" else affine(x, 1 - rate)


def _biased(g: Lowering, x: Tensor, bias: Tensor | None) -> Tensor:
    return affine_along(g, x, None, bias, -1)


def _normalised(g: Lowering, x: Tensor, scale: Tensor | None, bias: Tensor | None, epsilon: float) -> Tensor:
    return layer_norm(g, x, scale, bias, epsilon=epsilon, begin_norm_axis=-1)


def _refuse_quantised(quant_scale: float) -> None:
    if quant_scale > 0:
        raise UnsupportedError("it quantises its result; export the model without quant_scale")


def _refuse_parallel(ring_id: int) -> None:
    if ring_id != -1:
        raise UnsupportedError("it is one GPU's share of a tensor-parallel layer; export the model from a single GPU")


@operator(inputs=["X", "Weight", "Bias"], pir="linear_v2")
def linear(g: Lowering, x: Sequences, weight: Tensor, bias: Tensor, *, transpose_weight: bool = False) -> Sequences:
    """`x @ weight + bias`. This is how a CUDA build of Paddle 3.3 saves every `nn.Linear` that has a bias."""
    product = matmul(g, x, weight, transpose_y=transpose_weight)
    return Sequences(product.data + bias, product.offsets)


@operator("fused_gemm_epilogue", inputs=["X", "Y", "Bias"], pir="fused_gemm_epilogue")
def gemm_epilogue(
    g: Lowering,
    x: Tensor,
    y: Tensor,
    bias: Tensor,
    *,
    trans_x: bool = False,
    trans_y: bool = False,
    activation: Literal["none", "relu", "gelu"] = "none",
) -> Tensor:
    """`activation(x @ y + bias)`. The gelu is cuBLAS's, which is the estimate by a tanh."""
    g.require(x.rank == 2 or not trans_x, "only a matrix can be transposed, not {}", x.shape)
    result = _biased(g, matmul(g, Sequences(x), y, transpose_x=trans_x, transpose_y=trans_y).data, bias)
    if activation == "gelu":
        return gelu(g, result, approximate=True)
    return relu(g, result) if activation == "relu" else result


@operator(
    "fused_bias_act",
    inputs=["x", "bias"],
    outputs=["out"],
    pir="fused_bias_act(x, bias, dequant_scales, shift, smooth)",
    ignores=f"compute_dtype {_QUANTISATION}",
)
def bias_activation(
    g: Lowering,
    x: Tensor,
    bias: Tensor | None = None,
    *,
    act_method: Literal["gelu", "relu", "geglu", "swiglu"] = "gelu",
    quant_scale: float = -1.0,
) -> Tensor:
    """An activation of `x + bias`. The gated ones multiply that of the last axis's first half by its second half."""
    _refuse_quantised(quant_scale)
    x = _biased(g, x, bias)
    if act_method == "geglu":
        gate, value = gate_and_value(g, x)
        return gelu(g, gate) * value
    return swiglu(g, x) if act_method == "swiglu" else gelu(g, x) if act_method == "gelu" else relu(g, x)


@operator(
    "fused_dropout_add",
    inputs=["x", "y"],
    outputs=["out"],
    pir="fused_dropout_add(x, y, seed_tensor)",
    ignores="seed_tensor seed fix_seed",
)
def dropout_add(g: Lowering, x: Tensor, y: Tensor, *, p: float = 0.5, mode: DropoutMode = "upscale_in_train") -> Tensor:
    """`dropout(x) + y`."""
    return _dropout(x, p, mode) + y


@operator(
    "fused_bias_dropout_residual_layer_norm",
    inputs=["X", "Residual", "Bias", "LnScale", "LnBias"],
    outputs=["Y"],
    pir="fused_bias_dropout_residual_layer_norm",
    ignores=_seeds("dropout"),
)
def bias_dropout_residual_layer_norm(
    g: Lowering,
    x: Tensor,
    residual: Tensor,
    bias: Tensor | None = None,
    scale: Tensor | None = None,
    shift: Tensor | None = None,
    *,
    dropout_rate: float = 0.5,
    dropout_implementation: DropoutMode = "downgrade_in_infer",
    ln_epsilon: float = 1e-5,
) -> Tensor:
    """`layer_norm(residual + dropout(x + bias))` along the last axis."""
    total = residual + _dropout(_biased(g, x, bias), dropout_rate, dropout_implementation)
    return _normalised(g, total, scale, shift, ln_epsilon)


def _residual_sum(g: Lowering, x: Tensor, bias: Tensor | None, residual: Tensor | None, first_axis: int) -> Tensor:
    """Paddle's kernels read the bias only beside a residual."""
    if residual is None:
        return x
    return affine_along(g, x, None, bias, *range(g.axis(first_axis, x.rank), x.rank)) + residual


@operator(
    "fused_bias_residual_layernorm",
    inputs=["x", "bias", "residual", "norm_weight", "norm_bias"],
    outputs=["out", "residual_out"],
    pir="fused_bias_residual_layernorm",
    ignores=_QUANTISATION,
)
def residual_layer_norm(
    g: Lowering,
    x: Tensor,
    bias: Tensor | None = None,
    residual: Tensor | None = None,
    scale: Tensor | None = None,
    shift: Tensor | None = None,
    *,
    epsilon: float,
    residual_alpha: float = 1.0,
    begin_norm_axis: int = 1,
    quant_scale: float = -1.0,
) -> tuple[Tensor, Tensor]:
    """The `layer_norm` of `x + bias + residual_alpha * residual`, and that sum. Without a residual, that of `x`.

    With a residual and neither a scale nor a shift, the sum is not normalised.
    """
    _refuse_quantised(quant_scale)
    total = _residual_sum(g, x, bias, None if residual is None else affine(residual, residual_alpha), begin_norm_axis)
    if residual is not None and scale is None and shift is None:
        return total, total
    return layer_norm(g, total, scale, shift, epsilon=epsilon, begin_norm_axis=begin_norm_axis), total


@operator(
    "rms_norm",
    "fused_rms_norm_quant",
    inputs=["x", "bias", "residual", "norm_weight", "norm_bias"],
    outputs=["out", "residual_out"],
    pir="fused_rms_norm_quant",
    ignores=_QUANTISATION,
)
def residual_rms_norm(
    g: Lowering,
    x: Tensor,
    bias: Tensor | None = None,
    residual: Tensor | None = None,
    scale: Tensor | None = None,
    shift: Tensor | None = None,
    *,
    epsilon: float,
    begin_norm_axis: int = 1,
    quant_scale: float = -1.0,
) -> tuple[Tensor, Tensor]:
    """`x + bias + residual` over its root mean square, scaled and shifted, and that sum. Without a residual, `x`."""
    _refuse_quantised(quant_scale)
    total = _residual_sum(g, x, bias, residual, begin_norm_axis)
    axes = range(g.axis(begin_norm_axis, x.rank), x.rank)
    result = rms_norm(g, total, scale, normalized_shape=[g.pin(x.shape[axis]) for axis in axes], epsilon=epsilon)
    return affine_along(g, result, None, shift, *axes), total


@operator("fused_rms_norm_ext", inputs=["x", "scale"], outputs=["y"], pir=["fused_rms_norm_ext", "fast_rms_norm"])
def last_axis_rms_norm(g: Lowering, x: Tensor, scale: Tensor, *, epsilon: float = 1e-5) -> Tensor:
    """Divide by the root mean square along the last axis, then scale."""
    return residual_rms_norm(g, x, scale=scale, epsilon=epsilon, begin_norm_axis=-1)[0]


@operator(inputs=["x", "scale", "bias"], pir="fast_ln")
def last_axis_layer_norm(g: Lowering, x: Tensor, scale: Tensor, bias: Tensor, *, epsilon: float = 1e-5) -> Tensor:
    """`layer_norm` along the last axis."""
    return _normalised(g, x, scale, bias, epsilon)


@operator(
    "fused_feedforward",
    inputs=["X", "Linear1Weight", "Linear2Weight", "Linear1Bias", "Linear2Bias", *_norms("Ln1", "Ln2")],
    pir="fused_feedforward(x, Dropout1Seed, Dropout2Seed, weight1, bias1, weight2, bias2, "
    "scale1, shift1, scale2, shift2)",
    aliases={"dropout1_rate": "dropout1_prob", "dropout2_rate": "dropout2_prob"},
    ignores=f"Dropout1Seed Dropout2Seed dropout1_seed_val dropout2_seed_val {_seeds('dropout1', 'dropout2')}",
)
def feedforward(
    g: Lowering,
    x: Tensor,
    weight1: Tensor,
    weight2: Tensor,
    bias1: Tensor | None = None,
    bias2: Tensor | None = None,
    scale1: Tensor | None = None,
    shift1: Tensor | None = None,
    scale2: Tensor | None = None,
    shift2: Tensor | None = None,
    *,
    pre_layer_norm: bool = False,
    ln1_epsilon: float = 1e-5,
    ln2_epsilon: float = 1e-5,
    act_method: Literal["gelu", "relu"] = "gelu",
    dropout1_rate: float = 0.5,
    dropout2_rate: float = 0.5,
    dropout1_implementation: DropoutMode = "downgrade_in_infer",
    dropout2_implementation: DropoutMode = "downgrade_in_infer",
    add_residual: bool = True,
    ring_id: int = -1,
) -> Tensor:
    """A transformer's two dense layers and their residual, with a layer norm before them or else after."""
    _refuse_parallel(ring_id)
    hidden = _normalised(g, x, scale1, shift1, ln1_epsilon) if pre_layer_norm else x
    hidden = bias_activation(g, g.matmul(hidden, weight1), bias1, act_method=act_method)
    hidden = _dropout(hidden, dropout1_rate, dropout1_implementation)
    result = _dropout(_biased(g, g.matmul(hidden, weight2), bias2), dropout2_rate, dropout2_implementation)
    result = x + result if add_residual else result
    return result if pre_layer_norm else _normalised(g, result, scale2, shift2, ln2_epsilon)


@operator(
    "fused_attention",
    inputs=["X", "QKVW", "OutLinearW", "QKVBias", "OutLinearBias", "CacheKV", "SrcMask", *_norms("Ln", "Ln2")],
    outputs=["Y", "CacheKVOut"],
    pir="fused_attention(x, scale1, shift1, qkv_weight, qkv_bias, cache, mask, weight, bias, scale2, shift2)"
    f" -> {'unused, ' * 18}CacheKVOut, Y",
    ignores=_seeds("attn_dropout", "dropout"),
)
def self_attention(
    g: Lowering,
    x: Tensor,
    qkv_weight: Tensor,
    weight: Tensor,
    qkv_bias: Tensor | None = None,
    bias: Tensor | None = None,
    cache: Tensor | None = None,
    mask: Tensor | None = None,
    scale1: Tensor | None = None,
    shift1: Tensor | None = None,
    scale2: Tensor | None = None,
    shift2: Tensor | None = None,
    *,
    num_heads: int = -1,
    transpose_qkv_wb: bool = False,
    pre_layer_norm: bool = False,
    epsilon: float = 1e-5,
    ln_epsilon: float = 1e-5,
    attn_dropout_rate: float = 0.5,
    attn_dropout_implementation: DropoutMode = "upscale_in_train",
    dropout_rate: float = 0.5,
    dropout_implementation: DropoutMode = "downgrade_in_infer",
    add_residual: bool = True,
    ring_id: int = -1,
) -> tuple[Tensor, Tensor]:
    """A transformer's self-attention, its projections and its residual, with a layer norm before them or else after.

    `qkv_weight` is [3, heads, width, features], or with `transpose_qkv_wb` [features, 3 * heads * width]. The cache is
    earlier keys and values, [2, batch, heads, length, width], and the second result is the cache with the new ones.
    """
    _refuse_parallel(ring_id)
    ranks = x.rank, qkv_weight.rank
    g.require(ranks == (3, 2 if transpose_qkv_wb else 4), "its input and its weight cannot have {} axes", ranks)
    if transpose_qkv_wb:
        g.require(num_heads > 0, "num_heads must be positive, not {}", num_heads)
        heads, width = num_heads, qkv_weight.shape[1] // (3 * num_heads)
    else:
        heads, width = g.pin(qkv_weight.shape[1]), qkv_weight.shape[2]
        qkv_weight = g.transpose(g.reshape(qkv_weight, (3 * heads * width, qkv_weight.shape[3])), [1, 0])
    batch, length, _ = x.shape
    hidden = _normalised(g, x, scale1, shift1, epsilon) if pre_layer_norm else x
    projected = g.reshape(_biased(g, g.matmul(hidden, qkv_weight), qkv_bias), (batch, length, 3, heads, width))
    q, keys_and_values = g.split(g.transpose(projected, [2, 0, 3, 1, 4]), 0, [1, 2])
    if cache is not None:
        g.require(cache.rank == 5 and cache.shape[0] == 2, "the cache cannot have the shape {}", cache.shape)
        keys_and_values = g.concat([cache, keys_and_values], 3)
    q, k, v = (g.squeeze(part, 0) for part in (q, *g.split(keys_and_values, 0, [1, 1])))
    attended = _dropout(attend(g, q, k, v, mask), attn_dropout_rate, attn_dropout_implementation)
    merged = g.reshape(g.transpose(attended, [0, 2, 1, 3]), (batch, length, heads * width))
    result = _dropout(_biased(g, g.matmul(merged, weight), bias), dropout_rate, dropout_implementation)
    result = x + result if add_residual else result
    return result if pre_layer_norm else _normalised(g, result, scale2, shift2, ln_epsilon), keys_and_values
