"""The HTTP client for remote servers, webhooks and picture URLs, and the rules that they share.

Failures are raised as OSError, with no URL in the message. httpx2 and ssl are imported at the first request, because
most programs make none.
"""

import logging
import math
import re
import socket
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any
from urllib.parse import SplitResult, urlsplit

if TYPE_CHECKING:
    import httpx2

MAX_REDIRECTS = 10
# A compressed body could expand far beyond its size limit.
_DEFAULT_HEADERS = {"User-Agent": "nano-edge", "Accept-Encoding": "identity"}
_LIBRARY_LOGGERS = ("httpx2", "httpcore2.http11", "httpcore2.proxy")
_QUOTED_BYTES = re.compile(r":? (bytearray\(|b['\"]).*", re.DOTALL)
_sending: ContextVar[bool] = ContextVar("sending", default=False)


class TooLarge(OSError):
    """A body or an event is over its size limit."""


class Cancellation:
    """Lets another thread end a request, even one that is waiting for the server. It serves one request at a time."""

    def __init__(self) -> None:
        self.requested = threading.Event()
        self.has_expired = False
        self.has_begun_sending = False
        """Whether the request may have reached the server. Until then, to repeat it does no harm."""
        self._lock = threading.Lock()
        self._socket: socket.socket | None = None

    def cancel(self) -> None:
        """Shuts the connection down, which makes the request fail."""
        with self._lock:
            self.requested.set()
            self._shut_down()

    def expire(self) -> None:
        """Shuts the connection down because the server is too slow. Unlike `cancel`, it holds for this request only."""
        with self._lock:
            self.has_expired = True
            self._shut_down()

    def _shut_down(self) -> None:
        if self._socket:
            with suppress(OSError):
                self._socket.shutdown(socket.SHUT_RDWR)

    def trace(self, event: str, details: dict[str, Any]) -> None:
        """Takes hold of the socket once it has connected. This is the callback of httpx2's `trace` extension."""
        if event == "http11.send_request_headers.started":
            self.has_begun_sending = True
        elif event == "connection.connect_tcp.complete":
            with self._lock:
                # A duplicate, because starting TLS takes the descriptor away from the original.
                self._socket = details["return_value"].get_extra_info("socket").dup()
                if self.requested.is_set() or self.has_expired:
                    self._shut_down()

    def close(self) -> None:
        """Lets go of the socket of a request that has ended."""
        with self._lock:
            if self._socket:
                self._socket.close()
            self._socket = None
            self.has_expired = False


def split_http_url(url: str) -> SplitResult | None:
    """Returns the parts of an http:// or https:// URL, or None unless it has a host and a usable port."""
    try:
        parts = urlsplit(url)
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        return None
    return parts if usable else None


def _is_from_another_client(record: logging.LogRecord) -> bool:
    return not _sending.get()


@contextmanager
def _library_logs_muted() -> Iterator[None]:
    """Drops what httpx2 logs on this thread. It logs URLs and response headers, which may hold secrets."""
    for name in _LIBRARY_LOGGERS:
        logging.getLogger(name).addFilter(_is_from_another_client)
    token = _sending.set(True)
    try:
        yield
    finally:
        _sending.reset(token)


@contextmanager
def _as_os_errors() -> Iterator[None]:
    """Turns httpx2's errors into the OSError behind them, which shows callers a timeout or a failure of TLS."""
    import httpx2

    try:
        yield
    except (httpx2.NetworkError, httpx2.TimeoutException) as error:
        cause = error.__context__
        while cause and not isinstance(cause, OSError):
            cause = cause.__context__
        raise cause or ConnectionError(str(error)) from None
    except (httpx2.HTTPError, httpx2.InvalidURL, UnicodeError) as error:
        # The bytes that a protocol error quotes may be the request itself, with its secrets, sent back.
        raise ConnectionError(_QUOTED_BYTES.sub("", str(error)).rstrip(".")) from None


@contextmanager
def _expiring(cancellation: Cancellation, seconds: float) -> Iterator[None]:
    """Ends the request after so many seconds. httpx2's timeouts start again with each byte that comes."""
    timer = threading.Timer(min(seconds, threading.TIMEOUT_MAX), cancellation.expire)
    timer.daemon = True
    timer.start()
    try:
        with _as_os_errors():
            yield
    except OSError:
        if cancellation.has_expired:
            raise TimeoutError("timed out") from None
        raise
    finally:
        timer.cancel()


