"""Small ONNX models, written in ONNX's own text syntax."""

import numpy as np
import onnx

SCALER = "(float[n] x) => (float[n] y) { scaled = Mul(x, factor)  y = Add(scaled, one) }"


def onnx_model(graph, *, opset=18, functions="", metadata=None, **weights):
    """`graph` is `(inputs) => (outputs) { nodes }`. Its functions are in the domain `local`."""
    header = f'<ir_version: 9, opset_import: ["" : {opset}, "local" : 1, "com.microsoft" : 1]>'
    model = onnx.parser.parse_model(f"{header} main {graph} {functions}")
    model.graph.initializer.extend(onnx.numpy_helper.from_array(np.asarray(x), name) for name, x in weights.items())
    onnx.helper.set_model_props(model, metadata or {})
    return model


def write_onnx(file, graph, *, external=None, **options):
    """`external` names a file beside it, for all its weights."""
    file.parent.mkdir(parents=True, exist_ok=True)
    model = onnx_model(graph, **options)
    onnx.save(model, file, "protobuf", save_as_external_data=bool(external), location=external, size_threshold=0)
    return file


def write_onnx_scaler(file, factor=2, **options):
    """A model that gives `factor * x + 1`, as `write_scaler` writes for Paddle."""
    return write_onnx(file, SCALER, factor=np.float32([factor]), one=np.float32([1]), **options)
