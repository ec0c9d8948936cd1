"""Frames from photos."""

import threading
from collections.abc import Callable, Iterator

import numpy as np

from nano.errors import InputError
from nano.media.pictures import Picture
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
            image = Picture(path).image()
            if side := max_side():
                image.thumbnail((side, side))
            pixels = np.asarray(image)
            yield Frame(pixels, str(path), number, path.stat().st_mtime, folder=address.name)
        except InputError as error:
            skip(error)
