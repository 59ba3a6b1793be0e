"""upcreek's shim for ONNX Runtime, which provides inference only."""

from upcreek.compat.onnxruntime.shim import populate

populate(globals())
