"""`onnxruntime.InferenceSession`, over a `Model`."""

from __future__ import annotations

import os
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from upcreek.compat.onnxruntime.options import RunOptions, SessionOptions
from upcreek.engine.opening import open_onnx_bytes
from upcreek.errors import InputError, ModelError, UnsupportedError
from upcreek.model import Model, TensorInfo, load, open_device
from upcreek.runtime.forking import delaying_forks

CPU_PROVIDER = "CPUExecutionProvider"
_TYPE_NAMES = {"float32": "float", "float64": "double"}

Providers = Sequence[str | tuple[str, Mapping[str, Any]]] | None


@dataclass(frozen=True)
class NodeArg:
    name: str
    type: str
    shape: list[int | str | None]


@dataclass(frozen=True)
class ModelMetadata:
    custom_metadata_map: dict[str, str]
    producer_name: str
    graph_name: str
    graph_description: str
    domain: str
    description: str
    version: int


class InferenceSession:
    def __init__(
        self,
        path_or_bytes: str | bytes | os.PathLike[str],
        sess_options: SessionOptions | None = None,
        providers: Providers = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
        **_: Any,
    ) -> None:
        self._options = options = sess_options or SessionOptions()
        self.set_providers(providers)
        if options.optimized_model_filepath or options.enable_profiling:
            warnings.warn("upcreek writes neither an optimised model nor a profile", stacklevel=2)
        threads = options.intra_op_num_threads if options.intra_op_num_threads > 0 else None
        if isinstance(path_or_bytes, bytes):
            backends = open_device("cpu", threads, "fp32", in_memory=True)
            with delaying_forks():
                self._model = Model(open_onnx_bytes(path_or_bytes), backends)
        else:
            self._model = load(path_or_bytes, threads=threads)
        if not (header := self._model._source.summary.onnx_header):
            raise ModelError(f"{path_or_bytes!r} is a Paddle model, which upcreek.load opens")
        self._header = dict(header)
        self._shapes = self._header.pop("shapes")
        self._positions = {info.name: position for position, info in enumerate(self._model.outputs)}

    def run(
        self, output_names: Sequence[str] | None, input_feed: Mapping[str, Any], run_options: RunOptions | None = None
    ) -> list[Any]:
        """The outputs that are named, or all of them."""
        if unknown := [name for name in output_names or () if name not in self._positions]:
            raise InputError(f"the model has no output {unknown[0]!r}. Its outputs are {list(self._positions)}")
        outputs = self._model.run(input_feed)
        return [outputs[self._positions[name]] for name in output_names] if output_names else outputs

    def get_inputs(self) -> list[NodeArg]:
        return list(map(self._describe, self._model.inputs))

    def get_outputs(self) -> list[NodeArg]:
        return list(map(self._describe, self._model.outputs))

    def get_overridable_initializers(self) -> list[NodeArg]:
        return []

    def get_modelmeta(self) -> ModelMetadata:
        return ModelMetadata(self._model.metadata, **self._header)

    def get_session_options(self) -> SessionOptions:
        return self._options

    def get_providers(self) -> list[str]:
        return [CPU_PROVIDER]

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        return {CPU_PROVIDER: {}}

    def set_providers(self, providers: Providers = None, provider_options: object = None) -> None:
        """A list that allows the processor gets it, with a warning about each provider that it prefers."""
        names = [item if isinstance(item, str) else item[0] for item in providers or [CPU_PROVIDER]]
        complaint = f"upcreek's shim has only {CPU_PROVIDER}, not {names[0]}; upcreek.load takes other devices"
        if CPU_PROVIDER not in names:
            raise UnsupportedError(complaint)
        if names[0] != CPU_PROVIDER:
            warnings.warn(complaint, stacklevel=2)

    def disable_fallback(self) -> None:
        """There is no other provider to fall back to."""

    enable_fallback = disable_fallback

    def io_binding(self) -> None:
        raise UnsupportedError("upcreek's shim has no I/O binding: call run")

    def _describe(self, info: TensorInfo) -> NodeArg:
        dtype = "undefined" if info.dtype is None else info.dtype.name
        declared = self._shapes[info.name]
        shape = list(info.shape or ()) if declared is None else list(declared)
        return NodeArg(info.name, f"tensor({_TYPE_NAMES.get(dtype, dtype)})", shape)
