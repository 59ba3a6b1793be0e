"""Attributes that any operator may carry and that never change what inference computes."""

from __future__ import annotations

import re

_BOOKKEEPING = """
    op_role op_role_var op_namescope op_callstack op_device struct_name name stop_gradient persistable trainable
    is_persistable is_persisable is_inplace inplace is_test origin_id place place_type force_cpu chunk_id
    __@kernel_type_attr@__ @ENABLE_CACHE_RUNTIME_CONTEXT@ @ALL_KERNELS_MUST_COMPUTE_RUNTIME_SHAPE@
"""
_CHOICE_OF_KERNEL = """
    use_cudnn use_gpudnn use_mkldnn use_onednn mkldnn_data_type onednn_data_type use_quantizer use_addto
    exhaustive_search workspace_size_MB force_fp32_output x_data_format y_data_format
"""
_NAMES = frozenset((_BOOKKEEPING + _CHOICE_OF_KERNEL).split())

# Ranges that calibration noted for an int8 kernel, and oneDNN's scales. A float model ignores both.
_CALIBRATION = re.compile(
    r"with_quant_attr|skip_quant|quantization_type|bit_length|(activation|weight)_bits"
    r"|out_threshold|[A-Za-z]+\d+_threshold|Scale_[a-z_]+"
)


def is_inert(name: str) -> bool:
    return name in _NAMES or _CALIBRATION.fullmatch(name) is not None
