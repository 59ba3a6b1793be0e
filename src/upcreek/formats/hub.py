"""Models on the Hugging Face Hub, as `hf://owner/name[@revision][/path]`. Its client comes from the `hub` extra."""

from __future__ import annotations

import glob
import re
from collections.abc import Sequence
from functools import partial
from pathlib import Path, PurePosixPath
from typing import TypeGuard
from urllib.parse import unquote

from upcreek.errors import InputError, ModelError, UnsupportedError
from upcreek.formats.files import content_by_name, find_graph, is_onnx, usual_weights
from upcreek.formats.signatures import Content

_ADDRESS = r"hf://(?:models/)?([\w.-]+/[\w.-]+)(?:@(refs/(?:pr|convert)/[^/]+|[^/]+))?(?:/+(.*))?"
_ARCHIVES = (".tar", ".tar.gz", ".tgz", ".zip")
# Repositories often hold the same weights for other frameworks too.
_OTHER_WEIGHTS = ["*.safetensors", "*.gguf", "*.pt", "*.pth", "*.h5", "*.msgpack", "*pytorch_model*.bin"]
_ONNX_FILES = ["*.onnx", "*.onnx[._]data*"]
_CHECKPOINTS = ["*.pdparams", "*.pdopt", "*.states"]
_USUAL_ONNX_FILES = ("model.onnx", "inference.onnx", "onnx/model.onnx")


def is_address(place: object) -> TypeGuard[str]:
    return isinstance(place, str) and place.startswith("hf://")


def download(address: str) -> Path:
    """The model's path in the Hub's cache, which is brought up to date if the Hub can be reached.

    It first fetches what most models consist of, and more only if that is not a whole model.
    """
    parts = re.fullmatch(_ADDRESS, address)
    inside = PurePosixPath(parts[3] or "") if parts else None
    if parts is None or inside is None or ".." in inside.parts:
        raise InputError(f"{address!r} is not of the form hf://owner/name, with an optional @revision and /path")
    fetch = partial(_fetch, address, parts[1], parts[2] and unquote(parts[2]))
    if archive := next((part for part in (inside, *inside.parents) if part.name.endswith(_ARCHIVES)), None):
        return fetch([glob.escape(str(archive))]) / inside
    # A graph file's weights lie beside it, under any name.
    content = content_by_name(Path(inside))
    wanted = inside.parent if content else inside
    stem = glob.escape(str(wanted)) if wanted.parts else ""
    below = f"{stem}/" if stem else ""
    # The model's card comes too, since the client warns of a fetch that matches nothing.
    path = fetch([f"{below}*", f"{stem}.*", "README.md"], [*_ONNX_FILES, *_CHECKPOINTS]) / inside
    if content is Content.ONNX:
        fetch([f"{glob.escape(str(inside))}*"])
    elif (graph := _graph_at(path)) is None or is_onnx(graph):
        fetch([f"{stem}.onnx*", *(f"{below}{name}*" for name in _USUAL_ONNX_FILES)])
        if _graph_at(path) is None:
            fetch([f"{below}{pattern}" for pattern in _ONNX_FILES])
    elif graph.suffix != ".nb" and not usual_weights(graph).exists():
        fetch([f"{stem}*"], _ONNX_FILES)
    return path


def _graph_at(path: Path) -> Path | None:
    try:
        return find_graph(path)
    except ModelError:
        return None


def _fetch(address: str, name: str, revision: str | None, wanted: list[str], unwanted: Sequence[str] = ()) -> Path:
    try:
        from huggingface_hub import snapshot_download
    except ImportError:
        raise UnsupportedError(f"{address} needs the Hub's client: pip install 'upcreek[hub]'") from None
    try:
        ignored = [*_OTHER_WEIGHTS, *unwanted]
        return Path(snapshot_download(name, revision=revision, allow_patterns=wanted, ignore_patterns=ignored))
    except Exception as error:  # the client's errors, and those of its HTTP library, have no common base
        raise ModelError(f"{address}: cannot be fetched: {' '.join(str(error).split())}") from error
