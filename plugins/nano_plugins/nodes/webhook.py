"""Posts events to a URL."""

import base64
import json
import re
import secrets
from collections.abc import Callable
from typing import Any, NamedTuple

from nano import Plugin
from nano.arguments import check_integer, check_number
from nano.backoff import Backoff
from nano.deadline import Deadline
from nano.errors import InputError, NanoError, choose
from nano.http_client import Cancellation, load_library, request, split_http_url
from nano.safe_text import keep_secret
from nano_plugins.nodes.outbox import Outbox, Parcel
from nano_plugins.nodes.sinks import PICTURE_SIDE, as_event, picture_of, queue_as_json, to_json

_PUBLIC_HEADERS = ("accept", "content-type", "user-agent")
_PICTURE_FORMS = ("base64", "multipart")
_TOO_LARGE = 413


def _with_base64(parcel: Parcel) -> bytes:
    """Returns the event's JSON with the key `picture`, which is null if it has none."""
    return to_json(json.loads(parcel.payload) | {"picture": base64.b64encode(parcel.picture).decode() or None})


def _as_form(parcel: Parcel) -> tuple[str, bytes]:
    """Returns the content type and the body of a form with the field `event`, and any picture as a file."""
    boundary = secrets.token_hex(16)
    parts = [('name="event"', "application/json", parcel.payload)]
    if parcel.picture:
        parts.append(('name="picture"; filename="picture.jpg"', "image/jpeg", parcel.picture))
    body = b""
    for names, content_type, content in parts:
        head = f"--{boundary}\r\nContent-Disposition: form-data; {names}\r\nContent-Type: {content_type}\r\n\r\n"
        body += head.encode() + content + b"\r\n"
    return f"multipart/form-data; boundary={boundary}", body + f"--{boundary}--\r\n".encode()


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

    def __init__(self, node: "Webhook", host: str, post: Callable[[Parcel, Cancellation], _Failure | None]) -> None:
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
        failure = self._post(parcel, self._cancellation)
        self._unanswered = self._unanswered + 1 if failure and failure.status is None else 0
        if failure:
            self._handle_failure(parcel, failure)
            return
        self._backoff.reset()
        self.outbox.working()
        self.outbox.delivered(parcel)

    def _is_picture_in_the_way(self, parcel: Parcel, failure: _Failure) -> bool:
        """Returns whether the peer refuses the picture's size, or has not answered and gets only one more attempt."""
        is_unanswered = failure.was_sent and failure.status is None and parcel.attempts == self._node.attempts - 1
        return bool(parcel.picture) and (failure.status == _TOO_LARGE or is_unanswered)

    def _handle_failure(self, parcel: Parcel, failure: _Failure) -> None:
        is_away = self._unanswered >= 2 * self._node.attempts
        self.outbox.stalled(f"Cannot deliver events to {self._host}: {failure.problem}.", is_away)
        if failure.was_sent:  # An event that has not left cannot arrive twice, so it goes on waiting.
            parcel.attempts += 1
        if self._is_picture_in_the_way(parcel, failure):
            self.outbox.lose_picture(parcel, f"An event goes to {self._host} without its picture: {failure.problem}.")
            self.outbox.put_back()
            return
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
    With `picture`, the event's frame goes too: as "base64" in the JSON, or beside it in a "multipart" form.
    """

    def __init__(
        self,
        url: str,
        headers: dict[str, str] | None = None,
        timeout: float = 5.0,
        attempts: int = 3,
        picture: str | None = None,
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
        self.picture = None if picture is None else choose("picture", picture, _PICTURE_FORMS)
        if "content-type" not in map(str.lower, self._headers):
            self._headers["Content-Type"] = "application/json"
        elif self.picture == "multipart":
            raise InputError("A multipart form has its own Content-Type, so leave that out of headers.")
        if parts.path.strip("/") or parts.query:
            keep_secret(parts.geturl())
        self.timeout = timeout
        self.attempts = check_integer("attempts", attempts, 1)
        self._deadline = Deadline()
        self._courier: _Courier | None = None

    def largest_frame_side(self) -> int:
        return PICTURE_SIDE if self.picture else 0

    def open(self) -> None:
        load_library()
        self._courier = _Courier(self, self._url.netloc, self._post)

    def close(self) -> None:
        if self._courier:
            self._courier.close()
        self._courier = None

    def process(self, input: Any, **metadata: Any) -> None:
        picture = picture_of(self, metadata) if self.picture else b""
        if self._courier and self.runner.started:
            queue_as_json(self, self._courier.outbox, input, metadata, picture)
        else:
            payload = to_json(as_event(input, metadata))
            self._deliver_now(Parcel(payload, len(payload), live=False, picture=picture))

    def _deliver_now(self, parcel: Parcel) -> None:
        """Delivers an event on the caller's thread, for a program that calls `process` without starting the node."""
        load_library()
        backoff = Backoff()
        for attempt in range(1, self.attempts + 1):
            failure = self._post(parcel, Cancellation())
            if not failure:
                return
            if not failure.is_transient or attempt == self.attempts or self.stopping.wait(backoff.next_pause()):
                raise NanoError(f"An event was not delivered to {self._url.netloc}: {failure.problem}.")

    def _post(self, parcel: Parcel, cancellation: Cancellation) -> _Failure | None:
        """Makes one attempt. The answer's body is not read."""
        headers = dict(self._headers)
        if self.picture == "multipart":
            headers["Content-Type"], body = _as_form(parcel)
        else:
            body = _with_base64(parcel) if self.picture else parcel.payload

        def send() -> int:
            url = self._url.geturl()
            with request(
                "POST", url, timeout=2 * self.timeout, headers=headers, body=body, cancellation=cancellation
            ) as response:
                return response.status_code

        try:
            status = self._deadline.run(send, self.timeout, cancellation.cancel)
        except OSError as error:
            problem = f"timed out after {self.timeout:g} s" if isinstance(error, TimeoutError) else str(error)
            return _Failure(problem, was_sent=cancellation.has_begun_sending)
        return None if status < 300 else _Failure(f"status {status}", status)
