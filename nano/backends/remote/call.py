"""One HTTP request to a remote server. It follows no redirect and uses no proxy, so the key goes nowhere else."""

import http.client
import json
import re
import socket
import ssl
import threading
import time
from collections.abc import Generator, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from nano.backends.remote.endpoint import KEY_VARIABLE, Endpoint
from nano.backoff import LONGEST_PAUSE, Backoff
from nano.errors import Busy, ContextError, InputError, NanoError, RemoteError

MAX_MESSAGE_BYTES = 4_000_000
_PASSING = (408, 429, 502, 503, 504)
_TOO_LONG = re.compile(r"context[ _](length|size|window)|maximum (model|input) length|max_(seq|input|model)_len", re.I)


class Call:
    """Only `cancel` is for other threads."""

    def __init__(self, endpoint: Endpoint, path: str, body: dict[str, Any] | None = None) -> None:
        self._endpoint, self._path = endpoint, path
        self._body = None if body is None else json.dumps(body).encode()
        self._cancelled = threading.Event()
        self._socket: socket.socket | None = None

    def cancel(self) -> None:
        """Hangs up, which is how servers are told to stop. The call then fails."""
        self._cancelled.set()
        if connected := self._socket:
            with suppress(OSError):
                socket.socket.shutdown(connected, socket.SHUT_RDWR)  # beneath TLS, whose state is the reader's

    def _failure(self, problem: str) -> RemoteError:
        return RemoteError(f"The server at {self._endpoint} {problem}")

    def _silence(self) -> RemoteError:
        return self._failure(f"sent nothing for {self._endpoint.timeout:g} s. Check it, or raise request_timeout.")

    def _refusal(self, status: int, content: Any) -> NanoError:
        detail = content.get("error", content) if isinstance(content, dict) else content
        message = detail.get("message", detail.get("detail", detail)) if isinstance(detail, dict) else detail
        text = f"The server at {self._endpoint} answered {status}: {self._endpoint.quote(message) or 'no reason'}."
        if status in (401, 403):
            return RemoteError(f"{text} Pass its key with api_token= (--api-token) or {KEY_VARIABLE}.")
        if status == 404 or status < 400:
            return RemoteError(f"{text} Check base_url, and that the server has {self._path}.")
        if status in (400, 413, 422):
            return ContextError(text) if _TOO_LONG.search(str(detail)) else InputError(text)
        return Busy(text) if status == 429 else RemoteError(text)

    def _send(self, connection: http.client.HTTPConnection) -> http.client.HTTPResponse:
        headers = {"Content-Type": "application/json", "User-Agent": "nano-edge"}
        if self._endpoint.key:
            headers["Authorization"] = f"Bearer {self._endpoint.key}"
        connection.connect()
        self._socket = connection.sock
        if self._cancelled.is_set():
            raise ConnectionAbortedError
        connection.request("GET" if self._body is None else "POST", self._path, self._body, headers)
        return connection.getresponse()

    def _attempt(self, connection: http.client.HTTPConnection) -> http.client.HTTPResponse | tuple[NanoError, float]:
        """A response, or a failure that may pass and the seconds that the server asks to be left alone for."""
        try:
            response = self._send(connection)
            if response.status == 200:
                return response
            with response:
                content: Any = response.read(MAX_MESSAGE_BYTES).decode(errors="replace")
        except TimeoutError:  # not tried again, since the server may be busy with this very request
            raise self._silence() from None
        except (OSError, http.client.HTTPException) as cause:
            error = self._failure(f"cannot be reached: {self._endpoint.quote(cause)}. Check that it is running.")
            if isinstance(cause, ssl.SSLError):
                raise error from None
            return error, 0
        with suppress(ValueError, RecursionError):
            content = json.loads(content)
        if response.status not in _PASSING:
            raise self._refusal(response.status, content)
        asked = response.headers.get("Retry-After", "")
        return self._refusal(response.status, content), float(asked) if asked.isdecimal() else 0

    @contextmanager
    def _response(self) -> Iterator[http.client.HTTPResponse]:
        """Once it has begun, nothing is tried again."""
        url, backoff, retries = self._endpoint.url, Backoff(), self._endpoint.retries
        kind = http.client.HTTPSConnection if url.scheme == "https" else http.client.HTTPConnection
        connection = kind(url.netloc, timeout=self._endpoint.timeout)
        try:
            while isinstance(outcome := self._attempt(connection), tuple):
                connection.close()
                error, asked = outcome
                if not retries or self._cancelled.wait(min(max(asked, backoff.next_pause()), LONGEST_PAUSE)):
                    raise error
                retries -= 1
            with outcome:
                yield outcome
        except TimeoutError:
            raise self._silence() from None
        except (OSError, http.client.HTTPException) as cause:
            raise self._failure(f"broke off its answer: {self._endpoint.quote(cause)}.") from None
        finally:
            connection.close()

    def _parse(self, data: bytes) -> dict[str, Any]:
        try:
            value = json.loads(data)
        except (ValueError, RecursionError):
            value = None
        if not isinstance(value, dict):
            shown = self._endpoint.quote(data.decode(errors="replace"))[:100]
            raise self._failure(f"sent something other than a JSON object: {shown}. Check base_url.")
        if error := value.get("error"):
            status = error.get("code") if isinstance(error, dict) else None
            raise self._refusal(status if isinstance(status, int) else 500, value)
        return value

    def json(self) -> dict[str, Any]:
        with self._response() as response:
            return self._parse(response.read(MAX_MESSAGE_BYTES))

    def events(self) -> Generator[dict[str, Any], None, None]:
        """The data of each server-sent event."""
        with self._response() as response:
            if "text/event-stream" not in response.headers.get("Content-Type", ""):
                raise self._failure("did not stream its reply. Check base_url.")
            data, heard = b"", time.monotonic()
            while line := response.readline(MAX_MESSAGE_BYTES):
                if len(data) + len(line) >= MAX_MESSAGE_BYTES:
                    raise self._failure(f"sent an event of over {MAX_MESSAGE_BYTES // 10**6} MB.")
                if line.startswith(b"data:"):
                    data += line.removeprefix(b"data:")
                elif data.strip() == b"[DONE]":
                    return
                elif data.strip() and not line.strip():
                    yield self._parse(data)
                    data, heard = b"", time.monotonic()
                if time.monotonic() - heard > self._endpoint.timeout:  # comments keep the socket from timing out
                    raise self._silence()