def load_library() -> None:
    """Imports the client now, so that this takes none of the time of a request that has a deadline."""
    import httpcore2  # noqa: F401
    import httpx2  # noqa: F401


@contextmanager
def request(
    method: str,
    url: str,
    *,
    timeout: float,
    headers: Mapping[str, str] | None = None,
    body: bytes | None = None,
    cancellation: Cancellation | None = None,
    proxy: str | None = None,
) -> Iterator["httpx2.Response"]:
    """Sends one request on a connection of its own, and yields the response with its body unread.

    No redirect is followed and no proxy is taken from the environment, so a key goes only to the host in `url`.
    `timeout` is the longest wait for all of the headers, and then for each piece of the body. It raises TimeoutError.
    """
    import ssl

    import httpx2

    cancellation = cancellation or Cancellation()
    with _as_os_errors(), closing(cancellation):
        # Python's default context trusts the system's authorities and SSL_CERT_FILE, but is slow to load.
        is_https = httpx2.URL(url).scheme == "https"
        tls = ssl.create_default_context() if is_https else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        client = httpx2.Client(headers=_DEFAULT_HEADERS, timeout=timeout, verify=tls, proxy=proxy, trust_env=False)
        with client:
            extensions = {"trace": cancellation.trace}
            prepared = client.build_request(method, url, headers=headers, content=body, extensions=extensions)
            with _library_logs_muted(), _expiring(cancellation, timeout):
                response = client.send(prepared, stream=True)
            with closing(response):
                yield response


def read_body(response: "httpx2.Response", max_bytes: int, deadline: float = math.inf) -> bytes:
    """Reads a body of at most `max_bytes`. `deadline` is a time of `time.monotonic`."""
    body = bytearray()
    with _as_os_errors():
        for chunk in response.iter_raw():
            body += chunk
            if len(body) > max_bytes:
                raise TooLarge(f"it is over {max_bytes // 10**6} MB")
            if time.monotonic() > deadline:
                raise TimeoutError("timed out")
    return bytes(body)


def read_events(response: "httpx2.Response", max_bytes: int, timeout: float) -> Iterator[str]:
    """Yields the data of each server-sent event that has any. Each must come within `timeout` seconds."""
    import httpx2

    deadline = time.monotonic() + timeout

    def chunks() -> Iterator[bytes]:
        for chunk in response.iter_raw():
            yield chunk
            if time.monotonic() > deadline:  # comments keep the socket from timing out
                raise TimeoutError

    headers = {"Content-Type": "text/event-stream"}
    timed_response = httpx2.Response(200, headers=headers, content=chunks(), request=response.request)
    try:
        for event in httpx2.EventSource(timed_response, max_event_size=max_bytes):
            if event.data.strip():
                yield event.data
                deadline = time.monotonic() + timeout
    except httpx2.SSEError:
        raise TooLarge(f"an event is over {max_bytes // 10**6} MB") from None


def _proxy_for(url: str) -> str | None:
    """Returns the proxy from http_proxy, https_proxy and no_proxy. httpx2 would also read all_proxy, often SOCKS."""
    import urllib.request

    parts = urlsplit(url)
    proxy = urllib.request.getproxies().get(parts.scheme)
    if not proxy or urllib.request.proxy_bypass(parts.netloc):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


def download(url: str, max_bytes: int, seconds: float) -> bytes:
    """Fetches a file that needs no key, so it follows redirects and uses the environment's proxy."""
    deadline = time.monotonic() + seconds
    # httpx2 can follow redirects itself, but it reads their bodies with no limit.
    for _ in range(MAX_REDIRECTS + 1):
        with request("GET", url, timeout=seconds, proxy=_proxy_for(url)) as response:
            if response.is_success:
                return read_body(response, max_bytes, deadline)
            if not response.next_request:
                raise OSError(f"HTTP Error {response.status_code}: {response.reason_phrase}")
            url = str(response.next_request.url)
    raise OSError(f"it redirects over {MAX_REDIRECTS} times")
