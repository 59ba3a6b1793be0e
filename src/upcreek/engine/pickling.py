"""What the pickle of a model holds: the bytes of its files, the options of `load`, and any custom operators.

Users store pickles, so every later release must read each version of this state. It is made of built-in types alone.
"""

from __future__ import annotations

import pickle
import sys
from pathlib import Path
from typing import Any

from upcreek.engine.plans import DeviceConfig
from upcreek.errors import ModelError, UnsupportedError
from upcreek.formats import read_program_from_bytes
from upcreek.formats.byte_reader import Pieces
from upcreek.formats.paddle.program import Program
from upcreek.frontends.paddle import registry
from upcreek.frontends.paddle.custom import CustomOperator, as_custom

_VERSION = 1
_RARE_OPTIONS = ("shapes", "smallest_segment", "exclude", "keep_fp32", "delegate")
_OPERATOR_FIELDS = ("name", "function", "inputs", "outputs", "shape", "dtype")


def pack(program: Program, config: DeviceConfig) -> dict[str, Any]:
    backend, weights = config.backends[0], program.original.weights
    operators = filter(None, map(as_custom, program.definitions.values()))
    return {
        "version": _VERSION,
        "path": str(program.path),
        "graph": _join(program.original.graph),
        "weights": {name: _join(weights[name]) for name in weights} if isinstance(weights, dict) else _join(weights),
        "options": {
            "device": f"{backend.name}:{backend.options.index}",
            "threads": backend.options.threads,
            "precision": backend.options.precision,
            "fallback": bool(config.fallback),
            **{name: given for name in _RARE_OPTIONS if (given := getattr(backend.options, name))},
        },
        "python": sys.implementation.cache_tag,
        "operators": {operator.name: _pack_operator(operator) for operator in operators},
    }


def unpack(state: dict[str, Any]) -> tuple[Program, dict[str, Any]]:
    """The program and the options of `load`. Its custom operators are its own, and are not registered."""
    if state["version"] > _VERSION:
        raise UnsupportedError(
            f"this model was pickled by a newer upcreek, in format {state['version']}, and this one reads up to "
            f"{_VERSION}: pip install --upgrade upcreek"
        )
    program = read_program_from_bytes(state["graph"], state["weights"], Path(state["path"]))
    for name, packed in state["operators"].items():
        classic, pir = _restore_operator(name, packed, state["python"]).define().spellings
        program.definitions |= {name: pir, f"{name}_": pir} if program.format == "PIR" else {name: classic}
    return program, state["options"]


def _join(pieces: Pieces) -> bytes:
    return b"".join(piece if isinstance(piece, bytes) else piece.data for piece in pieces)


def _pack_operator(operator: CustomOperator) -> bytes:
    import cloudpickle  # as `shape` is usually a lambda, and a notebook's functions cannot be imported

    try:
        return cloudpickle.dumps({field: getattr(operator, field) for field in _OPERATOR_FIELDS})
    except (pickle.PicklingError, TypeError) as error:
        raise UnsupportedError(f"the custom operator {operator.name!r} cannot be pickled: {error}") from error


def _restore_operator(name: str, packed: bytes, python: str) -> CustomOperator:
    """The operator that was pickled, or failing that, this process's own definition."""
    try:
        # Functions may be stored as bytecode, which would crash another version of Python.
        if python != sys.implementation.cache_tag:
            raise ImportError(f"it was pickled on {python}")
        return CustomOperator(**pickle.loads(packed))
    except (ImportError, AttributeError) as error:
        if (own := as_custom(registry.find(name, is_pir=False))) is None:
            raise ModelError(
                f"the model's custom operator {name!r} cannot be restored ({error}): "
                "register it with upcreek.extend.operator before you unpickle the model"
            ) from error
        return own
