"""What the readers of all picture formats have in common."""

import io
from typing import IO, Protocol

from PIL import Image

from nano.media.limits import Size


class Reader(Protocol):
    """A picture file whose header has been read."""

    stored_size: Size
    """The size that the header gives."""
    kept_size: Size
    """The size that it will be decoded to, before any turn."""

    def peak_bytes(self) -> int:
        """Returns the most memory that `decode` takes, with its result."""

    def decode(self) -> Image.Image:
        """Returns the picture as upright RGB. It can be called once."""


def file_size(file: IO[bytes]) -> int:
    position = file.tell()
    size = file.seek(0, io.SEEK_END)
    file.seek(position)
    return size
