"""What the pickle of a model holds: the bytes of its files, the options of `load`, and any custom operators.

Users store pickles, so every later release must read each version of this state. It is made of built-in types alone.
"""

from __future__ import annotations

from typing import Any

from upcreek.engine.derived import Derivation, DerivedSource
from upcreek.errors import UnsupportedError
from upcreek.frontends.onnx.source import OnnxSource
from upcreek.frontends.paddle.source import PaddleSource
from upcreek.frontends.source import ModelSource
from upcreek.runtime import Backend

_VERSION = 2
"""Version 2 added ONNX models and derived ones. A plain Paddle model is still version 1, for older releases."""
_RARE_OPTIONS = ("shapes", "smallest_segment", "exclude", "keep_fp32", "delegate")


def pack(source: ModelSource, device: Backend, seed: int | None) -> dict[str, Any]:
    options, state = device.options, source.state()
    return {
        "version": 1 if state.keys().isdisjoint(("format", "derivation")) else 2,
        **state,
        "options": {
            "device": f"{device.name}:{options.index}",
            "threads": options.threads,
            "precision": options.precision,
            "fallback": options.fallback,
            **{name: given for name in _RARE_OPTIONS if (given := getattr(options, name))},
            **({} if seed is None else {"seed": seed}),
        },
    }


def unpack(state: dict[str, Any]) -> tuple[ModelSource, dict[str, Any], int | None]:
    """The model, the options of `load` that are for the device, and the seed."""
    if state["version"] > _VERSION:
        raise UnsupportedError(
            f"this model was pickled by a newer upcreek, in format {state['version']}, and this one reads up to "
            f"{_VERSION}: pip install --upgrade upcreek"
        )
    options = dict(state["options"])
    seed = options.pop("seed", None)
    kind = OnnxSource if state.get("format") == "onnx" else PaddleSource
    source: ModelSource = kind.from_state(state)
    if "derivation" in state:
        source = DerivedSource(source, Derivation(**state["derivation"]))
    return source, options, seed
