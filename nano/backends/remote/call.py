"""One request to a remote server, with its retries and the errors that a user sees."""

import json
import re
import ssl
import time
from collections.abc import Generator, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import TYPE_CHECKING, Any

from nano import http_client
from nano.backends.remote.endpoint import KEY_VARIABLE, Endpoint
from nano.backoff import LONGEST_PAUSE, Backoff
from nano.errors import Busy, ContextError, InputError, NanoError, RemoteError

if TYPE_CHECKING:
    from httpx2 import Response

MAX_MESSAGE_BYTES = 4_000_000
_TRANSIENT_STATUSES = (408, 429, 502, 503, 504)
_CONTEXT_EXCEEDED = re.compile(
    r"context[ _](length|size|window)|maximum (model|input) length|max_(seq|input|model)_len", re.IGNORECASE
)


class _Transient(Exception):
    """An attempt failed in a way that may pass. The server may have asked for a pause of `retry_after` seconds."""

    def __init__(self, error: NanoError, retry_after: float = 0.0) -> None:
        self.error = error
        self.retry_after = retry_after


class Call:
    """A GET, or a POST if it has a body. Only `cancel` may be called from another thread."""

    def __init__(self, endpoint: Endpoint, path: str, body: dict[str, Any] | None = None) -> None:
        self._endpoint = endpoint
        self._path = path
        self._body = None if body is None else json.dumps(body).encode()
        self._cancellation = http_client.Cancellation()

    def cancel(self) -> None:
        """Closes the connection, which is how a server is told to stop generating. The call then fails."""
        self._cancellation.cancel()

    def json(self) -> dict[str, Any]:
        """Returns the response's JSON object."""
        with self._response() as response:
            return self._parse(_read_body(response, self._endpoint.timeout))

    def events(self) -> Generator[dict[str, Any], None, None]:
        """Yields the JSON object of each server-sent event."""
        with self._response() as response:
            if "text/event-stream" not in response.headers.get("Content-Type", ""):
                raise self._error("did not stream its reply. Check base_url.")
            for data in http_client.read_events(response, MAX_MESSAGE_BYTES, self._endpoint.timeout):
                if data.strip() == "[DONE]":
                    return
                yield self._parse(data.encode())

    @contextmanager
    def _response(self) -> Iterator["Response"]:
        """Yields a response with status 200. Nothing is retried once its body has begun."""
        try:
            with ExitStack() as stack:
                yield self._send_with_retries(stack)
        except TimeoutError:  # never retried, since the server may be busy with this very request
            timeout = self._endpoint.timeout
            raise self._error(f"sent nothing for {timeout:g} s. Check it, or raise request_timeout.") from None
        except http_client.TooLarge:
            raise self._error(f"sent a message of over {MAX_MESSAGE_BYTES // 10**6} MB.") from None
        except OSError as cause:
            raise self._error(f"broke off its answer: {self._endpoint.quote(cause)}.") from None

    def _send_with_retries(self, stack: ExitStack) -> "Response":
        backoff = Backoff()
        retries_left = self._endpoint.retries
        while True:
            try:
                return self._send(stack)
            except _Transient as failure:
                stack.close()
                pause = min(max(failure.retry_after, backoff.next_pause()), LONGEST_PAUSE)
                if not retries_left or self._cancellation.requested.wait(pause):
                    raise failure.error from None
            retries_left -= 1

    def _send(self, stack: ExitStack) -> "Response":
        """Makes one attempt, and leaves its connection on `stack`."""
        headers = {"Content-Type": "application/json"}
        if self._endpoint.key:
            headers["Authorization"] = f"Bearer {self._endpoint.key}"
        request = http_client.request(
            "GET" if self._body is None else "POST",
            self._endpoint.url._replace(path=self._path).geturl(),
            timeout=self._endpoint.timeout,
            headers=headers,
            body=self._body,
            cancellation=self._cancellation,
        )
        try:
            response = stack.enter_context(request)
        except TimeoutError:
            raise
        except OSError as cause:
            error = self._error(f"cannot be reached: {self._endpoint.quote(cause)}. Check that it is running.")
            raise (error if isinstance(cause, ssl.SSLError) else _Transient(error)) from None
        if response.status_code == 200:
            return response

        refusal = self._status_error(response.status_code, _error_content(response, self._endpoint.timeout))
        if response.status_code not in _TRANSIENT_STATUSES:
            raise refusal
        retry_after = response.headers.get("Retry-After", "")
        raise _Transient(refusal, float(retry_after) if retry_after.isdecimal() else 0.0)

    def _parse(self, data: bytes) -> dict[str, Any]:
        """Returns the JSON object in `data`, and raises the error if it holds one."""
        try:
            value = json.loads(data)
        except (ValueError, RecursionError):
            value = None
        if not isinstance(value, dict):
            shown = self._endpoint.quote(data.decode(errors="replace"))[:100]
            raise self._error(f"sent something other than a JSON object: {shown}. Check base_url.")
        if error := value.get("error"):
            status = error.get("code") if isinstance(error, dict) else None
            raise self._status_error(status if isinstance(status, int) else 500, value)
        return value

    def _error(self, problem: str) -> RemoteError:
        return RemoteError(f"The server at {self._endpoint} {problem}")

    def _status_error(self, status: int, content: Any) -> NanoError:
        """Returns the error for a status other than 200, with the server's own explanation."""
        detail = content.get("error", content) if isinstance(content, dict) else content
        message = detail.get("message", detail.get("detail", detail)) if isinstance(detail, dict) else detail
        text = f"The server at {self._endpoint} answered {status}: {self._endpoint.quote(message) or 'no reason'}."
        if status in (401, 403):
            return RemoteError(f"{text} Pass its key with api_token= (--api-token) or {KEY_VARIABLE}.")
        if status == 404 or status < 400:
            return RemoteError(f"{text} Check base_url, and that the server has {self._path}.")
        if status in (400, 413, 422):
            return ContextError(text) if _CONTEXT_EXCEEDED.search(str(detail)) else InputError(text)
        return Busy(text) if status == 429 else RemoteError(text)


def _read_body(response: "Response", seconds: float) -> bytes:
    return http_client.read_body(response, MAX_MESSAGE_BYTES, time.monotonic() + seconds)


def _error_content(response: "Response", seconds: float) -> Any:
    """Returns the body of an error response as JSON, or else as text. The status counts even if it cannot be read."""
    try:
        text = _read_body(response, seconds).decode(errors="replace")
    except TimeoutError:
        raise
    except OSError:
        return ""
    with suppress(ValueError, RecursionError):
        return json.loads(text)
    return text
