"""The peers in int8, each through its own static quantiser.

They calibrate on the first input that they get, which is the one that they are then judged on: their best case.
"""

import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np

from benchmarks.engines import Engine, Feed, Run, load_onnxruntime, load_openvino


def _openvino(graph: Path, threads: int, sample: Feed) -> Run:
    import nncf
    import openvino

    model = openvino.Core().read_model(graph)
    has_tokens = any(array.dtype.kind == "i" for array in sample.arrays.values())
    kind = nncf.ModelType.TRANSFORMER if has_tokens else None
    quantized = nncf.quantize(model, nncf.Dataset([sample.arrays]), subset_size=1, model_type=kind)
    return load_openvino(quantized, None, threads, fp32=False)


def _onnxruntime(graph: Path, threads: int, sample: Feed) -> Run:
    from onnxruntime import quantization

    reader = SimpleNamespace(get_next=partial(next, iter([sample.arrays]), None))
    with tempfile.TemporaryDirectory() as folder:
        prepared, quantized = Path(folder, "prepared.onnx"), Path(folder, "quantized.onnx")
        quantization.quant_pre_process(graph, prepared, skip_symbolic_shape=True)
        quantization.quantize_static(
            prepared, quantized, reader, per_channel=True, activation_type=quantization.QuantType.QUInt8
        )
        return load_onnxruntime(quantized, None, threads)


def _load(quantize: Callable[[Path, int, Feed], Run], graph: Path, weights: Path | None, threads: int) -> Run:
    quantized: Run | None = None

    def run(feed: Feed) -> list[np.ndarray]:
        nonlocal quantized
        quantized = quantized or quantize(graph, threads, feed)
        return quantized(feed)

    return run


QUANTIZED = {
    "openvino": Engine("OpenVINO int8", "openvino", "quantizers", partial(_load, _openvino)),
    "onnxruntime": Engine(
        "ONNX Runtime int8", "onnxruntime", "quantizers", partial(_load, _onnxruntime), formats=("onnx",)
    ),
}
"""By the peer's package."""
