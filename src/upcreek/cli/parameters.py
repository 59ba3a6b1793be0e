"""The parameters that several commands take, and opening the models that they name."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from upcreek.cli.text import progress
from upcreek.engine.opening import open_model
from upcreek.formats import hub
from upcreek.frontends.source import ModelSource

if TYPE_CHECKING:
    from upcreek.ocr import Reader

ModelPath = Annotated[
    str, typer.Argument(metavar="MODEL", help="A folder, a graph file, a prefix, an archive or hf://owner/name.")
]
Inputs = Annotated[
    list[str] | None, typer.Argument(metavar="INPUT", help="FILE or NAME=FILE: a .npy, a .npz or a picture.")
]
Device = Annotated[str, typer.Option(metavar="NAME", help="Where to run. `upcreek doctor` lists the devices.")]
Threads = Annotated[int | None, typer.Option(min=1, metavar="N", help="Threads to use. By default, one a core.")]
Precision = Annotated[str, typer.Option(metavar="fp32|bf16|fp16|int8", help="Layers use it where it is faster.")]
Seed = Annotated[int | None, typer.Option(metavar="N", help="Make the model's random operators repeatable.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON instead of text.")]

Detector = Annotated[str | None, typer.Option(metavar="MODEL", help="Finds lines. By default, one from the Hub.")]
Recognizer = Annotated[str | None, typer.Option(metavar="MODEL", help="Reads them. By default, one from the Hub.")]
Classifier = Annotated[str | None, typer.Option(metavar="MODEL", help="Finds lines that are upside down.")]
Characters = Annotated[Path | None, typer.Option(metavar="FILE", help="The recogniser's dictionary, if it has none.")]


@contextmanager
def reading(model: str) -> Iterator[None]:
    """Show that a MODEL argument is being read. The Hub's client shows its own progress."""
    if not sys.stderr.isatty():
        os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    with nullcontext() if hub.is_address(model) else progress(f"Reading {model}"):
        yield


def read_model(model: str, *, cached: bool = False) -> ModelSource:
    with reading(model):
        return open_model(model, cached=cached)


def open_reader(detector: str | None, recognizer: str | None, *more: Any) -> Reader:
    """The arguments are those of `Reader`, whose default models come from the Hub."""
    with reading("the models" if detector and recognizer else "hf://"):
        from upcreek.ocr import Reader

        return Reader(detector, recognizer, *more)
