"""ONNX files. Only `external` works without the onnx package, as a start from the cache must."""
