"""What a recipe imports. This package and the recipes also run under Python 3.7, beside Paddle 1.8."""

from tools.recording.recipes import Ragged, recipe

__all__ = ["Ragged", "recipe"]
