"""The `litert` back end: channels-last models for LiteRT, and through its delegates for phone and edge NPUs.

partition ─layout, converters─▶ LiteRT's operators ─writer─▶ template ─for each shape─▶ interpreter
"""

from __future__ import annotations

import ctypes
from functools import partial
from importlib.metadata import version
from typing import Any

from upcreek.backends.litert.converters import declines, translate
from upcreek.errors import DeviceError
from upcreek.ir import Graph, Node
from upcreek.runtime import Backend, Executable, Options
from upcreek.runtime.cores import usable_cores
from upcreek.runtime.supervision import supervised


class LiteRtBackend(Backend):
    name = "litert"
    precisions = ("fp32",)
    smallest_segment = 4

    def __init__(self, options: Options) -> None:
        super().__init__(options)
        if options.index:
            raise DeviceError(f"there is no device 'litert:{options.index}': use 'litert', and choose with `delegate`")

    def connect(self) -> str:
        try:
            import ai_edge_litert.interpreter  # noqa: F401
        except ImportError as error:
            raise DeviceError(f"LiteRT cannot be imported ({error}): pip install 'upcreek[litert]'") from error
        self._delegates()
        return f"LiteRT {version('ai-edge-litert')}"

    def declines(self, node: Node) -> str | None:
        return declines(node)

    def explain_precisions(self, graph: Graph) -> list[tuple[str, str, str]]:
        nodes = translate(graph, self.options.keeps_fp32).nodes
        layers = (node for node in nodes if node.op.attributes.get("constant_scales"))
        return [(node.origin, "int8", "it was saved quantised, and so was its result") for node in layers]

    def load(self, graph: Graph) -> Executable:
        from upcreek.backends.litert.executable import PartitionExecutable

        build = partial(PartitionExecutable, open_interpreter=self._open_interpreter, options=self.options)
        return supervised("LiteRT", graph, build)

    def _open_interpreter(self, content: bytes) -> Any:
        from ai_edge_litert.interpreter import Interpreter

        threads = self.options.threads or usable_cores()
        interpreter = Interpreter(model_content=content, experimental_delegates=self._delegates(), num_threads=threads)
        interpreter.allocate_tensors()
        return interpreter

    def _delegates(self) -> list[Any]:
        """Loaded anew for each interpreter, as many delegates hold the state of one model."""
        from ai_edge_litert.interpreter import load_delegate

        if not self.options.delegate:
            return []
        library, settings = self.options.delegate
        try:
            ctypes.CDLL(library)  # LiteRT would print a traceback for a library that is not there
            return [load_delegate(library, dict(settings))]
        except (OSError, AttributeError, ValueError) as error:
            raise DeviceError(f"{library!r} cannot be loaded as a LiteRT delegate: {error}") from error
