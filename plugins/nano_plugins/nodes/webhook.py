"""Posts events to a URL."""

import http.client
import re
from typing import Any
from urllib.parse import urlsplit

from nano import Plugin
from nano.arguments import check_integer, check_number
from nano.backoff import Backoff
from nano.errors import InputError, NanoError
from nano_plugins.nodes.sinks import as_event, to_json


class Webhook(Plugin):
    """POSTs each event as JSON. It follows no redirect, and its messages name only the host."""

    def __init__(
        self, url: str, headers: dict[str, str] | None = None, timeout: float = 5.0, attempts: int = 3
    ) -> None:
        super().__init__(outputs=0)
        check_number("timeout", timeout, "number of seconds above 0", lambda seconds: seconds > 0)
        try:
            self._url = urlsplit(url)
            usable = self._url.scheme in ("http", "https") and self._url.hostname and self._url.port != 0
        except ValueError:
            usable = False
        if not usable or self._url.username is not None or not url.isascii() or " " in url:
            raise InputError("url must be http:// or https://, with no spaces. Put any password in headers.")
        self._headers = {"Content-Type": "application/json", **(headers or {})}
        if not all(
            re.fullmatch(r"[\w-]+:[ -~]*", f"{name}:{value}", re.ASCII) for name, value in self._headers.items()
        ):
            raise InputError("Each header must be one line of ASCII text.")
        self.timeout, self.attempts = timeout, check_integer("attempts", attempts, 1)

    def _post(self, body: bytes) -> int:
        kind = http.client.HTTPSConnection if self._url.scheme == "https" else http.client.HTTPConnection
        connection = kind(self._url.netloc, timeout=self.timeout)
        try:
            connection.request(
                "POST", self._url._replace(scheme="", netloc="", fragment="").geturl() or "/", body, self._headers
            )
            return connection.getresponse().status
        finally:
            connection.close()

    def process(self, input: Any, **metadata: Any) -> None:
        body, backoff = to_json(as_event(input, metadata)), Backoff()
        for attempt in range(1, self.attempts + 1):
            try:
                if (status := self._post(body)) < 300:
                    return
                problem, lasting = f"status {status}", status < 500 and status != 429
            except (OSError, http.client.HTTPException) as error:
                problem, lasting = str(error), False
            if lasting or attempt == self.attempts or self.stopping.wait(backoff.next_pause()):
                raise NanoError(f"An event was not delivered to {self._url.netloc}: {problem}.")
