"""Takes a request from its first byte to its worker, within the bounds on the queue, the body and the time."""

from __future__ import annotations

import asyncio
import time
import zlib
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from upcreek.deriving import within
from upcreek.errors import DeadlineError, InputError

_GZIP_OR_ZLIB = 32 + zlib.MAX_WBITS
_BYTES_SENT_AT_ONCE = 2 << 20
_SECONDS_TO_DISCARD = 5

Work = Callable[[bytes], Response]
"""Answers a body. It is called in a worker's thread, under the request's deadline."""


@dataclass(frozen=True)
class Bounds:
    workers: int
    """Requests that run at once."""
    queue: int
    """Further requests that may be on their way in, or waiting."""
    timeout: float
    body_bytes: int


class Admission:
    """Only the event loop calls it, so its count needs no lock."""

    def __init__(self, bounds: Bounds) -> None:
        self.bounds, self._workers = bounds, ThreadPoolExecutor(bounds.workers, "upcreek-request")
        self.admitted = 0

    async def answer(self, request: Request, work: Work) -> Response:
        bounds = self.bounds
        # Before the body is read, so that a refusal is quick and the memory for bodies is bounded too.
        self._check_size(int(request.headers.get("Content-Length", 0)))
        if self.admitted >= bounds.workers + bounds.queue:
            raise HTTPException(503, "the server is busy, and its queue is full", {"Retry-After": "1"})
        self.admitted += 1
        try:
            end = time.monotonic() + bounds.timeout
            try:
                body = await asyncio.wait_for(self._read(request), bounds.timeout)
            except asyncio.TimeoutError:
                message = f"the body did not arrive within {bounds.timeout:g} seconds"
                raise HTTPException(408, message, {"Connection": "close"}) from None
            encoding = request.headers.get("Content-Encoding", "identity").lower()
            response = await self._run(request, lambda: work(self._unpack(body, encoding)), end)
            return response if len(response.body) <= _BYTES_SENT_AT_ONCE else _LargeResponse(response, self)
        finally:
            self.admitted -= 1

    async def _run(self, request: Request, work: Callable[[], Response], end: float) -> Response:
        """Work that has not started is dropped when its time is up or its client leaves. A run stops by itself."""

        def in_time() -> Response:
            with within(end - time.monotonic()):
                return work()

        job = self._workers.submit(in_time)
        done, left = asyncio.wrap_future(job), asyncio.ensure_future(request.receive())
        either: list[asyncio.Future[Any]] = [done, left]
        try:
            await asyncio.wait(either, timeout=end - time.monotonic(), return_when=asyncio.FIRST_COMPLETED)
            if job.cancel():
                raise ClientDisconnect if left.done() else DeadlineError("its time was spent waiting in the queue")
            return await done
        finally:
            left.cancel()

    async def _read(self, request: Request) -> bytes:
        pieces, size = [], 0
        async for piece in request.stream():
            self._check_size(size := size + len(piece))
            pieces.append(piece)
        return b"".join(pieces)

    def _unpack(self, body: bytes, encoding: str) -> bytes:
        if encoding == "identity":
            return body
        if encoding not in ("gzip", "deflate"):
            raise HTTPException(415, "Content-Encoding must be gzip or deflate")
        try:
            body = (stream := zlib.decompressobj(_GZIP_OR_ZLIB)).decompress(body, self.bounds.body_bytes + 1)
        except zlib.error as error:
            raise InputError(f"the body is not valid {encoding}: {error}") from error
        self._check_size(len(body))
        if not stream.eof:
            raise InputError(f"the body is not valid {encoding}: it ends early")
        return body

    def _check_size(self, size: int) -> None:
        if size > self.bounds.body_bytes:
            raise HTTPException(413, f"the body is over the limit of {self.bounds.body_bytes} bytes (--max-body)")


class _LargeResponse(Response):
    """It keeps its request's place until the client has taken it, or until the timeout has passed once more."""

    def __init__(self, whole: Response, admission: Admission) -> None:
        super().__init__(whole.body, whole.status_code, whole.headers)
        self._admission = admission

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        self._admission.admitted += 1
        try:
            with suppress(asyncio.TimeoutError):  # uvicorn then closes the connection
                await asyncio.wait_for(self._send(send), self._admission.bounds.timeout)
        finally:
            self._admission.admitted -= 1

    async def _send(self, send: Send) -> None:
        await send({"type": "http.response.start", "status": self.status_code, "headers": self.raw_headers})
        for start in range(0, len(self.body), _BYTES_SENT_AT_ONCE):
            stop = start + _BYTES_SENT_AT_ONCE
            await send(
                {"type": "http.response.body", "body": self.body[start:stop], "more_body": stop < len(self.body)}
            )


async def discard_body(request: Request) -> None:
    """Closing a connection with unread bytes would reset it, and the client would never see its refusal."""

    async def read() -> None:
        async for _ in request.stream():
            pass

    if request.headers.get("Connection", "").lower() == "close" or request.scope["http_version"] == "1.0":
        with suppress(RuntimeError, ClientDisconnect, asyncio.TimeoutError):  # the first if it is all read already
            await asyncio.wait_for(read(), _SECONDS_TO_DISCARD)
