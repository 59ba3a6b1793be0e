"""An ONNX model as the engine sees it. A start from the cache imports neither the onnx package nor the operators."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from upcreek.errors import UnsupportedError
from upcreek.formats.onnx.model import Declared, OnnxModel
from upcreek.frontends.source import ParsedSource, Summary
from upcreek.ir import Array
from upcreek.ir.assumptions import Assumptions
from upcreek.ir.signature import Declaration, Lowered, Signature


class OnnxSource(ParsedSource[OnnxModel]):
    @staticmethod
    def of(model: OnnxModel) -> OnnxSource:
        if problems := find_unsupported(model):
            raise UnsupportedError(f"{model.path} uses operators that upcreek does not have: {'; '.join(problems)}")
        source = OnnxSource(model.path, _summarise(model), model.original)
        source.keep(model)
        return source

    @staticmethod
    def from_state(state: dict[str, Any]) -> OnnxSource:
        return OnnxSource.of(read_onnx(Path(state["path"]), state["graph"], state["weights"] or {}))

    def lower(
        self,
        signature: Signature,
        feed: Sequence[Array] | None = None,
        *,
        for_any_size: bool = False,
        trace: list[Assumptions] | None = None,
    ) -> Lowered:
        model = self._parsed(release=True)
        from upcreek.frontends.onnx import lowering, operators  # noqa: F401  (importing them fills the table)

        return lowering.lower(model, signature, feed, for_any_size, trace)

    def origins(self) -> set[str]:
        from upcreek.frontends.onnx.lowering import describe

        return set(map(describe, self._parsed().graph.walk()))

    def state(self) -> dict[str, Any]:
        return {**super().state(), "format": "onnx"}

    def _parse(self, graph: bytes, weights: bytes | dict[str, bytes]) -> OnnxModel:
        return read_onnx(self.path, graph, weights if isinstance(weights, dict) else {})


def read_onnx(path: Path, content: bytes | None = None, files: Mapping[str, bytes] | None = None) -> OnnxModel:
    """The model at a path or, given its `content` and its files of external data, the one that has that label."""
    if not find_spec("onnx"):
        raise UnsupportedError(f"{path} is an ONNX model, which needs: pip install 'upcreek[onnx]'")
    from upcreek.formats.onnx.reading import read_model, read_model_from_bytes

    return read_model(path) if content is None else read_model_from_bytes(content, files or {}, path)


def find_unsupported(model: OnnxModel) -> list[str]:
    """Every operator that has no definition, and every attribute that its definition does not know."""
    from upcreek.frontends.onnx import operators, registry  # noqa: F401  (importing them fills the table)

    return sorted({problem for node in model.graph.walk() for problem in registry.problems_of(node)})


def declaration(item: Declared) -> Declaration:
    shape = None if item.shape is None else tuple(size if isinstance(size, int) else None for size in item.shape)
    return Declaration(item.dtype, shape)


def _summarise(model: OnnxModel) -> Summary:
    graph, operator_types = model.graph, frozenset(node.type for node in model.graph.walk())
    return Summary(
        inputs={item.name: declaration(item) for item in graph.inputs},
        outputs=[(item.name, declaration(item)) for item in graph.outputs],
        stored_order=[item.name for item in graph.inputs],
        operator_types=operator_types,
        warning=None,
        is_quantized=any("Quantize" in name or name.startswith("QLinear") for name in operator_types),
        metadata=model.metadata,
        onnx_header=model.header | {"shapes": {item.name: item.shape for item in (*graph.outputs, *graph.inputs)}},
    )
