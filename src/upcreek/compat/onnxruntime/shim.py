"""What the module `onnxruntime` holds."""

from __future__ import annotations

from typing import Any, NoReturn

from upcreek.compat.onnxruntime import options, session
from upcreek.compat.refusals import MissingAttributeError

_VERSION = "1.32.0"
"""The release whose interface this follows. Programs compare it with the oldest that they need."""


def _absent(name: str) -> NoReturn:
    raise MissingAttributeError(
        f"upcreek's shim for ONNX Runtime provides inference only, and has no onnxruntime.{name}"
    )


def _do_nothing(*_: object, **__: object) -> None:
    """upcreek keeps no log, reports no usage and loads no libraries of ONNX Runtime's."""


def populate(namespace: dict[str, Any]) -> None:
    classes = (
        *(session.InferenceSession, session.NodeArg, session.ModelMetadata, options.SessionOptions, options.RunOptions),
        *(options.GraphOptimizationLevel, options.ExecutionMode, options.ExecutionOrder),
    )
    idle = "set_default_logger_severity set_default_logger_verbosity disable_telemetry_events preload_dlls"
    namespace.update(
        {item.__name__: item for item in classes},
        **dict.fromkeys(idle.split(), _do_nothing),
        get_available_providers=lambda: [session.CPU_PROVIDER],
        get_all_providers=lambda: [session.CPU_PROVIDER],
        get_device=lambda: "CPU",
        get_version_string=lambda: _VERSION,
        __version__=_VERSION,
        __getattr__=_absent,
    )
