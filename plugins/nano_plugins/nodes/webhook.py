"""Posts events to a URL."""

import re
from collections.abc import Callable
from typing import Any, NamedTuple

from nano import Plugin
from nano.arguments import check_integer, check_number
from nano.backoff import Backoff
from nano.deadline import Deadline
from nano.errors import InputError, NanoError
from nano.http_client import Cancellation, load_library, request, split_http_url
from nano.safe_text import keep_secret
from nano_plugins.nodes.outbox import Outbox, Parcel
from nano_plugins.nodes.sinks import as_event, queue_as_json, to_json

_PUBLIC_HEADERS = ("accept", "content-type", "user-agent")


class _Failure(NamedTuple):
    """How an attempt went wrong."""

    problem: str
    status: int | None = None
    was_sent: bool = True

    @property
    def is_transient(self) -> bool:
        return self.status is None or self.status >= 500 or self.status == 429


class _Courier:
    """Sends a webhook's queued events in order, each until it arrives or has used up its attempts."""

    def __init__(self, node: "Webhook", host: str, post: Callable[[bytes, Cancellation], _Failure | None]) -> None:
        self.outbox = Outbox(node, host)
        self._node = node
        self._host = host
        self._post = post
        self._backoff = Backoff()
        self._cancellation = Cancellation()
        self._unanswered = 0
        """How many attempts in a row have had no answer."""
        self.outbox.start(self._attempt)

    def close(self) -> None:
        self.outbox.close()
        self._cancellation.cancel()

    def _attempt(self, parcel: Parcel) -> None:
        self._cancellation = Cancellation()
        failure = self._post(parcel.payload, self._cancellation)
        self._unanswered = self._unanswered + 1 if failure and failure.status is None else 0
        if failure:
            self._handle_failure(parcel, failure)
            return
        self._backoff.reset()
        self.outbox.working()
        self.outbox.delivered(parcel)

    def _handle_failure(self, parcel: Parcel, failure: _Failure) -> None:
        is_away = self._unanswered >= 2 * self._node.attempts
        self.outbox.stalled(f"Cannot deliver events to {self._host}: {failure.problem}.", is_away)
        if failure.was_sent:  # An event that has not left cannot arrive twice, so it goes on waiting.
            parcel.attempts += 1
        if failure.is_transient and parcel.attempts < self._node.attempts:
            self.outbox.put_back()
            self.outbox.closed.wait(self._backoff.next_pause())
            return
        reason = f"status {failure.status}" if failure.status else "no answer"
        self.outbox.lose(parcel, reason, f"An event was not delivered to {self._host}: {failure.problem}.")
        # A camera's events keep the long pauses, so that an outage uses up few of them. A file's run must end.
        if not (parcel.live and failure.is_transient):
            self._backoff.reset()


class Webhook(Plugin):
    """POSTs each event as JSON, from a queue of its own. It follows no redirect, and its messages name only the host.

    `timeout` is for a whole attempt, from the look-up of the host to the end of the answer's headers.
    """

    def __init__(
        self, url: str, headers: dict[str, str] | None = None, timeout: float = 5.0, attempts: int = 3
    ) -> None:
        super().__init__(outputs=0)
        check_number("timeout", timeout, "number of seconds above 0", lambda seconds: seconds > 0)
        parts = split_http_url(url)
        if not parts or parts.username is not None or not url.isascii() or " " in url:
            raise InputError("url must be http:// or https://, with no spaces. Put any password in headers.")
        self._url = parts
        self._headers: dict[str, str] = {}
        for name, value in (headers or {}).items():
            if not re.fullmatch(r"[\w-]+:[ -~]*", f"{name}:{value}", re.ASCII):
                raise InputError("Each header must be one line of ASCII text.")
            self._headers[name] = str(value).strip()  # the client refuses outer spaces, and would quote the value
            if name.lower() not in _PUBLIC_HEADERS:
                keep_secret(str(value))
        if "content-type" not in map(str.lower, self._headers):
            self._headers["Content-Type"] = "application/json"
        if parts.path.strip("/") or parts.query:
            keep_secret(parts.geturl())
        self.timeout = timeout
        self.attempts = check_integer("attempts", attempts, 1)
        self._deadline = Deadline()
        self._courier: _Courier | None = None

    def largest_frame_side(self) -> int:
        return 0

    def open(self) -> None:
        load_library()
        self._courier = _Courier(self, self._url.netloc, self._post)

    def close(self) -> None:
        if self._courier:
            self._courier.close()
        self._courier = None

    def process(self, input: Any, **metadata: Any) -> None:
        if self._courier and self.runner.started:
            queue_as_json(self, self._courier.outbox, input, metadata)
        else:
            self._deliver_now(to_json(as_event(input, metadata)))

    def _deliver_now(self, body: bytes) -> None:
        """Delivers an event on the caller's thread, for a program that calls `process` without starting the node."""
        load_library()
        backoff = Backoff()
        for attempt in range(1, self.attempts + 1):
            failure = self._post(body, Cancellation())
            if not failure:
                return
            if not failure.is_transient or attempt == self.attempts or self.stopping.wait(backoff.next_pause()):
                raise NanoError(f"An event was not delivered to {self._url.netloc}: {failure.problem}.")

    def _post(self, body: bytes, cancellation: Cancellation) -> _Failure | None:
        """Makes one attempt. The answer's body is not read."""

        def send() -> int:
            url = self._url.geturl()
            with request(
                "POST", url, timeout=2 * self.timeout, headers=self._headers, body=body, cancellation=cancellation
            ) as response:
                return response.status_code

        try:
            status = self._deadline.run(send, self.timeout, cancellation.cancel)
        except OSError as error:
            problem = f"timed out after {self.timeout:g} s" if isinstance(error, TimeoutError) else str(error)
            return _Failure(problem, was_sent=cancellation.has_begun_sending)
        return None if status < 300 else _Failure(f"status {status}", status)
