"""Models on the Hugging Face Hub, as `hf://owner/name[@revision][/path]`. Its client comes from the `hub` extra."""

from __future__ import annotations

import glob
import re
from pathlib import Path, PurePosixPath
from typing import TypeGuard
from urllib.parse import unquote

from upcreek.errors import InputError, ModelError, UnsupportedError
from upcreek.formats.files import content_by_name

# Repositories often hold the same weights for other frameworks too.
_OTHER_WEIGHTS = ["*.safetensors", "*.onnx", "*.gguf", "*.pt", "*.pth", "*.h5", "*.msgpack", "*pytorch_model*.bin"]


def is_address(place: object) -> TypeGuard[str]:
    return isinstance(place, str) and place.startswith("hf://")


def download(address: str) -> Path:
    """The model's path in the Hub's cache, which is brought up to date if the Hub can be reached."""
    parts = re.fullmatch(r"hf://([\w.-]+/[\w.-]+)(?:@([^/]+))?(?:/+(.*))?", address)
    inside = PurePosixPath(parts[3] or "") if parts else None
    if parts is None or inside is None or ".." in inside.parts:
        raise InputError(f"{address!r} is not of the form hf://owner/name, with an optional @revision and /path")
    try:
        from huggingface_hub import snapshot_download
    except ImportError:
        raise UnsupportedError(f"{address} needs the Hub's client: pip install 'upcreek[hub]'") from None
    # A graph file's weights lie beside it, under any name.
    wanted = inside.parent if content_by_name(Path(inside)) else inside
    try:
        snapshot = snapshot_download(
            parts[1],
            revision=parts[2] and unquote(parts[2]),
            allow_patterns=f"{glob.escape(str(wanted))}*" if wanted.parts else None,
            ignore_patterns=_OTHER_WEIGHTS,
        )
    except Exception as error:  # the client's errors, and those of its HTTP library, have no common base
        raise ModelError(f"{address}: cannot be fetched: {' '.join(str(error).split())}") from error
    return Path(snapshot, inside)
