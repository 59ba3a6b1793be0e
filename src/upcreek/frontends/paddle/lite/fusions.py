"""Splits Lite's fusions, most of which are only extra attributes on an ordinary operator."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from upcreek.formats.paddle.program import Operation
from upcreek.frontends.paddle.lite.chain import Chain

Activations = Mapping[str, Mapping[str, str]]
"""For each activation that an operator may have absorbed, the names under which it keeps that one's attributes."""

_PLAIN: Activations = {"relu": {}, "sigmoid": {}, "tanh": {}, "abs": {}}
_WITH_ALPHA: Activations = {"relu": {}, "relu6": {"threshold": "alpha"}, "leaky_relu": {"alpha": "alpha"}}
_OF_CONVOLUTION: Activations = {
    **_PLAIN,
    "relu6": {"threshold": "fuse_brelu_threshold"},
    "leaky_relu": {"alpha": "leaky_relu_alpha"},
    "hard_swish": {"threshold": "hard_swish_threshold", "scale": "hard_swish_scale", "offset": "hard_swish_offset"},
    "hard_sigmoid": {"slope": "slope", "offset": "offset"},
    "swish": {"beta": "swish_scale"},
    "prelu": {"mode": "prelu_mode"},
}

# An operator that replaces a matrix product inherits these, and Lite reads none of them.
_OF_MATMUL = "transpose_X transpose_Y trans_x trans_y alpha head_number"


def split(chain: Chain) -> None:
    """Move each fusion that is known here out of the first operation, into steps after it."""
    operator = chain.first.type
    if re.fullmatch(r"(depthwise_)?conv[23]d(_transpose)?", operator):
        _convolution(chain)
    elif re.fullmatch(r"elementwise_\w+|fusion_elementwise_\w+_activation", operator):
        _elementwise(chain)
    elif operator == "fc":
        _fully_connected(chain)
    elif operator == "sparse_conv2d":
        _sparse_convolution(chain)
    elif operator == "fused_attention" and "Residual" in chain.first.inputs:
        chain.first.type = "lite_fused_attention"  # Paddle has another operator of that name
    elif operator == "mul":
        chain.drop(_OF_MATMUL)
    elif operator in ("scale", "instance_norm"):
        if _activate(chain, "activation_type", _WITH_ALPHA):
            chain.drop("threshold")
            if chain.take("fuse_scaleact"):
                chain.then("scale", scale=chain.take("scale1"), bias=chain.take("bias1"))
    elif operator == "greater_than" and chain.take("fuse_greater_than"):
        chain.then("cast", out_dtype="float32")


def _activate(chain: Chain, attribute: str, known: Activations, slopes: str = "") -> bool:
    """Split off the activation that an attribute names, if it is known. A PReLU's slopes are in the slot `slopes`."""
    name: Any = chain.first.attributes.get(attribute)
    if not isinstance(name, str) or name not in known:
        return False
    chain.drop(f"{attribute} fuse_{name}")
    settings = {own: chain.take(stored) for own, stored in known[name].items()}
    chain.then(name, {"Alpha": slopes} if name == "prelu" else {}, **settings)
    return True


def _convolution(chain: Chain) -> None:
    attributes = chain.first.attributes
    if attributes.get("with_act"):
        if _activate(chain, "act_type", _OF_CONVOLUTION, "Prelu_alpha"):
            chain.drop("with_act")
    elif chain.take("fuse_relu"):
        chain.then("relu")
    # A scale is folded into the weights; of its activation only the name is kept.
    _activate(chain, "scale_activation_type", {"relu": {}, "relu6": {}})
    if attributes.get("fuse_elementwise_op_type") in ("elementwise_add", "fusion_elementwise_add_activation"):
        chain.then("elementwise_add", {"Y": "SecondInput"})
        if chain.take("fuse_elementwise_op_type") != "elementwise_add":
            chain.then("relu")


def _sparse_convolution(chain: Chain) -> None:
    operation = chain.first
    stored = {slot: operation.inputs.pop(slot, ()) for slot in ("NonZeroWeights", "OcNonZeros", "Diffs")}
    settings = {"first_ic": chain.take("first_ic", 0), "flag_semi": chain.take("flag_semi", 0)}
    if operation.attributes.get("enable_int8"):
        settings["scales"] = chain.take("Filter0_scale", [])
    dense = tuple(f"{name}/filter" for name in operation.outputs.get("Output", ()))
    operation.type, operation.inputs["Filter"] = "conv2d", dense
    _convolution(chain)
    inputs = {"Input": operation.inputs.get("Input", ()), **stored}
    chain.operations.insert(0, Operation("lite_sparse_filter", inputs, {"Out": dense}, settings))


def _elementwise(chain: Chain) -> None:
    operation = chain.first
    if chain.take("fuse_scale"):
        chain.then("scale", scale=chain.take("scale"), bias=chain.take("bias"))
        _activate(chain, "activation_type", _WITH_ALPHA)
        chain.drop("alpha")
    if operation.type.startswith("fusion_"):
        operation.type = operation.type.removeprefix("fusion_").removesuffix("_activation")
        _activate(
            chain, "act_type", {**_PLAIN, "relu6": {"threshold": "alpha"}, "gelu": {"approximate": "approximate"}}
        )


def _fully_connected(chain: Chain) -> None:
    _activate(chain, "activation_type", {**_WITH_ALPHA, "prelu": {"mode": "prelu_mode"}}, "Alpha")
    if chain.take("op_type") in ("matmul", "matmul_v2"):
        chain.first.attributes["in_num_col_dims"] = -1
    chain.drop(f"{_OF_MATMUL} x_num_col_dims y_num_col_dims scale_x scale_y scale_out")
