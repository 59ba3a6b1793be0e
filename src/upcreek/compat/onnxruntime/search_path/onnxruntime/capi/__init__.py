"""Where programs find ONNX Runtime's errors."""
