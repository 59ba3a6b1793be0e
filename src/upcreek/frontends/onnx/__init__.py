"""Lowers ONNX models to core operators."""
