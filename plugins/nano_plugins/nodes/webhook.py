"""Posts events to a URL."""

import re
from typing import Any

from nano import Plugin
from nano.arguments import check_integer, check_number
from nano.backoff import Backoff
from nano.errors import InputError, NanoError
from nano.http_client import request, split_http_url
from nano_plugins.nodes.sinks import as_event, to_json


class Webhook(Plugin):
    """POSTs each event as JSON. It follows no redirect, and its messages name only the host."""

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
        if "content-type" not in map(str.lower, self._headers):
            self._headers["Content-Type"] = "application/json"
        self.timeout = timeout
        self.attempts = check_integer("attempts", attempts, 1)

    def _post(self, body: bytes) -> int:
        """Makes one attempt, and returns its status."""
        url = self._url.geturl()
        with request("POST", url, timeout=self.timeout, headers=self._headers, body=body) as response:
            return response.status_code

    def process(self, input: Any, **metadata: Any) -> None:
        body = to_json(as_event(input, metadata))
        backoff = Backoff()
        for attempt in range(1, self.attempts + 1):
            try:
                status = self._post(body)
            except OSError as error:
                problem = str(error)
                is_transient = True
            else:
                if status < 300:
                    return
                problem = f"status {status}"
                is_transient = status >= 500 or status == 429
            if not is_transient or attempt == self.attempts or self.stopping.wait(backoff.next_pause()):
                raise NanoError(f"An event was not delivered to {self._url.netloc}: {problem}.")
