"""Times upcreek beside Paddle, OpenVINO and ONNX Runtime. `python -m benchmarks --help` says how."""
