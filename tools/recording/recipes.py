"""Declaring and finding recipes, which needs no Paddle."""

from __future__ import annotations

import importlib
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

ERAS = {"v1": "paddle1", "v2": "paddle2", "v3": "paddle3"}
# The file in which a worker leaves the settings for Lite's optimiser, which runs in another environment.
LITE_REQUEST = "lite.txt"
# The files of the plain form of a model from a CUDA build, as bytes by name.
PLAIN_FORM = "plain.npz"


class Ragged(NamedTuple):
    """The value of a ragged input: its rows, and a list of levels of offsets."""

    data: np.ndarray
    offsets: list[list[int]]


def from_pixels(pixels: np.ndarray) -> np.ndarray:
    """Scale stored uint8 pictures to the range -1 to 1, in which published models are fed."""
    return pixels.astype("float32") / 127.5 - 1


class Recipe(NamedTuple):
    era: str
    build: Callable
    cuda: bool


_recipes: dict[str, dict[str, Recipe]] = defaultdict(dict)


def recipe(*eras: str, variant: str = "", cuda: bool = False, **arguments: object) -> Callable:
    """Declare that `function(case, paddle, **arguments)` builds the case ERA-FUNCTION[-VARIANT] in each era.

    With `cuda`, the model is the one that a CUDA build of Paddle saves, and the outputs are those of its plain form.
    """
    if not eras or not set(eras) <= set(ERAS):
        raise ValueError(f"A recipe names one or more of the eras {', '.join(ERAS)}, not {eras}")

    def declare(function: Callable) -> Callable:
        family = _recipes[function.__module__]
        for era in eras:
            name = f"{era}-{function.__name__}-{variant}".rstrip("-").replace("_", "-")
            if name in family:
                raise ValueError(f"Two recipes are called {name}: give each a variant")
            family[name] = Recipe(era, partial(function, **arguments), cuda)
        return function

    return declare


def recipe_families() -> list[str]:
    return sorted(path.stem for path in (Path(__file__).parent.parent / "recipes").glob("[!_]*.py"))


def recipes_of(family: str) -> dict[str, Recipe]:
    """Return the recipes of tools/recipes/FAMILY.py by the names of their cases."""
    return _recipes[importlib.import_module(f"tools.recipes.{family}").__name__]
