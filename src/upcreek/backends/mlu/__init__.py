"""The `mlu` back end: Cambricon's MLU cards, through MagicMind.

partition ─ONNX converters─▶ opset 18 ─dialect─▶ opset 11 ─MagicMind's parser and builder─▶ model, cached ─▶ results
"""

from __future__ import annotations

from functools import partial

from upcreek.backends.mlu.dialect import declines
from upcreek.backends.mlu.executable import PartitionExecutable
from upcreek.backends.mlu.sdk import Card
from upcreek.ir import Graph, Node
from upcreek.runtime import Backend, Executable
from upcreek.runtime.supervision import supervised


class MluBackend(Backend):
    name = "mlu"
    declines_runs = True
    smallest_segment = 4

    def connect(self) -> str:
        self._card = Card(self.options.index)
        return f"MagicMind {self._card.version}"

    def declines(self, node: Node) -> str | None:
        return declines(node)

    def compile(self, graph: Graph) -> Executable:
        return supervised("MagicMind", graph, partial(PartitionExecutable, card=self._card, options=self.options))
