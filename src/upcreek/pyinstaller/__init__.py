"""The hook that tells PyInstaller what its analysis cannot see. It finds this folder through an entry point."""

import os


def hook_folders() -> list[str]:
    return [os.path.dirname(__file__)]
