"""Where a remote server is, and how patiently to ask it."""

import os
import re
from dataclasses import dataclass, field
from urllib.parse import SplitResult, urlsplit

from nano.errors import InputError

KEY_VARIABLE = "NANO_API_KEY"
TIMEOUT, RETRIES = 120.0, 2


def parse_url(base_url: object) -> SplitResult:
    """Its errors do not repeat it, since it may hold a password."""
    try:
        url = urlsplit(str(base_url).rstrip("/"))
        usable = url.scheme in ("http", "https") and url.hostname and url.port != 0
    except ValueError:
        usable = False
    if not usable or not re.fullmatch("[!-~]+", str(base_url)):
        raise InputError("base_url must be http:// or https:// with no spaces, such as http://localhost:8000/v1.")
    if url.username is not None or url.query or url.fragment:
        raise InputError(f"base_url can have no user name, password or query. Put the key in {KEY_VARIABLE}.")
    return url._replace(path=url.path or "/v1")


def find_key(given: object) -> str | None:
    """Never the Hub's token, nor OPENAI_API_KEY: those belong to other hosts."""
    key = str(given or os.environ.get(KEY_VARIABLE, "")).strip()
    if not re.fullmatch("[ -~]*", key):
        raise InputError("The server's key must be one line of ASCII text.")
    if key and key in (os.environ.get("HF_TOKEN"), os.environ.get("HUGGINGFACE_TOKEN")):
        raise InputError("With base_url, api_token is that server's key, but this is your Hugging Face token.")
    return key or None


@dataclass(frozen=True)
class Endpoint:
    url: SplitResult
    key: str | None = field(repr=False)
    timeout: float
    retries: int

    def __str__(self) -> str:
        return self.url.geturl()

    def quote(self, text: object) -> str:
        """What the server said, made fit for a log. Some repeat a key that they refuse."""
        shown = str(text).replace(self.key, "[key]") if self.key else str(text)
        return " ".join("".join(c if c.isprintable() else " " for c in shown[:500]).split()).rstrip(".")
