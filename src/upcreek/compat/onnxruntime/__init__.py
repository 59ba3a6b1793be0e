"""The part of ONNX Runtime's Python interface that inference programs use. `search_path` is how Python finds it."""
