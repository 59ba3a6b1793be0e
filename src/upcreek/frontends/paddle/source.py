"""A Paddle model as the engine sees it.

Readers and operators are imported only when they are needed, since a start from the cache needs neither.
"""

from __future__ import annotations

import copy
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from upcreek.errors import UnsupportedError
from upcreek.formats.original import Original
from upcreek.frontends.paddle import registry
from upcreek.frontends.source import ParsedSource, Summary
from upcreek.ir import Array
from upcreek.ir.assumptions import Assumptions
from upcreek.ir.signature import Declaration, Lowered, Signature

if TYPE_CHECKING:
    from upcreek.formats.paddle.program import Program, Variable


class PaddleSource(ParsedSource["Program"]):
    def __init__(self, path: Path, summary: Summary, original: Original, custom: registry.Spellings) -> None:
        super().__init__(path, summary, original)
        names = {name for kind in summary.operator_types for name in registry.names_for(kind)}
        self._custom = {key: spelling for key, spelling in custom.items() if key[0] in names}
        self._fetched: list[tuple[str, Variable]] = []

    @staticmethod
    def of(program: Program, custom: registry.Spellings | None = None) -> PaddleSource:
        """Raises UnsupportedError unless all its operators are built in or `custom`, by default those registered."""
        from upcreek.frontends.paddle.lowering import require_supported
        from upcreek.frontends.paddle.prepare import prepare

        custom = dict(registry.custom) if custom is None else custom
        program = replace(prepare(program), definitions=custom)
        require_supported(program)
        source = PaddleSource(program.path, _summarise(program), program.original, custom)
        # Its weights are views of the original bytes, so keeping it costs little.
        source.keep(program)
        return source

    @staticmethod
    def from_state(state: dict[str, Any]) -> PaddleSource:
        """Its custom operators are its own, and are not registered."""
        from upcreek.formats.paddle.reading import read_program_from_bytes
        from upcreek.frontends.paddle.custom import CustomOperator

        custom = dict(registry.custom)
        for name, packed in state["operators"].items():
            custom |= registry.keyed(CustomOperator.unpack(name, packed, state["python"]).define())
        program = read_program_from_bytes(state["graph"], state["weights"], Path(state["path"]))
        return PaddleSource.of(program, custom)

    @property
    def has_custom_operators(self) -> bool:
        return bool(self._custom)

    def program(self) -> Program:
        return self._parsed()

    def fetching(self, variables: Sequence[Variable]) -> PaddleSource:
        """The same model, with these variables of its outermost block as its outputs."""
        source = copy.copy(self)
        source._fetched = [(variable.name, variable) for variable in variables]
        source.summary = self.summary._replace(outputs=[(item.name, _declaration(item)) for item in variables])
        source.digest = self.digest and f"{self.digest} fetching {[variable.name for variable in variables]}"
        return source

    def lower(
        self,
        signature: Signature,
        feed: Sequence[Array] | None = None,
        *,
        for_any_size: bool = False,
        trace: list[Assumptions] | None = None,
    ) -> Lowered:
        from upcreek.frontends.paddle.lowering import lower

        program = replace(self._parsed(release=True), definitions=self._custom)
        program = replace(program, outputs=self._fetched or program.outputs)
        return lower(program, signature, feed, for_any_size=for_any_size, trace=trace)

    def origins(self) -> set[str]:
        from upcreek.frontends.paddle.lowering import describe

        return set(map(describe, self._parsed().block.walk()))

    def state(self) -> dict[str, Any]:
        from upcreek.frontends.paddle.custom import CustomOperator

        if self._fetched:
            raise UnsupportedError("a program that has fetched intermediate variables cannot be pickled: load it again")
        operators = {name: CustomOperator.behind(spelling) for (name, _), spelling in self._custom.items()}
        return {
            **super().state(),
            "python": sys.implementation.cache_tag,
            "operators": {name: operator.pack() for name, operator in operators.items()},
        }

    def _parse(self, graph: bytes, weights: bytes | dict[str, bytes]) -> Program:
        from upcreek.formats.paddle.reading import read_program_from_bytes
        from upcreek.frontends.paddle.prepare import prepare

        return prepare(read_program_from_bytes(graph, weights, self.path))


def stored_order(program: Program) -> list[str]:
    """The inputs as Paddle's predictor lists them, which in PIR goes by their place in the file and not by `col`."""
    if program.format != "PIR":
        return list(program.inputs)
    places = {name: place for place, name in enumerate(program.block.variables)}
    return sorted(program.inputs, key=lambda name: places[program.inputs[name].name])


def _declaration(variable: Variable) -> Declaration:
    return Declaration(variable.dtype, variable.shape, variable.levels)


def _summarise(program: Program) -> Summary:
    operator_types = frozenset(operation.type for operation in program.block.walk())
    return Summary(
        inputs={name: _declaration(variable) for name, variable in program.inputs.items()},
        outputs=[(name, _declaration(variable)) for name, variable in program.outputs],
        stored_order=stored_order(program),
        operator_types=operator_types,
        warning=program.warning,
        is_quantized=any("quantize" in name.replace("dequantize", "") for name in operator_types),
        metadata={},
    )
