"""The `mlu` back end: Cambricon's MLU cards, through MagicMind.

partition ─ONNX converters─▶ opset 18 ─dialect─▶ opset 11 ─MagicMind's parser and builder─▶ model, cached ─▶ results
"""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from functools import cache, partial

from upcreek.backends import open_backends
from upcreek.backends.mlu.dialect import declines
from upcreek.backends.mlu.executable import EmptyTensor, PartitionExecutable
from upcreek.backends.mlu.sdk import Card
from upcreek.ir import Array, Bindings, Graph, Node
from upcreek.passes.precision import Choice, Policy
from upcreek.runtime import Backend, Executable, Options
from upcreek.runtime.compiling import build_executor
from upcreek.runtime.forking import delaying_forks
from upcreek.runtime.supervision import supervised


class MluBackend(Backend):
    name = "mlu"
    precisions = ("fp32", "fp16")
    smallest_segment = 4

    def connect(self) -> str:
        self._card = Card(self.options.index)
        return f"MagicMind {self._card.version}"

    def declines(self, node: Node) -> str | None:
        if self.options.precision != "fp32" and self.options.keeps_fp32(node):
            return "keep_fp32 names it, and MagicMind has one precision for a whole partition"
        choice = Policy(self.options.precision, self.options.keeps_fp32).choose(node)
        return choice.reason if choice and choice.precision == "fp32" else declines(node)

    def explain_precisions(self, graph: Graph) -> list[Choice]:
        return Policy(self.options.precision, self.options.keeps_fp32).explain(graph)

    def load(self, graph: Graph) -> Executable:
        original, options = graph.copy(), self.options
        run = supervised("MagicMind", graph, partial(PartitionExecutable, card=self._card, options=options))
        return _with_fallback(run, original, options) if options.fallback else run


def _with_fallback(run: Executable, graph: Graph, options: Options) -> Executable:
    """Hand the runs that meet an empty tensor to `cpu`, which compiles the graph when it first must."""

    @cache
    def on_cpu(reason: str) -> Executable:
        warnings.warn(f"{reason}, so such runs go to cpu", RuntimeWarning, stacklevel=1)
        with delaying_forks():
            return build_executor(graph, open_backends("cpu", Options(threads=options.threads)))

    def attempt(inputs: Sequence[Array], bindings: Bindings) -> list[Array]:
        try:
            return run(inputs, bindings)
        except EmptyTensor as refusal:
            return on_cpu(str(refusal))(inputs, bindings)

    return attempt
