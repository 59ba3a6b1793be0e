"""What the pickle of a model holds: the bytes of its files, the options of `load`, and any custom operators.

Users store pickles, so every later release must read each version of this state. It is made of built-in types alone.
"""

from __future__ import annotations

import pickle
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from upcreek.errors import ModelError, UnsupportedError
from upcreek.formats import read_program_from_bytes
from upcreek.formats.program import Program
from upcreek.formats.source import Pieces
from upcreek.frontend.custom import CustomOperator, find_custom
from upcreek.plans import Target

_VERSION = 1
_RARE_OPTIONS = ("shapes", "smallest_segment", "exclude", "keep_fp32", "delegate")
_OPERATOR_FIELDS = ("name", "function", "inputs", "outputs", "shape", "dtype")


def custom_operators(program: Program) -> list[CustomOperator]:
    """The users' definitions that a program needs."""
    names = sorted({operation.type for operation in program.block.walk()})
    return [found for name in names if (found := find_custom(name, is_pir=program.format == "PIR"))]


def pack(program: Program, target: Target, operators: Sequence[CustomOperator]) -> dict[str, Any]:
    backend, weights = target.chain[0], program.original.weights
    return {
        "version": _VERSION,
        "path": str(program.path),
        "graph": _join(program.original.graph),
        "weights": {name: _join(weights[name]) for name in weights} if isinstance(weights, dict) else _join(weights),
        "options": {
            "device": f"{backend.name}:{backend.options.index}",
            "threads": backend.options.threads,
            "precision": backend.options.precision,
            "fallback": bool(target.fallback),
            **{name: given for name in _RARE_OPTIONS if (given := getattr(backend.options, name))},
        },
        "python": sys.implementation.cache_tag,
        "operators": {operator.name: _pack_operator(operator) for operator in operators},
    }


def unpack(state: dict[str, Any]) -> tuple[Program, dict[str, Any]]:
    """The program and the options of `load`. Its custom operators are registered on the way."""
    if state["version"] > _VERSION:
        raise UnsupportedError(
            f"this model was pickled by a newer upcreek, in format {state['version']}, and this one reads up to "
            f"{_VERSION}: pip install --upgrade upcreek"
        )
    for name, packed in state["operators"].items():
        _restore_operator(name, packed, state["python"])
    return read_program_from_bytes(state["graph"], state["weights"], Path(state["path"])), state["options"]


def _join(pieces: Pieces) -> bytes:
    return b"".join(piece if isinstance(piece, bytes) else piece.data for piece in pieces)


def _pack_operator(operator: CustomOperator) -> bytes:
    import cloudpickle  # as `shape` is usually a lambda, and a notebook's functions cannot be imported

    try:
        return cloudpickle.dumps({field: getattr(operator, field) for field in _OPERATOR_FIELDS})
    except (pickle.PicklingError, TypeError) as error:
        raise UnsupportedError(f"the custom operator {operator.name!r} cannot be pickled: {error}") from error


def _restore_operator(name: str, packed: bytes, python: str) -> None:
    """Register the operator that was pickled, or failing that, go by this process's own definition."""
    try:
        # Functions may be stored as bytecode, which would crash another version of Python.
        if python != sys.implementation.cache_tag:
            raise ImportError(f"it was pickled on {python}")
        fields = pickle.loads(packed)
    except (ImportError, AttributeError) as error:
        if find_custom(name, is_pir=False) is None:
            raise ModelError(
                f"the model's custom operator {name!r} cannot be restored ({error}): "
                "register it with upcreek.extend.operator before you unpickle the model"
            ) from error
    else:
        CustomOperator(**fields).register()
