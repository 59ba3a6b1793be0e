"""The folder where the development tools keep what they download and build."""

import os
from pathlib import Path


def cache_folder(name: str) -> Path:
    """Return the sub-folder `name` of $UPCREEK_DEV_CACHE, by default ~/.cache/upcreek-dev."""
    root = os.environ.get("UPCREEK_DEV_CACHE") or Path.home() / ".cache" / "upcreek-dev"
    folder = Path(root).resolve() / name
    folder.mkdir(parents=True, exist_ok=True)
    return folder
