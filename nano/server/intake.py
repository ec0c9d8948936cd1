"""Limits the size, number and duration of HTTP requests.

A request is read whole before its route runs, and the route is cancelled if the client leaves.
"""

import asyncio
import io
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from nano.device.memory import megabytes
from nano.errors import Busy, NanoError
from nano.server.http import HttpError, error_response
from nano.server.request_memory import COPIES, RequestMemory, parsed_size, request_pool

BODY_SECONDS = 30
_START_SECONDS = 15
"""How long an API request waits for the model to load, so that clients ride out a restart."""
_LONGEST_PATH = 2000
_SMALL_BODY = 4096


@dataclass
class Traffic:
    """The limits on HTTP requests, and the counts that are checked against them or reported as metrics."""

    max_bytes: int = 32_000_000
    max_requests: int = 64
    requests: int = 0
    """The number of API requests under way, whether running or waiting."""
    responses: Counter[int] = field(default_factory=Counter)
    """The number of responses so far, by HTTP status."""
    started: asyncio.Event = field(default_factory=asyncio.Event)
    """Set once the model has loaded."""
    upload_paths: set[str] = field(default_factory=set)
    """The routes that take a file. Their bodies are not JSON, so they need no memory for parsing it."""

    def __post_init__(self) -> None:
        self.pool = request_pool(self.max_bytes)


class _Exchange:
    """One HTTP request and its response."""

    def __init__(self, traffic: Traffic, scope: Scope, receive: Receive, send: Send) -> None:
        self._traffic = traffic
        self._scope = scope
        self._receive = receive
        self._send = send
        # Only the API takes large bodies, so a caller with no token cannot use up the room for them.
        self._is_api = scope["method"] == "POST" and scope["path"].startswith("/v1/")
        self._limit = traffic.max_bytes if self._is_api else _SMALL_BODY
        self._memory = RequestMemory(traffic.pool)
        self._response_started = False
        self._response_complete = False

    def _check_size(self, size: int) -> None:
        if size > self._limit:
            advice = f"{megabytes(self._limit)}. Send less, or raise --max-request-size" if self._is_api else "4 kB"
            raise HttpError(413, f"The request is over {advice}.")

    async def _read_body(self) -> bytes | None:
        """Returns the whole body, or None if the client has left."""
        declared = int(Headers(scope=self._scope).get("content-length", 0))
        self._check_size(declared)
        await self._memory.wait_for(COPIES * declared)
        file = io.BytesIO()
        while (message := await self._receive())["type"] == "http.request":
            file.write(message.get("body", b""))
            self._check_size(file.tell())
            self._memory.grow(COPIES * file.tell())
            if not message.get("more_body"):
                body = file.getvalue()
                if self._scope["path"] not in self._traffic.upload_paths:
                    self._memory.grow(parsed_size(body))
                return body
        return None

    async def _respond(self, message: Message) -> None:
        """Passes on a part of the response, and notes how far the response has got."""
        if message["type"] == "http.response.start":
            self._response_started = True
            self._traffic.responses[message["status"]] += 1
            message["headers"] = [*message["headers"], (b"x-content-type-options", b"nosniff")]
        self._response_complete = message["type"] == "http.response.body" and not message.get("more_body")
        await self._send(message)

    async def _route(self, app: ASGIApp, body: bytes) -> None:
        """Runs the route on the body that has been read, and cancels it if the client disconnects first."""
        unread: asyncio.Queue[Message] = asyncio.Queue()
        unread.put_nowait({"type": "http.request", "body": body})
        route = asyncio.ensure_future(app(self._scope, unread.get, self._respond))
        # After the body, ASGI's only message is a disconnect. It also comes once the response is complete.
        disconnect = asyncio.ensure_future(self._receive())
        try:
            await asyncio.wait([route, disconnect], return_when=asyncio.FIRST_COMPLETED)
            if route.done() or self._response_complete:
                await route
        finally:
            disconnect.cancel()
            route.cancel()
            await asyncio.wait([route])

    async def run(self, app: ASGIApp) -> None:
        """Checks the limits, reads the body and runs the route. An error becomes the response, if none has started."""
        traffic = self._traffic
        if self._is_api:
            traffic.requests += 1
        try:
            if len(self._scope["path"]) > _LONGEST_PATH:
                raise HttpError(414, f"The address is over {_LONGEST_PATH} characters.")
            if self._is_api and traffic.requests > traffic.max_requests:
                raise Busy(f"{traffic.max_requests} requests are already under way. Try again when some have finished.")
            if self._is_api and not traffic.started.is_set():
                with suppress(asyncio.TimeoutError):
                    await asyncio.wait_for(traffic.started.wait(), _START_SECONDS)
            try:
                body = await asyncio.wait_for(self._read_body(), BODY_SECONDS)
            except asyncio.TimeoutError:
                raise HttpError(408, f"The request did not arrive within {BODY_SECONDS} s.") from None
            if body is not None:
                await self._route(app, body)
        except Exception as error:
            if not self._response_started:
                await error_response(error)(self._scope, self._receive, self._respond)
            elif not isinstance(error, NanoError):
                raise
        finally:
            if self._is_api:
                traffic.requests -= 1
            self._memory.release()


class Intake:
    """ASGI middleware that applies the limits to each HTTP request. A websocket is given the pool for its requests."""

    def __init__(self, app: ASGIApp, traffic: Traffic) -> None:
        self._app = app
        self._traffic = traffic

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http":
            await _Exchange(self._traffic, scope, receive, send).run(self._app)
        else:
            await self._app({**scope, "state": {"request_pool": self._traffic.pool}}, receive, send)
