"""An operation from which steps are being split off."""

from __future__ import annotations

from typing import Any

from upcreek.formats.paddle.program import Operation


class Chain:
    """The first operation, and those that each take the result of the one before. The last keeps the result's name."""

    def __init__(self, first: Operation) -> None:
        self.first = first
        self.operations = [first]

    def take(self, attribute: str, default: Any = None) -> Any:
        """Remove an attribute that is now accounted for, and return it."""
        return self.first.attributes.pop(attribute, default)

    def drop(self, attributes: str) -> None:
        for attribute in attributes.split():
            self.take(attribute)

    def then(self, operator: str, inputs: dict[str, str] | None = None, **attributes: Any) -> None:
        """Add a step. `inputs` maps its further slots to slots of the first operation, which gives them up."""
        last = self.operations[-1]
        slot = next((slot for slot in ("Out", "Output", "Y") if slot in last.outputs), "Out")
        result = last.outputs.get(slot, ())
        between = last.outputs[slot] = tuple(f"{name}/unfused{len(self.operations)}" for name in result)
        moved = {new: self.first.inputs.pop(old) for new, old in (inputs or {}).items() if old in self.first.inputs}
        given = {name: value for name, value in attributes.items() if value is not None}
        self.operations.append(Operation(operator, {"X": between, **moved}, {"Out": result}, given))
