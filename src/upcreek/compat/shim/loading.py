"""Opens the model that one of Paddle's loaders is given."""

from __future__ import annotations

import os
from typing import Any

from upcreek.compat.devices import Place, as_place
from upcreek.compat.settings import Settings
from upcreek.errors import InputError
from upcreek.model import Model


def open_saved(path: Any, model_filename: Any, params_filename: Any, place: Place | str | None) -> Model:
    """`path` is the prefix of the files, or their folder. Without one, the two names are the files' contents."""
    place = as_place(place)
    settings = Settings(device=place.device, index=int(place.index))
    if path is None:
        if not (isinstance(model_filename, bytes) and isinstance(params_filename, bytes)):
            raise InputError("with no path, model_filename and params_filename must be the files' contents, as bytes")
        settings.buffers = model_filename, params_filename
        return settings.open_model()
    path = os.fsdecode(path)
    prefixed = _existing(path, ".json", ".pdmodel")
    if model_filename:
        settings.graph_file = _named(path, model_filename, ".json", ".pdmodel")
    elif prefixed:
        settings.graph_file = prefixed
    elif params_filename:
        settings.graph_file = _existing(os.path.join(path, "__model__"), "") or path
    else:
        settings.folder = path
    if params_filename:
        settings.weights_file = _named(path, params_filename, ".pdiparams")
    return settings.open_model()


def _existing(prefix: str, *suffixes: str) -> str | None:
    return next((prefix + suffix for suffix in suffixes if os.path.isfile(prefix + suffix)), None)


def _named(folder: str, name: Any, *suffixes: str) -> str:
    """Paddle 2 lets a name leave out its suffix, and Paddle 1 ignores any folder in it."""
    given, bare = os.path.join(folder, os.fsdecode(name)), os.path.join(folder, os.path.basename(os.fsdecode(name)))
    return _existing(given, *suffixes, "") or _existing(bare, "") or given
