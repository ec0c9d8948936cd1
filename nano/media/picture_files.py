"""Recognizes the paths and URLs of pictures, and reads their bytes."""

from urllib.parse import urlsplit

from nano.errors import InputError
from nano.files import names_file, user_path
from nano.http_client import download
from nano.media.pixels import open_picture

SUFFIXES = (
    ".avif",
    ".bmp",
    ".gif",
    ".heic",
    ".jfif",
    ".jpeg",
    ".jpg",
    ".png",
    ".ppm",
    ".tga",
    ".tif",
    ".tiff",
    ".webp",
)
_DOWNLOAD_SECONDS = 30
_DOWNLOAD_BYTES = 32_000_000


def is_url(text: str) -> bool:
    return text.lower().startswith(("http://", "https://")) and len(text.split()) == 1


def names_picture(text: str) -> bool:
    """Returns whether `text` is the path or URL of a picture."""
    if is_url(text):
        return text.partition("#")[0].partition("?")[0].lower().endswith(SUFFIXES)
    return names_file(text, SUFFIXES)


def _download_picture(url: str) -> tuple[bytes, str]:
    try:
        parts = urlsplit(url)
    except ValueError:
        raise InputError("The picture's URL is not valid.") from None
    if parts.username is not None:
        raise InputError("Picture URLs with a user name or password are not supported. Download the file first.")
    label = f"{parts.scheme}://{parts.netloc}{parts.path}"  # without the query, which may hold a key
    try:
        return download(url, _DOWNLOAD_BYTES, _DOWNLOAD_SECONDS), label
    except TimeoutError:
        raise InputError(f"Cannot download {label}: it takes over {_DOWNLOAD_SECONDS} s.") from None
    except (OSError, ValueError) as cause:
        raise InputError(f"Cannot download {label}: {cause}.") from None


def read_picture(location: str) -> tuple[bytes, str]:
    """Returns the bytes at a path or URL, and a name for it that is safe to show."""
    if is_url(location):
        return _download_picture(location)
    try:
        with user_path(location).open("rb") as file:
            open_picture(file, location)  # refuses from the header, before a huge file is read
            file.seek(0)
            return file.read(), location
    except OSError as cause:
        raise InputError(f"Cannot read the picture {location}: {cause.strerror or cause}.") from None
