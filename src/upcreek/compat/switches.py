"""The part of a Config that tunes Paddle's own machinery. All is accepted, and only oneDNN's precisions matter."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any


def _ignored(self: Switches, *arguments: Any, **keywords: Any) -> None:
    """Accepted, and has no effect."""


def _sets(name: str, value: bool) -> Callable[..., None]:
    def method(self: Switches, *arguments: Any, **keywords: Any) -> None:
        self._switches[name] = value

    return method


def _switches(name: str) -> Callable[..., None]:
    def method(self: Switches, x: bool = True) -> None:
        """Remembered, and has no effect."""
        self._switches[name] = bool(x)

    return method


def _reads(name: str, default: bool = False) -> Callable[..., bool]:
    return lambda self: self._switches.get(name, default)


class PassBuilder:
    """A list of the names of passes, none of which is run."""

    def __init__(self) -> None:
        self._passes: list[str] = []

    def all_passes(self) -> list[str]:
        return list(self._passes)

    def set_passes(self, passes: list[str]) -> None:
        self._passes = list(passes)

    def append_pass(self, name: str) -> None:
        self._passes.append(name)

    def insert_pass(self, position: int, name: str) -> None:
        self._passes.insert(position, name)

    def delete_pass(self, name: str) -> None:
        self._passes = [other for other in self._passes if other != name]

    def analysis_passes(self) -> list[str]:
        return []

    def debug_string(self) -> str:
        return "\n".join(self._passes)

    append_analysis_pass = turn_on_debug = _ignored


class Switches:
    """Paddle 3 spells oneDNN's switches in two ways. Programs test for some of these names with `hasattr`."""

    def __init__(self) -> None:
        self._switches: dict[str, bool] = {}
        self._pass_builder = PassBuilder()
        self._tensorrt_level = 3

    def pass_builder(self) -> PassBuilder:
        return self._pass_builder

    def delete_pass(self, name: str) -> None:
        self._pass_builder.delete_pass(name)

    def set_tensorrt_optimization_level(self, level: int) -> None:
        self._tensorrt_level = level

    def tensorrt_optimization_level(self) -> int:
        return self._tensorrt_level

    switch_ir_optim = _switches("ir")
    ir_optim = _reads("ir", True)
    enable_new_ir = _switches("new ir")
    new_ir_enabled = _reads("new ir")
    switch_specify_input_names = _switches("names")
    specify_input_name = _reads("names")
    switch_use_feed_fetch_ops = _ignored
    use_feed_fetch_ops_enabled = _reads("feed and fetch")
    disable_glog_info = _sets("quiet", True)
    glog_info_disabled = _reads("quiet")
    enable_memory_optim = enable_new_executor = enable_cinn = enable_custom_passes = enable_profile = _ignored
    set_optimization_level = set_optim_cache_dir = enable_save_optim_model = use_optimized_model = _ignored
    switch_ir_debug = _ignored

    enable_mkldnn = enable_onednn = _sets("onednn", True)
    disable_mkldnn = disable_onednn = _sets("onednn", False)
    mkldnn_enabled = onednn_enabled = _reads("onednn", True)
    enable_mkldnn_int8 = enable_onednn_int8 = _sets("int8", True)
    mkldnn_int8_enabled = onednn_int8_enabled = _reads("int8")
    enable_mkldnn_bfloat16 = enable_onednn_bfloat16 = _sets("bfloat16", True)
    set_bfloat16_op = set_mkldnn_op = set_onednn_op = _ignored
    set_mkldnn_cache_capacity = set_onednn_cache_capacity = _ignored
    disable_mkldnn_fc_passes = disable_onednn_fc_passes = _ignored

    enable_onnxruntime = _sets("onnxruntime", True)
    disable_onnxruntime = _sets("onnxruntime", False)
    onnxruntime_enabled = _reads("onnxruntime")
    enable_ort_optimization = _ignored
    enable_openvino_engine = _sets("openvino", True)
    openvino_engine_enabled = _reads("openvino")
    enable_lite_engine = _sets("lite", True)
    lite_engine_enabled = _reads("lite")

    enable_low_precision_io = exp_enable_use_cutlass = exp_sparse_conv_using_buffer = _ignored
    exp_disable_mixed_precision_ops = exp_enable_mixed_precision_ops = _ignored
    set_xpu_config = set_ipu_config = set_ipu_custom_info = load_ipu_config = _ignored

    enable_tensorrt_explicit_quantization = _sets("quantization", True)
    tensorrt_explicit_quantization_enabled = _reads("quantization")
    enable_tensorrt_inspector = _sets("inspector", True)
    tensorrt_inspector_enabled = _reads("inspector")
    enable_tensorrt_varseqlen = _sets("varseqlen", True)
    tensorrt_varseqlen_enabled = _reads("varseqlen")
    enable_tensorrt_dla = _sets("dla", True)
    tensorrt_dla_enabled = _reads("dla")
    enable_tensorrt_memory_optim = mark_trt_engine_outputs = exp_specify_tensorrt_subgraph_precision = _ignored
    exp_disable_tensorrt_subgraph = exp_disable_tensorrt_dynamic_shape_ops = _ignored
    tuned_tensorrt_dynamic_shape = _reads("tuned")
    trt_allow_build_at_runtime = _reads("rebuild")
