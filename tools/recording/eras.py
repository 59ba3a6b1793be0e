"""Saving and running a model, in whichever Paddle is installed."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path

import numpy as np
import paddle

from tools.recording.recipes import Ragged

FLUID = paddle.__version__.startswith("1.")
if FLUID:
    from paddle import fluid as base
    from paddle import fluid as static
    from paddle.fluid.proto import framework_pb2
else:
    from paddle import base, static
    from paddle.base.proto import framework_pb2

    paddle.enable_static()


def seed(number: int) -> None:
    """Fix the random weights of Paddle's own layers."""
    if FLUID:
        static.default_startup_program().random_seed = number
    else:
        paddle.seed(number)


def parameter(name: str, value: np.ndarray):
    """Declare a parameter shaped like `value`. `initialise` fills it, as no initialiser takes every type."""
    create = base.layers.create_parameter if FLUID else paddle.create_parameter
    zero = (base if FLUID else paddle.nn).initializer.Constant(0)
    return create(list(value.shape), value.dtype.name, attr=base.ParamAttr(name, initializer=zero))


def initialise(weights: dict[str, np.ndarray]) -> None:
    _executor().run(static.default_startup_program())
    for name, value in weights.items():
        static.global_scope().find_var(name).get_tensor().set(np.array(value, order="C"), base.CPUPlace())


def save(folder: Path, inputs: list, outputs: list) -> None:
    if FLUID:
        names = [variable.name for variable in inputs]
        base.io.save_inference_model(str(folder), names, outputs, _executor(), params_filename="__params__")
    else:
        static.save_inference_model(str(folder / "inference"), inputs, outputs, _executor())
    for path in (*folder.glob("__model__"), *folder.glob("*.pdmodel")):
        _drop_call_stacks(path)


def export(folder: Path, function: Callable, inputs: list) -> None:
    """Save Python code as users of Paddle 2 and 3 do, with its own control flow turned into operators."""
    specs = [static.InputSpec(variable.shape, variable.dtype, variable.name) for variable in inputs]
    paddle.disable_static()
    paddle.jit.save(paddle.jit.to_static(function, specs, full_graph=True), str(folder / "inference"))
    for path in folder.glob("*.pdmodel"):
        _drop_call_stacks(path)


def predict(folder: Path, feed: dict[str, Ragged]) -> list[Ragged]:
    """Load the saved files afresh and run them on Paddle's plain kernels, with no rewriting."""
    if FLUID:
        # The predictor of 1.8 passes only three element types; its executor runs the same kernels.
        with base.scope_guard(base.Scope()):
            weights = "__params__" if (folder / "__params__").exists() else None
            program, _, outputs = base.io.load_inference_model(str(folder), _executor(), params_filename=weights)
            return execute(program, feed, outputs)
    (graph,) = (*folder.glob("*.pdmodel"), *folder.glob("*.json"))
    weights = graph.with_suffix(".pdiparams")
    config = paddle.inference.Config(str(graph), str(weights) if weights.exists() else "")
    config.disable_gpu()
    config.disable_mkldnn()
    config.disable_glog_info()
    config.switch_ir_optim(False)
    predictor = paddle.inference.create_predictor(config)
    for name in predictor.get_input_names():
        handle = predictor.get_input_handle(name)
        handle.copy_from_cpu(np.array(feed[name].data, order="C"))
        handle.set_lod(feed[name].offsets)
    predictor.run()
    handles = [predictor.get_output_handle(name) for name in predictor.get_output_names()]
    return [Ragged(handle.copy_to_cpu(), handle.lod()) for handle in handles]


def execute(program, feed: dict[str, Ragged], outputs: list) -> list[Ragged]:
    tensors = {name: _tensor(value) for name, value in feed.items()}
    results = _executor().run(program, feed=tensors, fetch_list=outputs, return_numpy=False)
    return [Ragged(np.array(result), result.lod()) for result in results]


def append_gradients(inputs: list, outputs: dict) -> list:
    """Add an input cotangent_I for each output I, and return the gradients that they give `inputs`."""
    total = base.layers.reduce_sum if FLUID else paddle.sum
    products = [
        total(output * static.data(f"cotangent_{index}", list(output.shape), output.dtype))
        for index, output in outputs.items()
    ]
    return static.gradients(sum(products[1:], products[0]), inputs)


def _executor():
    return static.Executor(base.CPUPlace())


def _tensor(value: Ragged):
    tensor = base.core.DenseTensor() if hasattr(base.core, "DenseTensor") else base.core.LoDTensor()
    tensor.set(np.array(value.data, order="C"), base.CPUPlace())
    if value.offsets:
        tensor.set_lod(value.offsets)
    return tensor


def _drop_call_stacks(path: Path) -> None:
    """Paddle stores with each operator the Python stack that made it, full of the recording machine's paths."""
    program = framework_pb2.ProgramDesc.FromString(path.read_bytes())
    for block in program.blocks:
        for operator in block.ops:
            for attribute in operator.attrs:
                if attribute.name == "op_callstack":
                    attribute.ClearField("strings")
    path.write_bytes(program.SerializeToString())
