"""Makes a CPU build of Paddle save the operators that a CUDA build does.

Paddle's Python code chooses operators by asking about the build, the device and some flags. The CPU build can add the
chosen operators to a program, and save it, though it has no kernels for most of them.
"""

from __future__ import annotations

import ctypes
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from unittest import mock

import paddle

# Only the code that builds layers is misled. The code that allocates, runs and saves must go on using the CPU.
_LAYER_CODE = ("paddle.nn", "paddle.tensor", "paddle.compat", "paddle.incubate.nn", "paddle.vision", "paddle.static.nn")
_ANSWERS = {"is_compiled_with_cuda": True, "is_bf16_supported": True, "get_cudnn_version": 90100, "get_device": "gpu:0"}
# An A100, which has every kind of fused attention.
_ATTENTION_ANSWERS = {
    "check_cuda_is_available": True,
    "check_all_tensors_on_device": True,
    "check_flash_attention_hardware_support": True,
    "check_mem_efficient_hardware_support": True,
    "get_device_capability": (8, 0),
}
# The flags that only a CUDA build defines, with their defaults.
FLAGS = {"FLAGS_conv2d_disable_cudnn": False, "FLAGS_cudnn_deterministic": False, "FLAGS_flash_attn_version": 2}


# FLOAT16, FLOAT32 and BFLOAT16 in the interface for plug-ins.
_KERNEL_TYPES = 10, 11, 13
_NEVER_RUN = ctypes.CFUNCTYPE(None)(lambda: None)
# The main results of the operators that Paddle 2 cannot infer without a kernel, and the input whose type each has.
_RESULTS = {"out": "q query x", "output": "query", "Out": "X", "Y": "X", "CacheKVOut": "CacheKV"}
_RESULTS.update(residual_out="x", out_q="q", out_k="k", out_v="v")


@contextmanager
def pretend() -> Iterator[None]:
    """The kernels that this declares stay for the rest of the process."""
    modules = [module for name, module in list(sys.modules.items()) if name.partition(".")[0] == "paddle"]
    modules = [module for module in modules if module is not None]
    with ExitStack() as stack:
        for module in modules:
            answers = _ANSWERS
            if module.__name__ == "paddle.nn.functional.sdpa":
                answers = {**answers, **_ATTENTION_ANSWERS}
            for name in answers.keys() & vars(module).keys():
                stack.enter_context(mock.patch.object(module, name, _answering(getattr(module, name), answers[name])))
            if "get_flags" in vars(module):
                stack.enter_context(mock.patch.object(module, "get_flags", _with_cuda_flags(module.get_flags)))
        if "paddle.nn.attention.sdpa" in sys.modules:
            enabled = paddle.nn.attention.sdpa._backend_enabled
            stack.enter_context(mock.patch.dict(enabled, dict.fromkeys(enabled, True)))
        if paddle.__version__.startswith("2."):
            block = paddle.base.framework.Block
            stack.enter_context(mock.patch.object(block, "append_op", _without_kernels(block.append_op)))
        else:
            _declare_gpu_kernels()
        yield


def _declare_gpu_kernels() -> None:
    """PIR adds an operation only if some device has a kernel for its type, so register empty ones, as a plug-in."""
    library = ctypes.CDLL(str(Path(paddle.__file__).parent / "libs" / "libphi_core.so"))
    no_arguments = (ctypes.c_size_t(0), None) * 3
    for name in dir(paddle.base.core.pir.ops):
        for dtype in _KERNEL_TYPES:
            library.PD_RegisterPhiKernel(name.encode(), b"GPU", dtype, 0, *no_arguments, _NEVER_RUN, _NEVER_RUN, None)
    # CustomKernelMap::Instance().RegisterCustomKernels(), which Paddle calls after it has loaded a plug-in.
    instance = library._ZN3phi15CustomKernelMap8InstanceEv
    instance.restype = ctypes.c_void_p
    library._ZN3phi15CustomKernelMap21RegisterCustomKernelsEv(ctypes.c_void_p(instance()))


def _without_kernels(original):
    """Paddle 2's CPU build cannot infer the results of GPU operators, and does not know some at all."""

    def append_op(block, *arguments, **given):
        kind = given.get("type", "")
        if not kind.startswith(("fused_", "flash_attn")) and not kind.endswith(("_attention", "rms_norm")):
            return original(block, *arguments, **given)
        description = block.desc.append_op()
        description.set_type(kind)
        inputs, outputs = (_slots(given[part]) for part in ("inputs", "outputs"))
        for slot, variables in inputs.items():
            description.set_input(slot, [variable.name for variable in variables])
        for slot, variables in outputs.items():
            description.set_output(slot, [variable.name for variable in variables])
            for source in inputs.keys() & _RESULTS.get(slot, "").split():
                variables[0].desc.set_shape(inputs[source][0].shape)
                variables[0].desc.set_dtype(inputs[source][0].dtype)
        for name, value in {**given.get("attrs", {}), "op_role": 0}.items():
            description._set_attr(name, value)
        block._sync_with_cpp()
        return block.ops[-1]

    return append_op


def _slots(given: dict) -> dict:
    return {slot: item if isinstance(item, list) else [item] for slot, item in given.items() if item is not None}


def _answering(original, answer):
    def ask(*arguments, **keywords):
        caller = sys._getframe(1).f_globals.get("__name__", "")
        return answer if caller.startswith(_LAYER_CODE) else original(*arguments, **keywords)

    return ask


def _with_cuda_flags(original):
    def get_flags(names):
        names = [names] if isinstance(names, str) else names
        return {name: FLAGS[name] if name in FLAGS else original(name)[name] for name in names}

    return get_flags
