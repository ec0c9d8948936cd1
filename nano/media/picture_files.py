"""Recognizes the paths and URLs of pictures, and opens them."""

import io
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO
from urllib.parse import urlsplit

from nano.errors import InputError
from nano.files import names_file, user_path
from nano.http_client import download

SUFFIXES = (
    ".avif",
    ".bmp",
    ".gif",
    ".heic",
    ".heif",
    ".hif",
    ".jfif",
    ".jpe",
    ".jpeg",
    ".jpg",
    ".mpo",
    ".pbm",
    ".pgm",
    ".png",
    ".pnm",
    ".ppm",
    ".tga",
    ".tif",
    ".tiff",
    ".webp",
)
_DOWNLOAD_SECONDS = 30
_DOWNLOAD_BYTES = 32_000_000
LARGEST_FILE_IN_MEMORY = _DOWNLOAD_BYTES
_LONGEST_NAME = 200


def shown_name(name: object) -> str:
    """Returns a file's name for a message: short, and with line breaks and escape codes spelt out."""
    text = str(name)
    if len(text) > _LONGEST_NAME:
        text = f"...{text[-_LONGEST_NAME:]}"
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def is_url(text: str) -> bool:
    return text.lower().startswith(("http://", "https://")) and len(text.split()) == 1


def names_media(text: str, suffixes: tuple[str, ...]) -> bool:
    """Returns whether `text` is the path or URL of a file with such a suffix."""
    if is_url(text):
        return text.partition("#")[0].partition("?")[0].lower().endswith(suffixes)
    return names_file(text, suffixes)


def names_picture(text: str) -> bool:
    return names_media(text, SUFFIXES)


def _download(url: str, kind: str) -> tuple[bytes, str]:
    try:
        parts = urlsplit(url)
    except ValueError:
        raise InputError(f"The {kind}'s URL is not valid.") from None
    if parts.username is not None:
        raise InputError(
            f"{kind.title()} URLs with a user name or password are not supported. Download the file first."
        )
    label = f"{parts.scheme}://{parts.netloc}{parts.path}"  # without the query, which may hold a key
    try:
        return download(url, _DOWNLOAD_BYTES, _DOWNLOAD_SECONDS), label
    except TimeoutError:
        raise InputError(f"Cannot download {label}: it takes over {_DOWNLOAD_SECONDS} s.") from None
    except (OSError, ValueError) as cause:
        raise InputError(f"Cannot download {label}: {cause}.") from None


@contextmanager
def open_picture(location: str, kind: str = "picture") -> Iterator[tuple[IO[bytes], str]]:
    """Gives the file at a path or URL, and a name for it that is safe to show. `kind` is what errors call it."""
    if is_url(location):
        data, label = _download(location, kind)
        yield io.BytesIO(data), shown_name(label)
        return
    label = shown_name(location)
    path = user_path(location)
    try:
        if os.path.exists(path) and not path.is_file():  # Opening a pipe would wait for ever.
            raise InputError(f"Cannot read the {kind} {label}: it is not a file.")
        with path.open("rb") as file:
            yield file, label
    except OSError as cause:
        raise InputError(f"Cannot read the {kind} {label}: {cause.strerror or cause}.") from None
