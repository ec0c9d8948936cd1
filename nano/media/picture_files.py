"""The paths and URLs of pictures, and the bytes behind them."""

import http.client
import time
import urllib.request
from urllib.parse import quote, urlsplit

from nano.errors import InputError
from nano.files import names_file, user_path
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
_DOWNLOAD_SECONDS, _DOWNLOAD_BYTES = 30, 32_000_000


def is_url(text: str) -> bool:
    return text.lower().startswith(("http://", "https://")) and len(text.split()) == 1


def names_picture(text: str) -> bool:
    """Whether `text` is the path or URL of a picture."""
    if is_url(text):
        return text.partition("#")[0].partition("?")[0].lower().endswith(SUFFIXES)
    return names_file(text, SUFFIXES)


def _download(url: str, label: str) -> bytes:
    deadline, data = time.monotonic() + _DOWNLOAD_SECONDS, bytearray()
    try:
        request = urllib.request.Request(quote(url, safe="%/:=&?~#+!$,;'@()*[]"), headers={"User-Agent": "nano-edge"})
        with urllib.request.urlopen(request, timeout=_DOWNLOAD_SECONDS) as response:
            while block := response.read1(1 << 16):
                data += block
                if len(data) > _DOWNLOAD_BYTES or time.monotonic() > deadline:
                    raise OSError(f"it is over {_DOWNLOAD_BYTES // 10**6} MB or takes over {_DOWNLOAD_SECONDS} s")
    except (OSError, ValueError, http.client.HTTPException) as cause:
        raise InputError(f"Cannot download {label}: {cause}.") from None
    return bytes(data)


def read_picture(location: str) -> tuple[bytes, str]:
    """The file's bytes, and a name for it that is safe to show."""
    if is_url(location):
        try:
            parts = urlsplit(location)
        except ValueError:
            raise InputError("The picture's URL is not valid.") from None
        if parts.username is not None:
            raise InputError("Picture URLs with a user name or password are not supported. Download the file first.")
        label = f"{parts.scheme}://{parts.netloc}{parts.path}"
        return _download(location, label), label
    try:
        with user_path(location).open("rb") as file:
            open_picture(file, location)  # refuses from the header, before a huge file is read
            file.seek(0)
            return file.read(), location
    except OSError as cause:
        raise InputError(f"Cannot read the picture {location}: {cause.strerror or cause}.") from None
