"""`upcreek serve`."""

from __future__ import annotations

import json
import os
import re
from typing import Annotated

import typer

import upcreek
from upcreek import InputError
from upcreek.cli.parameters import (
    AsJson,
    Characters,
    Classifier,
    Detector,
    Device,
    Precision,
    Recognizer,
    Threads,
    open_reader,
    reading,
)
from upcreek.cli.text import printable
from upcreek.runtime.cores import usable_cores

_NAMED_MODEL = re.compile(r"(\w[\w.-]*)=(.+)", re.DOTALL)


def serve(
    models: Annotated[
        list[str] | None, typer.Argument(metavar="NAME=MODEL...", help="Each MODEL as for `upcreek run`.")
    ] = None,
    with_ocr: Annotated[bool, typer.Option("--ocr", help="Also answer POST /ocr, as PaddleX's server does.")] = False,
    detector: Detector = None,
    recognizer: Recognizer = None,
    classifier: Classifier = None,
    characters: Characters = None,
    host: Annotated[str, typer.Option(metavar="ADDRESS", help="0.0.0.0 opens it to other machines.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, metavar="N", help="0 takes any free one.")] = 8000,
    token: Annotated[
        str | None, typer.Option(envvar="UPCREEK_TOKEN", metavar="TEXT", help="Require this as a bearer token.")
    ] = None,
    workers: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Requests that run at once. By default, one a core.")
    ] = None,
    queue: Annotated[int, typer.Option(min=0, metavar="N", help="Requests that may wait. Others get 503.")] = 32,
    timeout: Annotated[float, typer.Option(metavar="SECONDS", help="For each request, with its waiting.")] = 60,
    max_body: Annotated[int, typer.Option(min=1, metavar="BYTES", help="Of a request. More gets 413.")] = 64 << 20,
    device: Device = "cpu",
    threads: Threads = None,
    precision: Precision = "fp32",
    as_json: AsJson = False,
) -> None:
    """Serve models over HTTP, in the Open Inference Protocol that KServe and Triton use.

    It prints its address once it is ready. On SIGTERM it answers the requests that it has, and exits with 0.

    \b
    Examples:
      upcreek serve det=ppocrv4_det rec=ppocrv4_rec
      upcreek serve --ocr --detector det.onnx --recognizer rec.onnx --port 8080
    """
    places = _places(models or [])
    with_ocr |= any((detector, recognizer, classifier, characters))
    if not (places or with_ocr):
        raise InputError("there is nothing to serve: give NAME=MODEL, or --ocr")
    if not 0 < timeout <= 1e6:
        raise InputError("--timeout must be over 0, and at most a million seconds")
    if (token is not None or "UPCREEK_TOKEN" in os.environ) and not (token or "").strip():
        raise InputError("the token is empty, and would protect nothing")
    try:
        from upcreek.server.admission import Bounds
        from upcreek.server.app import Service
        from upcreek.server.listening import listen
    except ModuleNotFoundError as error:
        raise upcreek.UnsupportedError(f"serving needs {error.name}: pip install 'upcreek[serve]'") from None
    loaded = {}
    for name, place in places.items():
        with reading(place):
            loaded[name] = upcreek.load(place, device=device, threads=threads, precision=precision)
    reader = open_reader(detector, recognizer, classifier, characters, device, threads, precision) if with_ocr else None
    service = Service(
        loaded, reader, Bounds(workers or usable_cores(), queue, timeout, max_body), token and token.strip()
    )

    def announce(url: str) -> None:
        if as_json:
            print(json.dumps({"url": url, "models": list(loaded), "ocr": with_ocr}), flush=True)
        else:
            print(printable(f"Serving {', '.join([*loaded, *['OCR'] * with_ocr])} at {url}"), flush=True)

    listen(service.app(upcreek.__version__), host, port, timeout, announce)


def _places(arguments: list[str]) -> dict[str, str]:
    places = {}
    for argument in arguments:
        if not (match := _NAMED_MODEL.fullmatch(argument)):
            raise InputError(f"{argument!r} is not NAME=MODEL, with a name of letters, digits, '_', '.' and '-'")
        if match[1] in places:
            raise InputError(f"the name {match[1]!r} is given twice")
        places[match[1]] = match[2]
    return places
