"""Frames from photos."""

import threading
from collections.abc import Callable, Iterator

from nano.errors import Busy, InputError
from nano.media.picture_files import shown_name
from nano.media.pictures import read_pixels
from nano_vision.address import Address
from nano_vision.frame import Frame


def photo_frames(
    address: Address,
    stopping: threading.Event,
    skip: Callable[[InputError], None],
    max_side: Callable[[], int | None] = lambda: None,
) -> Iterator[Frame]:
    """Yields each photo as its own source, dated by its file. The error of one that cannot be read goes to `skip`.

    `max_side` returns the longest side to which the next photo is shrunk, or None for its full size.
    """
    for number, path in enumerate(address.photos):
        if stopping.is_set():
            return
        try:
            modified = path.stat().st_mtime
            pixels = read_pixels(path, max_side())
        except InputError as error:
            skip(error)
        except Busy as error:
            skip(InputError(str(error)))
        except OSError as cause:
            skip(InputError(f"Cannot read the picture {shown_name(path)}: {cause.strerror}."))
        else:
            yield Frame(pixels, str(path), number, modified, folder=address.name)
