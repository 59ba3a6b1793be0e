"""The server's routes, with the token, the metrics and the form of errors."""

from __future__ import annotations

import hmac
import logging
import math
import time
import uuid
from collections.abc import Awaitable, Callable, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

import prometheus_client as prometheus
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route

from upcreek.deriving import within
from upcreek.errors import DeadlineError, DeviceError, InputError, UnsupportedError, UpcreekError
from upcreek.model import Model
from upcreek.server import inference
from upcreek.server.admission import Admission, Bounds, Work, discard_body
from upcreek.server.fields import json_response

if TYPE_CHECKING:
    from upcreek.ocr import Reader

_STATUSES = {InputError: 400, UnsupportedError: 422, ClientDisconnect: 499, DeviceError: 503, DeadlineError: 504}
_MODEL_PATHS = ("/v2/models/{name}", "/v2/models/{name}/versions/{version}")

_Endpoint = Callable[[Request], Awaitable[Response]]


class Service:
    def __init__(self, models: Mapping[str, Model], reader: Reader | None, bounds: Bounds, token: str | None) -> None:
        self._models, self._reader, self._token, self._admission = models, reader, token, Admission(bounds)
        registry = self._registry = prometheus.CollectorRegistry()
        prometheus.ProcessCollector(registry=registry)
        self._requests = prometheus.Counter("upcreek_requests", "By status", ["model", "code"], registry=registry)
        self._seconds = prometheus.Histogram("upcreek_request_seconds", "Of successes", ["model"], registry=registry)
        admitted = prometheus.Gauge("upcreek_requests_in_progress", "Arriving, waiting or running", registry=registry)
        admitted.set_function(lambda: self._admission.admitted)

    def app(self, version: str) -> Starlette:
        about = {"name": "upcreek", "version": version, "extensions": ["binary_tensor_data"]}
        routes = [
            *(Route(f"{path}/infer", self._guarded(self._infer), methods=["POST"]) for path in _MODEL_PATHS),
            Route("/v2/health/live", _always({"live": True})),
            Route("/v2/health/ready", _always({"ready": True})),
            Route("/health", _always({"errorCode": 0, "errorMsg": "Healthy"})),
            Route("/v2", self._guarded(_always(about))),
            Route("/metrics", self._guarded(self._metrics)),
            Route("/ocr", self._guarded(self._ocr), methods=["POST"]),
        ]
        for path in _MODEL_PATHS:
            routes.append(Route(path, self._guarded(self._describe)))
            routes.append(Route(f"{path}/config", self._guarded(self._configuration)))
            routes.append(Route(f"{path}/ready", self._guarded(self._is_ready)))
        return Starlette(routes=routes, exception_handlers={HTTPException: _no_such_route})

    def _guarded(self, endpoint: _Endpoint) -> _Endpoint:
        async def answer(request: Request) -> Response:
            start = time.perf_counter()
            try:
                self._check_token(request)
                response = await endpoint(request)
            except Exception as error:
                response = _failure(request, error)
                await discard_body(request)
            if request.method == "POST":
                # A label that a client could choose would let the metrics grow without bound.
                name = request.path_params.get("name", "/ocr")
                name = name if name in (*self._models, "/ocr") else ""
                self._requests.labels(name, response.status_code).inc()
                if response.status_code == 200:
                    self._seconds.labels(name).observe(time.perf_counter() - start)
            return response

        return answer

    def _check_token(self, request: Request) -> None:
        """PaddleX's clients write `token` where others write `Bearer`."""
        scheme, _, given = request.headers.get("Authorization", "").partition(" ")
        if self._token and not (
            scheme.lower() in ("bearer", "token")
            and hmac.compare_digest(given.strip().encode("latin-1"), self._token.encode())
        ):
            raise HTTPException(401, "send the token as 'Authorization: Bearer TOKEN'", {"WWW-Authenticate": "Bearer"})

    def _model(self, request: Request) -> tuple[str, Model]:
        if (name := request.path_params["name"]) not in self._models:
            raise HTTPException(404, f"there is no model {name!r}. The models are {list(self._models)}")
        if request.path_params.get("version", "1") != "1":
            raise HTTPException(404, f"the model {name!r} has only the version 1")
        return name, self._models[name]

    async def _metrics(self, request: Request) -> Response:
        return Response(prometheus.generate_latest(self._registry), media_type="text/plain; version=0.0.4")

    async def _describe(self, request: Request) -> Response:
        return json_response(inference.describe(*self._model(request)))

    async def _configuration(self, request: Request) -> Response:
        return json_response(inference.configuration(*self._model(request)))

    async def _is_ready(self, request: Request) -> Response:
        return json_response({"name": self._model(request)[0], "ready": True})

    async def _infer(self, request: Request) -> Response:
        work: Work = partial(_infer, *self._model(request), request.headers.get(inference.JSON_LENGTH))
        return await self._admission.answer(request, work)

    async def _ocr(self, request: Request) -> Response:
        if not self._reader:
            raise HTTPException(404, "this server was started without --ocr")
        return await self._admission.answer(request, partial(_read, self._reader))


def _infer(name: str, model: Model, json_length: str | None, body: bytes) -> Response:
    request = inference.read_request(model, body, json_length)
    with within(request.timeout or math.inf):
        results = model.run(request.inputs)
    content, length = inference.write_response(name, model, request, results)
    if length is None:
        return Response(content, media_type="application/json")
    return Response(content, headers={inference.JSON_LENGTH: str(length)}, media_type="application/octet-stream")


def _read(reader: Reader, body: bytes) -> Response:
    from upcreek.server import paddlex

    return Response(paddlex.answer(reader, body), media_type="application/json")


def _always(document: dict[str, Any]) -> _Endpoint:
    async def answer(request: Request) -> Response:
        return json_response(document)

    return answer


async def _no_such_route(request: Request, error: Exception) -> Response:
    assert isinstance(error, HTTPException)
    return _failure(
        request,
        HTTPException(error.status_code, f"there is no {request.method} {request.scope['path']}", error.headers),
    )


def _failure(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        status, message, headers = error.status_code, error.detail, error.headers
    else:
        status, headers = next((code for kind, code in _STATUSES.items() if isinstance(error, kind)), 500), None
        message = str(error) if isinstance(error, UpcreekError) else "the server failed, and has logged why"
        message = "the request passed its deadline, in the queue or in its run" if status == 504 else message
        if status == 500:
            logging.getLogger("uvicorn.error").error("A request failed", exc_info=error)
    if request.scope["path"] == "/ocr":
        return json_response({"logId": str(uuid.uuid4()), "errorCode": status, "errorMsg": message}, status, headers)
    return json_response({"error": message}, status, headers)
