"""A remote server's address and key, with the timeout and retries for its requests."""

import os
import re
from dataclasses import dataclass, field
from urllib.parse import SplitResult

from nano.errors import InputError
from nano.http_client import split_http_url
from nano.safe_text import keep_secret

KEY_VARIABLE = "NANO_API_KEY"
TIMEOUT = 120.0
RETRIES = 2


def parse_url(base_url: object) -> SplitResult:
    """Checks and splits `base_url`. Errors do not repeat it, since it may hold a password."""
    url = split_http_url(str(base_url).rstrip("/"))
    if not url or not re.fullmatch("[!-~]+", str(base_url)):
        raise InputError("base_url must be http:// or https:// with no spaces, such as http://localhost:8000/v1.")
    if url.username is not None or url.query or url.fragment:
        raise InputError(f"base_url can have no user name, password or query. Put the key in {KEY_VARIABLE}.")
    return url._replace(path=url.path or "/v1")


def find_key(given: object) -> str | None:
    """Returns the given key, or else NANO_API_KEY. The Hub's token and OPENAI_API_KEY belong to other hosts."""
    key = str(given or os.environ.get(KEY_VARIABLE, "")).strip()
    if not re.fullmatch("[ -~]*", key):
        raise InputError("The server's key must be one line of ASCII text.")
    if key and key in (os.environ.get("HF_TOKEN"), os.environ.get("HUGGINGFACE_TOKEN")):
        raise InputError("With base_url, api_token is that server's key, but this is your Hugging Face token.")
    keep_secret(key)
    return key or None


@dataclass(frozen=True)
class Endpoint:
    """A remote server and the settings for its requests. As a string it is its URL, without the key."""

    url: SplitResult
    key: str | None = field(repr=False)
    timeout: float
    retries: int

    def __str__(self) -> str:
        return self.url.geturl()

    def quote(self, text: object) -> str:
        """Returns the server's text as one short line without the key, which some servers repeat in a refusal."""
        shown = str(text).replace(self.key, "[key]") if self.key else str(text)
        printable = "".join(character if character.isprintable() else " " for character in shown[:500])
        return " ".join(printable.split()).rstrip(".")
