"""ONNX Runtime's errors, each as the one of upcreek's that is raised in its place."""

from upcreek.errors import InputError, ModelError, UnsupportedError, UpcreekError

Fail = RuntimeException = UpcreekError
InvalidArgument = InputError
InvalidGraph = InvalidProtobuf = NoSuchFile = ModelError
NotImplemented = UnsupportedError
