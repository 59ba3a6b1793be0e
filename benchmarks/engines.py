"""How each engine loads and runs a model. Each runs in its own environment, so imports wait until they are needed."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np


class Feed(NamedTuple):
    arrays: dict[str, np.ndarray]
    offsets: dict[str, list[list[int]]] = {}  # noqa: RUF012

    def for_upcreek(self) -> dict[str, Any]:
        from upcreek import Ragged

        return self.arrays | {name: Ragged(self.arrays[name], offsets) for name, offsets in self.offsets.items()}


Run = Callable[[Feed], list[np.ndarray]]


def load_upcreek(graph: Path, weights: Path | None, threads: int, *, precision: str = "fp32") -> Run:
    import upcreek

    model = upcreek.load(graph, threads=threads, precision=precision)
    return lambda feed: [np.asarray(output) for output in model.run(feed.for_upcreek())]


def load_paddle(graph: Path, weights: Path | None, threads: int, *, plain: bool = False) -> Run:
    from paddle import inference

    config = inference.Config(str(graph), str(weights)) if weights else inference.Config(str(graph.parent))
    config.disable_gpu()
    config.disable_glog_info()
    config.set_cpu_math_library_num_threads(threads)
    if plain:
        config.disable_mkldnn()
        config.switch_ir_optim(False)
    else:
        config.enable_mkldnn()
        # As PaddleOCR sets it: without a bound, each new shape's kernels stay in memory.
        config.set_mkldnn_cache_capacity(10)
    predictor = inference.create_predictor(config)
    inputs = {name: predictor.get_input_handle(name) for name in predictor.get_input_names()}
    outputs = predictor.get_output_names()

    def run(feed: Feed) -> list[np.ndarray]:
        for name, array in feed.arrays.items():
            inputs[name].copy_from_cpu(array)
        for name, offsets in feed.offsets.items():
            inputs[name].set_lod(offsets)
        predictor.run()
        return [predictor.get_output_handle(name).copy_to_cpu() for name in outputs]

    return run


def load_openvino(graph: Any, weights: Path | None, threads: int, *, fp32: bool = True) -> Run:
    import openvino

    # Left to itself it computes in bf16 where the processor has that, and misses Paddle's outputs.
    settings = {"INFERENCE_PRECISION_HINT": "f32"} if fp32 else {}
    settings |= {"INFERENCE_NUM_THREADS": threads, "PERFORMANCE_HINT": "LATENCY"}
    request = openvino.Core().compile_model(graph, "CPU", settings).create_infer_request()
    return lambda feed: list(request.infer(feed.arrays, share_inputs=True).to_tuple())


def load_onnxruntime(graph: Path, weights: Path | None, threads: int, *, plain: bool = False) -> Run:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    if plain:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
    return lambda feed: session.run(None, feed.arrays)


class Engine(NamedTuple):
    title: str
    package: str
    environment: str | None
    """Its name in tools.environments, or None for the Python that runs the benchmark."""
    load: Callable[[Path, Path | None, int], Run]
    ragged: bool = True
    formats: tuple[str, ...] = ("paddle", "onnx")
    """Those that it is given. An engine without "paddle" gets paddle2onnx's copy of a Paddle model."""


ENGINES = {
    "upcreek": Engine("upcreek", "upcreek", None, load_upcreek),
    "paddle": Engine("Paddle", "paddlepaddle", "paddle3", load_paddle, formats=("paddle",)),
    "openvino": Engine("OpenVINO", "openvino", "openvino", load_openvino, ragged=False),
    "onnxruntime": Engine(
        "ONNX Runtime", "onnxruntime", "onnxruntime", load_onnxruntime, ragged=False, formats=("onnx",)
    ),
}
OURS = ENGINES["upcreek"]

# Paddle with oneDNN and its graph rewrites off gives the outputs that every engine must match.
JUDGE = Engine("plain Paddle", "paddlepaddle", "paddle3", partial(load_paddle, plain=True))
# For a model that is published only as ONNX, ONNX Runtime does.
ONNX_JUDGE = ENGINES["onnxruntime"]._replace(load=partial(load_onnxruntime, plain=True))
