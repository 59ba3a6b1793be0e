"""`upcreek doctor`. Each back end speaks for itself, through `Backend.connect`."""

from __future__ import annotations

import os
import platform
import shutil
from importlib import metadata
from typing import Any

import upcreek
from upcreek.backends import DEVICES, backend_class
from upcreek.cli.parameters import AsJson
from upcreek.cli.text import print_json, print_table, progress
from upcreek.limits import CACHE_BYTES
from upcreek.runtime import Options, cache

_LIBRARIES = ("numpy", "llvmlite", "protobuf")
_FEATURES = {
    "pictures": ("pillow", "images"),
    "hf:// models": ("huggingface-hub", "hub"),
    "ONNX export": ("onnx", "onnx"),
    "ONNX models": ("onnx", "onnx"),
    "OCR": ("pypdfium2", "ocr"),
    "serving": ("uvicorn", "serve"),
    "special functions": ("scipy", "special"),
}
"""The package that each needs, and the extra that brings it."""


def doctor(as_json: AsJson = False) -> None:
    """Say which devices and features are usable.

    For the others, it says what to install.

    \b
    Examples:
      upcreek doctor
      upcreek doctor --json
    """
    versions = {"upcreek": upcreek.__version__, "python": platform.python_version()}
    versions |= {name: _version(name) or "missing" for name in _LIBRARIES}
    with progress("Looking for devices"):
        devices = [_device(name) for name in DEVICES]
    features = [*(_feature(name, *needs) for name, needs in _FEATURES.items()), _graphviz(), _cache()]
    if as_json:
        print_json({"versions": versions, "platform": platform.platform(), "devices": devices, "features": features})
        return
    print(", ".join(f"{name} {version}" for name, version in versions.items()))
    print(platform.platform())
    for heading, findings in (("Device", devices), ("Feature", features)):
        print()
        rows = [(item["name"], "yes" if item["usable"] else "no", item["details"]) for item in findings]
        print_table([heading, "Usable", "Details"], rows)


def _device(name: str) -> dict[str, Any]:
    try:
        return _finding(name, True, backend_class(name)(Options()).connect())
    except upcreek.UpcreekError as error:
        return _finding(name, False, str(error))
    except Exception as error:  # a broken driver is just what this command is for
        return _finding(name, False, f"{type(error).__name__}: {error}")


def _feature(name: str, package: str, extra: str) -> dict[str, Any]:
    version = _version(package)
    return _finding(name, bool(version), f"{package} {version}" if version else f"pip install 'upcreek[{extra}]'")


def _graphviz() -> dict[str, Any]:
    program = shutil.which("dot")
    return _finding("drawings", bool(program), program or "install Graphviz, which has the program dot")


def _cache() -> dict[str, Any]:
    if objection := cache.objection():
        return _finding("cache", False, f"ignored, since {objection}")
    nearest = next(place for place in (cache.folder(), *cache.folder().parents) if os.path.exists(place))
    holds = f"{cache.root()} holds {cache.size() >> 20} MiB"
    if nearest.is_dir() and os.access(nearest, os.W_OK):
        return _finding("cache", True, f"{holds} of at most {CACHE_BYTES.read().most >> 20}")
    if nearest == cache.folder():
        return _finding("cache", True, f"{holds}, and is read-only: other models are compiled at each start")
    return _finding("cache", False, f"{cache.root()} cannot be written: set {cache.SETTING} to a folder that can")


def _finding(name: str, usable: bool, details: str) -> dict[str, Any]:
    return {"name": name, "usable": usable, "details": details}


def _version(package: str) -> str | None:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return None
