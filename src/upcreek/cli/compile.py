"""`upcreek compile`."""

from __future__ import annotations

import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import Annotated

import typer

from upcreek import InputError
from upcreek.cli.arrays import read_samples
from upcreek.cli.parameters import (
    AsJson,
    Characters,
    Classifier,
    Detector,
    Precision,
    Recognizer,
    open_reader,
    read_model,
)
from upcreek.cli.text import print_json, printable, progress
from upcreek.engine.options import read_options
from upcreek.limits import CACHE_BYTES
from upcreek.runtime import cache


def compile_models(
    folder: Annotated[Path, typer.Option("--cache", metavar="DIR", help="The cache to fill, or to add to.")],
    models: Annotated[list[str] | None, typer.Argument(metavar="MODEL...", help="Each as for `upcreek run`.")] = None,
    with_ocr: Annotated[bool, typer.Option("--ocr", help="Compile for OCR, with the next four options.")] = False,
    detector: Detector = None,
    recognizer: Recognizer = None,
    classifier: Classifier = None,
    characters: Characters = None,
    isas: Annotated[
        list[str] | None,
        typer.Option("--isa", metavar="NAME", help="Also compile for this instruction set: avx512, avx2 or sse."),
    ] = None,
    precision: Precision = "fp32",
    inputs: Annotated[
        list[str] | None,
        typer.Option(
            "--input", metavar="[NAME=]FILE", help="A sample, for a model that says too little of its inputs."
        ),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Compile models for the cpu device into a cache that every user can read.

    A process whose UPCREEK_CACHE names that folder then starts at once, with any number of threads, also where the
    folder is read-only. The cache holds the models' weights, and serves only this very release of upcreek.

    \b
    Examples:
      upcreek compile ppocrv4_det ppocrv4_rec --cache /opt/upcreek-cache
      upcreek compile ppocrv4_rec --cache cache --isa avx512 --isa avx2
      upcreek compile --ocr --detector det.onnx --recognizer rec.onnx --cache cache
    """
    from upcreek.backends.cpu import CpuBackend
    from upcreek.backends.cpu.native.targets import target_named
    from upcreek.backends.cpu.runner.native import runner_code
    from upcreek.backends.reference import ReferenceBackend
    from upcreek.engine.precompiling import precompile

    models, with_ocr = models or [], with_ocr or any((detector, recognizer, classifier, characters))
    if not (models or with_ocr):
        raise InputError("there is nothing to compile: give a MODEL, or --ocr")
    if inputs and (len(models) > 1 or with_ocr):
        raise InputError("--input is for one model: compile the others in a command of their own")
    targets, options = [*map(target_named, isas or ())], read_options(None, precision)
    with _filling(folder.expanduser()):
        runner_code()
        others = (backend for target in targets for backend in CpuBackend.variants(options, target))
        backends, reports = [CpuBackend(options), *others], []
        reader = open_reader(detector, recognizer, classifier, characters, "cpu", None, precision) if with_ocr else None
        derived = [(str(model._source.path), model._source) for model in (reader._models() if reader else ())]
        for model, source in chain(((model, read_model(model, cached=True)) for model in models), derived):
            sample = read_samples(inputs, source.summary.inputs) if inputs else None
            devices = {backend.instructions(is_quantized=source.summary.is_quantized): backend for backend in backends}
            for isa, backend in devices.items():
                with progress(f"Compiling {model} for {isa}"):
                    plans, is_complete = precompile(source, [backend, ReferenceBackend(options)], sample)
                reports.append({"model": model, "isa": isa, "plans": plans, "complete": is_complete})
                if not as_json:
                    print(printable(f"{model}: {plans} plan{'s' * (plans != 1)} for {isa}"))
            if not is_complete:
                warnings.warn(f"{model} may need more plans at run time: --input adds those of a sample", stacklevel=1)
        size = cache.size()
    if as_json:
        print_json({"cache": str(folder), "bytes": size, "compiled": reports})
    else:
        print(printable(f"{folder} holds {size / (1 << 20):.1f} MiB"))


@contextmanager
def _filling(folder: Path) -> Iterator[None]:
    """Make the folder the cache, with no limit on its size, and let all read what is put there."""
    if folder.resolve() == cache.default_root().resolve():
        raise InputError(f"{folder} is this user's own cache, which stays private: name another folder")
    settings = {cache.SETTING: str(folder), CACHE_BYTES.variable: str(sys.maxsize)}
    before = {name: os.environ[name] for name in settings if name in os.environ}
    os.environ.update(settings)
    try:
        with cache.shared():
            if objection := cache.objection():
                raise InputError(f"the cache would be ignored, since {objection}")
            yield
    finally:
        for name in settings:
            del os.environ[name]
        os.environ.update(before)
