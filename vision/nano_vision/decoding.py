"""Opens a video with FFmpeg and decodes its packets, for files and cameras alike."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import av

from nano.errors import InputError


@contextmanager
def open_video(
    location: str, format: str | None = None, options: dict[str, str] | None = None, timeout: float | None = None
) -> Iterator[tuple[Any, Any]]:
    """Yields PyAV's container and the stream of it to show."""
    with av.open(location, format=format, options=options or {}, timeout=timeout) as container:
        if not container.streams.video:
            raise InputError("it holds no video")
        yield container, container.streams.video[0]


def decode_packet(packet: Any) -> list[Any]:
    """Returns the frames that a packet completes."""
    return list(packet.decode())
